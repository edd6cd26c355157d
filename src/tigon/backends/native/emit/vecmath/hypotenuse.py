"""`sqrt(x^2 + y^2)`, without overflow or underflow in the squares."""

from __future__ import annotations

import math

from tigon.backends.native.emit.vecmath.floats import (
    at_least,
    at_most,
    bits,
    exponent_bias,
    fraction_bits,
    muladd,
)
from tigon.backends.native.toolchain.ir_builder import Val


def hypot(x: Val, y: Val) -> Val:
    a, b = abs(x), abs(y)
    width, bias = fraction_bits(x), exponent_bias(x)
    # A power of two near the longer side, such that it and its inverse are both normal.
    longer = at_most(at_least(at_least(a, b), 2.0 ** (1 - bias)), 2.0 ** (bias - 1))
    unit = bits(longer) & ((2 * bias + 1) << width)
    inverse = (((2 * bias) << width) - unit).bitcast(x.dtype)
    u, v = a * inverse, b * inverse
    length = muladd(u, u, v * v).intrinsic("sqrt") * unit.bitcast(x.dtype)
    return (Val.eq(a, math.inf) | Val.eq(b, math.inf)).select(math.inf, length)
