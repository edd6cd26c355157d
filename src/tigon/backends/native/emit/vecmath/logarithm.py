"""Logarithms, all from `x = 2^k (1 + f)` with `1 + f` between sqrt(1/2) and sqrt(2)."""

from __future__ import annotations

import math

import numpy as np

from tigon.backends.native.emit.vecmath.floats import (
    LN2,
    LN10,
    bits,
    exponent_bias,
    fma,
    fraction_bits,
    muladd,
    polynomial,
    split,
)
from tigon.backends.native.toolchain.ir_builder import F32, Val

# (log(1 + f) - f) / f^2, for f from sqrt(1/2) - 1 to sqrt(2) - 1.
_FLOAT32_CURVATURE = (
    -0.49999988, 0.33333325, -0.25001583, 0.20001973, -0.16609083, 0.14181826, -0.13242987,
    0.12904432, -0.076217785,
)  # fmt: skip
# (2 atanh(s) / s - 2) / z in z = s^2, for z up to 0.02944, where s = f / (2 + f).
_FLOAT64_ATANH = (
    0.6666666666666734, 0.3999999999941436, 0.2857142874246589, 0.22222198564470175,
    0.18183564812591776, 0.1531403728828174, 0.1479609024466796,
)  # fmt: skip
# Chebyshev's interpolant of (2 atanh(u / 2) / u - 1) / u^2, in u^2 up to 4/9.
_FLOAT32_UP_TO_ONE = (0.083333336, 0.012499908, 0.002233778, 0.00042395655, 0.00011340005)


def decompose(x: Val) -> tuple[Val, Val]:
    """`k` and `f`, for a positive finite `x`. Both are finite, whatever `x` is."""
    width, bias = fraction_bits(x), exponent_bias(x)
    subnormal = x < 2.0 ** (1 - bias)
    normal = bits(subnormal.select(x * 2.0**width, x))
    root_half = int(np.array(math.sqrt(0.5), x.dtype).view(normal.dtype))
    # This carries into the exponent just when the significand reaches sqrt(2).
    carried = normal + ((bias << width) - root_half)
    significand = ((carried & ((1 << width) - 1)) + root_half).bitcast(x.dtype)
    # 2^width plus the exponent field, as a float: AVX2 cannot convert from int64.
    field = ((carried >> width) | ((bias + width) << width)).bitcast(x.dtype)
    k = field - subnormal.select(x.like(2**width + bias + width), 2**width + bias)
    return k, significand - 1


def log1p_tail(f: Val) -> Val:
    """`log(1 + f) - f`, for an `f` from `decompose`."""
    if f.dtype == F32:
        return f * f * polynomial(f, _FLOAT32_CURVATURE)
    # A polynomial in f would need three times as many terms.
    s = f / (2 + f)
    z = s * s
    half_square = 0.5 * f * f
    return muladd(s, muladd(z, polynomial(z, _FLOAT64_ATANH), half_square), -half_square)


def log(x: Val) -> Val:
    k, f = decompose(x)
    return _within_domain(x, _natural(k, f, log1p_tail(f)))


def log1p(x: Val, doublings: Val | None = None) -> Val:
    """`log((1 + x) 2^doublings)`."""
    total = 1 + x
    k, f = decompose(total)
    tail = log1p_tail(f) + (x - (total - 1)) / total
    result = _natural(k if doublings is None else k + doublings, f, tail)
    return Val.eq(x, 0).select(x, _within_domain(total, result))


def log1p_up_to_one(x: Val) -> Val:
    """For `x` from 0 to 1, or NaN. Without a reduction it takes a quarter of the instructions."""
    if x.dtype != F32:  # The short way loses a bit, which shows where a sum then cancels.
        return log1p(x)
    u = x / muladd(x, 0.5, 1)
    return muladd(u, u * u * polynomial(u * u, _FLOAT32_UP_TO_ONE), u)


def log2(x: Val) -> Val:
    k, f = decompose(x)
    high, low = split(1 / LN2, x)
    return _within_domain(x, k + fma(f, high, muladd(log1p_tail(f), high, f * low)))


def log10(x: Val) -> Val:
    k, f = decompose(x)
    high, low = split(1 / LN10, x)
    octave_high, octave_low = split(LN2 / LN10, x)
    small = muladd(log1p_tail(f), high, muladd(f, low, k * octave_low))
    return _within_domain(x, fma(k, octave_high, fma(f, high, small)))


def _natural(k: Val, f: Val, tail: Val) -> Val:
    high, low = split(LN2, f)
    return muladd(k, high, f + muladd(k, low, tail))


def _within_domain(x: Val, result: Val) -> Val:
    """Give the logarithm of zero, infinity, NaN and negative numbers."""
    outside = Val.eq(x, 0).select(x.like(-math.inf), math.nan)
    return (x > 0).select(Val.eq(x, math.inf).select(x, result), outside)
