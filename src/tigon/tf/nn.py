"""`tf.nn`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, ShapeLike, SizeLike
from tigon.nn.compiling import compiled_if_large, passes
from tigon.ops.base.checks import raise_if
from tigon.ops.random.prng import key_or_next
from tigon.tf._ops.arrays import clip_by_norm, gather
from tigon.tf._ops.conversion import (
    activation,
    axes,
    convert_to_tensor,
    give_names,
    op,
    operands,
    sizes,
)
from tigon.tf._ops.sampled_losses import nce_loss, sampled_softmax_loss
from tigon.tf._ops.seeds import key_for
from tigon.tf._ops.windows import (
    atrous_conv2d,
    avg_pool,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    conv1d,
    conv1d_transpose,
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    conv_transpose,
    convolution,
    depth_to_space,
    depthwise_conv2d,
    max_pool,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    separable_conv2d,
    space_to_depth,
)
from tigon.tf.math import (
    divide,
    divide_no_nan,
    in_top_k,
    l2_normalize,
    log_softmax,
    reduce_sum,
    sigmoid,
    softmax,
    softplus,
    softsign,
    tanh,
    top_k,
    zero_fraction,
)
from tigon.tf_semantics import arithmetic, networks, reductions

relu = activation(tg.nn.relu, "`max(x, 0)`.")
relu6 = activation(networks.relu6, "`min(max(x, 0), 6)`.")
elu = activation(tg.nn.elu, "`x` if it is positive, else `exp(x) - 1`.")
selu = activation(networks.selu, "The scaled `elu`.")
silu = swish = activation(networks.silu, "`x * sigmoid(x)`.")


@op
def l2_loss(t: ArrayLike, *, name: str | None = None) -> Tensor:
    """Half the sum of squares."""
    return networks.l2_loss(convert_to_tensor(t))


@op
def leaky_relu(features: ArrayLike, alpha: float = 0.2, *, name: str | None = None) -> Tensor:
    """`features` where they are positive, else `alpha` times them."""
    x = convert_to_tensor(features)
    return networks.leaky_relu(x if x.type.differentiable else tg.astype(x, tg.float32), alpha)


@op
def gelu(features: ArrayLike, approximate: bool = False, *, name: str | None = None) -> Tensor:
    """The Gaussian error linear unit."""
    return tg.nn.gelu(convert_to_tensor(features), approximate)


@op
def bias_add(
    value: ArrayLike, bias: ArrayLike, data_format: str | None = None, *, name: str | None = None
) -> Tensor:
    """Add a vector along the channels: the last axis, or for a format "NC..." the second."""
    x, vector = operands(value, bias)
    is_first = data_format is not None and data_format.startswith("NC")
    error = ValueError(f"bias_add: {vector.type} is not one value for each channel of {x.type}")
    raise_if(vector.ndim != 1 or vector._shape[0] != x._shape[1 if is_first else -1], error)
    return networks.bias_add(x, vector, is_first)


@op
def dropout(
    x: ArrayLike,
    rate: ArrayLike,
    noise_shape: Sequence[SizeLike | None] | None = None,
    seed: int | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Zero each element with this probability, and scale up the rest."""
    x = convert_to_tensor(x)
    return dropped(x, rate, noise_shape, key_for(seed, "uniform", x.dtype))


def dropped(x: Tensor, rate: Any, noise_shape: Any, key: Any) -> Tensor:
    """Along an axis of size 1 in `noise_shape`, all elements share one draw."""
    raise_if((rate < 0) | (rate >= 1), ValueError("dropout: `rate` must be in [0, 1)"))
    shape = x._shape if noise_shape is None else sizes(noise_shape)
    shape = [x._shape[a] if dim is None else dim for a, dim in enumerate(shape, -len(shape))]
    return _masked(x, tg.asarray(rate, x.dtype), key_or_next(key), tuple(shape))


@compiled_if_large(passes(32))  # Most of them make the random bits.
def _masked(x: Tensor, rate: Tensor, key: Tensor, shape: tuple[Any, ...]) -> Tensor:
    draws = tg.random.uniform(shape, dtype=tg.float32, key=key)
    return tg.where(draws < rate, 0, x / (1 - rate))


@op
def embedding_lookup(
    params: ArrayLike, ids: ArrayLike, max_norm: ArrayLike | None = None, *, name: str | None = None
) -> Tensor:
    """The rows of a table, each clipped to `max_norm` if that is given."""
    rows = gather(params, ids)
    within = list(range(convert_to_tensor(ids).ndim, rows.ndim))
    return rows if max_norm is None else clip_by_norm(rows, max_norm, within)


