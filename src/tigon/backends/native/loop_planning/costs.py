"""Estimates the cycles that a planned function takes."""

from __future__ import annotations

import math

from tigon.backends.native.loop_planning.plans import ONE, UNKNOWN, Estimate
from tigon.backends.native.lower.kernels.lapack import cycles_for_each_matrix
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.graph.control import cond_p, while_p
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.shaping import dim_p, reshape_p, slice_p
from tigon.ops.linalg.products import dot_p
from tigon.transforms.ranges.integers import Integers

_ELEMENTS_PER_CYCLE, _KERNEL_CYCLES = 8, 8
_CALL_CYCLES = Estimate(30, 30)  # For each of a guessed number of calls, members or the like.


def work_of(function: Function, known: Integers) -> Estimate:
    total = ONE
    for node in function.nodes:
        if node.primitive is while_p:
            total += node.notes["plan"].work
        elif node.primitive is cond_p:
            branches = [work_of(branch, known) for branch in node.functions]
            total += Estimate(max(x.usual for x in branches), min(x.modest for x in branches))
        elif node.functions:
            total += UNKNOWN * _CALL_CYCLES
        elif node.outputs and node.outputs[0].constant is None:
            total += _op_work(node, known)
    return total


def _op_work(node: Node, known: Integers) -> Estimate:
    if node.primitive in (slice_p, reshape_p, dim_p) or node.outputs[0].type.linear:
        return ONE
    if factorising := cycles_for_each_matrix(node):
        return Estimate(factorising, factorising)
    values = [*node.outputs, *node.inputs]
    if node.primitive in (gather_p, scatter_p, set_window_p):
        values = [node.outputs[0] if node.primitive is gather_p else node.inputs[1]]

    def cycles(sizes: list[int]) -> int:
        size = math.isqrt(math.prod(sizes)) if node.primitive is dot_p else max(sizes)
        return 1 if size <= 1 else _KERNEL_CYCLES + size // _ELEMENTS_PER_CYCLE

    sizes = [_size(value, known) for value in values]
    return Estimate(cycles([x.usual for x in sizes]), cycles([x.modest for x in sizes]))


def _size(value: Value, known: Integers) -> Estimate:
    return math.prod((Estimate.between(n.low, n.high) for n in known.shape(value)), start=ONE)
