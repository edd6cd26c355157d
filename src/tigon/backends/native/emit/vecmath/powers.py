"""`x ** y` as `exp(y log x)`.

The product magnifies the logarithm's error several hundred times, so the logarithm is a sum of
two floats. With a constant `y`, LLVM folds away the cases that cannot arise.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TypeGuard

from tigon.backends.native.emit.vecmath.exponential import exp, reduced_exponential
from tigon.backends.native.emit.vecmath.floats import (
    LN2,
    exact_product,
    exact_sum,
    exponent_bias,
    fma,
    muladd,
    nearest_integer,
    polynomial,
    split,
    with_sign,
)
from tigon.backends.native.emit.vecmath.logarithm import decompose, log1p_tail
from tigon.backends.native.toolchain.ir_builder import F32, F64, Val

# (2 atanh(s) / s - 2 - 2 z / 3) / z^2 in z = s^2, for z up to 0.02944.
_ATANH_REST = {
    F32: (0.40000153, 0.2854713, 0.2341869),
    F64: (
        0.40000000000002256, 0.2857142857009932, 0.22222222519966203, 0.18181784363510878,
        0.15386757489747413, 0.1325681422546973, 0.13196359950953326,
    ),
}  # fmt: skip
_MAX_FRACTION = 0.8


def power(x: Val, y: Val) -> Val:
    base = abs(x)
    high, low = _log_in_two_parts(base, precise=abs(y) >= 1)
    product, error = exact_product(y, high)
    magnitude = exp(product, muladd(y, low, error))
    magnitude = (Val.eq(y, 0) | Val.eq(base, 1)).select(1, magnitude)

    whole, half = Val.eq(y.intrinsic("trunc"), y), 0.5 * y
    odd = whole & Val.ne(half.intrinsic("trunc"), half)
    undefined = (x < 0) & (x > -math.inf) & ~whole
    return undefined.select(math.nan, odd.select(with_sign(magnitude, x), magnitude))


def is_small_fraction(y: float | None) -> TypeGuard[float]:
    """Whether this power of any positive, finite number is a normal number."""
    return y is not None and 0 < abs(y) <= _MAX_FRACTION


def fractional_power(x: Val, y: float) -> Val:
    """For a constant `y` that `is_small_fraction`. It takes half the instructions of `power`.

    With `x = 2^k (1 + f)`, the result is `2^n exp((y k - n) ln 2 + y log(1 + f))`. Both terms are
    small, so nothing magnifies the logarithm's error.
    """
    k, f = decompose(x)
    tail, (ln2_high, ln2_low) = log1p_tail(f), split(LN2, x)
    log2 = muladd(tail, float(1 / LN2), muladd(f, float(1 / LN2), k))
    n, exponent = nearest_integer(log2, Fraction(y), offset=2 * exponent_bias(x))
    octaves = fma(k, y, -n)
    r_high, r_low = fma(octaves, ln2_high, f * y), muladd(octaves, ln2_low, tail * y)
    parts = reduced_exponential(exponent, r_high, r_low)
    result = x.code.local(muladd(parts.excess, parts.scale(), parts.scale()))

    is_special = ~((x > 0) & (x < math.inf))
    with x.code.when(is_special.any(), unlikely=True):
        at_zero, at_infinity = (0.0, math.inf) if y > 0 else (math.inf, 0.0)
        beyond = Val.eq(abs(x), math.inf).select(x.like(at_infinity), math.nan)
        result.set(is_special.select(Val.eq(x, 0).select(at_zero, beyond), result.get()))
    return result.get()


def _log_in_two_parts(x: Val, precise: Val) -> tuple[Val, Val]:
    """`log(x)`, for `x` not negative, with about ten more bits in the lanes marked `precise`."""
    code = x.code
    k, f = decompose(x)
    locals_ = code.local(f), code.local(log1p_tail(f))
    with code.when(precise.any()):
        for local, part in zip(locals_, _precise_log1p(f), strict=True):
            local.set(precise.select(part, local.get()))
    high, low = (local.get() for local in locals_)

    # With its last bits cleared, ln(2) times any exponent is exact.
    scale = 2 ** (15 if x.dtype == F32 else 41)
    ln2_high = Fraction(round(LN2 * scale), scale)
    high, error = exact_sum(k * float(ln2_high), high)
    high, low = exact_sum(high, muladd(k, float(LN2 - ln2_high), low + error))
    return Val.eq(x, 0).select(-math.inf, (x < math.inf).select(high, x)), low


def _precise_log1p(f: Val) -> tuple[Val, Val]:
    """`log(1 + f) = 2 s + s^3 (2/3 + ...)`, where `s = f / (2 + f)`, to 12 more bits."""
    s = f / (2 + f)
    z, z_low = exact_product(s, s)
    cube, cube_low = exact_product(z, s)
    cube_low = muladd(z_low, s, cube_low)

    lead, lead_low = split(Fraction(2, 3), f)
    rest = polynomial(z, (lead_low, *_ATANH_REST[f.dtype]))
    factor, factor_low = exact_sum(f.like(lead), rest)
    term, low = exact_product(cube, factor)
    low = muladd(cube, factor_low, muladd(cube_low, factor, low))

    # The division's remainder moves the logarithm by remainder / (1 + s).
    remainder = fma(-s, f, muladd(s, -2, f))
    low = muladd(remainder, polynomial(s, (1, -1, 1, -1, 1)), low)
    high, error = exact_sum(s + s, term)
    return high, low + error
