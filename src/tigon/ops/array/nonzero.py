"""The one primitive whose result has a length that depends on values."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import bool_, int64
from tigon.core.primitive import Primitive, RaggedError
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_operands,
)
from tigon.core.types import TensorType
from tigon.core.typing import ArrayLike
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import flatten


def _infer_nonzero(mask: TensorType, /) -> TensorType:
    check_operands("nonzero", mask.dtype == bool_ and len(mask.shape) == 1, mask)
    return TensorType(int64, (None,))


def _ragged(*_: Any) -> NoReturn:
    raise RaggedError


nonzero_p = Primitive("nonzero", infer=_infer_nonzero, numpy=np.flatnonzero, batch=_ragged)


def nonzero(x: ArrayLike, /) -> tuple[Tensor, ...]:
    """For each axis, the coordinates of the nonzero elements, in row-major order."""
    mask = asarray(x, bool_)
    if not mask.ndim:
        raise ValueError(f"nonzero: expected at least one axis, got {mask.type}")
    position, coordinates = apply_one(nonzero_p, flatten(mask)), []
    for size in mask._shape[:0:-1]:
        coordinates.append(position % size)
        position = position // size
    return (position, *coordinates[::-1])
