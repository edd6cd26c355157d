"""Traces a static function without recursion or batches into JAX.

XLA cannot raise. So a status goes through the whole program, and records the first node that
failed. After that, loops end and host calls do nothing, and the caller raises.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tigon.backends.xla.host import call_host
from tigon.backends.xla.indexing import PickedElements
from tigon.backends.xla.lowerings import LOWERINGS, JaxValue
from tigon.backends.xla.stacks import Capacities
from tigon.core.dtypes import bool_
from tigon.graph.ir import Function, Node, Value
from tigon.graph.linearity import continued_inputs
from tigon.ops.base.linear import join_sizes

HALT_BYTES = 64
_MAX_REPEATED_OPS = 8
_SMALL_BYTES = 4096  # XLA may make such a loop into one kernel, which cannot hold a barrier.


class Status(NamedTuple):
    site: JaxValue
    """Zero, or one more than the number of the first site that failed."""
    detail: JaxValue
    """The index that was out of bounds, the rows that a stack needed, or the place in a check."""


class FailurePoint(NamedTuple):
    """A place where the program may fail."""

    node: Node
    size: int = 0
    """The size of the axis that is indexed, if the node is a gather or a scatter."""


def is_host_call(node: Node) -> bool:
    name = node.primitive.name
    if name in ("sort", "argsort", "searchsorted") and node.inputs[0].type.dtype.kind == "c":
        return True  # XLA orders complex NaNs otherwise.
    return node.primitive.foreign or not (name in LOWERINGS or name in STATEFUL)


def _worth_storing(function: Function) -> set[Node]:
    """The nodes whose results go behind an optimisation barrier.

    XLA's fusion computes a cheap op again inside each kernel that needs it, and with it all the
    cheap ops before. Without barriers, a long block would take quadratic time to compile and run.
    """
    types = [y.type for node in function.nodes for y in node.outputs]
    if sum((type.size or 0) * type.dtype.itemsize for type in types) < _SMALL_BYTES:
        return set()
    uses = Counter([*function.results, *[x for node in function.nodes for x in set(node.inputs)]])
    costs: Counter[Value] = Counter()
    stored = set()
    for node in function.nodes:
        if len(node.outputs) == 1 and not node.functions and node.outputs[0].type.size:
            cost = bool(node.inputs) + sum(costs[x] for x in set(node.inputs))
            if cost * (uses[node.outputs[0]] - 1) > _MAX_REPEATED_OPS:
                stored.add(node)
            else:
                costs[node.outputs[0]] = cost
    return stored


class JaxFunction:
    """`JaxFunction(...)(number, halt, *args)` is the JAX function; it gives the status and results.

    `number` tells host calls whose call this is. Loops end when the host fills `halt` with ones.
    """

    def __init__(self, function: Function, capacities: Capacities) -> None:
        self._function, self._capacities = function, capacities
        self.__name__ = function.name
        self.sites: list[FailurePoint] = []

    def __call__(
        self, number: JaxValue, halt: JaxValue, *args: JaxValue
    ) -> tuple[JaxValue, list[JaxValue]]:
        tracer = _Tracer(self._capacities, number, halt)
        results = tracer.run(self._function, args, tracer.status)[1]
        self.sites = tracer.sites
        return jnp.stack(tracer.status), results


class _Tracer:
    """Emits JAX ops for IR nodes, and threads the status through them."""

    def __init__(self, capacities: Capacities, number: JaxValue, halt: JaxValue) -> None:
        self._capacities, self._number, self._halt = capacities, number, halt
        self.status = Status(np.int64(0), np.int64(0))
        self.sites: list[FailurePoint] = []

    def run(
        self, function: Function, args: Sequence[JaxValue], status: Status
    ) -> tuple[Status, list[JaxValue]]:
        env, self.status = dict(zip(function.params, args, strict=True)), status
        stored = _worth_storing(function)
        for node in function.nodes:
            outputs = self._step(node, [env[value] for value in node.inputs])
            if node in stored and not isinstance(outputs[0], np.ndarray):
                outputs = lax.optimization_barrier(outputs)
            env.update(zip(node.outputs, outputs, strict=True))
        return self.status, [env[result] for result in function.results]

    def _step(self, node: Node, inputs: Sequence[JaxValue]) -> Sequence[JaxValue]:
        name = node.primitive.name
        if is_host_call(node):
            stopped, outputs = call_host(node, inputs, self._number, self.status.site != 0)
            self._fail_if(stopped, FailurePoint(node))
            return outputs
        if name in STATEFUL:
            return STATEFUL[name](self, node, *inputs)
        if name not in ("dim", "const") and "sizes" not in node.attrs:
            inputs = list(map(jnp.asarray, inputs))
        result = LOWERINGS[name](*inputs, **node.attrs)
        assert result.dtype == node.outputs[0].type.dtype, f"{name} gave {result.dtype}"
        return [result]

    def _fail_if(self, failed: JaxValue, site: FailurePoint, detail: JaxValue = None) -> None:
        """Record this site in the status, if `failed` holds and nothing failed before."""
        self.sites.append(site)
        first, earlier = failed & (self.status.site == 0), self.status
        self.status = Status(
            lax.select(first, np.int64(len(self.sites)), earlier.site),
            earlier.detail if detail is None else lax.select(first, detail, earlier.detail),
        )

    def _call(self, node: Node, *args: JaxValue) -> Sequence[JaxValue]:
        return self.run(node.functions[0], args, self.status)[1]

    def _cond(self, node: Node, index: JaxValue, *args: JaxValue) -> Sequence[JaxValue]:
        last = len(node.functions) - 1
        if index.dtype != bool_:
            index = jnp.asarray(index, np.int64)
            index = jnp.where((index < 0) | (index > last), last, index)
        if any(output.type.linear for output in node.outputs):
            return self._cond_in_place(node, index.astype(np.int32), args)
        branches = [functools.partial(self.run, f, args, self.status) for f in node.functions]
        self.status, outputs = lax.switch(index.astype(np.int32), branches)
        return list(outputs)

    def _cond_in_place(
        self, node: Node, index: JaxValue, args: Sequence[JaxValue]
    ) -> Sequence[JaxValue]:
        """A branch on stacks, with each arm as a loop of one trip or none.

        XLA copies what passes through a conditional, but updates what a loop carries in place.
        """
        sources = {output: position - 1 for output, position in continued_inputs(node).items()}
        for branch in node.functions:
            for output, result in enumerate(branch.results):
                if result.producer is None:
                    sources.setdefault(output, branch.params.index(result))
        outputs = [
            args[sources[number]] if number in sources else self._blank(value)
            for number, value in enumerate(node.outputs)
        ]

        def trip(branch: Function, state: Sequence[JaxValue]) -> Sequence[JaxValue]:
            carried = {position: state[2][output] for output, position in sources.items()}
            own = [carried.get(position, arg) for position, arg in enumerate(args)]
            return np.False_, *self.run(branch, own, state[1])

        for number, branch in enumerate(node.functions):
            start, body = (index == number, self.status, outputs), functools.partial(trip, branch)
            _, self.status, outputs = lax.while_loop(lambda state: state[0], body, start)
        return outputs

    def _blank(self, value: Value) -> JaxValue:
        dtype, shape, _ = value.type
        return jnp.zeros([self._capacities.rows(value) if n is None else n for n in shape], dtype)

    def _while(self, node: Node, go: JaxValue, *args: JaxValue) -> Sequence[JaxValue]:
        """A loop that also ends when something has failed, or when the host asks it to."""
        carried, fixed = args[: len(node.outputs)], args[len(node.outputs) :]

        def goes_on(state: Sequence[JaxValue]) -> JaxValue:
            status, trips, (go, *_) = state
            # Each trip reads another byte, so that XLA cannot hoist the read out of the loop.
            halt = lax.dynamic_index_in_dim(self._halt, trips % HALT_BYTES, keepdims=False)
            return go & (status.site == 0) & (halt == 0)

        def trip(state: Sequence[JaxValue]) -> Sequence[JaxValue]:
            status, trips, (_, *carried) = state
            status, results = self.run(node.functions[0], [*carried, *fixed], status)
            return status, trips + 1, results

        start = self.status, np.uint32(0), [go, *carried]
        self.status, _, (_, *outputs) = lax.while_loop(goes_on, trip, start)
        return list(outputs)

    def _check(self, node: Node, failed: JaxValue) -> Sequence[JaxValue]:
        self._fail_if(jnp.any(failed), FailurePoint(node))
        return ()

    def _check_bounds(self, node: Node, selection: PickedElements) -> None:
        if node.inputs[0].type.size is not None:  # The compiler indexes its stacks within bounds.
            for failed, index, size in selection.violations():
                self._fail_if(failed, FailurePoint(node, size), index)

    def _gather(self, node: Node, x: JaxValue, *selectors: JaxValue) -> Sequence[JaxValue]:
        selection = PickedElements(x.shape, selectors, node.attrs["axes"], node.attrs["rank"])
        self._check_bounds(node, selection)
        return [selection.gather(x)]

    def _scatter(
        self, node: Node, x: JaxValue, updates: JaxValue, *selectors: JaxValue
    ) -> Sequence[JaxValue]:
        axes, rank, add = node.attrs["axes"], node.attrs["rank"], node.attrs["add"]
        selection = PickedElements(x.shape, selectors, axes, rank, updates.shape)
        self._check_bounds(node, selection)
        return [selection.scatter(x, updates, add, is_stack=node.inputs[0].type.size is None)]

    def _new_stack(self, node: Node, *operands: JaxValue) -> Sequence[JaxValue]:
        row = join_sizes(node.attrs["sizes"], map(int, operands))
        return [jnp.zeros((self._capacities.rows(node.outputs[0]), *row), node.attrs["dtype"])]

    def _reserve(self, node: Node, stack: JaxValue, needed: JaxValue) -> Sequence[JaxValue]:
        most = jnp.max(needed, initial=0).astype(np.int64)
        self._fail_if(most >= len(stack), FailurePoint(node), most)  # The last row is spare.
        return [stack]


STATEFUL: dict[str, Callable[..., Sequence[JaxValue]]] = {
    "call": _Tracer._call,
    "cond": _Tracer._cond,
    "while": _Tracer._while,
    "check": _Tracer._check,
    "gather": _Tracer._gather,
    "scatter": _Tracer._scatter,
    "new_stack": _Tracer._new_stack,
    "reserve": _Tracer._reserve,
}
"""The rest of the table of lowerings: those that need the status or the capacities."""
