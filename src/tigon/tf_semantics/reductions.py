"""Reductions and running totals. Each keeps its operand's dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tigon import special
from tigon.core.dtypes import DType, float64, int64
from tigon.core.tensor import Tensor
from tigon.ops.array.creation import full
from tigon.ops.array.manipulation import flip
from tigon.ops.base.arguments import one_axis, some_axes
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.math import arithmetic, reductions
from tigon.ops.math.complex_numbers import real
from tigon.ops.math.cumulative import cumulative_prod, cumulative_sum, previous
from tigon.tf_semantics.arithmetic import divide_no_nan, truncating_divide
from tigon.tf_semantics.slopes import unconjugated, with_slope_of


def reduce_max(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    """That of no elements is the lowest value."""
    return reductions.max_p(x, axes, keepdims)


def reduce_min(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    """That of no elements is the highest value."""
    return reductions.min_p(x, axes, keepdims)


def reduce_mean(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    """That of integers is exact, and rounded towards zero."""
    if x.type.differentiable:
        return reductions.mean(x, axes, keepdims=keepdims)
    total = reductions.sum(x, axes, keepdims=keepdims)
    count = math.prod(x._shape[axis] for axis in some_axes("reduce_mean", axes, x.ndim))
    divisor = astype(arithmetic.maximum(asarray(count, int64), 1), total.dtype)
    return astype(truncating_divide(total, divisor, ZeroDivisionError), x.dtype)


def reduce_logsumexp(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    """That of no elements is minus infinity."""
    if any(x.type.shape[axis] == 0 for axis in some_axes("reduce_logsumexp", axes, x.ndim)):
        return full(reductions.sum(x, axes, keepdims=keepdims)._shape, -math.inf, x.dtype)
    return special.logsumexp(x, axes, keepdims=keepdims)


def reduce_std(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    """Where all elements are equal, the gradient is NaN."""
    return arithmetic.sqrt(reductions.var(x, axes, keepdims=keepdims))


def length(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    """The Euclidean norm, whose squares may overflow the dtype. Its gradient at 0 is 0."""
    if not x.type.differentiable:
        total = reductions.sum(x * x, axes, dtype=x.dtype, keepdims=keepdims)
        return astype(arithmetic.sqrt(astype(total, float64)), x.dtype)
    total = reductions.sum(real(x * x.conj()), axes, keepdims=keepdims)
    return astype(where(total == 0, 0, arithmetic.sqrt(total)), x.dtype)


def reduce_euclidean_norm(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    """`length`, whose gradient is `x / length` for complex numbers too."""
    if x.dtype.kind != "c":
        return length(x, axes, keepdims)
    slopes = stop_gradient_p(divide_no_nan(x.conj(), length(x, axes, True)))
    model = reductions.sum(slopes * x, axes, keepdims=keepdims)
    return with_slope_of(length(x, axes, keepdims), model)


def _without_nans(x: Tensor, replacement: float) -> Tensor:
    return where(x != x, replacement, x) if x.dtype.kind == "f" else x


def argmax(x: Tensor, axis: int, dtype: DType) -> Tensor:
    """A NaN is passed over."""
    return astype(reductions.argmax(_without_nans(x, -math.inf), axis), dtype)


def argmin(x: Tensor, axis: int, dtype: DType) -> Tensor:
    """A NaN is passed over."""
    return astype(reductions.argmin(_without_nans(x, math.inf), axis), dtype)


def _running(function: Callable[..., Tensor], identity: int) -> Callable[..., Tensor]:
    def scan(x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
        axis = one_axis("a running total", axis, x.ndim)
        totals = function(flip(x, axis) if reverse else x, axis, dtype=x.dtype)
        totals = previous(totals, axis, identity) if exclusive else totals
        return flip(totals, axis) if reverse else totals

    return scan


cumsum, cumprod = _running(cumulative_sum, 0), unconjugated(_running(cumulative_prod, 1))
