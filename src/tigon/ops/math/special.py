"""The special functions that statistics needs."""

from __future__ import annotations

import math

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, float64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.base.arguments import check_real, some_axes
from tigon.ops.base.conversion import inexact, promoted
from tigon.ops.base.docstrings import unary
from tigon.ops.base.elementwise import FLOATS, Elementwise, Partial, stop_gradient_p, where
from tigon.ops.base.shaping import squeeze
from tigon.ops.math import reductions
from tigon.ops.math.arithmetic import isfinite, isnan, log, round
from tigon.ops.math.reductions import Axis
from tigon.ops.math.special_formulas import FORMULAS
from tigon.ops.math.transcendental import exp, log1p, sin

_SLOPE_OF_ERF = 2 / math.sqrt(math.pi)


def _from_formula(name: str, *partials: Partial | None) -> Elementwise:
    def kernel(*operands: Array) -> Array:
        result: Array = FORMULAS[name](np, *[x.astype(float64) for x in operands])
        return result.astype(operands[0].dtype)

    return Elementwise(name, FLOATS, *partials, numpy=kernel)


def _trigamma(x: Tensor) -> Tensor:
    direct = zeta_p(2, where(x < 0, 1 - x, x))
    cosecant = math.pi / sin(math.pi * where(x < 0, x - round(x), 0.5))
    return where(x < 0, cosecant * cosecant - direct, direct)


erf = unary("The error function.", _from_formula("erf", lambda y, x: _SLOPE_OF_ERF * exp(-x * x)))
erfc = unary(
    "`1 - erf(x)`, accurate for large `x`.",
    _from_formula("erfc", lambda y, x: -_SLOPE_OF_ERF * exp(-x * x)),
)
erfinv = unary(
    "The inverse of `erf`.", _from_formula("erfinv", lambda y, x: exp(y * y) / _SLOPE_OF_ERF)
)
ndtri = unary(
    "The inverse of `ndtr`, accurate for the smallest probabilities.",
    _from_formula("ndtri", lambda y, p: math.sqrt(2 * math.pi) * exp(y * y / 2)),
)
digamma = unary("The derivative of `lgamma`.", _from_formula("digamma", lambda y, x: _trigamma(x)))
lgamma = unary(
    "The logarithm of the gamma function's absolute value.",
    _from_formula("lgamma", lambda y, x: digamma(x)),
)
# Serves the higher derivatives of `lgamma`, where `s` is a constant.
zeta_p: Elementwise = _from_formula("zeta", None, lambda y, s, q: -s * zeta_p(s + 1, q))


def ndtr(x: ArrayLike, /) -> Tensor:
    """The standard normal distribution function."""
    return 0.5 * erfc(inexact(x) * -math.sqrt(0.5))


def logit(x: ArrayLike, /) -> Tensor:
    """`log(x / (1 - x))`: the inverse of `expit`."""
    x = inexact(x)
    near_half = abs(x - 0.5) < 0.25
    return where(near_half, log1p(2 * x - 1) - log1p(1 - 2 * x), log(x / (1 - x)))


def xlogy(x: ArrayLike, y: ArrayLike, /) -> Tensor:
    """`x * log(y)`, and zero where `x` is zero."""
    a, b = promoted(x, y)
    return a * log(where((a == 0) & ~isnan(b) & ~isfinite(log(b)), 1, b))


def shift_for_exp(name: str, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """What to subtract so that `exp` cannot overflow: a constant, with the axes kept."""
    check_real(name, x)
    largest = reductions.max_p(apply_one(stop_gradient_p, x), axes, keepdims=True)
    return where(isfinite(largest), largest, 0)


def logsumexp(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow on the way."""
    x = inexact(x)
    axes = some_axes("logsumexp", axis, x.ndim)
    shift = shift_for_exp("logsumexp", x, axes)
    total = reductions.sum(exp(x - shift), axes, keepdims=True)
    # Where every term is -inf, the slope of `log` would turn their zero slopes into NaN.
    result = where(total == 0, total - math.inf, log(total) + shift)
    return result if keepdims else squeeze(result, axes)
