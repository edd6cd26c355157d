"""Convolution and pooling over any number of spatial axes.

The input is `(*batch, *spatial, channels)`. `padding` is "valid" for none, "same" for as much as
makes the result `ceil(size / stride)` long, a width, or a pair `(before, after)` for each axis.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.nn.im2col import Window, Windows, unfold
from tigon.ops.array.creation import ones
from tigon.ops.array.manipulation import flip, pad
from tigon.ops.base.arguments import as_shape, check_choice, check_real
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import apply_window, moveaxis, permute_dims, reshape, slice_p
from tigon.ops.linalg.products import dot
from tigon.ops.math import reductions

PerAxis: TypeAlias = int | Sequence[int]
"""One number for all the spatial axes, or one for each."""

Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]


class _Axis(NamedTuple):
    window: Window
    padding: Any

    def widths(self, size: Any) -> tuple[Any, Any]:
        if self.padding != "same":
            return (0, 0) if self.padding == "valid" else self.padding
        total = self.window.span - 1 - (size - 1) % self.window.stride
        total = where(total < 0, 0, total) if isinstance(total, Tensor) else max(total, 0)
        return total // 2, total - total // 2


def _for_each_axis(name: str, argument: str, value: Any, rank: int) -> list[int]:
    numbers = [operator.index(number) for number in as_shape(value)]
    if len(numbers) not in (1, rank) or any(number < 1 for number in numbers):
        raise ValueError(f"{name}: `{argument}` must be 1 or {rank} positive integers, got {value}")
    return numbers * (rank // len(numbers))


def _axes(name: str, x: Tensor, taps: Any, stride: Any, dilation: Any, padding: Any) -> list[_Axis]:
    rank = len(taps)
    if not 0 < rank < x.ndim:
        raise ValueError(
            f"{name}: expected {rank or 'some'} spatial axes and channels, got {x.type}"
        )
    if isinstance(padding, str):
        check_choice(name, "padding", padding, ("valid", "same"))
        paddings: list[Any] = [padding] * rank
    else:
        given = as_shape(padding) * (rank if len(as_shape(padding)) == 1 else 1)
        paddings = [(as_shape(width)[0], as_shape(width)[-1]) for width in given]
        if len(paddings) != rank or any(min(pair) < 0 for pair in paddings):
            raise ValueError(f"{name}: `padding` must give widths for {rank} axes, got {padding}")
    named = {"window": taps, "stride": stride, "dilation": dilation}
    numbers = [_for_each_axis(name, argument, value, rank) for argument, value in named.items()]
    return list(map(_Axis, map(Window, *numbers), paddings))


def _padded(name: str, x: Tensor, axes: list[_Axis], fill: Any) -> tuple[Tensor, Windows]:
    first = x.ndim - 1 - len(axes)
    widths = [axis.widths(size) for axis, size in zip(axes, x._shape[first:], strict=False)]
    given, x = x.type, pad(x, [*[(0, 0)] * first, *widths, (0, 0)], constant_values=fill)
    windows = tuple(axis.window for axis in axes)
    for window, size in zip(windows, x._shape[first:], strict=False):
        error = ValueError(f"{name}: a window of {window.span} does not fit in {given}")
        raise_if(size < window.span, error)
    return x, windows


def _patches(name: str, x: Tensor, axes: list[_Axis], fill: Any) -> Tensor:
    """`(*batch, *positions, *taps, channels)`: what the window covers at each position."""
    return unfold(*_padded(name, x, axes, fill))


def _correlate(name: str, x: Tensor, kernel: Tensor, axes: list[_Axis], groups: int) -> Tensor:
    inputs, outputs = kernel._shape[-2:]
    error = ValueError(
        f"{name}: a kernel of {kernel.type} in {groups} groups does not fit {x.type}"
    )
    raise_if(groups < 1 or (x._shape[-1] != inputs * groups) | (outputs % groups != 0), error)
    patches, rank = _patches(name, x, axes, 0), x.ndim - 1
    *places, group, channel, output = range(rank + len(axes) + 3)
    positions, taps = tuple(places[:rank]), tuple(places[rank:])
    # No axes are joined, so a compiler can read the patches where they lie in `x`.
    if groups == 1:
        labels = (*places, channel), (*taps, channel, output), (*positions, output)
        return dot(patches, kernel, labels)
    rows = reshape(patches, [*patches._shape[:-1], groups, inputs])
    columns = reshape(kernel, [*kernel._shape[:-1], groups, outputs // groups])
    left, right = (*places, group, channel), (*taps, channel, group, output)
    product = dot(rows, columns, (left, right, (*positions, group, output)))
    return reshape(product, [*patches._shape[:rank], outputs])


def conv(
    x: ArrayLike,
    kernel: ArrayLike,
    /,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    *,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `x` with a kernel of shape `(*spatial, channels // groups, output channels)`."""
    x, kernel = promoted(x, kernel)
    axes = _axes("conv", x, kernel._shape[:-2], stride, dilation, padding)
    return _correlate("conv", x, kernel, axes, groups)


