"""Sampled functions: differences, integrals, interpolation, convolution and windows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tigon.core.dtypes import bool_, float64
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import describe
from tigon.core.typing import ArrayLike
from tigon.numpy_names import releases
from tigon.numpy_names.common import (
    along_axis,
    check_same_shape,
    flat,
    is_scalar,
    known,
    larger,
    real_operand,
    require,
    smaller,
    with_rank,
)
from tigon.numpy_names.loops import repeat_for
from tigon.ops.array.creation import ones, zeros
from tigon.ops.array.indexing import along
from tigon.ops.array.manipulation import diff
from tigon.ops.array.sorting import argsort, searchsorted
from tigon.ops.base.arguments import check_choice, is_sequence, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import as_operand, asarray, inexact, promoted, storable
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import apply_window, concat, conform, moveaxis, pad_p, slice_p
from tigon.ops.math.arithmetic import clip, isfinite, isnan, minimum, multiply
from tigon.ops.math.complex_numbers import conj
from tigon.ops.math.cumulative import cumulative_sum, reverse
from tigon.ops.math.reductions import Axis
from tigon.ops.math.transcendental import cos


def ediff1d(ary: ArrayLike, to_end: Any = None, to_begin: Any = None) -> Tensor:
    x = flat(ary)
    ends = [
        x[:0] if end is None else storable(flat(end), x.dtype, "ediff1d")
        for end in (to_begin, to_end)
    ]
    return concat([ends[0], x[1:] - x[:-1], ends[1]])


def _slopes(f: Tensor, gaps: Any, edge_order: int) -> Tensor:
    """Along the first axis. `gaps` is the one spacing, or those between the points."""
    is_even = is_scalar(gaps)
    before, after = (gaps, gaps) if is_even else (gaps[:-1], gaps[1:])
    steps = diff(f, axis=0) / gaps
    if is_even:
        inner = (f[2:] - f[:-2]) / (2 * gaps)
    else:
        inner = (after * steps[:-1] + before * steps[1:]) / (before + after)
    first, last = steps[:1], steps[-1:]
    if edge_order == 2:  # The slopes of a parabola at both ends of a chord average to the chord's.
        first, last = 2 * first - inner[:1], 2 * last - inner[-1:]
    return conform(asarray(concat([first, inner, last]), f.dtype), f.type.shape)


def gradient(f: ArrayLike, *varargs: Any, axis: Axis = None, edge_order: int = 1) -> Any:
    y = inexact(f)
    require(asarray(f).dtype != bool_, "the gradient of booleans")
    axes = some_axes("gradient", axis, y.ndim)
    if len(varargs) <= 1 and all(map(is_scalar, varargs)):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    results = []
    for each, spacing in zip(axes, varargs, strict=True):
        size = y._shape[each]
        if is_sequence(spacing):
            error = ValueError("distances must be scalars, or 1d and as long as their axis")
            check_same_shape(points := inexact(spacing), zeros(size, bool_), error)
            spacing = along_axis(diff(points), 0, y.ndim)
        raise_if(
            size <= edge_order, ValueError("too few elements to calculate a numerical gradient")
        )
        results.append(moveaxis(_slopes(moveaxis(y, each, 0), spacing, edge_order), 0, each))
    return results[0] if len(results) == 1 else tuple(results)


def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral of samples along an axis, which lie at the points `x`, or else `dx` apart."""
    heights = asarray(y)
    axis, widths = one_axis("trapezoid", axis, heights.ndim), as_operand(dx)
    if x is not None:
        points = asarray(x)
        widths = (
            along_axis(diff(points), axis, heights.ndim)
            if points.ndim == 1
            else diff(points, axis=axis - heights.ndim)
        )
    sums = heights[along(axis, slice(1, None))] + heights[along(axis, slice(-1))]
    return (multiply(sums, widths) / 2.0).sum(axis)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: ArrayLike | None = None,
) -> Tensor:
    """At `x`, the piecewise linear function through `fp` at the increasing points `xp`.

    Beyond the ends it is `left` and `right`, by default the end values, or repeats by `period`.
    """
    at, points = (asarray(real_operand("interp", each), float64) for each in (x, xp))
    values = promoted(asarray(fp), float64.type(0))[0]
    is_empty = at.type.size == points.type.size == 0
    require(not is_empty or releases.interp_needs_points(), "`interp` without points")
    error = ValueError("interp: `xp` and `fp` must be vectors of one length, and not empty")
    raise_if(points.ndim != 1 or points.size == 0, error)
    check_same_shape(points, values, error)
    if period is not None:
        raise_if(asarray(period) == 0, ValueError("period must be a non-zero value"))
        length, left, right = abs(asarray(period)), None, None
        at, order = at % length, argsort(points % length)
        points, values = (points % length)[order], values[order]
        points = concat([points[-1:] - length, points, points[:1] + length])
        values = concat([values[-1:], values, values[:1]])
    last = points.size - 1
    low = clip(searchsorted(points, at, "right") - 1, 0, larger(last - 1, 0))
    high = minimum(low + 1, last)
    width = points[high] - points[low]
    slope = (values[high] - values[low]) / where(width == 0, 1, width)
    result = slope * (at - points[low]) + values[low]
    # With infinite values the line is NaN from one end, and perhaps from both.
    result = where(isnan(result), slope * (at - points[high]) + values[high], result)
    result = where(isnan(result) & (values[low] == values[high]) & ~isnan(at), values[low], result)
    result = where((at == points[low]) & ~isfinite(slope), values[low], result)
    result = where((at == points[high]) | (last == 0), values[high], result)
    result = where(at < points[0], values[0] if left is None else left, result)
    return where(at > points[-1], values[-1] if right is None else right, result)


