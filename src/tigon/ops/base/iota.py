"""The integers up to a size, from which every range and every index grid is computed."""

from __future__ import annotations

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, int64
from tigon.core.primitive import Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_attribute,
)
from tigon.core.types import Shape, TensorType
from tigon.core.typing import SizeLike
from tigon.ops.base.linear import check_sizes, join_sizes, shared_sizes, split_sizes

_MAX_SIZE = 2**59  # Its bytes can still be counted in an int64.


def _infer_iota(*operands: TensorType, sizes: Shape) -> TensorType:
    check_sizes("iota", sizes, operands)
    check_attribute("iota", "sizes", len(sizes) == 1)
    _check_not_negative(sizes[0] or 0)
    return TensorType(int64, sizes)


def _check_not_negative(size: int) -> None:
    if size < 0:
        raise ValueError("negative dimensions are not allowed")


def _iota(*operands: Array, sizes: Shape) -> Array:
    (size,) = join_sizes(sizes, operands)
    _check_not_negative(size)
    if size > _MAX_SIZE:  # NumPy would give an empty range for some of these.
        raise MemoryError(f"cannot allocate a range of {size} integers")
    return np.arange(size, dtype=int64)


iota_p = Primitive(
    "iota",
    infer=_infer_iota,
    numpy=_iota,
    batch=lambda members, batched, *operands, sizes: shared_sizes(sizes, operands, batched),
)


def iota(size: SizeLike) -> Tensor:
    """The integers from 0 up to `size`."""
    sizes, operands = split_sizes([size])
    return apply_one(iota_p, *operands, sizes=sizes)
