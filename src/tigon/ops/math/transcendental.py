"""Exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

import math

import numpy as np

from tigon.core.tensor import Tensor
from tigon.ops.base.docstrings import binary, unary
from tigon.ops.base.elementwise import FLOATS, INEXACT, Elementwise, Partial, where
from tigon.ops.math.arithmetic import hypot, isinf, sqrt


def _analytic(name: str, text: str, slope: Partial) -> Elementwise:
    return unary(text, Elementwise(name, INEXACT, slope))


exp = _analytic("exp", "`e**x`.", lambda y, x: y)
expm1 = _analytic("expm1", "`exp(x) - 1`, accurate for small `x`.", lambda y, x: exp(x))
log1p = _analytic("log1p", "`log(1 + x)`, accurate for small `x`.", lambda y, x: 1 / (1 + x))
log2 = _analytic("log2", "The logarithm to base 2.", lambda y, x: (1 / math.log(2)) / x)
log10 = _analytic("log10", "The logarithm to base 10.", lambda y, x: (1 / math.log(10)) / x)

logistic: Elementwise = unary(
    "`1 / (1 + exp(-x))`.",
    Elementwise(
        "logistic", FLOATS, lambda y, x: y * logistic(-x), numpy=lambda x: 1 / (1 + np.exp(-x))
    ),
)


def _share_of_sum(a: Tensor, b: Tensor) -> Tensor:
    # The test is of `b`, so that it folds away if that is a constant, as in a softplus.
    return logistic(where(isinf(b) & (a == b), 0, a - b))


logaddexp = binary(
    "`log(exp(x1) + exp(x2))`, without overflow on the way.",
    Elementwise(
        "logaddexp",
        FLOATS,
        lambda y, a, b: _share_of_sum(a, b),
        lambda y, a, b: _share_of_sum(b, a),
    ),
)


def _over_squared_length(side: Tensor, a: Tensor, b: Tensor) -> Tensor:
    length = hypot(a, b)
    return where(isinf(length), 0, side / length / length)  # The limit, and not `inf / inf`.


sin: Elementwise = _analytic("sin", "The sine.", lambda y, x: cos(x))
cos: Elementwise = _analytic("cos", "The cosine.", lambda y, x: -sin(x))
tan = _analytic("tan", "The tangent.", lambda y, x: 1 + y * y)
asin = _analytic("arcsin", "The inverse sine.", lambda y, x: 1 / sqrt((1 - x) * (1 + x)))
acos = _analytic("arccos", "The inverse cosine.", lambda y, x: -1 / sqrt((1 - x) * (1 + x)))
atan = _analytic("arctan", "The inverse tangent.", lambda y, x: 1 / (1 + x * x))
atan2 = binary(
    "The angle of the point whose y is `x1` and whose x is `x2`.",
    Elementwise(
        "arctan2",
        FLOATS,
        lambda y, a, b: _over_squared_length(b, a, b),
        lambda y, a, b: _over_squared_length(-a, a, b),
    ),
)

sinh: Elementwise = _analytic("sinh", "The hyperbolic sine.", lambda y, x: cosh(x))
cosh: Elementwise = _analytic("cosh", "The hyperbolic cosine.", lambda y, x: sinh(x))
tanh = _analytic("tanh", "The hyperbolic tangent.", lambda y, x: 1 - y * y)
asinh = _analytic(
    "arcsinh",
    "The inverse hyperbolic sine.",
    lambda y, x: 1 / (cosh(y) if x.dtype.kind == "c" else hypot(x, 1)),
)
acosh = _analytic(
    "arccosh", "The inverse hyperbolic cosine.", lambda y, x: 1 / (sqrt(x - 1) * sqrt(x + 1))
)
atanh = _analytic(
    "arctanh", "The inverse hyperbolic tangent.", lambda y, x: 1 / ((1 - x) * (1 + x))
)
