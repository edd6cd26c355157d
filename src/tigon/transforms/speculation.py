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
# These take longer, but no longer for one number than for another.
_STEADY = {"divide", "sqrt", "floor", "ceil", "trunc", "rint", "sign", "copysign", "threefry"}
_MAX_TRIVIAL_SIZE = 128
_BUDGET = 16  # Elements computed: about the cost of one mispredicted branch.


def is_trivial(node: Node) -> bool:
    """Whether it is a few instructions, which a code generator moves about by itself."""
    size = node.outputs[0].type.size
    return node.primitive in CHEAP and size is not None and size <= _MAX_TRIVIAL_SIZE


def is_cheap_op(node: Node) -> bool:
    """Integers are divided by a power of two with a shift."""
    if node.primitive not in (a.floor_divide, a.remainder):
        return node.primitive in CHEAP
    divisor = node.inputs[1].constant
    if divisor is None or divisor.shape or divisor.dtype.kind not in "iu":
        return False
    return int(divisor) > 0 and int(divisor).bit_count() == 1


def takes_any_numbers(function: Function) -> bool:
    """Whether the function neither raises nor slows down much, whatever its arguments hold."""
    return all(map(_is_steady, function.nodes))


def _is_steady(node: Node) -> bool:
    if any(value.type.size is None for value in (*node.outputs, *node.inputs)):
        return False
    if node.primitive in _FREE or is_cheap_op(node) or node.primitive.name in _STEADY:
        return True
    # Vectors of short integers are divided as floats.
    is_division = node.primitive in (a.floor_divide, a.remainder)
    dtype = node.inputs[0].type.dtype if is_division else None
    return dtype is not None and dtype.kind in "iu" and dtype.itemsize < 8


def is_cheap(function: Function) -> bool:
    """Whether the function cannot raise, and costs less to run than to branch around."""
    cost = 0
    for node in function.nodes:
        if node.primitive not in _FREE and not is_cheap_op(node):
            return False
        sizes = [value.type.size for value in (*node.outputs, *node.inputs)]
        if None in sizes:  # Run-time dimensions may not match.
            return False
        if node.primitive not in _FREE:
            cost += sizes[0] or 0
    return cost <= _BUDGET
