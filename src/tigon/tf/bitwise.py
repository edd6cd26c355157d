"""`tf.bitwise`."""

import tigon as tg
from tigon.tf._ops.conversion import binary, give_names, unary
from tigon.tf_semantics import arithmetic

bitwise_and = binary(tg.bitwise_and, "`x & y`.")
bitwise_or = binary(tg.bitwise_or, "`x | y`.")
bitwise_xor = binary(tg.bitwise_xor, "`x ^ y`.")
invert = unary(tg.bitwise_invert, "`~x`.")
left_shift = binary(arithmetic.left_shift, "`x << y`.")
right_shift = binary(arithmetic.right_shift, "`x >> y`.")


__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]
give_names(globals())
