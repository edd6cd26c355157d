"""`tf.nn`. Images are laid out as NHWC."""

from __future__ import annotations

from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.tf.arrays import gather
from tigon.tf.math import l2_normalize, log_softmax, sigmoid, softmax, softplus, tanh
from tigon.tf.tensors import Op, activation, axes, convert_to_tensor, op, operands, sizes

relu = activation(tg.nn.relu, "`max(x, 0)`.")
relu6 = activation(lambda x: tg.where(x >= 6, 6, tg.nn.relu(x)), "`min(max(x, 0), 6)`.")
elu = activation(tg.nn.elu, "`x` if it is positive, else `exp(x) - 1`.")
silu = swish = activation(tg.nn.silu, "`x * sigmoid(x)`.")


@op
def l2_loss(t: Any) -> Tensor:
    """Half the sum of squares."""
    return tg.sum(tg.square(convert_to_tensor(t))) / 2


@op
def leaky_relu(features: Any, alpha: float = 0.2) -> Tensor:
    """`features` where they are positive, else `alpha` times them."""
    return tg.nn.leaky_relu(convert_to_tensor(features), alpha)


@op
def gelu(features: Any, approximate: bool = False) -> Tensor:
    """The Gaussian error linear unit."""
    return tg.nn.gelu(convert_to_tensor(features), approximate)


@op
def bias_add(value: Any, bias: Any) -> Tensor:
    """Add a vector along the last axis."""
    return tg.add(*operands(value, bias))


@op
def dropout(x: Any, rate: Any) -> Tensor:
    """Zero each element with this probability, and scale up the rest."""
    return tg.nn.dropout(convert_to_tensor(x), rate)


@op
def embedding_lookup(params: Any, ids: Any) -> Any:
    """The rows of a table."""
    return gather(params, ids)


@op
def moments(x: Any, axes: Any, shift: Any = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the variance. As in TensorFlow, `shift` is not used."""
    return _moments(convert_to_tensor(x), axes, keepdims)


def _moments(x: Tensor, over: Any, keepdims: bool) -> tuple[Tensor, Tensor]:
    return tg.mean(x, axes(over), keepdims=keepdims), tg.var(x, axes(over), keepdims=keepdims)


@op
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any
) -> Any:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`; the last two may be None."""
    x, mean, variance, offset, scale = operands(
        x, mean, variance, 0 if offset is None else offset, 1 if scale is None else scale
    )
    return (x - mean) / tg.sqrt(variance + variance_epsilon) * scale + offset


@op
def softmax_cross_entropy_with_logits(labels: Any, logits: Any, axis: int = -1) -> Tensor:
    """The cross entropy between distributions and `softmax(logits)`."""
    logits = convert_to_tensor(logits)
    return tg.nn.softmax_cross_entropy(logits, tg.asarray(labels, logits.dtype), axis)


@op
def sparse_softmax_cross_entropy_with_logits(labels: Any, logits: Any) -> Tensor:
    """The cross entropy between class numbers and `softmax(logits)`."""
    return tg.nn.sparse_softmax_cross_entropy(convert_to_tensor(logits), convert_to_tensor(labels))


@op
def sigmoid_cross_entropy_with_logits(labels: Any, logits: Any) -> Tensor:
    """The cross entropy between probabilities and `sigmoid(logits)`."""
    return tg.nn.sigmoid_cross_entropy(*operands(logits, labels))


def _spatial(value: Any, name: str) -> tuple[int, ...]:
    """Two numbers, from one, two or four."""
    numbers = sizes(value) if isinstance(value, list | tuple) else [value]
    if len(numbers) == 4 and numbers[0] == numbers[3] == 1:
        numbers = numbers[1:3]
    if len(numbers) not in (1, 2):
        raise ValueError(f"`{name}` must apply to height and width alone, got {value}")
    return tuple(numbers * (2 // len(numbers)))


def _padding(padding: Any, data_format: str | None) -> Any:
    if data_format not in (None, "NHWC"):
        raise ValueError(f'data_format {data_format!r} is not supported; use "NHWC"')
    return padding.lower() if isinstance(padding, str) else [tuple(pair) for pair in padding[1:3]]


@op
def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
) -> Tensor:
    """Correlate images with filters of shape `(height, width, channels, output channels)`."""
    x, kernel = operands(input, filters)
    stride, dilation = _spatial(strides, "strides"), _spatial(dilations or 1, "dilations")
    return tg.nn.conv(x, kernel, stride, _padding(padding, data_format), dilation=dilation)


def _pooling(function: Op, summary: str) -> Op:
    def pool(input: Any, ksize: Any, strides: Any, padding: Any, data_format: Any = None) -> Any:
        window, stride = _spatial(ksize, "ksize"), _spatial(strides, "strides")
        return function(convert_to_tensor(input), window, stride, _padding(padding, data_format))

    pool.__doc__ = summary
    return op(pool)


max_pool2d = max_pool = _pooling(tg.nn.max_pool, "The largest element of each window of images.")
avg_pool2d = avg_pool = _pooling(tg.nn.avg_pool, "The mean of each window of images.")

__all__ = [
    "avg_pool",
    "avg_pool2d",
    "batch_normalization",
    "bias_add",
    "conv2d",
    "dropout",
    "elu",
    "embedding_lookup",
    "gelu",
    "l2_loss",
    "l2_normalize",
    "leaky_relu",
    "log_softmax",
    "max_pool",
    "max_pool2d",
    "moments",
    "relu",
    "relu6",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "silu",
    "softmax",
    "softmax_cross_entropy_with_logits",
    "softplus",
    "sparse_softmax_cross_entropy_with_logits",
    "swish",
    "tanh",
]
