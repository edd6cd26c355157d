"""`scipy.special`. Its ufuncs get their operands in the dtypes of SciPy's own loops."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon import special
from tigon.autodiff.functional import stop_gradient
from tigon.core.dtypes import int64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.common import real_operand, require, with_rank
from tigon.ops.array.manipulation import broadcast_arrays
from tigon.ops.base.arguments import some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import reshape
from tigon.ops.math import arithmetic
from tigon.ops.math.arithmetic import isfinite, isnan, log, sign
from tigon.ops.math.reductions import Axis
from tigon.ops.math.special import shift_for_exp
from tigon.ops.math.transcendental import exp, log1p, logaddexp


def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    a, b = promoted(x, y)
    return a * log1p(where((a == 0) & ~isnan(b) & ~isfinite(log1p(b)), 0, b))


def log_expit(x: Tensor) -> Tensor:
    return -logaddexp(0, -x)


def softplus(x: ArrayLike) -> Tensor:
    return logaddexp(0, real_operand("softplus", x))


def entr(x: Tensor) -> Tensor:
    return where(x < 0, -math.inf, -special.xlogy(x, x))


def _divergence(x: Tensor, y: Tensor, inside: Callable[..., Tensor], at_zero: Any) -> Tensor:
    """`inside(x, y)` where both are positive, `at_zero` where `x` is zero, and else infinite."""
    a, b = promoted(x, y)
    is_inside = (a > 0) & (b > 0)
    value = inside(where(is_inside, a, 1), where(is_inside, b, 1))
    value = where(is_inside, value, where((a == 0) & (b >= 0), at_zero, asarray(math.inf, a.dtype)))
    return where(isnan(a) | isnan(b), math.nan, value)


def rel_entr(x: Tensor, y: Tensor) -> Tensor:
    def inside(a: Tensor, b: Tensor) -> Tensor:
        is_in_range = (a / b > np.finfo(a.dtype).tiny) & (a / b < math.inf)
        return a * where(is_in_range, log(a / b), log(a) - log(b))

    return _divergence(x, y, inside, 0)


def kl_div(x: Tensor, y: Tensor) -> Tensor:
    return _divergence(x, y, lambda a, b: a * log(a / b) - a + b, y)


def gammaln(x: Tensor) -> Tensor:
    return where(x == -math.inf, x, special.lgamma(x))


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
    require(x.type.size != 0, "`logsumexp` of an empty array")
    if b is None and not return_sign:
        return special.logsumexp(x, axis, keepdims=keepdims)
    x, weights = broadcast_arrays(*promoted(x, 1 if b is None else b))
    x = where(real_operand("logsumexp", weights) == 0, -math.inf, x)
    axes = some_axes("logsumexp", axis, x.ndim)
    shift = shift_for_exp("logsumexp", x, axes)
    total = (weights * exp(x - shift)).sum(axes, keepdims=keepdims)
    result = log(abs(total) if return_sign else total) + reshape(shift, total._shape)
    return (result, sign(total)) if return_sign else result


def _logits(x: ArrayLike, axis: Axis) -> Tensor:
    logits = asarray(x)
    require(logits.dtype.kind == "f" or logits.dtype == int64, f"a softmax of {logits.type}")
    for each in some_axes("softmax", axis, logits.ndim):
        raise_if(logits._shape[each] == 0, ValueError("an empty axis has no softmax"))
    return inexact(logits)


def log_softmax(x: ArrayLike, axis: Axis = None) -> Tensor:
    logits = _logits(x, axis)
    shifted = logits - shift_for_exp(
        "log_softmax", logits, some_axes("log_softmax", axis, logits.ndim)
    )
    return shifted - log(exp(shifted).sum(axis, keepdims=True))


def softmax(x: ArrayLike, axis: Axis = None) -> Tensor:
    logits = _logits(x, axis)
    powers = exp(logits - stop_gradient(logits).max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)
