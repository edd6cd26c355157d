"""Pooling, as a reduction over the windows of the input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.nn.compiling import compiled_if_large
from tigon.nn.windows import (
    Padding,
    PerAxis,
    SpatialAxes,
    padded_windows,
    spatial_axes,
    window_elements,
)
from tigon.ops.array.creation import ones
from tigon.ops.base.arguments import check_real
from tigon.ops.base.conversion import asarray, inexact
from tigon.ops.math import reductions


def pooling_axes(name: str, x: Tensor, window: Any, stride: Any, padding: Any) -> SpatialAxes:
    if not isinstance(window, tuple | list):
        raise TypeError(f"{name}: `window` must list a size for each spatial axis, got {window!r}")
    return spatial_axes(name, x, window, window if stride is None else stride, 1, padding)


def max_pool(
    x: ArrayLike,
    /,
    window: Sequence[int],
    stride: PerAxis | None = None,
    padding: Padding = "valid",
) -> Tensor:
    """The largest element in each window, such as `(2, 2)`. `stride` defaults to the window."""
    check_real("max_pool", x := asarray(x))
    return _largest(x, pooling_axes("max_pool", x, window, stride, padding))


@compiled_if_large(window_elements)
def _largest(x: Tensor, axes: SpatialAxes) -> Tensor:
    windows = padded_windows("max_pool", x, axes, reductions.max_p.identity(x.dtype))
    return reductions.max(windows, range(-1 - len(axes), -1))


def avg_pool(
    x: ArrayLike,
    /,
    window: Sequence[int],
    stride: PerAxis | None = None,
    padding: Padding = "valid",
) -> Tensor:
    """The mean of each window, in which padding does not count. `stride` defaults to the window."""
    x = inexact(x)
    return _mean(x, pooling_axes("avg_pool", x, window, stride, padding))


@compiled_if_large(window_elements)
def _mean(x: Tensor, axes: SpatialAxes) -> Tensor:
    taps = range(-1 - len(axes), -1)
    present = ones([*x._shape[-1 - len(axes) : -1], 1], x.dtype)
    total, count = (
        reductions.sum(padded_windows("avg_pool", y, axes, 0), taps) for y in (x, present)
    )
    return total / count
