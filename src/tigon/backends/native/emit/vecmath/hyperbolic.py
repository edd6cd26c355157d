"""Hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from tigon.backends.native.emit.vecmath.exponential import (
    exponential,
    identity_near_zero,
    rough_exponential,
    short_of_overflow,
)
from tigon.backends.native.emit.vecmath.floats import LN2, at_most, fraction_bits, muladd, with_sign
from tigon.backends.native.emit.vecmath.logarithm import log1p
from tigon.backends.native.toolchain.ir_builder import Val


def sinh(x: Val) -> Val:
    # With e = exp|x| - 1, it is (e + e / (e + 1)) / 2. A quarter of e does not overflow early.
    quarter = exponential(short_of_overflow(abs(x), 1)).minus_one(shift=-2)
    result = muladd(quarter, 2, 0.5 * (quarter / (quarter + 0.25)))
    return identity_near_zero(x, with_sign(result, x))


def cosh(x: Val) -> Val:
    growth = exponential(short_of_overflow(abs(x), 1))
    scale = growth.scale(shift=-2)
    quarter = muladd(growth.excess, scale, scale)
    return muladd(quarter, 2, 0.125 / quarter)


def tanh(x: Val) -> Val:
    saturated = float(LN2) * (fraction_bits(x) + 4)
    # The larger e is, the less its error matters.
    e = rough_exponential(at_most(2 * abs(x), saturated)).minus_one()
    return with_sign(e / (e + 2), x)


def arcsinh(x: Val) -> Val:
    a = abs(x)
    excess = muladd(a, a / (1 + muladd(a, a, 1).intrinsic("sqrt")), a)
    return with_sign(_log1p_or_log_of_twice(excess, a), x)


def arccosh(x: Val) -> Val:
    t = x - 1
    excess = t + muladd(t, t, t + t).intrinsic("sqrt")
    return (x < 1).select(math.nan, _log1p_or_log_of_twice(excess, x))


def arctanh(x: Val) -> Val:
    a = abs(x)
    return with_sign(0.5 * log1p((a + a) / (1 - a)), x)


def _log1p_or_log_of_twice(excess: Val, x: Val) -> Val:
    """`log(1 + excess)`, or its limit `log(2 x)` where `x` is so large that `excess` overflows."""
    large = x > 2.0 ** (fraction_bits(x) + 2)
    return log1p(large.select(x, excess), doublings=large.select(x.like(1), 0))