def conv_transpose(
    x: ArrayLike, kernel: ArrayLike, /, stride: PerAxis = 1, padding: Padding = "valid"
) -> Tensor:
    """The transpose of `conv` with the same arguments: it maps output channels back to channels.

    With "same", each spatial axis grows `stride` times.
    """
    x, kernel = promoted(x, kernel)
    axes = _axes("conv_transpose", x, kernel._shape[:-2], stride, 1, padding)
    error = ValueError(f"conv_transpose: a kernel of {kernel.type} does not fit {x.type}")
    raise_if(x._shape[-1] != kernel._shape[-1], error)
    rank, first = len(axes), x.ndim - 1 - len(axes)
    strides, plain, kept = [axis.window.stride for axis in axes], [], []
    for size, axis in zip(x._shape[first:], axes, strict=False):
        (taps, stride, _), (before, after) = axis.window, axis.widths(axis.window.stride)
        length = size * stride if padding == "same" else (size - 1) * stride + taps - before - after
        raise_if(length < 1, ValueError(f"conv_transpose: the padding leaves nothing of {x.type}"))
        # Whole blocks of `stride` results that the padding drops are not computed.
        reach = -(-taps // stride)
        spare = (reach - 1) * stride - before if padding == "same" else -taps % stride + after
        early, late = (min(dropped // stride, reach - 1) for dropped in (before, spare))
        plain.append(_Axis(Window(reach), (reach - 1 - early, reach - 1 - late)))
        kept.append((before - early * stride, length))
    # Results that lie `stride` apart come from the same few taps. So each such phase is a channel
    # of a plain convolution, which spends no time on zeros, and the phases are then interleaved.
    y = _correlate("conv_transpose", x, _phases(kernel, strides), plain, 1)
    batch, blocks, channels = y._shape[:first], y._shape[first:-1], kernel._shape[-2]
    y = reshape(y, [*batch, *blocks, *strides, channels])
    y = moveaxis(y, range(-1 - rank, -1), range(-2 * rank, -1, 2))
    y = reshape(y, [*batch, *map(operator.mul, blocks, strides), channels])
    for number, (start, length) in enumerate(kept, first):
        y = apply_window(slice_p, y, number, start, length)
    return y


def _phases(kernel: Tensor, strides: list[int]) -> Tensor:
    """`(*taps, output channels, phases * channels)`, from a kernel of `conv_transpose`."""
    *taps, channels, outputs = kernel._shape
    rank, reaches = len(strides), [-(-n // stride) for n, stride in zip(taps, strides, strict=True)]
    widths = [(0, -n % stride) for n, stride in zip(taps, strides, strict=True)]
    split = [size for pair in zip(reaches, strides, strict=True) for size in pair]
    blocks = reshape(pad(kernel, [*widths, (0, 0), (0, 0)]), [*split, channels, outputs])
    order = [*range(0, 2 * rank, 2), 2 * rank + 1, *range(1, 2 * rank, 2), 2 * rank]
    ordered = flip(permute_dims(blocks, order), range(rank))
    return reshape(ordered, [*reaches, outputs, math.prod(strides) * channels])


def _pooling_axes(name: str, x: Tensor, window: Any, stride: Any, padding: Any) -> list[_Axis]:
    if not isinstance(window, tuple | list):
        raise TypeError(f"{name}: `window` must list a size for each spatial axis, got {window!r}")
    return _axes(name, x, window, window if stride is None else stride, 1, padding)


def padded_for_pooling(
    name: str, x: Tensor, window: Any, stride: Any, padding: Any, fill: Any
) -> tuple[Tensor, Windows]:
    """`x` padded with `fill`, and the checked window of each spatial axis."""
    return _padded(name, x, _pooling_axes(name, x, window, stride, padding), fill)


def max_pool(
    x: ArrayLike,
    /,
    window: Sequence[int],
    stride: PerAxis | None = None,
    padding: Padding = "valid",
) -> Tensor:
    """The largest element in each window, such as `(2, 2)`. `stride` defaults to the window."""
    check_real("max_pool", x := asarray(x))
    axes = _pooling_axes("max_pool", x, window, stride, padding)
    patches = _patches("max_pool", x, axes, reductions.max_p.identity(x.dtype))
    return reductions.max(patches, range(-1 - len(axes), -1))


def avg_pool(
    x: ArrayLike,
    /,
    window: Sequence[int],
    stride: PerAxis | None = None,
    padding: Padding = "valid",
) -> Tensor:
    """The mean of each window, in which padding does not count. `stride` defaults to the window."""
    x = inexact(x)
    axes = _pooling_axes("avg_pool", x, window, stride, padding)
    present, taps = ones([*x._shape[-1 - len(axes) : -1], 1], x.dtype), range(-1 - len(axes), -1)
    total, count = (reductions.sum(_patches("avg_pool", y, axes, 0), taps) for y in (x, present))
    return total / count
