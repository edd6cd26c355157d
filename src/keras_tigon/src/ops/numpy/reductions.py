"""Ops along axes: totals, extremes and order statistics."""

from __future__ import annotations

import math
from typing import Any

import tigon as tg
from keras_tigon.src.ops.numpy.arranging import diagonal, ravel
from keras_tigon.src.tensors import Op, as_dtype, convert_to_tensor, indices, promote
from tigon import Tensor, tf
from tigon.tf._ops.conversion import axes


def _reduction(function: Op, at_least: type = bool, dtype: Any = None) -> Op:
    def reduce(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
        return tg.asarray(
            function(*promote(x, at_least=at_least), axes(axis), keepdims=keepdims), dtype
        )

    return reduce


all = _reduction(tg.all)
any = _reduction(tg.any)
argmax = _reduction(tg.argmax, dtype=tg.int32)
argmin = _reduction(tg.argmin, dtype=tg.int32)
mean = _reduction(tg.mean, float)
std = _reduction(tg.std, float)
var = _reduction(tg.var, float)


def _summable(x: Any, dtype: Any = None) -> Tensor:
    """Booleans and short integers add up in 32 bits."""
    tensor = convert_to_tensor(x, dtype)
    if dtype is None and tensor.dtype.itemsize < 4:
        return tg.astype(tensor, tg.uint32 if tensor.dtype.kind == "u" else tg.int32)
    return tensor


def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    terms = _summable(x)
    return tg.sum(terms, axes(axis), dtype=terms.dtype, keepdims=keepdims)


def prod(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    factors = _summable(x, dtype)
    return tg.prod(factors, axes(axis), dtype=factors.dtype, keepdims=keepdims)


def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return sum(diagonal(x, offset, axis1, axis2), -1)


def count_nonzero(x: Any, axis: Any = None) -> Tensor:
    return sum(convert_to_tensor(x) != 0, axis)


def _along_last(x: Tensor, axis: Any) -> tuple[Tensor, list[int]]:
    """`x` with these axes merged into a last one; and their numbers."""
    chosen = range(x.ndim) if axis is None else axis if isinstance(axis, list | tuple) else [axis]
    over = sorted(a % x.ndim for a in chosen)
    kept = [a for a in range(x.ndim) if a not in over]
    shape = [*[x._shape[a] for a in kept], math.prod(x._shape[a] for a in over)]
    return tg.reshape(tg.permute_dims(x, kept + over), shape), over


def _extreme(function: Op) -> Op:
    def extreme(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
        if initial is None:
            return function(convert_to_tensor(x), axes(axis), keepdims=keepdims)
        rows, over = _along_last(convert_to_tensor(x), axis)
        result = function(
            tg.pad(rows, [*[(0, 0)] * (rows.ndim - 1), (0, 1)], constant_values=initial), -1
        )
        return tg.expand_dims(result, over) if keepdims else result

    return extreme


max, min = _extreme(tg.max), _extreme(tg.min)


def ptp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return max(x, axis, keepdims) - min(x, axis, keepdims)


def _running(function: Op) -> Op:
    def running(x: Any, axis: int | None = None, dtype: Any = None) -> Any:
        terms = convert_to_tensor(x, dtype)
        terms = tg.astype(terms, tg.int32) if terms.dtype.kind == "b" else terms
        return function(ravel(terms) if axis is None else terms, axis or 0, dtype=terms.dtype)

    return running


cumsum, cumprod = _running(tg.cumulative_sum), _running(tg.cumulative_prod)


def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    return tg.diff(convert_to_tensor(a), n, axis)


def average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(x, axis)
    values, shares = promote(x, weights, at_least=float)
    if shares.ndim != values.ndim:
        shares = tg.moveaxis(tg.expand_dims(shares, range(1, values.ndim)), 0, axis)
    return sum(values * shares, axis) / sum(tg.broadcast_to(shares, values._shape), axis)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    heights, places = promote(y, dx if x is None else x, at_least=float)
    heights = tg.moveaxis(heights, axis, -1)
    widths = (
        places if x is None else tg.diff(tg.moveaxis(places, axis if places.ndim > 1 else 0, -1))
    )
    return tg.sum(widths * (heights[..., 1:] + heights[..., :-1]), -1) / 2


def quantile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    rows, over = _along_last(promote(x, at_least=float)[0], axis)
    ordered = tg.moveaxis(tg.sort(rows), -1, 0)
    places = convert_to_tensor(q, rows.dtype) * (rows._shape[-1] - 1)
    low, high = (ordered[indices(rounding(places))] for rounding in (tg.floor, tg.ceil))
    share = tg.expand_dims(places - tg.floor(places), range(places.ndim, low.ndim))
    results = {
        "linear": lambda: low + (high - low) * share,
        "lower": lambda: low,
        "higher": lambda: high,
        "midpoint": lambda: (low + high) / 2,
        "nearest": lambda: ordered[indices(tg.round(places))],
    }
    if method not in results:
        raise ValueError(f"quantile: `method` must be one of {list(results)}, got {method!r}")
    result = tg.where(tg.isnan(ordered[-1]), tg.nan, results[method]())
    return tg.expand_dims(result, [places.ndim + a for a in over]) if keepdims else result


def percentile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    return quantile(x, tg.asarray(q, tg.float64) / 100, axis, method, keepdims)


def median(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return quantile(x, 0.5, axis, "midpoint", keepdims)


def bincount(x: Any, weights: Any = None, minlength: int = 0, sparse: bool = False) -> Any:
    values = convert_to_tensor(indices(x), sparse=sparse)
    terms = tg.ones_like(values, tg.int32) if weights is None else promote(values, weights)[1]
    if values.ndim < 2:
        return tf.math.bincount(values, terms, minlength)
    width = tg.maximum(tg.max(values) + 1, minlength or 0)
    rows = tg.arange(values._shape[0])[:, None]
    return tg.zeros([values._shape[0], width], as_dtype(terms.dtype)).at[rows, values].add(terms)
