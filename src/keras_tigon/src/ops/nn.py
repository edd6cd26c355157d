"""Activations, losses, normalisation and attention."""

from __future__ import annotations

import functools
import math
import warnings
from typing import Any

from keras.src.backend import config

import tigon as tg
from keras_tigon.src.ops.core import scan
from keras_tigon.src.ops.windows import *  # noqa: F403
from keras_tigon.src.tensors import (
    LOGITS,
    Op,
    as_dtype,
    convert_to_tensor,
    floats,
    indices,
    inexact,
    missing,
    promote,
    unary,
)
from tigon import Tensor, tf
from tigon.tf._ops.conversion import axes as as_axes

relu = unary(tg.nn.relu)
relu6 = unary(tf.nn.relu6)
log_sigmoid = inexact(tg.nn.log_sigmoid)
hard_sigmoid = inexact(lambda x: relu6(x + 3) / 6)
sparse_sigmoid = inexact(lambda x: tg.clip((x + 1) / 2, 0, 1))
silu = inexact(tg.nn.silu)
hard_silu = inexact(lambda x: x * hard_sigmoid(x))
selu = inexact(tf.nn.selu)
tanh = inexact(tg.tanh)
hard_tanh = inexact(lambda x: tf.clip_by_value(x, -1, 1))
tanh_shrink = inexact(lambda x: x - tg.tanh(x))
softplus = inexact(tg.nn.softplus)
sparse_plus = inexact(lambda x: tg.where(x >= 1, x, tg.square(tg.nn.relu(x + 1)) / 4))
softsign = inexact(tf.nn.softsign)


def leaky_relu(x: Any, negative_slope: Any = 0.2) -> Tensor:
    return tg.nn.leaky_relu(*promote(floats(x), negative_slope))


def elu(x: Any, alpha: Any = 1.0) -> Tensor:
    return tg.nn.elu(floats(x), alpha)


def celu(x: Any, alpha: Any = 1.0) -> Tensor:
    z = floats(x)
    return tg.where(z > 0, z, alpha * tg.expm1(z / alpha))


def gelu(x: Any, approximate: bool = True) -> Tensor:
    return tg.nn.gelu(floats(x), approximate)


def glu(x: Any, axis: int = -1) -> Any:
    value, gate = tf.split(floats(x), 2, axis)
    return value * tg.nn.sigmoid(gate)


def soft_shrink(x: Any, threshold: Any = 0.5) -> Tensor:
    z = floats(x)
    return tg.where(abs(z) > threshold, z - tg.sign(z) * threshold, 0)


def hard_shrink(x: Any, threshold: Any = 0.5) -> Tensor:
    z = floats(x)
    return tg.where(abs(z) > threshold, z, 0)


def threshold(x: Any, threshold: Any, default_value: Any) -> Tensor:
    z, default = promote(x, default_value)
    return tg.where(z > threshold, z, default)


def _from(logits: Tensor, probabilities: Any) -> Any:
    probabilities._keras_logits = logits
    return probabilities


def sigmoid(x: Any) -> Any:
    return _from(logits := floats(x), tg.nn.sigmoid(logits))


def softmax(x: Any, axis: Any = -1) -> Any:
    return _from(logits := floats(x), tg.nn.softmax(logits, as_axes(axis)))


def log_softmax(x: Any, axis: Any = -1) -> Tensor:
    return tg.nn.log_softmax(floats(x), as_axes(axis))


def sparsemax(x: Any, axis: int = -1) -> Tensor:
    z = tg.moveaxis(floats(x), axis, -1)
    totals = tg.cumulative_sum(tg.sort(z, descending=True), -1)
    level = tg.max((totals - 1) / tg.arange(1, z._shape[-1] + 1, dtype=z.dtype), -1, keepdims=True)
    return tg.moveaxis(tg.nn.relu(z - level), -1, axis)


