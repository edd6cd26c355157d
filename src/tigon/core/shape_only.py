"""What a tape keeps in place of a tensor whose values no gradient reads, to free its memory."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

from tigon.core.dtypes import DType
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType


class ShapeOnly(Tensor):
    """A dtype and a shape. A rule that reads its values raises, so is never silently wrong."""

    __slots__ = ("_shape", "dtype", "ndim", "shape", "type")
    dtype: DType
    ndim: int
    shape: tuple[Any, ...]
    _shape: tuple[Any, ...]
    type: TensorType

    def __init__(self, type: TensorType) -> None:
        self.type, self.dtype, self.ndim = type, type.dtype, len(type.shape)
        self.shape = self._shape = type.shape

    @property
    def _buffer(self) -> NoReturn:  # type: ignore[override]
        raise AssertionError(f"a gradient rule reads {self.type}, which its `vjp_reads` omits")

    def __repr__(self) -> str:
        return f"<shape of {self.type}>"


@functools.lru_cache(maxsize=1024)
def shape_only(dtype: DType, shape: tuple[int, ...]) -> ShapeOnly:
    return ShapeOnly(TensorType(dtype, shape))
