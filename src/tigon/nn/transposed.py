"""The transpose of a convolution that may be dilated, and whose input had a given size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tigon.core.tensor import Dim, Tensor
from tigon.nn.compiling import compiled_if_large
from tigon.nn.convolution import conv_transpose
from tigon.nn.im2col import fold
from tigon.nn.windows import SpatialAxes, spatial_axes
from tigon.ops.array.manipulation import pad
from tigon.ops.base.checks import raise_if
from tigon.ops.base.shaping import apply_window, slice_p
from tigon.ops.linalg.products import dot


def conv_transpose_to(
    x: Tensor,
    kernel: Tensor,
    lengths: Sequence[Dim],
    stride: Sequence[int],
    padding: Any,
    dilation: Sequence[int],
    mismatch: Exception,
) -> Tensor:
    """The transpose of `conv` on a batch whose spatial axes have these lengths.

    A stride maps several lengths to one, so `x` alone does not tell them. `padding` is "same",
    "valid" or a pair for each axis. Raises `mismatch` if `conv` would not give the shape of `x`.
    """
    axes = spatial_axes("conv_transpose", x, kernel._shape[:-2], stride, dilation, padding)
    error = ValueError(f"conv_transpose: a kernel of {kernel.type} does not fit {x.type}")
    raise_if(x._shape[-1] != kernel._shape[-1], error)
    for axis, size, length in zip(axes, x._shape[1:-1], lengths, strict=True):
        raise_if(axis.window.positions(length + sum(axis.widths(length))) != size, mismatch)
    if all(taps % step == 0 and gap == 1 for (taps, step, gap), _ in axes):
        return _by_convolution(x, kernel, axes, lengths)
    return _spread(x, kernel, axes, tuple(lengths))


def _by_convolution(x: Tensor, kernel: Tensor, axes: SpatialAxes, lengths: Sequence[Dim]) -> Tensor:
    """For a kernel that the strides divide. `conv_transpose` would pad any other with zeros."""
    strides = [axis.window.stride for axis in axes]
    is_static = all(isinstance(length, int) for length in [*lengths, *x._shape[1:-1]])
    largest = [size * step for size, step in zip(x._shape[1:-1], strides, strict=True)]
    if axes[0].padding == "same" and is_static and list(lengths) == largest:
        return conv_transpose(x, kernel, strides, "same")
    # No window of the convolution may have reached the last few elements.
    widths = [(0, 0), *[(0, step - 1) for step in strides], (0, 0)]
    return _without_padding(pad(conv_transpose(x, kernel, strides, "valid"), widths), axes, lengths)


def _without_padding(y: Tensor, axes: SpatialAxes, lengths: Sequence[Dim]) -> Tensor:
    for number, (axis, length) in enumerate(zip(axes, lengths, strict=True), 1):
        y = apply_window(slice_p, y, number, axis.widths(length)[0], length)
    return y


@compiled_if_large(lambda x, kernel, *_: math.prod(x._shape[:-1] + kernel._shape[:-1]))
def _spread(x: Tensor, kernel: Tensor, axes: SpatialAxes, lengths: tuple[Any, ...]) -> Tensor:
    """Add each position's window into the result.

    No product has a zero of the padding or of the gaps, so a NaN reaches only its own window.
    """
    *places, channel, summed = range(x.ndim + len(axes) + 1)
    positions, taps = places[: x.ndim - 1], places[x.ndim - 1 :]
    labels = (*positions, summed), (*taps, channel, summed), (*places, channel)
    padded = [n + sum(axis.widths(n)) for axis, n in zip(axes, lengths, strict=True)]
    shape = x._shape[0], *padded, kernel._shape[-2]
    y = fold(dot(x, kernel, labels), tuple(axis.window for axis in axes), shape)
    return _without_padding(y, axes, lengths)
