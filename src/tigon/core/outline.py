"""What a tape keeps in place of a tensor whose values no gradient reads."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

from tigon.core.dtypes import DType
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType


class Outline(Tensor):
    """A dtype and a shape. A rule that asks it for values fails, and is never just wrong."""

    __slots__ = ("_type",)

    def __init__(self, type: TensorType) -> None:
        self._type = type

    @property
    def type(self) -> TensorType:
        return self._type

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._type.shape

    @property
    def ndim(self) -> int:
        return len(self._type.shape)

    @property
    def _buffer(self) -> NoReturn:  # type: ignore[override]
        raise AssertionError(f"a gradient rule reads {self._type}, which its `vjp_reads` omits")

    def __repr__(self) -> str:
        return f"<outline of {self._type}>"


@functools.lru_cache(maxsize=1024)
def _outline(dtype: DType, shape: tuple[int, ...]) -> Outline:
    return Outline(TensorType(dtype, shape))


def outline(x: Tensor) -> Tensor:
    """A staged tensor stays as it is: it holds no memory, and its dimensions may be needed."""
    return _outline(x._buffer.dtype, x._buffer.shape) if type(x) is Tensor else x
