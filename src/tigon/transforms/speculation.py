"""When it is better to run a branch than to ask whether it is taken."""

from __future__ import annotations

from tigon.graph.ir import Function, const_p
from tigon.ops import arithmetic as a
from tigon.ops.conversion import convert_p
from tigon.ops.elementwise import scale, where_p
from tigon.ops.shaping import broadcast_p, reshape_p

# None of these can raise, and each is about one instruction.
_FREE = {const_p, reshape_p, broadcast_p}
_CHEAP = {
    *(a.add, a.subtract, a.multiply, a.negative, a.absolute, a.maximum, a.minimum),
    *(a.equal, a.not_equal, a.less, a.less_equal, convert_p, where_p, scale),
    *(a.bitwise_and, a.bitwise_or, a.bitwise_xor, a.bitwise_invert),
}
_BUDGET = 16  # Elements computed: about the cost of one mispredicted branch.


def is_cheap(function: Function) -> bool:
    cost = 0
    for node in function.nodes:
        if node.primitive not in _FREE and node.primitive not in _CHEAP:
            return False
        sizes = [value.type.size for value in (*node.outputs, *node.inputs)]
        if None in sizes:  # Run-time dimensions may not match.
            return False
        cost += (sizes[0] or 0) * (node.primitive in _CHEAP)
    return cost <= _BUDGET
