"""Normalisation, embedding and dropout."""

from __future__ import annotations

from typing import Any

from tigon.core.dtypes import float64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, SizeLike
from tigon.core.variable import Variable
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.math import reductions
from tigon.ops.math.arithmetic import sqrt
from tigon.ops.math.reductions import Axis
from tigon.ops.random.prng import uniform


def _affine(x: Tensor, scale: Any, offset: Any) -> Tensor:
    x = x if scale is None else x * scale
    return x if offset is None else x + offset


def layer_norm(
    x: ArrayLike,
    /,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    *,
    axis: Axis = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    """Give `x` mean zero and variance one along `axis`; then apply `scale` and `offset`."""
    x = inexact(x)
    centred = x - reductions.mean(x, axis, keepdims=True)
    return _affine(rms_norm(centred, axis=axis, epsilon=epsilon), scale, offset)


def rms_norm(
    x: ArrayLike, /, scale: ArrayLike | None = None, *, axis: Axis = -1, epsilon: float = 1e-5
) -> Tensor:
    """Give `x` a mean square of one along `axis`; then apply `scale`."""
    x = inexact(x)
    return _affine(x / sqrt(reductions.mean(x * x, axis, keepdims=True) + epsilon), scale, None)


def batch_norm(
    x: ArrayLike,
    /,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    *,
    mean: ArrayLike | None = None,
    variance: ArrayLike | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    """Normalise each channel by `mean` and `variance`, which default to those of `x` over all its
    other axes; then apply `scale` and `offset`."""
    x = inexact(x)
    if (mean is None) != (variance is None):
        raise ValueError("batch_norm: give both `mean` and `variance`, or neither")
    if mean is None or variance is None:
        return layer_norm(x, scale, offset, axis=range(x.ndim - 1), epsilon=epsilon)
    return _affine((x - mean) / sqrt(asarray(variance, x.dtype) + epsilon), scale, offset)


def _numbers(name: str, indices: Any) -> Tensor:
    tensor = asarray(indices)
    if tensor.dtype.kind not in "iu":
        raise TypeError(f"{name}: `indices` must be integers, got {tensor.type}")
    return tensor


def embedding(table: ArrayLike, indices: ArrayLike, /) -> Tensor:
    """The row of `table` for each index. An index outside the table raises, even a negative one."""
    rows, chosen = asarray(table), _numbers("embedding", indices)
    raise_if(chosen < 0, IndexError("embedding: `indices` must not be negative"))
    return rows[chosen]


def one_hot(indices: ArrayLike, /, num_classes: SizeLike, *, dtype: DTypeLike = float64) -> Tensor:
    """A new last axis, with a one at each index. An index outside it gives all zeros."""
    return asarray(_numbers("one_hot", indices)[..., None] == iota(num_classes), dtype)


def dropout(
    x: ArrayLike, /, rate: float | Tensor | Variable, *, key: ArrayLike | None = None
) -> Tensor:
    """Zero each element with probability `rate`, and scale the others so that the mean stays."""
    x = inexact(x)
    raise_if((rate < 0) | (rate >= 1), ValueError("dropout: `rate` must be in [0, 1)"))
    return where(uniform(x._shape, key=key) < rate, 0, x / asarray(1 - rate, x.dtype))