@op
def moments(
    x: ArrayLike,
    axes: ShapeLike,
    shift: ArrayLike | None = None,
    keepdims: bool = False,
    *,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance. As in TensorFlow, `shift` is not used."""
    return _moments(convert_to_tensor(x), axes, keepdims)


def _moments(x: Tensor, over: Any, keepdims: bool) -> tuple[Tensor, Tensor]:
    mean = reductions.reduce_mean(x, axes(over), True)
    squares = arithmetic.squared_difference(x, tg.stop_gradient(mean))
    variance = reductions.reduce_mean(squares, axes(over), keepdims)
    if not x.type.differentiable:  # The mean was truncated, and the differences may have wrapped.
        offset = reductions.reduce_mean(x - mean, axes(over), keepdims)
        variance = tg.maximum(variance - offset * offset, 0)
    return tg.reshape(mean, variance._shape), variance


@op
def batch_normalization(
    x: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    offset: ArrayLike | None,
    scale: ArrayLike | None,
    variance_epsilon: ArrayLike,
    *,
    name: str | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`; the last two may be None."""
    x, mean, variance, offset, scale = operands(
        x, mean, variance, 0 if offset is None else offset, 1 if scale is None else scale
    )
    factor = scale / tg.sqrt(variance + variance_epsilon)
    return x * factor + (offset - mean * factor)


@op
def softmax_cross_entropy_with_logits(
    labels: ArrayLike, logits: ArrayLike, axis: int = -1, *, name: str | None = None
) -> Tensor:
    """The cross entropy between distributions and `softmax(logits)`."""
    logits = convert_to_tensor(logits)
    return networks.softmax_cross_entropy(logits, tg.asarray(labels, logits.dtype), axis)


@op
def sparse_softmax_cross_entropy_with_logits(
    labels: ArrayLike, logits: ArrayLike, *, name: str | None = None
) -> Tensor:
    """The cross entropy between class numbers and `softmax(logits)`."""
    return tg.nn.sparse_softmax_cross_entropy(convert_to_tensor(logits), convert_to_tensor(labels))


@op
def sigmoid_cross_entropy_with_logits(
    labels: ArrayLike, logits: ArrayLike, *, name: str | None = None
) -> Tensor:
    """The cross entropy between probabilities and `sigmoid(logits)`."""
    return networks.sigmoid_cross_entropy(*operands(logits, labels))


@op
def weighted_cross_entropy_with_logits(
    labels: ArrayLike, logits: ArrayLike, pos_weight: ArrayLike, *, name: str | None = None
) -> Tensor:
    """`sigmoid_cross_entropy_with_logits`, with the term of a yes weighted."""
    x, z, weight = operands(logits, labels, pos_weight)
    return networks.weighted_cross_entropy(x, z, weight)


@op
def compute_average_loss(
    per_example_loss: ArrayLike,
    sample_weight: ArrayLike | None = None,
    global_batch_size: ArrayLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """The sum of the losses over the size of the batch."""
    losses = convert_to_tensor(per_example_loss)
    count = losses._shape[0] if global_batch_size is None else global_batch_size
    if sample_weight is not None:
        weights = tg.asarray(sample_weight, tg.float32)  # TensorFlow weighs every dtype in this.
        weights = tg.expand_dims(weights, range(weights.ndim, losses.ndim))
        weighted = tg.astype(losses, tg.float32) * weights
        weighted = weighted if losses.type.differentiable else tg.astype(weighted, tg.int64)
        losses = tg.astype(weighted, losses.dtype)
    return divide_no_nan(reduce_sum(losses), tg.asarray(count, losses.dtype))


@op
def scale_regularization_loss(regularization_loss: ArrayLike, *, name: str | None = None) -> Tensor:
    """The sum of the losses over the number of replicas, which is one."""
    return divide(reduce_sum(regularization_loss), 1)


@op
def local_response_normalization(
    input: ArrayLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    *,
    name: str | None = None,
) -> Tensor:
    """Divide by a power of the sum of squares over nearby channels."""
    x = convert_to_tensor(input)
    channels = tg.arange(x._shape[-1])
    is_near = tg.astype(abs(channels[:, None] - channels) <= depth_radius, x.dtype)
    return x / (bias + alpha * ((x * x) @ is_near)) ** beta


lrn = local_response_normalization


__all__ = [
    "atrous_conv2d",
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_normalization",
    "bias_add",
    "compute_average_loss",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "conv_transpose",
    "convolution",
    "depth_to_space",
    "depthwise_conv2d",
    "dropout",
    "elu",
    "embedding_lookup",
    "gelu",
    "in_top_k",
    "l2_loss",
    "l2_normalize",
    "leaky_relu",
    "local_response_normalization",
    "log_softmax",
    "lrn",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "moments",
    "nce_loss",
    "relu",
    "relu6",
    "sampled_softmax_loss",
    "scale_regularization_loss",
    "selu",
    "separable_conv2d",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "silu",
    "softmax",
    "softmax_cross_entropy_with_logits",
    "softplus",
    "softsign",
    "space_to_depth",
    "sparse_softmax_cross_entropy_with_logits",
    "swish",
    "tanh",
    "top_k",
    "weighted_cross_entropy_with_logits",
    "zero_fraction",
]
give_names(globals())
