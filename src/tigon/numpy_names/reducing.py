"""Sums, extremes and moments, and their kin that skip NaN."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.dtypes import as_dtype, bool_, real_dtype
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names import ufuncs
from tigon.numpy_names.common import (
    check_same_shape,
    flat_unless_axis,
    real_operand,
    require,
    with_rank,
)
from tigon.ops.array.creation import zeros
from tigon.ops.base import elementwise
from tigon.ops.base.arguments import some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.shaping import broadcast_to, moveaxis
from tigon.ops.math import reductions
from tigon.ops.math.arithmetic import (
    add,
    isnan,
    logical_and,
    logical_or,
    maximum,
    minimum,
    multiply,
    root_of_powers,
)
from tigon.ops.math.complex_numbers import conj, real
from tigon.ops.math.reductions import Axis


def _folding(ufunc: np.ufunc, kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def fold(
        a: ArrayLike,
        axis: Axis = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = ufuncs.NO_INITIAL,
        where: Any = True,
    ) -> Tensor:
        return ufuncs.reduce(ufunc, kernel, a, axis, dtype, None, keepdims, initial, where)

    return fold


sum, prod = _folding(np.add, add), _folding(np.multiply, multiply)
max, min = _folding(np.maximum, maximum), _folding(np.minimum, minimum)
any, all = _folding(np.logical_or, logical_or), _folding(np.logical_and, logical_and)
amax, amin = max, min


def ptp(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


def _position(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def position(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return find(real_operand(find.__name__, a), axis, keepdims=keepdims)

    return position


argmax, argmin = _position(reductions.argmax), _position(reductions.argmin)


def cumsum(a: ArrayLike, axis: int | None = None, dtype: Any = None) -> Tensor:
    return ufuncs.accumulate(np.add, add, *flat_unless_axis("cumsum", with_rank(a, 1), axis), dtype)


def cumprod(a: ArrayLike, axis: int | None = None, dtype: Any = None) -> Tensor:
    x, axis = flat_unless_axis("cumprod", with_rank(a, 1), axis)
    return ufuncs.accumulate(np.multiply, multiply, x, axis, dtype)


def _for_moments(a: ArrayLike, dtype: Any) -> Tensor:
    require(dtype is None or as_dtype(dtype).kind in "fc", "a mean in integers")
    return inexact(asarray(asarray(a), dtype))


def _count(x: Tensor, axis: Axis, keepdims: bool, where: Any) -> Tensor:
    if where is True:
        count = math.prod(x._shape[a] for a in some_axes("mean", axis, x.ndim))
    else:
        count = broadcast_to(where, x._shape).sum(axis, keepdims=keepdims)
    return asarray(count, real_dtype(x.dtype))


def mean(
    a: ArrayLike, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Tensor:
    x = _for_moments(a, dtype)
    if where is True:
        return x.mean(axis, keepdims=keepdims)
    return sum(x, axis, keepdims=keepdims, where=where) / _count(x, axis, keepdims, where)


def var(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: Any = None,
) -> Tensor:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    require(dtype is None or asarray(a).dtype.kind != "c", "`dtype` with complex numbers")
    x = _for_moments(a, dtype)
    deviation = x - mean(x, axis, keepdims=True, where=where)
    total = sum(real(deviation * conj(deviation)), axis, keepdims=keepdims, where=where)
    freedom = _count(x, axis, keepdims, where) - (ddof if correction is None else correction)
    return total / asarray(maximum(freedom, 0), total.dtype)


@functools.wraps(var)
def std(*args: Any, **options: Any) -> Tensor:
    return root_of_powers(var(*args, **options), 2)


def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    x = inexact(a)
    if weights is None:
        result, total = mean(x, axis, keepdims=keepdims), _count(x, axis, keepdims, True)
    else:
        x, shares = promoted(x, asarray(weights))
        shares = _weights_for(x, shares, axis)
        total = shares.sum(axis, keepdims=keepdims)
        raise_if(total == 0, ZeroDivisionError("Weights sum to zero, can't be normalized"))
        result = (x * shares).sum(axis, keepdims=keepdims) / total
    return (
        (result, broadcast_to(asarray(total, result.dtype), result._shape)) if returned else result
    )


def _weights_for(x: Tensor, weights: Tensor, axis: Axis) -> Tensor:
    """They have the shape of `x`, or of its axes that are averaged."""
    if axis is None:
        check_same_shape(x, weights, TypeError("Axis must be specified when shapes differ."))
        return weights
    error = ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    axes = range(x.ndim) if weights.ndim == x.ndim else some_axes("average", axis, x.ndim)
    check_same_shape(zeros([x._shape[a] for a in axes], bool_), weights, error)
    return moveaxis(with_rank(weights, x.ndim), range(x.ndim - len(axes), x.ndim), axes)


def _without_nan(a: ArrayLike, number: float) -> Tensor:
    x = asarray(a)
    return elementwise.where(isnan(x), number, x) if x.dtype.kind in "fc" else x


def _skipping_nan(function: Callable[..., Tensor], neutral: float) -> Callable[..., Tensor]:
    @functools.wraps(function, assigned=())
    def skipping(a: ArrayLike, *args: Any, **options: Any) -> Tensor:
        return function(_without_nan(a, neutral), *args, **options)

    return skipping


nansum, nanprod = _skipping_nan(sum, 0), _skipping_nan(prod, 1)
nancumsum, nancumprod = _skipping_nan(cumsum, 0), _skipping_nan(cumprod, 1)


def _extreme_of_numbers(extreme: Callable[..., Tensor], neutral: float) -> Callable[..., Tensor]:
    def nan_extreme(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        x = asarray(a)
        found = extreme(_without_nan(x, neutral), axis, keepdims=keepdims)
        if x.dtype.kind != "f":
            return found
        return elementwise.where(isnan(x).all(axis, keepdims=keepdims), math.nan, found)

    return nan_extreme


nanmax, nanmin = _extreme_of_numbers(max, -math.inf), _extreme_of_numbers(min, math.inf)


def _position_of_number(find: Callable[..., Tensor], neutral: float) -> Callable[..., Tensor]:
    def nan_position(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        raise_if(isnan(a).all(axis), ValueError("All-NaN slice encountered"))
        return find(_without_nan(a, neutral), axis, keepdims=keepdims)

    return nan_position


nanargmax, nanargmin = _position_of_number(argmax, -math.inf), _position_of_number(argmin, math.inf)


def nanmean(
    a: ArrayLike, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The mean of the elements that are not NaN."""
    return mean(a, axis, dtype, keepdims=keepdims, where=~isnan(a))


def nanvar(
    a: ArrayLike, axis: Axis = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Tensor:
    is_number = ~isnan(a)
    spread = var(_without_nan(a, 0), axis, dtype, ddof=ddof, keepdims=keepdims, where=is_number)
    if asarray(a).dtype.kind not in "fc":
        return spread
    return elementwise.where(is_number.sum(axis, keepdims=keepdims) > ddof, spread, math.nan)


@functools.wraps(nanvar)
def nanstd(*args: Any, **options: Any) -> Tensor:
    return root_of_powers(nanvar(*args, **options), 2)
