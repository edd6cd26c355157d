"""A tape's record of ops, and the backward pass over it.

Each tracked value gets a number, and a step refers to values by number. Tensors are held weakly,
so one that no gradient reads dies when the user drops it. The steps are a flat list: neither
walking nor freeing a long one recurses.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

from tigon.core.callbacks import Origin, attributed_to, wanted_location
from tigon.core.errors import Location
from tigon.core.outline import outline
from tigon.core.primitive import RESULTS, Attrs, Op, Primitive
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.shaping import conform

Numbers: TypeAlias = Sequence[int | None]
"""None stands for a value that is not tracked."""

Step: TypeAlias = tuple[Op | None, Numbers, Numbers, Location | None]
"""An op, its inputs, its outputs and its line. The op is None if another task or thread ran it."""


class Recording:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._tracked: dict[int, tuple[weakref.ref[ArrayMethods], int]] = {}
        self._numbers = itertools.count()

    def number_of(self, value: ArrayMethods) -> int | None:
        entry = self._tracked.get(id(value))
        # A dead tensor's entry stays, and a new tensor may have come by its id.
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
        is_ours: Callable[[], bool],
    ) -> None:
        sources = list(map(self.number_of, inputs))
        if sources.count(None) == len(sources):
            return
        active = tuple([number is not None for number in sources])
        op = Op(primitive, inputs, outputs, attrs)
        varying = primitive.varying(op, active)
        if True not in varying:
            return
        results = [self.track(y) if varying[i] else None for i, y in enumerate(outputs)]
        kept = _without_unread(op, active) if is_ours() else None
        self._steps.append((kept, sources, results, wanted_location()))

    def backward(
        self,
        seeds: Iterable[tuple[int, Tensor]],
        sources: Collection[int | None],
        consume: bool,
        on_other_strand: Callable[[], None],
    ) -> dict[int | None, Tensor]:
        """The cotangents of the sources. With `consume`, each step is freed once it is done."""
        useful = set(sources) - {None}
        steps = []
        for step in self._steps:
            if not useful.isdisjoint(step[1]):
                useful.update(step[2])
                useful.discard(None)
                steps.append(step)
        if consume:
            self._steps, self._tracked = [], {}
        found: dict[int | None, Tensor] = {}
        for target, seed in seeds:
            if target in useful:
                found[target] = found[target] + seed if target in found else seed
        while steps:
            op, inputs, outputs, location = steps.pop()
            if found.keys().isdisjoint(outputs):
                continue
            incoming = [found.get(y) if y in sources else found.pop(y, None) for y in outputs]
            wanted = [x in useful for x in inputs]
            if op is None:
                on_other_strand()
            elif location is None:
                _pull_back(op, incoming, inputs, wanted, found)
            else:
                with attributed_to(Origin(location, op.primitive.name)):
                    _pull_back(op, incoming, inputs, wanted, found)
        return found


def _without_unread(op: Op, active: tuple[bool, ...]) -> Op:
    primitive, inputs, outputs, attrs = op
    if (reads := primitive.vjp_reads(active)) is None:
        return op
    kept = [x if position in reads else outline(x) for position, x in enumerate(inputs)]
    return Op(primitive, kept, outputs if RESULTS in reads else list(map(outline, outputs)), attrs)


def _pull_back(
    op: Op,
    incoming: Sequence[Tensor | None],
    inputs: Numbers,
    wanted: Sequence[bool],
    found: dict[int | None, Tensor],
) -> None:
    if not any(op.primitive.varying(op, wanted)):
        return
    for position, term in enumerate(op.primitive.vjp(op, incoming, wanted)):
        if term is not None and wanted[position]:
            if type(term) is not Tensor:
                term = conform(term, op.inputs[position].type.shape)
            number = inputs[position]
            found[number] = found[number] + term if number in found else term
