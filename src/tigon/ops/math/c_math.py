"""The functions of C's `math.h` that the Array API lacks, for both `math` and NumPy's names."""

from __future__ import annotations

import math

import numpy as np

from tigon.core.dtypes import float64, int32, int64
from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import asarray, promoted
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.math import arithmetic
from tigon.ops.math.arithmetic import clip, copysign, floor, isfinite, isinf, isnan, signbit, trunc
from tigon.ops.math.special import lgamma
from tigon.ops.math.transcendental import exp, log2


def fmod(x1: Tensor, x2: Tensor) -> Tensor:
    a, b = promoted(x1, x2)
    if a.dtype.kind == "f":
        size = where(signbit(a), -a, a) % abs(b)  # `abs` has no slope at zero.
        return where(signbit(a), -size, size)
    rest = a % b
    return where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


def modf(x: Tensor) -> tuple[Tensor, Tensor]:
    whole = trunc(x)
    part = where(isinf(x), 0, where(signbit(x), -x, x) - abs(whole))
    return where(signbit(x), -part, part), whole


def exp2(x: Tensor) -> Tensor:
    return arithmetic.pow(2.0, x)


def cbrt(x: Tensor) -> Tensor:
    """A power, and one step of Newton's method, so that the roots of cubes are exact."""
    root = copysign(abs(x) ** (1 / 3), x)
    is_ordinary = isfinite(x) & (x != 0)
    return where(is_ordinary, root - stop_gradient_p((root - x / (root * root)) / 3), root)


def _power_of_two(exponent: Tensor) -> Tensor:
    return arithmetic.pow(2.0, asarray(exponent, float64))


def ldexp(x1: Tensor, x2: Tensor) -> Tensor:
    """In three factors, since the power of two alone may overflow where the product does not."""
    x, info = asarray(x1), np.finfo(float64)
    span = info.maxexp - info.minexp + info.nmant + 2
    exponent = clip(asarray(x2, int64), -span, span)
    third = exponent // 3
    scaled = x * _power_of_two(third) * _power_of_two(third) * _power_of_two(exponent - 2 * third)
    return asarray(scaled, x.dtype)


def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    is_ordinary = isfinite(x) & (x != 0)
    guess = asarray(floor(log2(where(is_ordinary, abs(x), 0.5))), int32) + 1
    size = abs(ldexp(x, -guess))  # The logarithm is rounded, so the guess may be off by one.
    exponent = where(is_ordinary, guess + (size >= 1) - asarray(size < 0.5, int32), 0)
    return ldexp(x, -exponent), exponent


def gammasgn(x: Tensor) -> Tensor:
    is_pole = (x < 0) & (x == floor(x))
    is_negative = signbit(x) & ((x == 0) | (floor(x) % 2 == 1))
    return where(is_pole | isnan(x), math.nan, where(is_negative, -1, asarray(1, x.dtype)))


def gamma(x: Tensor) -> Tensor:
    """Rounded at the integers, where a factorial is expected to be exact."""
    wide = asarray(x, float64)
    size = exp(lgamma(wide))
    error = where((wide == floor(wide)) & isfinite(size), size - arithmetic.round(size), 0)
    return asarray(gammasgn(wide) * (size - stop_gradient_p(error)), x.dtype)


def nearest_remainder(x: Tensor, y: Tensor) -> Tensor:
    """`x` less the nearest multiple of `y`, which at a tie is an even one. It is exact."""
    size, step = where(signbit(x), -x, x), abs(y)
    rest = size % step
    is_odd = size % (2 * step) >= step
    rest = where((rest > step - rest) | ((rest == step - rest) & is_odd), rest - step, rest)
    return where(signbit(x), -rest, rest)
