"""Activations, losses, pooling and resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tigon import nn
from tigon.core.dtypes import float32
from tigon.core.tensor import Tensor
from tigon.nn.compiling import compiled_if_large
from tigon.nn.im2col import Window
from tigon.nn.losses import check_labels
from tigon.nn.pooling import pooling_axes
from tigon.nn.resampling import resize_axis
from tigon.nn.windows import SpatialAxes, padded, padded_windows, spatial_axes, window_elements
from tigon.ops.array.indexing import along, take, take_along_axis
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import apply_window, expand_dims, reshape, slice_p
from tigon.ops.math import reductions
from tigon.ops.math.arithmetic import log
from tigon.ops.math.transcendental import exp, log1p
from tigon.tf_semantics.groups import limit
from tigon.tf_semantics.slopes import unconjugated, with_slope_of

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_MAX_UNROLLED_TAPS = 8
_VOLUME_TIE = 1e-5  # So near to the largest, an element counts as tied in `MaxPool3DGrad`.


def relu6(x: Tensor) -> Tensor:
    return where(x >= 6, 6, nn.relu(x))


def leaky_relu(x: Tensor, alpha: Any) -> Tensor:
    return where(x > 0, x, alpha * x)


def selu(x: Tensor) -> Tensor:
    """At 0 the slope is that of the positive side."""
    return _SELU_SCALE * where(x < 0, nn.elu(x, _SELU_ALPHA), x)


def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + exp(-x)) if x.dtype.kind == "c" else nn.sigmoid(x)


@unconjugated
def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x) if x.dtype.kind == "c" else nn.silu(x)


def _centred(logits: Tensor, axis: int) -> Tensor:
    """An infinite logit makes its whole row NaN."""
    return logits - stop_gradient_p(reductions.max_p(logits, axis, True))


def softmax(logits: Tensor, axis: int = -1) -> Tensor:
    weights = exp(_centred(logits, axis))
    return weights / weights.sum(axis=axis, keepdims=True)


def log_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    centred = _centred(logits, axis)
    return centred - log(exp(centred).sum(axis=axis, keepdims=True))


def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


def l2_loss(x: Tensor) -> Tensor:
    return (x * x).sum() / 2


def bias_add(x: Tensor, bias: Tensor, channels_first: bool) -> Tensor:
    return x + (expand_dims(bias, range(1, x.ndim - 1)) if channels_first else bias)


def softmax_cross_entropy(logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    """The gradient is `softmax(logits) - labels`, whether or not the labels add up to one."""
    check_labels("softmax_cross_entropy", logits, labels, logits._shape)
    centred = _centred(logits, axis)
    total = log(exp(centred).sum(axis=axis, keepdims=True))
    loss = (labels * (total - centred)).sum(axis=axis, keepdims=True)
    missing = stop_gradient_p(1 - labels.sum(axis=axis, keepdims=True))
    return with_slope_of(loss, loss + missing * total)[along(axis % logits.ndim, 0)]


def sigmoid_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """An infinite logit may give NaN, even where its label agrees."""
    check_labels("sigmoid_cross_entropy", logits, labels, logits._shape)
    is_yes = logits >= 0
    return where(is_yes, logits, 0) - logits * labels + log1p(exp(where(is_yes, -logits, logits)))


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weight: Tensor) -> Tensor:
    """Written as in TensorFlow, whose gradient at a logit of 0 comes from the two kinks."""
    softplus = log1p(exp(-abs(logits))) + nn.relu(-logits)
    return (1 - labels) * logits + (1 + (weight - 1) * labels) * softplus


def patches(x: Tensor, window: Any, stride: Any, dilation: Any, padding: str) -> Tensor:
    axes = spatial_axes("extract_patches", x, window, stride, dilation, padding)
    windows = padded_windows("extract_patches", x, axes, 0)
    return reshape(windows, (*windows._shape[:-3], math.prod(windows._shape[-3:])))


def resize(x: Tensor, lengths: Sequence[Any], method: str, antialias: bool) -> Tensor:
    """To a height and a width. Only "nearest" keeps the dtype."""
    is_static = all(isinstance(length, int) for length in lengths)
    if method == "bilinear" and not antialias and is_static and x.type.shape[-3:-1] == (*lengths,):
        return astype(x, float32)
    for axis, length in zip((-3, -2), lengths, strict=True):
        x = resize_axis(x, axis, length, method, antialias, float32)
    return x


def _first_largest(x: Tensor, axis: int, window: Window) -> Tensor:
    """Pool along one axis. A later element wins only if it is larger."""
    count = window.positions(x._shape[axis])
    if window.taps <= _MAX_UNROLLED_TAPS:
        largest = apply_window(slice_p, x, axis, 0, count, window.stride)
        for start in window.starts[1:]:
            tap = apply_window(slice_p, x, axis, start, count, window.stride)
            largest = where(tap > largest, tap, largest)
        return largest
    places = iota(count)[:, None] * window.stride + iota(window.taps)
    taps = take(x, places, axis)
    first = reductions.argmax(taps, axis + 1, keepdims=True)
    return take_along_axis(taps, first, axis + 1)[along(axis + 1, 0)]


def max_pool(x: Tensor, window: Any, stride: Any, padding: Any) -> Tensor:
    """`nn.max_pool`, but the first of a window's largest elements gets the whole gradient.

    A NaN is passed over, and no result is below the dtype's lowest finite value. The last axis is
    pooled first, so "first" is in row-major order. Over three axes, each of the largest gets it,
    and a result may be minus infinity.
    """
    return _pooled(x, pooling_axes("max_pool", x, window, stride, padding))


def _pooled_volume(x: Tensor, axes: SpatialAxes, lowest: Tensor) -> Tensor:
    windows, taps = padded_windows("max_pool", x, axes, lowest), (-4, -3, -2)
    fixed = stop_gradient_p(where(windows == windows, windows, -math.inf))
    largest = reductions.max_p(fixed, taps, True)
    zeros = where(abs(windows - largest) < _VOLUME_TIE, windows - fixed, 0)
    return largest[..., 0, 0, 0, :] + zeros.sum(axis=taps)


@compiled_if_large(lambda x, axes: 8 * window_elements(x, axes))
def _pooled(x: Tensor, axes: SpatialAxes) -> Tensor:
    lowest = padding = asarray(limit(x.dtype, highest=False), x.dtype)
    if x.dtype.kind == "f":
        if len(axes) == 3:
            return _pooled_volume(x, axes, lowest)
        x, padding = with_slope_of(where(x > lowest, x, lowest), x), asarray(-math.inf, x.dtype)
    x, windows = padded("max_pool", x, axes, padding)
    for axis, each in reversed(list(enumerate(windows, x.ndim - 1 - len(windows)))):
        x = _first_largest(x, axis, each)
    return x
