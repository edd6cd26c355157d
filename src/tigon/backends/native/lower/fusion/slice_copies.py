"""Finds the slices that must be copied.

A slice that shares its array's memory holds a reference to the whole block. If it outlives an
update of the array, that update has to copy everything. Copying the slice is cheaper:

    row = x[i]                  the row is copied here,
    y = x.at[j].set(0)          so that this is in place
    return y, row
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Sequence

from tigon.backends.native.lower.kernels.table import CONSUMERS
from tigon.backends.native.lower.kernels.views import VIEWS
from tigon.graph.control import while_p
from tigon.graph.ir import Node, Value
from tigon.ops.base.shaping import slice_p

_THIN = 8  # A slice is thin if its source is this many times as large.


def with_early_thin_slices(nodes: Sequence[Node]) -> list[Node]:
    """Take the column of `x[1:-1, 0]` as soon as its rows, so that an update copies it alone.

    Such a slice has constant bounds, and cannot raise.
    """
    early: dict[Value, list[Node]] = defaultdict(list)
    pending: list[Node] = []
    for node in reversed(nodes):
        (early[node.inputs[0]] if _is_thin(node) else pending).append(node)
    ordered = []
    while pending:
        ordered.append(node := pending.pop())
        pending += [thin for output in node.outputs for thin in early.pop(output, ())]
    return ordered


def _is_thin(node: Node) -> bool:
    if node.primitive is not slice_p or len(node.inputs) > 1 or not node.inputs[0].made_by(slice_p):
        return False
    whole, part = node.inputs[0].type.size, node.outputs[0].type.size
    return whole is not None and part is not None and part * _THIN <= whole


def slices_to_copy(nodes: Sequence[Node], results: Container[Value]) -> set[Value]:
    """Those that are still needed when their array is updated, or that are given back with it."""
    roots: dict[Value, Value] = {}
    for node in nodes:
        if node.primitive in VIEWS:
            roots[node.outputs[0]] = roots.get(node.inputs[0], node.inputs[0])
    last_use: dict[Value, float] = {value: math.inf for value in roots if value in results}
    next_update: dict[Value, float] = {x: len(nodes) for x in roots.values() if x in results}
    found = set()
    for position, node in reversed(list(enumerate(nodes))):
        next_update.update(dict.fromkeys(_may_update(node), position))
        until = last_use.get(node.outputs[0], 0) if node.primitive in VIEWS else position
        root = roots[node.outputs[0]] if node.primitive is slice_p else None
        if root in next_update and until >= next_update[root]:
            found.add(node.outputs[0])
        for value in node.inputs:
            last_use[value] = max(until, last_use.get(value, 0))
    return found


def _may_update(node: Node) -> Sequence[Value]:
    if not node.functions:
        return node.inputs[:1] if node.primitive in CONSUMERS else ()
    if node.primitive is while_p:
        return node.inputs[1 : 1 + len(node.outputs)]
    types = {output.type for output in node.outputs}
    return [value for value in node.inputs if value.type in types]
