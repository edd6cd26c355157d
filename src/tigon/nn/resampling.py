"""Resizing along one axis: each new element is a weighted sum of a few old ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.dtypes import Array, DType, float32, int64
from tigon.core.tensor import Tensor
from tigon.ops.array.creation import arange
from tigon.ops.array.indexing import take
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.shaping import broadcast_to, flatten, reshape
from tigon.ops.math.arithmetic import ceil, clip, floor, minimum


def _cubic(b: float, c: float) -> Callable[[Array], Array]:
    """Mitchell and Netravali's family."""
    near = [12 - 9 * b - 6 * c, -18 + 12 * b + 6 * c, 0, 6 - 2 * b]
    far = [-b - 6 * c, 6 * b + 30 * c, -12 * b - 48 * c, 8 * b + 24 * c]
    return lambda d: np.where(d < 1, np.polyval(near, d), np.polyval(far, d)) / 6


# Each has a radius, and a weight for each distance within that.
KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda d: 1 - d),
    "bicubic": (2, _cubic(0, 0.5)),
    "mitchellcubic": (2, _cubic(1 / 3, 1 / 3)),
    "gaussian": (1.5, lambda d: np.exp(-2 * d * d)),
    "lanczos3": (3, lambda d: np.sinc(d) * np.sinc(d / 3)),
    "lanczos5": (5, lambda d: np.sinc(d) * np.sinc(d / 5)),
}
METHODS = (*KERNELS, "nearest", "area")
_BICUBIC_STEPS = 1024
_LONG_ROW = 16


def resample(
    x: Tensor, axis: int, centres: Array, scale: float, method: str, antialias: bool
) -> Tensor:
    """Sample at these positions, where element `i` covers `i` to `i + 1`. Outside gives zero."""
    size = operator.index(x._shape[axis])
    if method == "area":
        reach = 0.5 / scale + 0.5
    else:
        (radius, kernel), stretch = KERNELS[method], max(1 / scale, 1) if antialias else 1
        reach = radius * stretch
    taps = np.ceil(centres - 0.5 - reach).astype(int)[:, None] + np.arange(int(2 * reach) + 1)
    distances = abs(taps + 0.5 - centres[:, None])
    if method == "area":
        weights = np.clip(reach - distances, 0, min(1, 1 / scale))
    else:
        weights = np.where(distances < reach, kernel(distances / stretch), 0)
    weights *= (taps >= 0) & (taps < size) & ((centres >= 0) & (centres <= size))[:, None]
    totals = weights.sum(1, keepdims=True)
    weights = (weights / np.where(totals == 0, 1, totals)).astype(x.dtype)
    result: Any = 0
    for tap, weight in zip(taps.T, weights.T, strict=True):
        if weight.any() or isinstance(result, int):
            factors = weight.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
            result = result + take(x, np.clip(tap, 0, size - 1), axis) * factors
    return asarray(result)


def _interpolated(x: Tensor, axis: int, places: Tensor, dtype: DType) -> Tensor:
    """The later axes are merged, so that the inner loop is long and not one over three channels."""
    outer, size, inner = x._shape[:axis], x._shape[axis], x._shape[axis + 1 :]
    (length,), width = places._shape, math.prod(inner)
    taps = [astype(round_off(places), int64) for round_off in (floor, ceil)]
    share = astype(places - floor(places), dtype)[:, None]
    if isinstance(width, int) and width < _LONG_ROW:
        x, share = reshape(x, (*outer, size * width)), flatten(broadcast_to(share, (length, width)))
        taps = [flatten(tap[:, None] * width + arange(width)) for tap in taps]
    else:
        x = reshape(x, (*outer, size, width))
    low, high = (astype(take(x, tap, axis), dtype) for tap in taps)
    return reshape(low + (high - low) * share, (*outer, length, *inner))


def resize_axis(
    x: Tensor, axis: int, length: int, method: str, antialias: bool, dtype: DType | None = None
) -> Tensor:
    """`x` with `length` elements along an axis. An open size needs "nearest" or "bilinear".

    All methods but "nearest" compute in `dtype`, by default that of `x`.
    """
    size = x._shape[axis]
    if method == "nearest":  # In float32, so that a centre on an edge falls as TensorFlow's does.
        centres = (arange(length, dtype=float32) + 0.5) * (size / length)
        return take(x, minimum(astype(centres, int64), size - 1), axis)
    if method == "bilinear" and not antialias:
        places = clip((arange(length) + 0.5) * (size / length) - 0.5, 0, size - 1)
        return _interpolated(x, axis % x.ndim, places, dtype or x.dtype)
    x = astype(x, dtype or x.dtype)
    scale = length / operator.index(size)
    positions = (np.arange(length) + 0.5) / scale
    if method == "bicubic" and not antialias:  # TensorFlow takes these weights from a table.
        positions = np.round(positions * _BICUBIC_STEPS) / _BICUBIC_STEPS
    return resample(x, axis, positions, scale, method, antialias)
