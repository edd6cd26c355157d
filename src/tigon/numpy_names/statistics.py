"""Counts, histograms and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.dtypes import bool_, float64, int64, real_dtype
from tigon.core.tensor import Dim, Tensor
from tigon.core.typing import ArrayLike, DTypeLike, SizeLike
from tigon.numpy_names.common import (
    as_indices,
    check_same_shape,
    is_one,
    known,
    real_operand,
    require,
    with_rank,
)
from tigon.numpy_names.creating import linspace
from tigon.ops.array.creation import zeros
from tigon.ops.array.manipulation import diff
from tigon.ops.array.sorting import searchsorted
from tigon.ops.base.arguments import is_sequence
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, is_weak, promoted, storable
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import concat, flatten
from tigon.ops.linalg.factorisations import diagonal_of
from tigon.ops.math import reductions
from tigon.ops.math.arithmetic import clip, isfinite, maximum, minimum, sqrt, trunc
from tigon.ops.math.complex_numbers import conj


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: SizeLike = 0) -> Tensor:
    """How often each integer from 0 up occurs in a vector, or the sum of its `weights`."""
    index = as_indices("bincount", x)
    if index.ndim != 1:
        raise ValueError(f"bincount: expected a vector, got {index.type}")
    raise_if(index < 0, ValueError("bincount: the elements must not be negative"))
    raise_if(known(minlength) < 0, ValueError("bincount: `minlength` must not be negative"))
    size = maximum(reductions.max_p(index, 0, False) + 1, minlength)
    terms = asarray(1) if weights is None else storable(asarray(weights), float64, "bincount")
    if weights is not None:
        check_same_shape(
            index, terms, ValueError("The weights and list don't have the same length.")
        )
    return zeros(size, terms.dtype).at[index].add(terms)  # type: ignore[no-any-return]


def _outer_edges(x: Tensor, range: Any) -> tuple[Any, Any]:
    if range is None:
        is_empty = asarray(x.size == 0)
        low = where(is_empty, False, reductions.min_p(x, 0, False))
        high = where(is_empty, True, reductions.max_p(x, 0, False))
    else:
        low, high = range
        raise_if(low > high, ValueError("max must be larger than min in range parameter."))
    raise_if(~(isfinite(low) & isfinite(high)), ValueError("histogram: the range is not finite"))
    margin = asarray(low == high, inexact(promoted(low, high, x)[0]).dtype) / 2
    if is_weak(low) and is_weak(high):  # NumPy computes the edges in float64, and then rounds.
        margin = asarray(margin, float64)
    return low - margin, high + margin


def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: Any = None
) -> Tensor:
    require(not isinstance(bins, str), "an estimator of the number of bins")
    x = flatten(real_operand("histogram", a))
    require(x.dtype != bool_, "a histogram of booleans")
    if is_sequence(bins):
        if (edges := asarray(bins)).ndim != 1:
            raise ValueError("`bins` must be 1d, when an array")
        require(edges.type.size != 0, "a histogram without edges")
        raise_if(edges[:-1] > edges[1:], ValueError("`bins` must increase monotonically"))
        return edges
    if asarray(bins).dtype.kind not in "iu":
        raise TypeError("`bins` must be an integer, a string, or an array")
    raise_if(known(bins) < 1, ValueError("`bins` must be positive, when an integer"))
    dtype = inexact(promoted(x, *(() if range is None else range))[0]).dtype
    edges = asarray(linspace(*_outer_edges(x, range), known(bins) + 1), dtype)
    raise_if(edges[:-1] >= edges[1:], ValueError("Too many bins for data range."))
    return edges


def _bin_numbers(x: Tensor, edges: Tensor, bins: Any) -> Tensor:
    """From 1 up. 0 is below the first edge, and `len(edges)` above the last, which is inclusive."""
    if is_sequence(bins):
        return searchsorted(edges, x, "right") - (x == edges[-1])
    # Equal bins need no search. Only the nearest edge is in doubt, because of rounding.
    count, first, last = edges.size - 1, asarray(edges[0], float64), asarray(edges[-1], float64)
    place = (asarray(x, float64) - first) / (last - first) * count
    nearest = asarray(where(place > 0, minimum(place + 0.5, count), 0), int64)
    number = nearest + (x >= edges[nearest])
    return where(x <= edges[-1], minimum(number, count), count + 1)


def _terms(weights: Any, x: Tensor) -> Tensor:
    if weights is None:
        return asarray(1)
    check_same_shape(
        terms := asarray(weights), x, ValueError("weights should have the same shape as a.")
    )
    require(terms.dtype != bool_, "boolean weights")
    return flatten(terms)


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
) -> tuple[Tensor, Tensor]:
    """How many elements, or how much of their `weights`, lie in each bin; and the bins' edges.

    `bins` is the edges, or a number of equal bins across `range`, by default that of the elements.
    """
    x, edges = asarray(a), histogram_bin_edges(a, bins, range)
    terms = _terms(weights, x)
    places = _bin_numbers(flatten(x), edges, bins)
    counts = zeros(edges.size + 1, terms.dtype).at[places].add(terms)[1:-1]
    if density:
        counts = counts / asarray(diff(edges), float64) / counts.sum()
    return counts, edges


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> tuple[Tensor, Tensor, Tensor]:
    points = promoted(asarray(x), asarray(y))
    require(
        points[0].ndim == 1 and points[0].dtype == float64, f"`histogram2d` of {points[0].type}"
    )
    check_same_shape(points[0], points[1], ValueError("x and y must have the same length."))
    each = bins if is_sequence(bins) and len(bins) == 2 else (bins, bins)
    ranges = (None, None) if range is None else range
    across, down = map(histogram_bin_edges, points, each, ranges)
    places = tuple(map(_bin_numbers, points, (across, down), each))
    counts = zeros((across.size + 1, down.size + 1)).at[places].add(_terms(weights, points[0]))
    counts = counts[1:-1, 1:-1]
    if density:
        counts = counts / diff(across)[:, None] / diff(down) / counts.sum()
    return counts, across, down


def _variables(m: ArrayLike, rowvar: bool, is_first: bool) -> Tensor:
    if (x := asarray(m)).ndim > 2:
        raise ValueError(f"cov: expected at most two axes, got {x.type}")
    rows = with_rank(x, 2)
    is_one_row = x.ndim < 2 or (not is_first and not rowvar and is_one("cov", rows._shape[0]))
    return rows if rowvar or is_one_row else rows.T


def _sample_weights(name: str, weights: ArrayLike, count: Dim) -> Tensor:
    x = asarray(asarray(weights), float64)
    if name == "fweights":
        raise_if(x != trunc(x), TypeError("fweights must be integer"))
    check_same_shape(
        x, zeros(count, bool_), RuntimeError(f"incompatible numbers of samples and {name}")
    )
    raise_if(x < 0, ValueError(f"{name} cannot be negative"))
    return x


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariance matrix of the rows of `m` and `y`, or without `rowvar` of their columns."""
    parts = [_variables(m, rowvar, True), *([] if y is None else [_variables(y, rowvar, False)])]
    x = concat(parts)
    x = asarray(x, np.promote_types(x.dtype, float64) if dtype is None else dtype)
    require(x.dtype.kind in "fc" and not isinstance(ddof, float), "this `dtype` or `ddof`")
    count, ddof = x._shape[1], int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        weighted = centred = x - x.mean(1, keepdims=True)
        freedom = asarray(count - ddof)
    else:
        frequency = 1 if fweights is None else _sample_weights("fweights", fweights, count)
        reliability = 1 if aweights is None else _sample_weights("aweights", aweights, count)
        weights = asarray(frequency * reliability)
        total = weights.sum()
        raise_if(total == 0, ZeroDivisionError("Weights sum to zero, can't be normalized"))
        centred = x - (x * weights).sum(1, keepdims=True) / total
        weighted, freedom = centred * weights, total - ddof * (weights * reliability).sum() / total
    products = centred @ conj(weighted).T
    result = products * asarray(1 / maximum(freedom, 0), real_dtype(products.dtype))
    return result[0, 0] if is_one("cov", result._shape[0]) else result


def corrcoef(x: ArrayLike, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Tensor:
    covariance = cov(real_operand("corrcoef", x), y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviation = sqrt(diagonal_of(real_operand("corrcoef", covariance)))
    return clip(covariance / deviation[:, None] / deviation, -1, 1)
