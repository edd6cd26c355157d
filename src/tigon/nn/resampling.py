"""Resizing along one axis: each new element is a weighted sum of a few old ones."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.dtypes import Array, float32, int64
from tigon.core.tensor import Tensor
from tigon.ops.array.creation import arange
from tigon.ops.array.indexing import take
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.shaping import expand_dims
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


def resize_axis(x: Tensor, axis: int, length: int, method: str, antialias: bool) -> Tensor:
    """`x` with `length` elements along an axis. An open size needs "nearest" or "bilinear"."""
    size = x._shape[axis]
    if method == "nearest":  # In float32, so that a centre on an edge falls as TensorFlow's does.
        centres = (arange(length, dtype=float32) + 0.5) * (size / length)
        return take(x, minimum(astype(centres, int64), size - 1), axis)
    if method == "bilinear" and not antialias:
        places = clip((arange(length) + 0.5) * (size / length) - 0.5, 0, size - 1)
        low, high = (take(x, astype(f(places), int64), axis) for f in (floor, ceil))
        share = expand_dims(astype(places % 1, x.dtype), range(1, x.ndim - axis % x.ndim))
        return low + (high - low) * share
    scale = length / operator.index(size)
    positions = (np.arange(length) + 0.5) / scale
    if method == "bicubic" and not antialias:  # TensorFlow takes these weights from a table.
        positions = np.round(positions * _BICUBIC_STEPS) / _BICUBIC_STEPS
    return resample(x, axis, positions, scale, method, antialias)
