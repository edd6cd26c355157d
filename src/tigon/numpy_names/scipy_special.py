"""`scipy.special`. Its ufuncs get their operands in the dtypes of SciPy's own loops."""

from __future__ import annotations

import math
from typing import Any

from tigon import special
from tigon.autodiff.functional import stop_gradient
from tigon.core.dtypes import float64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.common import real_operand, with_rank
from tigon.ops.array.creation import ones_like
from tigon.ops.array.manipulation import broadcast_arrays
from tigon.ops.base.arguments import some_axes
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import reshape
from tigon.ops.math import arithmetic
from tigon.ops.math.arithmetic import floor, isfinite, isnan, log, sign, signbit
from tigon.ops.math.reductions import Axis
from tigon.ops.math.special import shift_for_exp
from tigon.ops.math.transcendental import exp, log1p, logaddexp


def gammasgn(x: Tensor) -> Tensor:
    is_pole = (x < 0) & (x == floor(x))
    is_negative = signbit(x) & ((x == 0) | (floor(x) % 2 == 1))
    return where(is_pole | isnan(x), math.nan, where(is_negative, -1, ones_like(x)))


def gamma(x: Tensor) -> Tensor:
    """Rounded at the integers, where a factorial is expected to be exact."""
    wide = asarray(x, float64)
    size = exp(special.lgamma(wide))
    error = where((wide == floor(wide)) & isfinite(size), size - arithmetic.round(size), 0)
    return asarray(gammasgn(wide) * (size - stop_gradient(error)), x.dtype)


def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    a, b = promoted(x, y)
    return a * log1p(where((a == 0) & ~isnan(b) & ~isfinite(log1p(b)), 0, b))


def log_expit(x: Tensor) -> Tensor:
    return -logaddexp(0, -x)


def softplus(x: ArrayLike) -> Tensor:
    return logaddexp(0, real_operand("softplus", x))


def entr(x: Tensor) -> Tensor:
    return where(x < 0, -math.inf, -special.xlogy(x, x))


def rel_entr(x: Tensor, y: Tensor) -> Tensor:
    a, b = promoted(x, y)
    is_inside = (a > 0) & (b > 0)
    value = a * log(where(is_inside, a, 1) / where(is_inside, b, 1))
    return where(
        is_inside | ((a == 0) & (b >= 0)),
        value,
        where(isnan(a) | isnan(b), math.nan, asarray(math.inf, a.dtype)),
    )


def kl_div(x: Tensor, y: Tensor) -> Tensor:
    return rel_entr(x, y) - x + y


def exp10(x: Tensor) -> Tensor:
    return arithmetic.pow(10.0, x)


def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    x = with_rank(inexact(real_operand("logsumexp", a)), 1)
    if b is None and not return_sign:
        return special.logsumexp(x, axis, keepdims=keepdims)
    x, weights = broadcast_arrays(*promoted(x, 1 if b is None else b))
    x = where(real_operand("logsumexp", weights) == 0, -math.inf, x)
    axes = some_axes("logsumexp", axis, x.ndim)
    shift = shift_for_exp("logsumexp", x, axes)
    total = (weights * exp(x - shift)).sum(axes, keepdims=keepdims)
    result = log(abs(total) if return_sign else total) + reshape(shift, total._shape)
    return (result, sign(total)) if return_sign else result


def log_softmax(x: ArrayLike, axis: Axis = None) -> Tensor:
    logits = inexact(real_operand("log_softmax", x))
    shifted = logits - shift_for_exp(
        "log_softmax", logits, some_axes("log_softmax", axis, logits.ndim)
    )
    return shifted - log(exp(shifted).sum(axis, keepdims=True))


def softmax(x: ArrayLike, axis: Axis = None) -> Tensor:
    logits = inexact(real_operand("softmax", x))
    powers = exp(logits - stop_gradient(logits).max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)
