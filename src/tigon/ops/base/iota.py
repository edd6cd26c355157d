"""The integers up to a size, from which every range and every index grid is computed."""

from __future__ import annotations

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, int64
from tigon.core.primitive import Primitive
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import Shape, TensorType
from tigon.ops.base.linear import join_sizes, shared_sizes, split_sizes


def _iota(*operands: Array, sizes: Shape) -> Array:
    (size,) = join_sizes(sizes, operands)
    if size < 0:
        raise ValueError("negative dimensions are not allowed")
    return np.arange(size, dtype=int64)


iota_p = Primitive(
    "iota",
    infer=lambda *operands, sizes: TensorType(int64, sizes),
    numpy=_iota,
    batch=lambda members, batched, *operands, sizes: shared_sizes(sizes, operands, batched),
)


def iota(size: Dim) -> Tensor:
    """The integers from 0 up to `size`."""
    sizes, operands = split_sizes([size])
    if not operands and size < 0:
        raise ValueError("negative dimensions are not allowed")
    return apply_one(iota_p, *operands, sizes=sizes)
