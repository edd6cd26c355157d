"""Activation functions."""

from __future__ import annotations

import math

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.base.arguments import some_axes
from tigon.ops.base.conversion import asarray, inexact
from tigon.ops.base.elementwise import where
from tigon.ops.math.arithmetic import log
from tigon.ops.math.reductions import Axis, sum
from tigon.ops.math.special import ndtr, shift_for_exp
from tigon.ops.math.transcendental import exp, expm1, logaddexp, logistic

_GELU_CUBIC = 0.044715  # Hendrycks and Gimpel (2016).


def relu(x: ArrayLike, /) -> Tensor:
    """`max(x, 0)`. Its slope at zero is zero."""
    x = asarray(x)
    return where(x <= 0, 0, x)


def leaky_relu(x: ArrayLike, /, negative_slope: ArrayLike = 0.01) -> Tensor:
    """`x` above zero, and `negative_slope * x` elsewhere."""
    x = inexact(x)
    return where(x > 0, x, negative_slope * x)


def elu(x: ArrayLike, /, alpha: ArrayLike = 1.0) -> Tensor:
    """`x` above zero, and `alpha * (exp(x) - 1)` elsewhere."""
    x = inexact(x)
    return where(x > 0, x, alpha * expm1(x))


def sigmoid(x: ArrayLike, /) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return logistic(x)


def softplus(x: ArrayLike, /) -> Tensor:
    """`log(1 + exp(x))`."""
    return logaddexp(x, 0)


def log_sigmoid(x: ArrayLike, /) -> Tensor:
    """`log(sigmoid(x))`, accurate for any `x`."""
    return -softplus(-inexact(x))


def silu(x: ArrayLike, /) -> Tensor:
    """`x * sigmoid(x)`, also called swish."""
    z = inexact(x)
    return z * logistic(z)


def gelu(x: ArrayLike, /, approximate: bool = False) -> Tensor:
    """`x` times the normal distribution function, or times its approximation by `tanh`."""
    z = inexact(x)
    if approximate:
        return z * logistic(math.sqrt(8 / math.pi) * (z + _GELU_CUBIC * z**3))
    return z * ndtr(z)


def _centred(name: str, x: ArrayLike, axis: Axis) -> Tensor:
    logits = inexact(x)
    return logits - shift_for_exp(name, logits, some_axes(name, axis, logits.ndim))


def softmax(x: ArrayLike, /, axis: Axis = -1) -> Tensor:
    """`exp(x)`, scaled to sum to one along an axis."""
    weights = exp(_centred("softmax", x, axis))
    return weights / sum(weights, axis, keepdims=True)


def log_softmax(x: ArrayLike, /, axis: Axis = -1) -> Tensor:
    """`log(softmax(x))`, accurate for any `x`."""
    centred = _centred("log_softmax", x, axis)
    return centred - log(sum(exp(centred), axis, keepdims=True))
