"""Convolution and pooling, which `nn` exports."""

from __future__ import annotations

import operator
from typing import Any

from keras.src.backend.common.backend_utils import compute_conv_transpose_output_shape
from keras.src.backend.common.standardization import standardize_data_format

import tigon as tg
from keras_tigon.src.tensors import Op, convert_to_tensor, floats, missing, promote
from tigon import Tensor, tf
from tigon.tf_semantics import networks

__all__ = [
    "adaptive_average_pool",
    "adaptive_max_pool",
    "average_pool",
    "conv",
    "conv_transpose",
    "depth_to_space",
    "depthwise_conv",
    "fold",
    "max_pool",
    "separable_conv",
    "space_to_depth",
    "unfold",
]


def channels_last(function: Op, x: Tensor, data_format: Any, axis: int = 1) -> Any:
    """`function`, which takes channels last, on a tensor that may have them on `axis`."""
    if standardize_data_format(data_format) == "channels_last":
        return function(x)
    return tg.moveaxis(function(tg.moveaxis(x, axis, -1)), -1, axis)


def _each(value: Any, rank: int) -> tuple[int, ...]:
    return (value,) * rank if isinstance(value, int) else tuple(value)


def _pooling(function: Op, convert: Op) -> Op:
    def pool(
        inputs: Any,
        pool_size: Any,
        strides: Any = None,
        padding: str = "valid",
        data_format: Any = None,
    ) -> Any:
        x = convert(inputs)
        window = _each(pool_size, x.ndim - 2)
        return channels_last(
            lambda x: function(x, window, strides, padding.lower()), x, data_format
        )

    return pool


max_pool, average_pool = (
    _pooling(networks.max_pool, convert_to_tensor),
    _pooling(tg.nn.avg_pool, floats),
)


def _adaptive(reduce: Op) -> Op:
    def pool(inputs: Any, output_size: Any, data_format: Any = None) -> Any:
        def pooled(x: Tensor) -> Tensor:
            for axis, count in enumerate(_each(output_size, x.ndim - 2), 1):
                size, rows = operator.index(x._shape[axis]), tg.moveaxis(x, axis, 0)
                spans = [(n * size // count, -(-(n + 1) * size // count)) for n in range(count)]
                x = tg.stack([reduce(rows[start:stop], 0) for start, stop in spans], axis)
            return x

        return channels_last(pooled, floats(inputs), data_format)

    return pool


adaptive_max_pool, adaptive_average_pool = _adaptive(tg.max), _adaptive(tg.mean)


def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    x, taps = promote(inputs, kernel)
    return channels_last(
        lambda x: tf.nn.convolution(x, taps, strides, padding, None, dilation_rate), x, data_format
    )


def depthwise_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    taps = convert_to_tensor(kernel)
    grouped = tg.reshape(taps, (*taps._shape[:-2], 1, -1))
    return conv(inputs, grouped, strides, padding, data_format, dilation_rate)


def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    spread = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(spread, pointwise_kernel, 1, "valid", data_format)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    x, taps = promote(inputs, kernel)

    def transposed(x: Tensor) -> Any:
        shape = compute_conv_transpose_output_shape(
            x._shape,
            taps._shape[:-2],
            taps._shape[-2],
            strides,
            padding,
            output_padding,
            "channels_last",
            dilation_rate,
        )
        return tf.nn.conv_transpose(x, taps, shape, strides, padding, None, dilation_rate)

    return channels_last(transposed, x, data_format)


def depth_to_space(x: Any, block_size: int, data_format: Any = "channels_last") -> Any:
    return _regrouped(tf.nn.depth_to_space, x, block_size, data_format)


def space_to_depth(x: Any, block_size: int, data_format: Any = "channels_last") -> Any:
    return _regrouped(tf.nn.space_to_depth, x, block_size, data_format)


def _regrouped(function: Op, x: Any, block_size: int, data_format: Any) -> Any:
    return channels_last(lambda x: function(x, block_size), convert_to_tensor(x), data_format)


def unfold(
    input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    x = tg.moveaxis(convert_to_tensor(input), 1, -1)
    x = tg.pad(x, [(0, 0), *[(width, width) for width in _each(padding, 2)], (0, 0)])
    taps, steps, gaps = ((1, *_each(option, 2), 1) for option in (kernel_size, stride, dilation))
    patches = tf.image.extract_patches(x, taps, steps, gaps, "VALID")
    count, places = x._shape[0], patches._shape[1] * patches._shape[2]
    by_tap = tg.reshape(patches, (count, places, -1, x._shape[-1]))
    return tg.reshape(tg.permute_dims(by_tap, (0, 3, 2, 1)), (count, -1, places))


fold = missing("fold")