def _sliding_sums(longer: Tensor, shorter: Tensor, before: Dim, count: Dim) -> Tensor:
    """`sum(shorter[k] * longer[i + k - before] for k)`, for each `i` below `count`."""

    def add_term(k: Any, total: Tensor, padded: Tensor, is_real: Tensor, weights: Tensor) -> Tensor:
        window, inside = (apply_window(slice_p, x, 0, k, total.size) for x in (padded, is_real))
        return total + where(inside, weights[k] * window, False)  # An infinity meets no padding.

    size = count + shorter.size - 1
    padded, is_real = (
        apply_window(pad_p, x, 0, before, size) for x in (longer, ones(longer.size, bool_))
    )
    return repeat_for(shorter.size, add_term, zeros(count, longer.dtype), padded, is_real, shorter)


def _correlation(x: Tensor, y: Tensor, mode: str, mirrors_centre: bool) -> Tensor:
    """`y` slides along `x`. If it is the longer, they change roles and the result is reversed."""
    check_choice("correlate", "mode", mode, ("full", "same", "valid"))
    raise_if((x.size == 0) | (y.size == 0), ValueError("the arrays cannot be empty"))
    short, long = smaller(x.size, y.size), larger(x.size, y.size)
    is_swapped = y.size > x.size
    if isinstance(is_swapped, Tensor):
        both = concat([x, reverse(y, 0), y, reverse(x, 0)])
        start = where(is_swapped, x.size, 0)
        x, y = (
            apply_window(slice_p, both, 0, start, long),
            apply_window(slice_p, both, 0, x.size + y.size + where(is_swapped, y.size, 0), short),
        )
    elif is_swapped:
        x, y = reverse(y, 0), reverse(x, 0)
    if mode == "same":  # An even window has no centre.
        return _sliding_sums(x, y, (short - is_swapped * mirrors_centre) // 2, long)
    before = short - 1 if mode == "full" else 0
    return _sliding_sums(x, y, before, long - short + 1 + 2 * before)


def _vectors(*arrays: Tensor) -> list[Tensor]:
    if any(x.ndim != 1 for x in arrays):
        raise ValueError(f"expected vectors, got {describe(x.type for x in arrays)}")
    return promoted(*arrays)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    x, y = _vectors(asarray(a), asarray(v))
    return _correlation(x, conj(y), mode, mirrors_centre=True)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    """The convolution of two vectors: in "full", the "same" length as the longer, or only where
    they overlap wholly and so are "valid"."""
    x, y = _vectors(with_rank(a, 1), with_rank(v, 1))
    return _correlation(x, reverse(y, 0), mode, mirrors_centre=False)


def unwrap(
    p: ArrayLike, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi
) -> Tensor:
    x, length = promoted(asarray(p), period)
    require(x.dtype.kind == "f", f"`unwrap` of {x.type}")
    axis, half = one_axis("unwrap", axis, x.ndim), length / 2
    jumps = diff(x, axis=axis)
    wrapped = (jumps + half) % length - half
    wrapped = where((wrapped == -half) & (jumps > 0), half, wrapped)
    corrections = where(abs(jumps) < (half if discont is None else discont), 0, wrapped - jumps)
    totals = cumulative_sum(corrections, axis, include_initial=True)
    return x + totals[along(axis, slice(x._shape[axis]))]


def _window(shape: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`shape` takes points from -1 to 1."""

    def window(M: Any, *parameters: Any) -> Tensor:
        require(asarray(M).dtype.kind in "iu", "a window of fractional length")
        size = known(M)
        points = (2 * iota(larger(size, 0)) + 1 - size) / larger(size - 1, 1)
        return where(size == 1, 1.0, shape(points, *parameters))

    return window


bartlett = _window(lambda x: 1 - abs(x))
hanning = _window(lambda x: 0.5 + 0.5 * cos(math.pi * x))
hamming = _window(lambda x: 0.54 + 0.46 * cos(math.pi * x))
blackman = _window(lambda x: 0.42 + 0.5 * cos(math.pi * x) + 0.08 * cos(2 * math.pi * x))
