"""Convolution and its transpose, as products with the windows of the input."""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

from tigon.core.tensor import Dim, Tensor
from tigon.core.typing import ArrayLike
from tigon.nn.compiling import compiled_if_large
from tigon.nn.im2col import Window
from tigon.nn.windows import (
    Padding,
    PerAxis,
    SpatialAxes,
    SpatialAxis,
    padded_windows,
    spatial_axes,
    window_elements,
)
from tigon.ops.array.manipulation import flip, pad
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import promoted
from tigon.ops.base.shaping import apply_window, moveaxis, permute_dims, reshape, slice_p
from tigon.ops.linalg.products import dot


@compiled_if_large(lambda name, x, kernel, axes, groups: window_elements(x, axes))
def _correlate(name: str, x: Tensor, kernel: Tensor, axes: SpatialAxes, groups: int) -> Tensor:
    """Contract the taps and channels of each window with the kernel's, group by group."""
    inputs, outputs = kernel._shape[-2:]
    error = ValueError(
        f"{name}: a kernel of {kernel.type} in {groups} groups does not fit {x.type}"
    )
    raise_if(groups < 1 or (x._shape[-1] != inputs * groups) | (outputs % groups != 0), error)
    windows = padded_windows(name, x, axes, 0)
    rank = x.ndim - 1
    *places, group, channel, output = range(rank + len(axes) + 3)
    positions, taps = tuple(places[:rank]), tuple(places[rank:])
    # No axes are joined, so a compiler can read the windows where they lie in `x`.
    if groups == 1:
        labels = (*places, channel), (*taps, channel, output), (*positions, output)
        return dot(windows, kernel, labels)
    # A depthwise convolution's windows stay as they are, so that their cotangent is never stored.
    within = [] if isinstance(inputs, int) and inputs == 1 else [inputs]
    rows = reshape(windows, [*windows._shape[:-1], groups, *within]) if within else windows
    columns = reshape(kernel, [*kernel._shape[:-2], *within, groups, outputs // groups])
    summed = (channel,) if within else ()
    left, right = (*places, group, *summed), (*taps, *summed, group, output)
    product = dot(rows, columns, (left, right, (*positions, group, output)))
    return reshape(product, [*windows._shape[:rank], outputs])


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
    axes = spatial_axes("conv", x, kernel._shape[:-2], stride, dilation, padding)
    return _correlate("conv", x, kernel, axes, groups)


def conv_transpose(
    x: ArrayLike, kernel: ArrayLike, /, stride: PerAxis = 1, padding: Padding = "valid"
) -> Tensor:
    """The transpose of `conv` with the same arguments: it maps output channels back to channels.

    With "same", each spatial axis grows `stride` times.
    """
    x, kernel = promoted(x, kernel)
    axes = spatial_axes("conv_transpose", x, kernel._shape[:-2], stride, 1, padding)
    error = ValueError(f"conv_transpose: a kernel of {kernel.type} does not fit {x.type}")
    raise_if(x._shape[-1] != kernel._shape[-1], error)
    return _by_phases(x, kernel, axes)


def _by_phases(x: Tensor, kernel: Tensor, axes: SpatialAxes) -> Tensor:
    """A transposed convolution as a plain one, which spends no time on zeros between the inputs.

    Results that lie `stride` apart come from the same few taps. Each such *phase* becomes a channel
    of a convolution with stride 1, and the phases are then interleaved. With stride 2:

        y = conv([x0, 0, x1, 0, x2], [k3, k2, k1, k0])    becomes    y[0::2] = conv(x, [k2, k0])
                                                                     y[1::2] = conv(x, [k3, k1])
    """
    rank, first = len(axes), x.ndim - 1 - len(axes)
    strides = [axis.window.stride for axis in axes]
    plans = [_plan_axis(x, size, axis) for size, axis in zip(x._shape[first:], axes, strict=False)]
    y = _correlate(
        "conv_transpose", x, _phases(kernel, strides), tuple(plan.plain for plan in plans), 1
    )
    batch, blocks, channels = y._shape[:first], y._shape[first:-1], kernel._shape[-2]
    y = reshape(y, [*batch, *blocks, *strides, channels])
    y = moveaxis(y, range(-1 - rank, -1), range(-2 * rank, -1, 2))  # Each phase after its block.
    y = reshape(y, [*batch, *map(operator.mul, blocks, strides), channels])
    for number, plan in enumerate(plans, first):
        y = apply_window(slice_p, y, number, plan.start, plan.length)
    return y


class _AxisPlan(NamedTuple):
    """The plain convolution along one axis, and the part of its interleaved result to keep."""

    plain: SpatialAxis
    start: int
    length: Dim


def _plan_axis(x: Tensor, size: Dim, axis: SpatialAxis) -> _AxisPlan:
    taps, stride, _ = axis.window
    before, after = axis.widths(stride)
    phase_taps = -(-taps // stride)
    if axis.padding == "same":
        length = size * stride
        spare = (phase_taps - 1) * stride - before
    else:
        length = (size - 1) * stride + taps - before - after
        spare = -taps % stride + after
    raise_if(length < 1, ValueError(f"conv_transpose: the padding leaves nothing of {x.type}"))
    # Whole blocks of `stride` results that the padding would drop are not computed.
    early, late = (min(dropped // stride, phase_taps - 1) for dropped in (before, spare))
    plain = SpatialAxis(Window(phase_taps), (phase_taps - 1 - early, phase_taps - 1 - late))
    return _AxisPlan(plain, before - early * stride, length)


def _phases(kernel: Tensor, strides: list[int]) -> Tensor:
    """`(*taps, output channels, phases * channels)`, from a kernel of `conv_transpose`."""
    *taps, channels, outputs = kernel._shape
    rank = len(strides)
    reaches = [-(-n // stride) for n, stride in zip(taps, strides, strict=True)]
    widths = [(0, -n % stride) for n, stride in zip(taps, strides, strict=True)]
    split = [size for pair in zip(reaches, strides, strict=True) for size in pair]
    blocks = reshape(pad(kernel, [*widths, (0, 0), (0, 0)]), [*split, channels, outputs])
    order = [*range(0, 2 * rank, 2), 2 * rank + 1, *range(1, 2 * rank, 2), 2 * rank]
    ordered = flip(permute_dims(blocks, order), range(rank))
    return reshape(ordered, [*reaches, outputs, math.prod(strides) * channels])
