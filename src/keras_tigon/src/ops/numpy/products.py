"""Sums of products."""

from __future__ import annotations

from typing import Any

import tigon as tg
from keras_tigon.src.tensors import promote
from tigon import Tensor


def _wide(*values: Any) -> list[Tensor]:
    """Products of int8 add up in int32, as quantised layers need."""
    tensors = promote(*values)
    return [tg.astype(x, tg.int32) for x in tensors] if tensors[0].dtype == tg.int8 else tensors


def matmul(x1: Any, x2: Any) -> Tensor:
    return tg.matmul(*_wide(x1, x2))


def einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Tensor:
    return tg.einsum(subscripts, *_wide(*operands))


def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    a, b = promote(x1, x2)
    pairs = axes if isinstance(axes, int) else [[n] if isinstance(n, int) else n for n in axes]
    return tg.tensordot(a, b, pairs)


def dot(x1: Any, x2: Any) -> Tensor:
    a, b = promote(x1, x2)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


def inner(x1: Any, x2: Any) -> Tensor:
    a, b = promote(x1, x2)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def vdot(x1: Any, x2: Any) -> Tensor:
    return tg.vecdot(*[tg.reshape(x, [-1]) for x in promote(x1, x2)])


def outer(x1: Any, x2: Any) -> Tensor:
    return tg.outer(*[tg.reshape(x, [-1]) for x in promote(x1, x2)])


def kron(x1: Any, x2: Any) -> Tensor:
    a, b = promote(x1, x2)
    rank = max(a.ndim, b.ndim)
    a, b = (tg.expand_dims(x, range(rank - x.ndim)) for x in (a, b))
    blocks = tg.expand_dims(a, range(1, 2 * rank, 2)) * tg.expand_dims(b, range(0, 2 * rank, 2))
    return tg.reshape(blocks, [m * n for m, n in zip(a._shape, b._shape, strict=True)])


def cross(
    x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    pair = [tg.moveaxis(x, a, -1) for x, a in zip(promote(x1, x2), (axisa, axisb), strict=True)]
    product = tg.linalg.cross(
        *[tg.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, 3 - x._shape[-1])]) for x in pair]
    )
    return (
        product[..., 2] if {x._shape[-1] for x in pair} == {2} else tg.moveaxis(product, -1, axisc)
    )


def slogdet(x: Any) -> tuple[Tensor, ...]:
    return tuple(tg.linalg.slogdet(*promote(x, at_least=float)))
