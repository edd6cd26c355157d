"""Products of arrays. Python's numbers are not weak here, as NumPy makes arrays of them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from tigon import linalg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.common import flat, require, with_rank
from tigon.numpy_names.selecting import diagonal
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import apply_window, expand_dims, moveaxis, pad_p, reshape
from tigon.ops.linalg import products
from tigon.ops.linalg.einsum import einsum as _einsum
from tigon.ops.math.complex_numbers import conj


def dot(a: ArrayLike, b: ArrayLike) -> Tensor:
    x, y = asarray(a), asarray(b)
    return x @ y if 0 < x.ndim <= 2 and 0 < y.ndim <= 2 else x.dot(y)


def vdot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    return conj(flat(a)) @ flat(b)


def inner(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    x, y = asarray(a), asarray(b)
    return products.tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


def outer(a: ArrayLike, b: ArrayLike) -> Tensor:
    return flat(a)[:, None] * flat(b)


def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    rank = max(asarray(a).ndim, asarray(b).ndim)
    x, y = with_rank(a, rank), with_rank(b, rank)
    blocks = expand_dims(x, range(1, 2 * rank, 2)) * expand_dims(y, range(0, 2 * rank, 2))
    return reshape(blocks, list(map(operator.mul, x._shape, y._shape)))


def trace(
    a: ArrayLike, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Tensor:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype=dtype)


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    sizes = x.type.shape[-1], y.type.shape[-1]
    if sizes == (2, 2):
        return x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
    x, y = (
        apply_window(pad_p, v, v.ndim - 1, 0, 3) if n == 2 else v
        for v, n in zip((x, y), sizes, strict=True)
    )
    return moveaxis(linalg.cross(x, y), -1, axisc)


def einsum(*operands: Any, optimize: Any = False) -> Tensor:
    require(isinstance(operands[0], str), "`einsum` with lists of labels")
    return _einsum(*operands)


def multi_dot(arrays: Sequence[ArrayLike]) -> Tensor:
    """From the end where a vector keeps every product small, and else from the left."""
    factors = [asarray(x) for x in arrays]
    if len(factors) < 2:
        raise ValueError("Expecting at least two arrays.")
    require(len(factors) == 2 or all(x.ndim == 2 for x in factors[1:-1]), "these ranks")
    if factors[-1].ndim == 1:
        return functools.reduce(lambda right, left: dot(left, right), reversed(factors))
    return functools.reduce(dot, factors)
