"""The convolutions and poolings of `tf.nn`. `data_format` may put the channels first."""

from __future__ import annotations

from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, ShapeLike
from tigon.nn.transposed import conv_transpose_to
from tigon.ops.base.checks import raise_if
from tigon.tf._ops.conversion import Op, convert_to_tensor, op, operands, sizes
from tigon.tf._ops.signatures import Padding
from tigon.tf.errors import InvalidArgumentError
from tigon.tf_semantics import arrays, networks

_SPATIAL = {1: "W", 2: "HW", 3: "DHW"}


class _Layout:
    """Where the channels of an input with so many spatial axes are."""

    def __init__(self, rank: int, data_format: str | None) -> None:
        last, first = f"N{_SPATIAL.get(rank)}C", f"NC{_SPATIAL.get(rank)}"
        if data_format not in (None, last, first):
            raise ValueError(f"data_format must be {last!r} or {first!r}, got {data_format!r}")
        self.rank, self._is_first = rank, data_format == first

    def inward(self, x: Tensor) -> Tensor:
        return tg.moveaxis(x, -1 - self.rank, -1) if self._is_first else x

    def outward(self, x: Tensor) -> Tensor:
        return tg.moveaxis(x, -1, -1 - self.rank) if self._is_first else x

    def split(self, values: list[Any]) -> tuple[list[Any], list[Any]]:
        """Of one value for each axis: the spatial ones, then those of the batch and channels."""
        if self._is_first:
            return values[2:], values[:2]
        return values[1:-1], [values[0], values[-1]]

    def spatial(self, value: Any, name: str) -> tuple[int, ...]:
        numbers = sizes(1 if value is None else value)
        numbers = numbers if isinstance(numbers, list) else [numbers]
        if len(numbers) == self.rank + 2 and self.split(numbers)[1] == [1, 1]:
            numbers = self.split(numbers)[0]
        if len(numbers) not in (1, self.rank):
            raise ValueError(f"`{name}` must apply to the spatial axes alone, got {value}")
        return tuple(numbers * (self.rank // len(numbers)))

    def padding(self, padding: Any) -> Any:
        if isinstance(padding, str):
            return padding.lower()
        spatial, others = self.split([tuple(pair) for pair in padding])
        if others != [(0, 0), (0, 0)]:
            raise ValueError(f"`padding` must apply to the spatial axes alone, got {padding}")
        return spatial


@op
def convolution(
    input: ArrayLike,
    filters: ArrayLike,
    strides: ShapeLike | None = None,
    padding: Padding = "VALID",
    data_format: str | None = None,
    dilations: ShapeLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Correlate with filters of shape `(*spatial, channels of a group, output channels)`."""
    x, kernel = operands(input, filters)
    layout = _Layout(kernel.ndim - 2, data_format)
    x, stride = layout.inward(x), layout.spatial(strides, "strides")
    groups = x._shape[-1] // kernel._shape[-2] if isinstance(x._shape[-1], int) else 1
    options: Any = {"dilation": layout.spatial(dilations, "dilations"), "groups": max(groups, 1)}
    return layout.outward(tg.nn.conv(x, kernel, stride, layout.padding(padding), **options))


def _of_rank(filters: Any, rank: int) -> Tensor:
    if (kernel := convert_to_tensor(filters)).ndim != rank + 2:
        raise ValueError(f"expected filters of rank {rank + 2}, got {kernel.type}")
    return filters  # type: ignore[no-any-return]


@op
def conv1d(
    input: ArrayLike,
    filters: ArrayLike,
    stride: ShapeLike,
    padding: Padding,
    data_format: str = "NWC",
    dilations: ShapeLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`convolution` over one spatial axis."""
    return convolution(input, _of_rank(filters, 1), stride, padding, data_format, dilations)


def _convolution(rank: int) -> Op:
    def conv(
        input: ArrayLike,
        filters: ArrayLike,
        strides: ShapeLike,
        padding: Padding,
        data_format: str | None = None,
        dilations: ShapeLike | None = None,
        *,
        name: str | None = None,
    ) -> Tensor:
        return convolution(input, _of_rank(filters, rank), strides, padding, data_format, dilations)

    conv.__doc__ = f"`convolution` over {rank} spatial axes."
    return op(conv)


conv2d, conv3d = _convolution(2), _convolution(3)


@op
def atrous_conv2d(
    value: ArrayLike, filters: ArrayLike, rate: int, padding: Padding, *, name: str | None = None
) -> Tensor:
    """`conv2d` with the taps `rate` apart."""
    return conv2d(value, filters, 1, padding, dilations=rate)


@op
def depthwise_conv2d(
    input: ArrayLike,
    filter: ArrayLike,
    strides: ShapeLike,
    padding: Padding,
    data_format: str | None = None,
    dilations: ShapeLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Correlate each channel with its own filters, of shape `(height, width, channels, count)`."""
    kernel = convert_to_tensor(filter)
    grouped = tg.reshape(kernel, (*kernel._shape[:-2], 1, -1))
    return conv2d(input, grouped, strides, padding, data_format, dilations)


@op
def separable_conv2d(
    input: ArrayLike,
    depthwise_filter: ArrayLike,
    pointwise_filter: ArrayLike,
    strides: ShapeLike,
    padding: Padding,
    data_format: str | None = None,
    dilations: ShapeLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, then a convolution that mixes the channels."""
    spread = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return conv2d(spread, pointwise_filter, 1, "VALID", data_format)


@op
def conv_transpose(
    input: ArrayLike,
    filters: ArrayLike,
    output_shape: ShapeLike,
    strides: ShapeLike,
    padding: Padding = "SAME",
    data_format: str | None = None,
    dilations: ShapeLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """The transpose of the `convolution` of a tensor of `output_shape`."""
    x, kernel = operands(input, filters)
    layout = _Layout(kernel.ndim - 2, data_format)
    x, (lengths, (count, channels)) = layout.inward(x), layout.split(sizes(output_shape))
    error = InvalidArgumentError(f"conv_transpose: {x.type} does not come from `output_shape`")
    raise_if((channels != kernel._shape[-2]) | ((count != x._shape[0]) & (count != -1)), error)
    stride, dilation = layout.spatial(strides, "strides"), layout.spatial(dilations, "dilations")
    y = conv_transpose_to(x, kernel, lengths, stride, layout.padding(padding), dilation, error)
    return layout.outward(y)


def _transposed(rank: int) -> Op:
    def transposed(
        input: ArrayLike,
        filters: ArrayLike,
        output_shape: ShapeLike,
        strides: ShapeLike,
        padding: Padding = "SAME",
        data_format: str | None = None,
        dilations: ShapeLike | None = None,
        *,
        name: str | None = None,
    ) -> Tensor:
        kernel = _of_rank(filters, rank)
        return conv_transpose(input, kernel, output_shape, strides, padding, data_format, dilations)

    transposed.__doc__ = f"`conv_transpose` over {rank} spatial axes."
    return op(transposed)


conv1d_transpose, conv2d_transpose, conv3d_transpose = map(_transposed, (1, 2, 3))


def _pooling(function: Op, rank: int | None, summary: str) -> Op:
    def pool(
        input: ArrayLike,
        ksize: ShapeLike,
        strides: ShapeLike,
        padding: Padding,
        data_format: str | None = None,
        *,
        name: str | None = None,
    ) -> Tensor:
        x = convert_to_tensor(input)
        layout = _Layout(rank or x.ndim - 2, data_format)
        window, stride = layout.spatial(ksize, "ksize"), layout.spatial(strides, "strides")
        return layout.outward(function(layout.inward(x), window, stride, layout.padding(padding)))

    pool.__doc__ = summary
    return op(pool)


max_pool, max_pool1d, max_pool2d, max_pool3d = (
    _pooling(networks.max_pool, rank, "The largest element of each window.")
    for rank in (None, 1, 2, 3)
)
avg_pool, avg_pool1d, avg_pool2d, avg_pool3d = (
    _pooling(tg.nn.avg_pool, rank, "The mean of each window.") for rank in (None, 1, 2, 3)
)


@op
def space_to_depth(
    input: ArrayLike, block_size: int, data_format: str = "NHWC", *, name: str | None = None
) -> Tensor:
    """Move each square block of pixels into the channels."""
    layout = _Layout(2, data_format)
    x = layout.inward(convert_to_tensor(input))
    return layout.outward(arrays.space_to_depth(x, block_size))


@op
def depth_to_space(
    input: ArrayLike, block_size: int, data_format: str = "NHWC", *, name: str | None = None
) -> Tensor:
    """The inverse of `space_to_depth`."""
    layout = _Layout(2, data_format)
    x = layout.inward(convert_to_tensor(input))
    return layout.outward(arrays.depth_to_space(x, block_size))
