"""A tape's record of ops, and the backward pass over it.

Each tracked value gets a number, and a step refers to values by number. Tensors are held weakly,
so one that no gradient reads dies when the user drops it. The steps are a flat list: neither
walking nor freeing a long one recurses.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import TypeAlias

from tigon.autodiff.forgotten import Apart, Forgotten, Numbers, restored
from tigon.autodiff.forward_choice import modes_agree
from tigon.autodiff.watching import current_thread_or_task
from tigon.core.callbacks import Provenance, attributed_to, current_origin, open_callbacks
from tigon.core.callee import invoke_p
from tigon.core.devices import placed
from tigon.core.dispatch import chain
from tigon.core.errors import Location
from tigon.core.placement import Placement, open_placements
from tigon.core.primitive import RESULTS, Attrs, Op, Primitive
from tigon.core.shape_only import shape_only
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.custom_gradient import has_forward_mode
from tigon.ops.base.shaping import conform

Step: TypeAlias = tuple[Op | None, Numbers, Numbers, tuple[Location | None, Placement] | None]
"""An op, its inputs, its outputs, and its line and device if anyone may ask for those.

The op is None if another task or thread ran it.
"""


class Recording:
    """The ops that a tape has seen, and the numbers of the values that it tracks."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._tracked: dict[int, tuple[weakref.ref[ArrayMethods], int]] = {}
        self._numbers = itertools.count()
        self._plan: Callable[..., tuple[bool, Container[int] | None]] = _plan
        self._forgotten: dict[int, Forgotten] = {}
        """By the `id` of a step's op, the run that has dropped its values."""

    def number_of(self, value: ArrayMethods) -> int | None:
        entry = self._tracked.get(id(value))
        # A dead tensor's entry stays, and a new tensor may have been given its id.
        return entry[1] if entry is not None and entry[0]() is value else None

    def track(self, value: ArrayMethods, number: int | None = None) -> int:
        if number is None:
            number = next(self._numbers)
        self._tracked[id(value)] = weakref.ref(value), number
        return number

    def record(
        self,
        primitive: Primitive,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        attrs: Attrs,
        owner: object,
    ) -> None:
        """Note an op, if a derivative passes through it. `owner` is the tape's thread or task.

        This runs for every eager op, so the usual case is written out in line.
        """
        tracked, sources = self._tracked, []
        active: tuple[bool, ...] = ()
        for x in inputs:  # As `number_of` does.
            entry = tracked.get(id(x))
            number = entry[1] if entry is not None and entry[0]() is x else None
            sources.append(number)
            active += (number is not None,)
        if True not in active:
            return
        flows, reads = self._plan(primitive, active)
        is_staged = False
        if flows and len(outputs) == 1 and type(y := outputs[0]) is Tensor:
            array = y._buffer  # The usual case: one eager result.
            if array.dtype.kind not in "fc":
                return
            results: list[int | None] = [number := next(self._numbers)]
            tracked[id(y)] = weakref.ref(y), number
            if reads is not None and RESULTS not in reads:
                outputs = (shape_only(array.dtype, array.shape),)
        else:
            varying = primitive.varying(Op(primitive, inputs, outputs, attrs), active)
            if True not in varying:
                return
            is_staged = type(outputs[0]) is not Tensor
            results = [self.track(y) if varying[i] else None for i, y in enumerate(outputs)]
            if reads is not None and RESULTS not in reads:
                outputs = _keeping_values((), outputs)
        if reads is not None:
            inputs = _keeping_values(reads, inputs)
        op = tuple.__new__(Op, (primitive, inputs, outputs, attrs))  # Its constructor is slow.
        # Finding the user's line is too slow to do unless a callback or a trace will want it.
        origin = None
        if open_callbacks or is_staged or open_placements:
            origin = current_origin().location, chain.get().base.placement()
        is_ours = owner is None or current_thread_or_task() == owner
        self._steps.append((op if is_ours else None, sources, results, origin))

    def record_unseen(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Note that another thread may have computed the outputs from the inputs."""
        results = [
            self.track(y, self.number_of(y)) if y.type.differentiable else None for y in outputs
        ]
        self._steps.append((None, list(map(self.number_of, inputs)), results, None))

    @contextmanager
    def forgetting(self, apart: Apart | None) -> Iterator[None]:
        """Drop the values that are made in the block. The backward pass computes them again."""
        if self._plan is not _plan:  # It is inside another such block, or must keep everything.
            yield
            return
        start, self._plan = len(self._steps), _plan_keeping_all
        try:
            yield
        finally:
            self._plan = _plan
        run = Forgotten(apart)
        for position, (op, inputs, outputs, origin) in enumerate(self._steps[start:], start):
            if op is not None:
                op = run.add(op, inputs, outputs, origin[1] if origin else Placement())
                self._steps[position], self._forgotten[id(op)] = (op, inputs, outputs, origin), run

    def backward(
        self,
        seeds: Iterable[tuple[int, Tensor]],
        sources: Set[int | None],
        consume: bool,
        on_other_owner: Callable[[], None],
    ) -> dict[int | None, Tensor]:
        """The cotangents of the sources. With `consume`, each step is freed once it is done.

        A pass forwards picks the steps that depend on a source. A pass backwards applies their
        rules, and drops each cotangent once its step has used it.
        """
        useful, steps = set(sources), []
        for step in self._steps:
            useful.discard(None)
            if not useful.isdisjoint(step[1]):
                useful.update(step[2])
                steps.append(step)
            elif len(step[2]) > 1 and (paths := _inner_paths(step[0], step[2], sources)):
                useful.update(*[itertools.compress(step[2], fed) for fed in paths.values()])
                steps.append(step)
        useful.discard(None)
        forgotten, values = self._forgotten, dict[int, Tensor]()
        run = own = None
        if consume:
            self._steps.clear()
            self._forgotten = {}
        found: dict[int | None, Tensor] = {}
        for target, seed in seeds:
            if target in useful:
                found[target] = found[target] + seed if target in found else seed
        while steps:
            op, inputs, outputs, origin = steps.pop()
            if forgotten or own is not None:
                own = forgotten.pop(id(op), None) if consume else forgotten.get(id(op))
            if found.keys().isdisjoint(outputs):
                continue
            if own is not run:
                run, values = own, {}  # The values of the last run go first.
                if run is not None:
                    values = run.recompute()
                    for number, value in values.items():
                        self.track(value, number)  # For a gradient of this gradient.
            if run is not None and op is not None:
                op = restored(op, values)
            incoming = []
            for y in outputs:
                incoming.append(found.get(y) if y in sources else found.pop(y, None))
            if len(outputs) > 1 and op is not None:
                _pull_back_inside(op, incoming, outputs, sources, found)
            wanted = list(map(useful.__contains__, inputs))
            if op is None:
                on_other_owner()
            elif origin is None and not open_placements:
                _pull_back(op, incoming, inputs, wanted, found)
            else:
                location, where = origin or (None, Placement())
                with attributed_to(Provenance(location, op.primitive.name)), placed(where):
                    _pull_back(op, incoming, inputs, wanted, found)
        return found

    def is_cheaper_forwards(self, source: int) -> bool:
        """For a scalar source: whether `forward` would spare a stack, and give the same."""
        if self._forgotten:
            return False
        reached: set[int | None] = {source}
        has_stack = False
        for op, inputs, outputs, _ in self._steps:
            if source in outputs and len(outputs) > 1:  # It may feed the other results.
                return False
            if reached.isdisjoint(inputs):
                continue
            if op is None or not _suits_forward_mode(op):
                return False
            has_stack = has_stack or (op.primitive is invoke_p and op.attrs["callee"].repeats())
            reached.update(y for y in outputs if y is not None)
        return has_stack

    def forward(
        self, source: int, tangent: Tensor, on_other_owner: Callable[[], None]
    ) -> dict[int | None, Tensor]:
        """The tangent of each value that depends on the source."""
        found: dict[int | None, Tensor] = {source: tangent}
        for op, inputs, outputs, origin in self._steps:
            tangents = list(map(found.get, inputs))
            if not any(active := [x is not None for x in tangents]):
                continue
            if op is None:
                on_other_owner()
            elif any(op.primitive.varying(op, active)):
                location, where = origin or (None, Placement())
                with attributed_to(Provenance(location, op.primitive.name)), placed(where):
                    terms = op.primitive.jvp(op, tangents)
                for number, y, term in zip(outputs, op.outputs, terms, strict=True):
                    if number is not None and term is not None:
                        found[number] = conform(term, y.type.shape)
        return found


class TwoWayRecording(Recording):
    """Keeps every value, so that any eager op can be visited forwards too."""

    def __init__(self) -> None:
        super().__init__()
        self._plan = _plan_keeping_all

    def has_forward_rules(self) -> bool:
        """Whether no custom gradient stands in the way of `forward`."""
        return all(
            op.attrs["callee"].has_forward_mode()
            if op.primitive is invoke_p
            else has_forward_mode(op.primitive, op.attrs)
            for op, *_ in self._steps
            if op is not None
        )


def _suits_forward_mode(op: Op) -> bool:
    if op.primitive is invoke_p:
        return bool(op.attrs["callee"].suits_forward_mode())
    return modes_agree(op.primitive, [x.type for x in op.inputs], [y.type for y in op.outputs])


@functools.lru_cache(maxsize=4096)
def _plan(primitive: Primitive, active: tuple[bool, ...]) -> tuple[bool, Container[int] | None]:
    """Whether every float result is sure to have a derivative, and what `vjp_reads` gives.

    The first is false for a primitive with its own `varying`, which may look at the attributes.
    """
    is_plain = type(primitive).varying is Primitive.varying
    flows = any(flag and primitive.passes_derivative(i) for i, flag in enumerate(active))
    return is_plain and flows, primitive.vjp_reads(active)


def _plan_keeping_all(primitive: Primitive, active: tuple[bool, ...]) -> tuple[bool, None]:
    return _plan(primitive, active)[0], None


def _keeping_values(positions: Container[int], tensors: Sequence[Tensor]) -> list[Tensor]:
    """The tensors, with only the shapes of those not at `positions`. Staged ones stay."""
    kept = list(tensors)
    for position, x in enumerate(tensors):
        if type(x) is Tensor and position not in positions:
            kept[position] = shape_only(x._buffer.dtype, x._buffer.shape)
    return kept


def _inner_paths(
    op: Op | None, outputs: Numbers, sources: Set[int | None]
) -> dict[int, Sequence[bool]]:
    """For each result of a staged op that is a source, the others that are computed from it."""
    if op is None or op.primitive is not invoke_p:
        return {}
    positions = [n for n, y in enumerate(outputs) if y is not None and y in sources]
    return {n: fed for n in positions if any(fed := op.attrs["callee"].results_fed_by(n))}


def _pull_back_inside(
    op: Op,
    incoming: Sequence[Tensor | None],
    outputs: Numbers,
    sources: Set[int | None],
    found: dict[int | None, Tensor],
) -> None:
    """Add the cotangents that reach a staged op's results from its other results."""
    for position, fed in _inner_paths(op, outputs, sources).items():
        cotangents = [c if flag else None for c, flag in zip(incoming, fed, strict=True)]
        if any(c is not None for c in cotangents):
            term = op.attrs["callee"].vjp_to_result(op, cotangents, position)
            term, number = conform(term, op.outputs[position].type.shape), outputs[position]
            found[number] = found[number] + term if number in found else term


def _pull_back(
    op: Op,
    incoming: Sequence[Tensor | None],
    inputs: Numbers,
    wanted: list[bool],
    found: dict[int | None, Tensor],
) -> None:
    """Apply one op's rule, and add what it gives to the cotangents in `found`."""
    # If some tracked inputs are not wanted, perhaps no derivative passes through the rest.
    is_narrowed = wanted.count(False) > inputs.count(None)
    if is_narrowed and not any(op.primitive.varying(op, wanted)):
        return
    for position, term in enumerate(op.primitive.vjp(op, incoming, wanted)):
        if term is not None and wanted[position]:
            if type(term) is not Tensor:
                term = conform(term, op.inputs[position].type.shape)
            number = inputs[position]
            found[number] = found[number] + term if number in found else term
