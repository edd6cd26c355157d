"""Moves a stack of matrices or vectors to where an `Unrolled` op wants it, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tigon.core.tensor import Dim, Tensor
from tigon.ops.base.shaping import expand_dims, moveaxis, reshape


def stack_last(x: Tensor, rank: int) -> Tensor:
    """The last `rank` axes, and then all the others as one.

    In a gang this undoes what the batching rule did, and `simplify` removes both.
    """
    split = x.ndim - rank
    if not split:
        return expand_dims(x, -1)
    flat = x if split == 1 else reshape(x, (math.prod(x._shape[:split]), *x._shape[split:]))
    return moveaxis(flat, 0, -1)


def stack_first(y: Tensor, stack: Sequence[Dim]) -> Tensor:
    if not stack:
        return reshape(y, y._shape[:-1])
    moved = moveaxis(y, -1, 0)
    return moved if len(stack) == 1 else reshape(moved, (*stack, *y._shape[:-1]))
