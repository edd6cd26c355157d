"""The stacks on which the forward pass saves the values that the backward pass needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.stacks import TOP, WORDS, Stack, new_stack, read_row, reserve, write_row
from tigon.ops.base.conversion import asarray

Rows: TypeAlias = tuple[TensorType, ...]
"""The kinds of row that have a stack of their own."""

_MAX_SIZE_AS_WORDS = 32


def row_kind(type: TensorType) -> TensorType | None:
    """The flat row that a large static value is saved as. None for one that is saved as words."""
    return type.with_shape([type.size]) if (type.size or 0) > _MAX_SIZE_AS_WORDS else None


def store_types(rows: Rows) -> list[TensorType]:
    return [WORDS, *[TensorType(row.dtype, (None, *row.shape), linear=True) for row in rows]]


def top_types(rows: Rows) -> list[TensorType]:
    return [TOP] * (1 + len(rows))


@dataclass(frozen=True)
class ResidualStacks:
    """A stack of words, then a stack for each kind of row. Unread ones are optimised away."""

    rows: Rows
    stores: Sequence[Tensor]
    tops: Sequence[Tensor]

    @staticmethod
    def empty(rows: Rows) -> ResidualStacks:
        stores = [new_stack(type.shape[1:], type.dtype) for type in store_types(rows)]  # type: ignore[arg-type]
        return ResidualStacks(rows, stores, [asarray(0)] * len(stores))

    @staticmethod
    def split_off(rows: Rows, tensors: Sequence[Tensor]) -> tuple[Sequence[Tensor], ResidualStacks]:
        """The inverse of `[*others, *stacks.flat]`."""
        count = 1 + len(rows)
        others, own = tensors[: -2 * count], tensors[-2 * count :]
        return others, ResidualStacks(rows, own[:count], own[count:])

    @property
    def flat(self) -> list[Tensor]:
        return [*self.stores, *self.tops]

    def at(self, tops: Sequence[Tensor]) -> ResidualStacks:
        """The same stores, with the first of these tensors as their tops."""
        return replace(self, tops=tops[: len(self.tops)])

    def bytes_above(self, earlier: ResidualStacks) -> Tensor:
        """How much has been pushed since the stacks were as `earlier` has them."""
        sizes = [math.prod(t.shape[1:]) * t.dtype.itemsize for t in store_types(self.rows)]  # type: ignore[arg-type]
        terms = [(a - b) * n for a, b, n in zip(self.tops, earlier.tops, sizes, strict=True)]
        return sum(terms[1:], terms[0])

    def _store_of(self, type: TensorType) -> int:
        """The number of the stack for this type. 0 is the stack of words."""
        return 1 + self.rows.index(kind) if (kind := row_kind(type)) in self.rows else 0

    def push(self, values: Sequence[Tensor]) -> ResidualStacks:
        stores, tops = list(self.stores), list(self.tops)
        small = [x for x in values if not self._store_of(x.type)]
        stores[0], tops[0] = Stack(stores[0], tops[0]).push(small)
        for x in values:
            if n := self._store_of(x.type):
                above = tops[n] + 1
                stores[n] = write_row(reserve(stores[n], above), tops[n], x, x.type)
                tops[n] = above
        return ResidualStacks(self.rows, stores, tops)

    def pop(self, types: Sequence[TensorType]) -> tuple[ResidualStacks, list[Tensor]]:
        """Undo the `push` of values of these types, and give them in the same order."""
        tops, large = list(self.tops), []
        words, small = Stack(self.stores[0], tops[0]).pop(
            [type for type in types if not self._store_of(type)]
        )
        tops[0] = words.top
        for type in reversed(types):
            if n := self._store_of(type):
                tops[n] = tops[n] - 1
                large.append(read_row(self.stores[n], tops[n], type))
        return self.at(tops), [large.pop() if self._store_of(t) else small.pop(0) for t in types]
