"""`tf.TensorShape`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from tigon.tf._ops.conversion import sizes


class TensorShape(tuple[Any, ...]):
    """A tuple of dimensions, with TensorFlow's methods. None stands for any size, or any rank."""

    __slots__ = ()

    def __new__(cls, dims: Any) -> TensorShape:
        if dims is None or isinstance(dims, _AnyShape):
            return tuple.__new__(_AnyShape)
        known = sizes(dims)
        return tuple.__new__(cls, known if isinstance(known, Iterable) else [known])

    @classmethod
    def _make(cls, dims: Iterable[Any]) -> TensorShape:
        """As a namedtuple has, so that staged control flow can carry open dimensions."""
        return tuple.__new__(cls, dims)

    @property
    def rank(self) -> int | None:
        """The number of dimensions, or None if that is unknown."""
        return len(self)

    ndims = property(lambda self: self.rank, doc="`rank`.")

    def as_list(self) -> list[Any]:
        """The dimensions."""
        return list(self)

    def is_fully_defined(self) -> bool:
        """Whether no dimension is None."""
        return self.rank is not None and all(dim is not None for dim in self)

    def num_elements(self) -> Any:
        """The product of the dimensions, or None if one is None."""
        return math.prod(self) if self.is_fully_defined() else None

    def concatenate(self, other: Any) -> TensorShape:
        """These dimensions, then those."""
        return self._make([*self, *TensorShape(other)])

    def is_compatible_with(self, other: Any) -> bool:
        """Whether one tensor could have both shapes."""
        other = TensorShape(other)
        if self.rank is None or other.rank is None:
            return True
        pairs = zip(self, other, strict=False)
        return len(self) == len(other) and all(a is None or b is None or a == b for a, b in pairs)

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError unless `is_compatible_with`."""
        if not self.is_compatible_with(other):
            raise ValueError(f"the shapes {self} and {TensorShape(other)} are incompatible")

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __getitem__(self, key: Any) -> Any:
        part = tuple.__getitem__(self, key)
        return self._make(part) if isinstance(key, slice) else part

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | tuple):
            return NotImplemented
        if self.rank is None or isinstance(other, _AnyShape):
            return type(self) is type(other)
        return tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return f"TensorShape({None if self.rank is None else list(self)})"

    def __str__(self) -> str:
        return "<unknown>" if self.rank is None else str(tuple(self))


class _AnyShape(TensorShape):
    __slots__ = ()

    @property
    def rank(self) -> None:
        return None

    def __iter__(self) -> Iterator[Any]:
        raise ValueError("this shape has no dimensions to list, since its rank is unknown")
