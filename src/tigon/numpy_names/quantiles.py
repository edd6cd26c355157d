"""Medians and quantiles, from a sort. NaN sorts last, so the numbers come first."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tigon.core.dtypes import int64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.common import merged_last, real_operand, require, with_rank
from tigon.ops.array.creation import zeros
from tigon.ops.array.indexing import take_along_axis
from tigon.ops.array.sorting import sort
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, is_weak
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import concat, expand_dims
from tigon.ops.math import arithmetic
from tigon.ops.math.arithmetic import ceil, floor, isnan, maximum, minimum
from tigon.ops.math.reductions import Axis

_ROUNDINGS = {"lower": floor, "higher": ceil, "nearest": arithmetic.round}
_METHODS = ("linear", "midpoint", *_ROUNDINGS)


class _Sorted(NamedTuple):
    rows: Tensor
    """Sorted along the last axis, which is never empty."""
    last: Tensor
    """For each row, the index of the last element that counts."""
    is_nan: Tensor
    """For each row, whether its result is NaN."""
    axes: tuple[int, ...]

    def at(self, index: Tensor) -> Tensor:
        """The indices may have more axes in front than there are for the rows."""
        rows = with_rank(self.rows, index.ndim + 1)
        return take_along_axis(rows, asarray(index, int64)[..., None])[..., 0]

    def finish(self, values: Tensor, keepdims: bool) -> Tensor:
        if values.dtype.kind == "f":
            values = where(self.is_nan, math.nan, values)
        extra = values.ndim - self.last.ndim
        return expand_dims(values, [extra + axis for axis in self.axes]) if keepdims else values


def _sorted(x: Tensor, axis: Axis, skips_nan: bool) -> _Sorted:
    rows, axes = merged_last("quantile", x, axis)
    count = (~isnan(rows)).sum(-1)
    is_nan = (count == 0) | (not skips_nan and count < rows._shape[-1])
    rows = sort(rows)
    if not rows.type.shape[-1]:
        rows = concat([rows, zeros((*rows._shape[:-1], 1), rows.dtype)], -1)
    return _Sorted(rows, maximum(count - 1, 0), is_nan, axes)


def _median(a: ArrayLike, axis: Axis, keepdims: bool, skips_nan: bool) -> Tensor:
    found = _sorted(inexact(real_operand("median", a)), axis, skips_nan)
    low, high = found.at(found.last // 2), found.at((found.last + 1) // 2)
    return found.finish(where(found.last % 2 == 0, low, (low + high) / 2), keepdims)


def median(
    a: ArrayLike, axis: Axis = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Tensor:
    """The middle element, or the mean of the two in the middle. NaN if there is a NaN."""
    return _median(a, axis, keepdims, skips_nan=False)


def nanmedian(
    a: ArrayLike, axis: Axis = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Tensor:
    return _median(a, axis, keepdims, skips_nan=True)


def _quantiles(name: str, whole: int, skips_nan: bool) -> Callable[..., Tensor]:
    """The function for fractions of this whole: 1 for quantiles, and 100 for percentiles."""

    def quantile(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axis = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        """The values below which the fractions `q` of the elements lie. The axes of `q` come first.

        Between two elements, `method` is "linear", "midpoint", "lower", "higher" or "nearest".
        """
        require(method in _METHODS, f"the method {method!r}")
        x, fractions = asarray(a), asarray(q)
        require(x.dtype.kind in "iuf" and x.type.size != 0, f"a quantile of {x.type}")
        require(whole > 1 or fractions.dtype.kind == "f" or x.dtype.kind == "f", "an integer `q`")
        fractions = fractions / whole
        error = ValueError(f"quantiles must be in the range [0, {whole}]")
        raise_if(~((fractions >= 0) & (fractions <= 1)), error)
        if not skips_nan:
            raise_if(x.size == 0, IndexError("an empty array has no quantiles"))
        found = _sorted(x, axis, skips_nan)
        trailing = range(fractions.ndim, fractions.ndim + found.last.ndim)
        place = expand_dims(fractions, trailing) * asarray(found.last, fractions.dtype)
        if method in _ROUNDINGS:
            return found.finish(found.at(_ROUNDINGS[method](place)), keepdims)
        share = place - floor(place)
        if method == "midpoint":
            share = ceil(share) / 2
        if is_weak(q) and x.dtype.kind == "f":
            share = asarray(share, x.dtype)
        low, high = found.at(floor(place)), found.at(minimum(floor(place) + 1, found.last))
        gap = high - low
        return found.finish(
            where(share < 0.5, low + gap * share, high - gap * (1 - share)), keepdims
        )

    quantile.__name__ = quantile.__qualname__ = name
    return quantile


quantile = _quantiles("quantile", 1, skips_nan=False)
nanquantile = _quantiles("nanquantile", 1, skips_nan=True)
percentile = _quantiles("percentile", 100, skips_nan=False)
nanpercentile = _quantiles("nanpercentile", 100, skips_nan=True)
