"""The static type of a tensor: a dtype, a rank, and each dimension that is known."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, SupportsIndex, TypeAlias, cast

from tigon.core.dtypes import DType, DTypeLike, as_dtype, float64

Shape: TypeAlias = tuple[int | None, ...]
"""None stands for a dimension that is known only at run time."""


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape = ()
    linear: bool = False
    """A linear value is never used after it has been updated, so it is updated in place."""

    def __str__(self) -> str:
        dims = ", ".join("?" if dim is None else str(dim) for dim in self.shape)
        prefix = "linear " if self.linear else ""
        return f"{prefix}{self.dtype}[{dims}]"

    @property
    def size(self) -> int | None:
        return None if None in self.shape else math.prod(self.shape)  # type: ignore[arg-type]

    @property
    def static_shape(self) -> tuple[int, ...]:
        """The shape, for code that knows it to have no run-time dimension."""
        if None in self.shape:
            raise TypeError(f"{self} has a dimension that is known only at run time")
        return cast("tuple[int, ...]", self.shape)

    @property
    def differentiable(self) -> bool:
        return self.dtype.kind in "fc"

    @property
    def pooled(self) -> bool:
        return isinstance(self, PooledType)

    def with_shape(self, shape: Iterable[int | None]) -> TensorType:
        # Several times as fast as `_replace`, and most type rules end here.
        return tuple.__new__(type(self), (self.dtype, tuple(shape), self.linear))

    def admits(self, other: TensorType) -> bool:
        """Whether every value of type `other` is also of this type."""
        return (
            (self.dtype, self.linear) == (other.dtype, other.linear)
            and len(self.shape) == len(other.shape)
            and all(a is None or a == b for a, b in zip(self.shape, other.shape, strict=True))
        )


class PooledType(TensorType):
    """The type of a *pooled* total: one linear value, to which all members of a batch add."""


@dataclass(frozen=True, init=False)
class TensorSpec:
    """Describes a tensor argument. A dimension of None may differ from call to call."""

    shape: Shape
    dtype: DType

    def __init__(self, shape: Sequence[SupportsIndex | None], dtype: DTypeLike = float64) -> None:
        dims = tuple(None if dim is None else operator.index(dim) for dim in shape)
        if any(dim is not None and dim < 0 for dim in dims):
            raise ValueError(f"TensorSpec: shape {dims} has a negative dimension")
        object.__setattr__(self, "shape", dims)
        object.__setattr__(self, "dtype", as_dtype(dtype))


def describe(types: Iterable[object]) -> str:
    *first, last = map(str, types)
    return f"{', '.join(first)} and {last}" if first else last


def broadcast_shapes(name: str, types: Sequence[TensorType]) -> Shape:
    """NumPy's broadcasting. What depends on a run-time dimension is checked at run time."""
    shapes = {type.shape for type in types} - {()}
    if len(shapes) < 2:
        return shapes.pop() if shapes else ()
    shape: list[int | None] = []
    for axis in range(-max((len(type.shape) for type in types), default=0), 0):
        dims = {type.shape[axis] for type in types if len(type.shape) >= -axis} - {1}
        known = dims - {None}
        if len(known) > 1:
            raise ValueError(f"{name}: cannot broadcast {describe(types)} to one shape")
        shape.append((known or dims or {1}).pop())
    return tuple(shape)
