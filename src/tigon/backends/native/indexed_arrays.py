"""Finds the small arrays that are better in memory than in registers, since elements are picked.

A loop keeps such an array on the stack, and a call passes its address.
"""

from __future__ import annotations

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.in_place import versions
from tigon.graph.control import call_p, cond_p, while_p
from tigon.graph.ir import Function, Node
from tigon.ops.array.gather_scatter import gather_p, scatter_p

_MAX_BLENDED = 8  # Up to this size, blends pick an element as quickly.
_MAX_BLENDED_ROWS = 32  # And up to this, a row.


def is_indexed(function: Function, position: int) -> bool:
    """Whether a parameter is such an array, here or in a function to which it is passed."""
    type = function.params[position].type
    if not in_registers(type) or (type.size or 0) <= _MAX_BLENDED:
        return False
    pending, seen = [(function, position)], {(function, position)}
    while pending:
        function, position = pending.pop()
        own = {function.params[position], *versions(function, position)}
        uses = [(n, place) for n in function.nodes for place, x in enumerate(n.inputs) if x in own]
        for node, place in uses:
            if node.primitive in (gather_p, scatter_p) and not place:
                if _picks_at_run_time(node):
                    return True
            elif node.primitive in (call_p, cond_p, while_p):
                inner = {(each, place - (node.primitive is not call_p)) for each in node.functions}
                pending += inner - seen
                seen |= inner
    return False


def _picks_at_run_time(node: Node) -> bool:
    """Whether a gather or a scatter picks one element, or one of many rows."""
    indices = node.inputs[2 + (node.primitive is scatter_p) :]
    if not node.attrs["rank"]:
        return node.inputs[-1].constant is None
    if any(x.type.shape for x in indices) or all(x.constant is not None for x in indices):
        return False
    axes = node.attrs["axes"]
    is_row = axes == (*[None] * len(indices), *range(node.attrs["rank"]))
    return is_row and (node.inputs[0].type.size or 0) > _MAX_BLENDED_ROWS