def one_hot(
    x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Any:
    classes = convert_to_tensor(indices(x), sparse=sparse)
    return tf.one_hot(classes, num_classes, axis=axis, dtype=as_dtype(dtype))


def multi_hot(
    x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    hot = one_hot(x, num_classes, axis, dtype, sparse)
    return tg.max(hot, 1 if hot.ndim > 2 else 0)


def _on_logits(loss: Op) -> Op:
    """Use the logits, if known: clipped probabilities give no gradient where it is needed."""

    @functools.wraps(loss)
    def on_logits(
        target: Any, output: Any, from_logits: bool = False, *axis: int, **options: int
    ) -> Any:
        def of(scores: Any, are_logits: bool) -> Any:
            return loss(target, floats(scores), are_logits, *axis, **options)

        if (link := LOGITS.link(output)) is None:
            return of(output, from_logits)
        if from_logits:
            warnings.warn("`from_logits=True` is given a softmax or a sigmoid", stacklevel=2)
        if link.exists is None:
            return of(link.value, True)
        return tg.where(link.exists, of(link.value, True), of(output, from_logits))

    return on_logits


def _clipped(probabilities: Tensor) -> Any:
    return tf.clip_by_value(probabilities, config.epsilon(), 1 - config.epsilon())


def _check_same_shape(target: Tensor, output: Tensor) -> None:
    pairs = zip(target.type.shape, output.type.shape, strict=False)
    if target.ndim != output.ndim or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise ValueError(f"`target` and `output` must have one shape: {target.type}, {output.type}")


@_on_logits
def categorical_crossentropy(
    target: Any, output: Tensor, from_logits: bool = False, axis: int = -1
) -> Tensor:
    wanted = convert_to_tensor(target, output.dtype)
    _check_same_shape(wanted, output)
    if from_logits:
        return tg.nn.softmax_cross_entropy(output, wanted, axis)
    return -tg.sum(wanted * tg.log(_clipped(output / tg.sum(output, axis, keepdims=True))), axis)


@_on_logits
def sparse_categorical_crossentropy(
    target: Any, output: Tensor, from_logits: bool = False, axis: int = -1
) -> Tensor:
    classes = indices(target)
    if classes.ndim == output.ndim:
        classes = tg.squeeze(classes, axis)
    logits = output if from_logits else tg.log(_clipped(output))
    return tg.nn.sparse_softmax_cross_entropy(logits, classes, axis)


@_on_logits
def binary_crossentropy(target: Any, output: Tensor, from_logits: bool = False) -> Tensor:
    wanted = convert_to_tensor(target, output.dtype)
    _check_same_shape(wanted, output)
    if from_logits:
        return tg.nn.sigmoid_cross_entropy(output, wanted)
    yes = _clipped(output)
    return -(wanted * tg.log(yes) + (1 - wanted) * tg.log1p(-yes))


def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> Any:
    """There is one replica, so `synchronized` changes nothing."""
    return tf.nn.moments(floats(x), axes, keepdims=keepdims)


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: float = 1e-3,
) -> Tensor:
    z = floats(x)

    def along(vector: Any) -> Tensor:
        return tg.reshape(
            convert_to_tensor(vector, z.dtype), [-1, *[1] * (z.ndim - 1 - axis % z.ndim)]
        )

    factor = (1 if scale is None else along(scale)) / tg.sqrt(along(variance) + epsilon)
    scaled = (z - along(mean)) * factor
    return scaled if offset is None else scaled + along(offset)


def psnr(x1: Any, x2: Any, max_val: Any) -> Tensor:
    a, b, peak = promote(x1, x2, max_val, at_least=float)
    _check_same_shape(a, b)
    return 20 * tg.log10(peak) - 10 * tg.log10(tg.mean(tg.square(a - b)))


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: Any = None,
) -> Tensor:
    """Each input is `(batch, position, head, feature)`. Several heads may share a key."""
    q, k, v = (tg.moveaxis(x, 1, 2) for x in promote(query, key, value))
    if (sharing := q._shape[1] // k._shape[1]) > 1:
        k, v = tg.repeat(k, sharing, 1), tg.repeat(v, sharing, 1)
    scores = (q @ k.mT) * tg.asarray(
        1 / math.sqrt(q._shape[-1]) if scale is None else scale, q.dtype
    )
    if bias is not None:
        scores = scores + convert_to_tensor(bias, q.dtype)
    if attn_logits_soft_cap is not None:
        scores = attn_logits_soft_cap * tg.tanh(scores / attn_logits_soft_cap)
    hidden = tg.finfo(q.dtype).min / 2  # Finite, so that a row without keys is not NaN.
    if mask is not None:
        scores = tg.where(convert_to_tensor(mask, "bool"), scores, hidden)
    if is_causal:
        scores = tg.where(tg.arange(q._shape[2])[:, None] >= tg.arange(k._shape[2]), scores, hidden)
    return tg.moveaxis(tg.nn.softmax(scores) @ v, 2, 1)


def ctc_loss(
    target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0
) -> Tensor:
    """The forward recursion over the labels, with a blank before, between and after them."""
    labels, scores = indices(target), log_softmax(output)
    count, width, never = labels._shape[0], 2 * labels._shape[1] + 1, -1e5
    states = tg.full((count, width), mask_index, labels.dtype).at[:, 1::2].set(labels)

    def shifted(x: Tensor, by: int, fill: Any) -> Tensor:
        return tg.pad(x, [(0, 0), (by, 0)], constant_values=fill)[:, :width]

    may_skip = (states != mask_index) & (states != shifted(states, 2, mask_index))

    def step(total: Tensor, row: Any) -> tuple[Tensor, None]:
        time, emitted = row
        ways = [
            total,
            shifted(total, 1, never),
            tg.where(may_skip, shifted(total, 2, never), never),
        ]
        reached = tg.special.logsumexp(tg.stack(ways), 0) + tg.take_along_axis(emitted, states, 1)
        return tg.where((time < indices(output_length))[:, None], reached, total), None

    start = tg.full((count, width), never, scores.dtype).at[:, 0].set(0)
    final = scan(step, start, (tg.arange(scores._shape[1]), tg.moveaxis(scores, 1, 0)))[0]
    ends = 2 * indices(target_length)[:, None] + tg.asarray([0, 1])
    return -tg.special.logsumexp(
        tg.take_along_axis(tg.pad(final, [(0, 0), (1, 0)], constant_values=never), ends, 1), 1
    )


ctc_decode: Op = missing("ctc_decode")
