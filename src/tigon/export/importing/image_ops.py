"""Convolutions, pooling, normalisation and resizing, with the channels last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tigon import nn
from tigon.core.tensor import Tensor
from tigon.export.importing.table import known, op, sizes
from tigon.nn.transposed import conv_transpose_to
from tigon.ops.array.manipulation import pad
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import stop_gradient_p
from tigon.ops.base.shaping import permute_dims, reshape
from tigon.ops.math import arithmetic, reductions
from tigon.tf_semantics import arrays, networks

_IMAGES: dict[str, Any] = {"data_format": ["NHWC", "NDHWC"], "padding": ["SAME", "VALID"]}
_CONVOLUTIONS = {**_IMAGES, "explicit_paddings": [[]], "use_cudnn_on_gpu": [False, True]}
_RESIZING: dict[str, Any] = {"align_corners": [False], "half_pixel_centers": [True]}


def _spatial(name: str, numbers: Sequence[int]) -> tuple[int, ...]:
    if len(numbers) < 3 or numbers[0] != 1 or numbers[-1] != 1:
        raise ValueError(f"`{name}` must apply to the spatial axes alone, got {list(numbers)}")
    return tuple(numbers[1:-1])


@op("Conv2D Conv3D", **_CONVOLUTIONS)
def _conv(
    x: Tensor,
    kernel: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int] = (1, 1, 1),
) -> Tensor:
    channels = x.type.shape[-1], kernel.type.shape[-2]
    groups = (channels[0] or 1) // (channels[1] or 1) if all(channels) else 1
    stride, dilation = _spatial("strides", strides), _spatial("dilations", dilations)
    return nn.conv(x, kernel, stride, padding.lower(), dilation=dilation, groups=groups)


@op("DepthwiseConv2dNative", **_CONVOLUTIONS)
def _depthwise_conv(
    x: Tensor,
    kernel: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int] = (1, 1, 1, 1),
) -> Tensor:
    grouped = reshape(kernel, (*kernel._shape[:-2], 1, -1))
    return _conv(x, grouped, strides=strides, padding=padding, dilations=dilations)


@op("Conv2DBackpropInput", **_CONVOLUTIONS)
def _conv_transpose(
    shape: Tensor,
    kernel: Tensor,
    x: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int] = (1, 1, 1, 1),
) -> Tensor:
    _, height, width, channels = sizes(shape)
    mismatch = ValueError(f"Conv2DBackpropInput: {x.type} does not come from the given shape")
    if isinstance(channels, int) and channels != kernel.type.shape[2]:
        raise mismatch
    stride, dilation = _spatial("strides", strides), _spatial("dilations", dilations)
    lengths = height, width
    return conv_transpose_to(x, kernel, lengths, stride, padding.lower(), dilation, mismatch)


@op("AvgPool AvgPool3D", **_IMAGES)
def _avg_pool(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str) -> Tensor:
    return nn.avg_pool(x, _spatial("ksize", ksize), _spatial("strides", strides), padding.lower())


@op("MaxPool MaxPool3D", **_IMAGES, explicit_paddings=[[]])
def _max_pool(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str) -> Tensor:
    window, stride = _spatial("ksize", ksize), _spatial("strides", strides)
    return networks.max_pool(x, window, stride, padding.lower())


@op("FusedBatchNormV3", data_format=["NHWC"])
def _batch_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    is_training: bool = True,
) -> list[Tensor]:
    """The result, then the updated running mean and variance. No other output can be used."""
    running = [mean, variance]
    if is_training:
        axes, count = range(x.ndim - 1), asarray(math.prod(x._shape[:-1]), x.dtype)
        mean, variance = reductions.mean(x, axes), reductions.var(x, axes)
        new = [mean, variance * count / arithmetic.maximum(count - 1, 1)]
        if (share := exponential_avg_factor) != 1:
            new = [(1 - share) * old + share * now for old, now in zip(running, new, strict=True)]
        running = [stop_gradient_p(moment) for moment in new]
    return [(x - mean) * (scale / arithmetic.sqrt(variance + epsilon)) + offset, *running]


def _resized(x: Tensor, size: Tensor, method: str, half_pixel_centers: bool) -> Tensor:
    if not half_pixel_centers:
        raise ValueError("resizing is supported only with `half_pixel_centers`")
    return networks.resize(x, sizes(size), method, antialias=False)


@op("ResizeBilinear", **_RESIZING)
def _bilinear(x: Tensor, size: Tensor, *, half_pixel_centers: bool = False) -> Tensor:
    return _resized(x, size, "bilinear", half_pixel_centers)


@op("ResizeBicubic", **_RESIZING)
def _bicubic(x: Tensor, size: Tensor, *, half_pixel_centers: bool = False) -> Tensor:
    return _resized(x, size, "bicubic", half_pixel_centers)


@op("ResizeNearestNeighbor", **_RESIZING)
def _nearest(x: Tensor, size: Tensor, *, half_pixel_centers: bool = False) -> Tensor:
    return _resized(x, size, "nearest", half_pixel_centers)


@op("ExtractImagePatches", padding=_IMAGES["padding"])
def _patches(
    x: Tensor, *, ksizes: Sequence[int], strides: Sequence[int], rates: Sequence[int], padding: str
) -> Tensor:
    window, stride = _spatial("ksizes", ksizes), _spatial("strides", strides)
    return networks.patches(x, window, stride, _spatial("rates", rates), padding.lower())


@op("SpaceToDepth", data_format=["NHWC"])
def _space_to_depth(x: Tensor, *, block_size: int) -> Tensor:
    return arrays.space_to_depth(x, block_size)


@op("DepthToSpace", data_format=["NHWC"])
def _depth_to_space(x: Tensor, *, block_size: int) -> Tensor:
    return arrays.depth_to_space(x, block_size)


@op("SpaceToBatchND")
def _space_to_batch(x: Tensor, block_shape: Tensor, paddings: Tensor) -> Tensor:
    """Each offset within a block becomes a batch: how TensorFlow dilates a convolution."""
    rank = len(blocks := known(block_shape))
    x = pad(x, [(0, 0), *sizes(paddings), *[(0, 0)] * (x.ndim - 1 - rank)])
    batch, rest = x._shape[0], x._shape[rank + 1 :]
    counts = [size // block for size, block in zip(x._shape[1:], blocks, strict=False)]
    split = [size for pair in zip(counts, blocks, strict=True) for size in pair]
    x, end = reshape(x, [batch, *split, *rest]), 2 * rank + 1
    x = permute_dims(x, [*range(2, end, 2), 0, *range(1, end, 2), *range(end, x.ndim)])
    return reshape(x, [math.prod(blocks) * batch, *counts, *rest])


@op("BatchToSpaceND")
def _batch_to_space(x: Tensor, block_shape: Tensor, crops: Tensor) -> Tensor:
    """The inverse of `SpaceToBatchND`."""
    rank = len(blocks := known(block_shape))
    batch, counts = x._shape[0] // math.prod(blocks), x._shape[1 : rank + 1]
    rest = x._shape[rank + 1 :]
    x = reshape(x, [*blocks, batch, *counts, *rest])
    pairs = [axis for number in range(rank) for axis in (rank + 1 + number, number)]
    x = permute_dims(x, [rank, *pairs, *range(2 * rank + 1, x.ndim)])
    lengths = [count * block for count, block in zip(counts, blocks, strict=True)]
    cuts = zip(lengths, sizes(crops), strict=True)
    kept = [slice(before, length - after) for length, (before, after) in cuts]
    return reshape(x, [batch, *lengths, *rest])[:, *kept]
