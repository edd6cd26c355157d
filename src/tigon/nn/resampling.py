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


def _lanczos(radius: int) -> Callable[[Array], Array]:
    """At a whole distance, rounding gives the weight its sign. An infinite element shows that."""

    def weight(d: Array) -> Array:
        angle = np.pi * np.maximum(d, _LANCZOS_CENTRE)
        wave = radius * np.sin(angle) * np.sin(angle / radius) / (angle * angle)
        return np.where(d <= _LANCZOS_CENTRE, 1, wave)

    return weight


# Each has a radius, and a weight for each distance within that.
KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda d: 1 - d),
    "bicubic": (2, _cubic(0, 0.5)),
    "mitchellcubic": (2, _cubic(1 / 3, 1 / 3)),
    "gaussian": (1.5, lambda d: np.exp(-2 * d * d)),
    "lanczos3": (3, _lanczos(3)),
    "lanczos5": (5, _lanczos(5)),
}
METHODS = (*KERNELS, "nearest", "area")
_BICUBIC_STEPS = 1024
_LANCZOS_CENTRE = 1e-3
_LONG_ROW = 16


def _area_taps(size: int, length: int) -> tuple[Array, Array]:
    """For each new element, the first old one that it overlaps and the number of those."""
    edges = np.arange(length + 1, dtype=float32) * (np.float32(size) / np.float32(length))
    return np.floor(edges[:-1]), np.ceil(edges[1:]) - np.floor(edges[:-1])


def _window(
    size: int, centres: Array, scale: float, radius: float, antialias: bool
) -> tuple[Array, Array, Callable[[Array], Array]]:
    """The same for a kernel, and a function that gives the distances of taps in its units.

    In float32, so that a tap on the very edge falls as TensorFlow's does.
    """
    spacing = 1 / np.float32(scale)
    stretch = np.maximum(spacing if antialias else 1, 1, dtype=float32)
    middles, reach = (centres * scale).astype(float32) * spacing, radius * stretch

    def measure(taps: Array) -> Array:
        distances: Array = abs((taps.astype(float32) + 0.5 - middles[:, None]) * (1 / stretch))
        return distances

    first = np.ceil(middles - reach - 0.5).clip(0, size - 1)
    return first, np.minimum(2 * np.ceil(reach) + 1, size - first), measure


def resample(
    x: Tensor, axis: int, centres: Array, scale: float, method: str, antialias: bool
) -> Tensor:
    """Sample at these positions, where element `i` covers `i` to `i + 1`. Outside gives zero.

    It reads the very elements that TensorFlow does, some with no weight, so a NaN spreads alike.
    """
    size = operator.index(x._shape[axis])
    if method == "area":
        reach, (first, counts) = 0.5 / scale + 0.5, _area_taps(size, len(centres))
    else:
        (radius, kernel), stretch = KERNELS[method], max(1 / scale, 1) if antialias else 1
        first, counts, measure = _window(size, centres, scale, radius, antialias)
        if is_tabled := method == "bicubic" and not antialias:
            first, counts = np.floor(centres - 0.5) - 1, np.full(len(centres), 4)
    # A row with fewer taps than others repeats its last one, and shares out that weight.
    steps, last = np.arange(counts.max(initial=1)), counts[:, None] - 1
    taps = (first[:, None] + np.minimum(steps, last)).astype(int)
    distances = abs(taps + 0.5 - centres[:, None])
    if method == "area":
        weights = np.clip(reach - distances, 0, min(1, 1 / scale))
    else:
        rounded = measure(taps)
        is_within = rounded <= radius if method.startswith("lanczos") else rounded < radius
        distances = rounded if x.dtype == float32 and not is_tabled else distances / stretch
        weights = np.where(is_within, kernel(distances), 0).astype(float)
    weights /= np.where(steps < last, 1, len(steps) - last)
    weights *= (taps >= 0) & (taps < size) & ((centres >= 0) & (centres <= size))[:, None]
    totals = weights.sum(1, keepdims=True)
    weights = (weights / np.where(totals == 0, 1, totals)).astype(x.dtype)
    result: Any = 0
    for tap, weight in zip(taps.T, weights.T, strict=True):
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
