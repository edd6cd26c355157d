"""The pass that runs the independent trips of a loop as a batch, where LLVM could not use lanes.

That is a loop with another inside it, or with checks around costly arithmetic. `strips.py` shows
what it becomes.
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.loop_planning.members import Unsuited
from tigon.backends.native.loop_planning.strips import MIN_TRIPS, Strips
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.ir import Function, Node, Value, all_nodes
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.checks import check_p
from tigon.transforms.ranges.folding import RangeFolder
from tigon.transforms.ranges.loops import counter_of
from tigon.transforms.replay import Rewriter, reapply

_ASSUMED_TRIPS = 8
_MAX_NODES = 1000

# The cycles that lanes save on each op, roughly. They lose some on each element that they move.
_FUNCTIONS = """exp expm1 log log1p log2 log10 power sin cos tan arcsin arccos arctan arctan2
    sinh cosh tanh erf erfc lgamma hypot"""
_GAINS = {**dict.fromkeys(_FUNCTIONS.split(), 16), "sqrt": 6, "divide": 3}
_GAINS |= {"gather": -2, "scatter": -2, "floor_divide": -8, "remainder": -8}
_MIN_GAIN = 8


def vectorise_loops(function: Function) -> Function:
    if not any(map(_pays, _nodes_outside_batches(function))):
        return function
    # A count's test for overflow would hide that it is a sum.
    return _Vectoriser().function(RangeFolder().run(function))


def _nodes_outside_batches(function: Function) -> list[Node]:
    nodes, seen = [*function.nodes], {function}
    for node in nodes:
        for inner in () if node.primitive is control.batch_p else node.functions:
            nodes += () if inner in seen else inner.nodes
            seen.add(inner)
    return nodes


def _pays(loop: Node) -> bool:
    if loop.primitive is not control.while_p or (counter := counter_of(loop.functions[0])) is None:
        return False
    (body,), args = loop.functions, loop.inputs[1:]
    first, stop = args[counter.position].constant, counter.stop_among(body, args).constant
    if first is not None and stop is not None and int(stop) - int(first) < 2 * MIN_TRIPS:
        return False
    nodes = list(all_nodes(body))
    moved = (gather_p, scatter_p, control.cond_p)
    is_scalar = all(n.primitive in moved or not any(y.type.shape for y in n.outputs) for n in nodes)
    if (
        not is_scalar
        or len(nodes) > _MAX_NODES
        or any(n.primitive is control.call_p for n in nodes)
    ):
        return False
    is_beyond_llvm = any(n.primitive is control.while_p or _tests_floats(n) for n in nodes)
    return is_beyond_llvm and _gain(body) >= _MIN_GAIN


def _tests_floats(node: Node) -> bool:
    """Whether it is a check that no range of integers can settle."""
    values: list[Value] = [*node.inputs] if node.primitive is check_p else []
    for value in values:
        if value.type.dtype.kind == "b" and value.producer is not None:
            values += value.producer.inputs
    return any(value.type.dtype.kind == "f" for value in values)


def _gain(function: Function) -> float:
    total = 0.0
    for node in function.nodes:
        if node.functions:
            gains = list(map(_gain, node.functions))
            is_loop = node.primitive is control.while_p
            total += gains[0] * _ASSUMED_TRIPS if is_loop else min(gains)
        elif node.outputs and node.outputs[0].constant is None:
            is_float = node.outputs[0].type.dtype.kind == "f"
            gain = _GAINS.get(node.primitive.name, 0.5)
            total += gain if is_float or gain < 0 else 0
    return total


class _Vectoriser(Rewriter):
    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is control.batch_p:
            return reapply(node, inputs)
        if _pays(node):
            (body,), counter = node.functions, counter_of(node.functions[0])
            assert counter is not None
            has_batch = any(n.primitive is control.batch_p for n in all_nodes(self.function(body)))
            try:
                if not has_batch:  # The innermost loop that suits gets the lanes.
                    return Strips(body, counter).run(*inputs)
            except Unsuited:
                pass
        return super().node(node, inputs)
