"""The exponential function, and the reduction `exp(x) = 2^n (1 + excess)` that others build on."""

from __future__ import annotations

from typing import NamedTuple

from tigon.backends.native.emit.vecmath.floats import (
    LN2,
    at_least,
    at_most,
    exponent_bias,
    fma,
    fraction_bits,
    muladd,
    nearest_integer,
    polynomial,
    split,
)
from tigon.backends.native.toolchain.ir_builder import F32, F64, Val

# (exp(r) - 1 - r) / r^2, for |r| up to 0.3467, just over ln(2) / 2.
_CURVATURE = {
    F32: (0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882535),
    F64: (
        0.5000000000000006, 0.16666666666666588, 0.04166666666657656, 0.0083333333333896,
        0.0013888888931632563, 0.000198412697189986, 2.4801505187172052e-05, 2.7557407449819587e-06,
        2.762607416079247e-07, 2.5053839152055955e-08,
    ),
}  # fmt: skip


class Exponential(NamedTuple):
    """`2^n (1 + excess)`. The low bits of `exponent` hold `n` plus twice the exponent's bias."""

    exponent: Val
    excess: Val

    def scale(self, shift: int = 0) -> Val:
        """`2^(n + shift)`, which must be a normal number."""
        return self._power_of_two(self.exponent + (shift - exponent_bias(self.excess)))

    def value(self) -> Val:
        """Scales in two steps, so that it overflows and underflows as it should."""
        half = self.exponent >> 1
        first, second = self._power_of_two(half), self._power_of_two(self.exponent - half)
        return muladd(self.excess, first, first) * second

    def minus_one(self, shift: int = 0) -> Val:
        """`(value - 1) 2^shift`."""
        scale = self.scale(shift)
        return muladd(self.excess, scale, scale - 2.0**shift)

    def _power_of_two(self, biased: Val) -> Val:
        return (biased << fraction_bits(self.excess)).bitcast(self.excess.dtype)


def exponential(x: Val, low: Val | None = None) -> Exponential:
    """`exp(x + low)`, where `low` is tiny. `|x|` must be under twice the overflow threshold."""
    n, exponent = nearest_integer(x, 1 / LN2, offset=2 * exponent_bias(x))
    ln2_high, ln2_low = split(LN2, x)
    r_high = fma(n, -ln2_high, x)
    r_low = n * -ln2_low if low is None else muladd(n, -ln2_low, low)
    return reduced_exponential(exponent, r_high, r_low)


def reduced_exponential(exponent: Val, r_high: Val, r_low: Val) -> Exponential:
    """`2^n exp(r_high + r_low)`, for a sum of at most ln(2) / 2."""
    r = r_high + r_low
    return Exponential(exponent, r_high + muladd(r * r, polynomial(r, _CURVATURE[r.dtype]), r_low))


def rough_exponential(x: Val) -> Exponential:
    """Quicker, but the relative error grows with `x`, by up to an ulp for every 3."""
    n, exponent = nearest_integer(x, 1 / LN2, offset=2 * exponent_bias(x))
    r = fma(n, -float(LN2), x)
    return Exponential(exponent, muladd(r * r, polynomial(r, _CURVATURE[x.dtype]), r))


def short_of_overflow(x: Val, doublings: int) -> Val:
    """Cap `x` where `exp(x) / 2^doublings` has just overflowed."""
    return at_most(x, float(LN2) * (exponent_bias(x) + 1.25 + doublings))


def identity_near_zero(x: Val, result: Val) -> Val:
    """For a function with slope 1 at 0: keep signed zeros, and every bit of a subnormal."""
    return (abs(x) < 2.0 ** -(fraction_bits(x) + 2)).select(x, result)


def exp(x: Val, low: Val | None = None) -> Val:
    """`exp(x + low)`. Where the result is zero or infinite, `low` may hold anything."""
    # Vanishing lanes compute exp(0): a product that underflows takes over 100 cycles on x86.
    vanishes = x < -float(LN2) * (exponent_bias(x) + fraction_bits(x) + 0.25)
    capped = vanishes.select(0, short_of_overflow(x, 0))
    if low is not None:
        low = Val.eq(capped, x).select(low, 0)
    return vanishes.select(0, exponential(capped, low).value())


def decay(x: Val) -> Val:
    """`exp(-|x|)`. It cannot overflow, which saves a third of the instructions of `exp`."""
    shift = fraction_bits(x) + 3  # The scale is normal for every result that is not zero.
    # At this limit the scale is exactly zero, so that no product underflows, which is slow.
    size = at_most(abs(x), float(LN2) * (exponent_bias(x) + shift))
    n, exponent = nearest_integer(size, -1 / LN2, offset=exponent_bias(x) + shift)
    ln2_high, ln2_low = split(LN2, x)
    r = muladd(n, -ln2_low, fma(n, -ln2_high, -size))
    scale = (exponent << fraction_bits(x)).bitcast(x.dtype)
    excess = muladd(r * r, polynomial(r, _CURVATURE[x.dtype]), r)
    return muladd(excess, scale, scale) * 2.0**-shift


def expm1(x: Val) -> Val:
    saturated = -float(LN2) * (fraction_bits(x) + 4)
    half = exponential(at_least(short_of_overflow(x, 0), saturated)).minus_one(shift=-1)
    return identity_near_zero(x, half + half)
