"""Finds the small arrays that are better in memory than in registers, since elements are picked.

A loop keeps such an array on the stack, and a call passes its address.
"""

from __future__ import annotations

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.in_place import versions
from tigon.graph.control import call_p, cond_p, while_p
from tigon.graph.ir import Function
from tigon.ops.array.gather_scatter import gather_p, scatter_p

_MAX_BLENDED = 8  # Up to this size, blends pick an element as quickly.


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
            if node.primitive in (gather_p, scatter_p) and not place and not node.attrs["rank"]:
                if node.inputs[-1].constant is None:
                    return True
            elif node.primitive in (call_p, cond_p, while_p):
                inner = {(each, place - (node.primitive is not call_p)) for each in node.functions}
                pending += inner - seen
                seen |= inner
    return False
