"""Cross-entropies from logits. Each gives one loss for each example, and does not average."""

from __future__ import annotations

from typing import Any

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.nn.activations import log_softmax, softplus
from tigon.ops.array.indexing import take_along_axis
from tigon.ops.base.arguments import one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact
from tigon.ops.base.elementwise import scale
from tigon.ops.base.shaping import expand_dims, squeeze
from tigon.ops.math.arithmetic import log
from tigon.ops.math.reductions import sum
from tigon.ops.math.special import shift_for_exp
from tigon.ops.math.transcendental import exp


def check_labels(name: str, logits: Tensor, labels: Tensor, shape: tuple[Any, ...]) -> None:
    """Labels that merely broadcast are nearly always a mistake."""
    error = ValueError(f"{name}: `labels` of {labels.type} do not fit `logits` of {logits.type}")
    raise_if(labels.ndim != len(shape), error)
    for have, want in zip(labels._shape, shape, strict=True):
        raise_if(have != want, error)


def softmax_cross_entropy(logits: ArrayLike, labels: ArrayLike, axis: int = -1) -> Tensor:
    """The loss for `labels` that hold a probability for each class along `axis`."""
    logits = inexact(logits)
    labels = asarray(labels, logits.dtype)
    check_labels("softmax_cross_entropy", logits, labels, logits._shape)
    return -sum(scale(labels, log_softmax(logits, axis)), axis)


def sparse_softmax_cross_entropy(logits: ArrayLike, labels: ArrayLike, axis: int = -1) -> Tensor:
    """The loss for `labels` that hold the number of each example's class."""
    name = "sparse_softmax_cross_entropy"
    logits, labels = inexact(logits), asarray(labels)
    axis = one_axis(name, axis, logits.ndim)
    if labels.dtype.kind not in "iu":
        raise TypeError(f"{name}: `labels` must be integers, got {labels.type}")
    check_labels(name, logits, labels, logits._shape[:axis] + logits._shape[axis + 1 :])
    outside = (labels < 0) | (labels >= logits._shape[axis])
    raise_if(outside, IndexError(f"{name}: a label is not a class of {logits.type}"))
    # Not the chosen element of `log_softmax`, whose gradient would have to be searched for zeros.
    centred = logits - shift_for_exp(name, logits, (axis,))
    chosen = take_along_axis(centred, expand_dims(labels, axis), axis)
    return log(sum(exp(centred), axis)) - squeeze(chosen, axis)


def sigmoid_cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Tensor:
    """The loss of each element, for `labels` that hold the probability of a yes."""
    logits = inexact(logits)
    labels = asarray(labels, logits.dtype)
    check_labels("sigmoid_cross_entropy", logits, labels, logits._shape)
    return scale(labels, softplus(-logits)) + scale(1 - labels, softplus(logits))
