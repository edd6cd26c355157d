"""Decides when running a branch unconditionally costs less than testing whether it is taken."""

from __future__ import annotations

from tigon.graph.ir import Function, Node, const_p
from tigon.ops.base.conversion import convert_p
from tigon.ops.base.elementwise import scale, where_p
from tigon.ops.base.shaping import broadcast_p, reshape_p
from tigon.ops.base.structural_zeros import is_live_p, mark_live_p, restore_live_p
from tigon.ops.math import arithmetic as a

# None of these can raise, and each is about one instruction.
_FREE = {const_p, reshape_p, broadcast_p}
CHEAP = {
    *(a.add, a.subtract, a.multiply, a.negative, a.absolute, a.maximum, a.minimum),
    *(a.equal, a.not_equal, a.less, a.less_equal, convert_p, where_p, scale),
    *(a.bitwise_and, a.bitwise_or, a.bitwise_xor, a.bitwise_invert),
    *(a.bitwise_left_shift, a.bitwise_right_shift),
    *(is_live_p, mark_live_p, restore_live_p),
}
_MAX_TRIVIAL_SIZE = 128
_BUDGET = 16  # Elements computed: about the cost of one mispredicted branch.


def is_trivial(node: Node) -> bool:
    """Whether it is a few instructions, which a code generator moves about by itself."""
    size = node.outputs[0].type.size
    return node.primitive in CHEAP and size is not None and size <= _MAX_TRIVIAL_SIZE


def is_cheap(function: Function) -> bool:
    """Whether the function cannot raise, and costs less to run than to branch around."""
    cost = 0
    for node in function.nodes:
        if node.primitive not in _FREE and node.primitive not in CHEAP:
            return False
        sizes = [value.type.size for value in (*node.outputs, *node.inputs)]
        if None in sizes:  # Run-time dimensions may not match.
            return False
        if node.primitive in CHEAP:
            cost += sizes[0] or 0
    return cost <= _BUDGET
