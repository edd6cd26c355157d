"""Puts off the arithmetic on a large array's sum, so that the group of the sum can still grow.

A loss and its gradient then make one pass over the array:

    z = x * w                          z = x * w
    s = sum(softplus(z))               s = sum(softplus(z))
    loss = s / n                ->     dz = logistic(z) / n
    dz = logistic(z) / n               loss = s / n
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.kernels.elementwise import is_lanewise
from tigon.graph.ir import Node, Value
from tigon.ops.math.reductions import Reduction


def with_late_scalars(nodes: Sequence[Node]) -> list[Node]:
    """The waiting nodes keep their order, and all run as soon as another node needs one."""
    ordered: list[Node] = []
    waiting: list[Node] = []
    sums: set[Value] = set()
    late: set[Value] = set()
    for node in nodes:
        is_small = all(in_registers(value.type) for value in (*node.inputs, *node.outputs))
        follows_sum = any(value in sums or value in late for value in node.inputs)
        if is_small and follows_sum and is_lanewise(node) and not node.may_raise:
            waiting.append(node)
            late.update(node.outputs)
            continue
        if node.functions or not late.isdisjoint(node.inputs):
            ordered += waiting
            waiting, late = [], set()
        if isinstance(node.primitive, Reduction) and not is_small:
            sums.update(node.outputs)
        ordered.append(node)
    return ordered + waiting
