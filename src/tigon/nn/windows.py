"""How the window of a convolution or a pooling moves over the spatial axes, and their padding."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tigon.core.tensor import Tensor
from tigon.nn.im2col import Window, Windows, unfold
from tigon.ops.array.manipulation import pad
from tigon.ops.base.arguments import as_shape, check_choice
from tigon.ops.base.checks import raise_if
from tigon.ops.base.elementwise import where

PerAxis: TypeAlias = int | Sequence[int]
"""One number for all the spatial axes, or one for each."""

Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]


class SpatialAxis(NamedTuple):
    window: Window
    padding: Any
    """Either "valid" or "same", or the widths before and after."""

    def widths(self, size: Any) -> tuple[Any, Any]:
        """The padding before and after an axis of this size."""
        if self.padding == "valid":
            return 0, 0
        if self.padding != "same":
            before, after = self.padding
            return before, after
        total = self.window.span - 1 - (size - 1) % self.window.stride
        total = where(total < 0, 0, total) if isinstance(total, Tensor) else max(total, 0)
        return total // 2, total - total // 2


SpatialAxes: TypeAlias = tuple[SpatialAxis, ...]


def window_elements(x: Tensor, axes: SpatialAxes) -> int:
    """About how many elements all the windows have."""
    return int(x.size * math.prod(axis.window.taps / axis.window.stride for axis in axes))


def _for_each_axis(name: str, argument: str, value: Any, rank: int) -> list[int]:
    numbers = [operator.index(number) for number in as_shape(value)]
    if len(numbers) not in (1, rank) or any(number < 1 for number in numbers):
        raise ValueError(f"{name}: `{argument}` must be 1 or {rank} positive integers, got {value}")
    return numbers * (rank // len(numbers))


def spatial_axes(
    name: str, x: Tensor, taps: Any, stride: Any, dilation: Any, padding: Any
) -> SpatialAxes:
    """Check the user's options, and sort them by axis. `taps` is the size of the window."""
    rank = len(taps)
    if not 0 < rank < x.ndim:
        raise ValueError(
            f"{name}: expected {rank or 'some'} spatial axes and channels, got {x.type}"
        )
    if isinstance(padding, str):
        check_choice(name, "padding", padding, ("valid", "same"))
        paddings: list[Any] = [padding] * rank
    else:
        given = as_shape(padding)
        if len(given) == 1:
            given *= rank
        paddings = [(as_shape(width)[0], as_shape(width)[-1]) for width in given]
        if len(paddings) != rank or any(min(pair) < 0 for pair in paddings):
            raise ValueError(f"{name}: `padding` must give widths for {rank} axes, got {padding}")
    named = {"window": taps, "stride": stride, "dilation": dilation}
    numbers = [_for_each_axis(name, argument, value, rank) for argument, value in named.items()]
    return tuple(map(SpatialAxis, map(Window, *numbers), paddings))


def padded(name: str, x: Tensor, axes: SpatialAxes, fill: Any) -> tuple[Tensor, Windows]:
    """`x` padded with `fill`, and the window of each spatial axis, which is checked to fit."""
    first = x.ndim - 1 - len(axes)
    widths = [axis.widths(size) for axis, size in zip(axes, x._shape[first:], strict=False)]
    given = x.type
    x = pad(x, [*[(0, 0)] * first, *widths, (0, 0)], constant_values=fill)
    windows = tuple(axis.window for axis in axes)
    for window, size in zip(windows, x._shape[first:], strict=False):
        error = ValueError(f"{name}: a window of {window.span} does not fit in {given}")
        raise_if(size < window.span, error)
    return x, windows


def padded_windows(name: str, x: Tensor, axes: SpatialAxes, fill: Any) -> Tensor:
    """`(*batch, *positions, *taps, channels)`: what the window covers at each position."""
    return unfold(*padded(name, x, axes, fill))
