"""Elements in a cheaper form than tensors. They stay so through `shuffle`, `repeat` and their kin,
and a batch is then made in one step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tigon.core import tree
from tigon.core.dtypes import Array
from tigon.core.tensor import wrap
from tigon.tf._host.numerals import number_array
from tigon.tf._ops.string_tensors import from_array, string_tensor


class RowFormat(Protocol):
    def one(self, item: Any) -> Any:
        """The element for an item."""

    def many(self, items: list[Any]) -> Any:
        """The batch of the elements for these."""


class ArrayRows(NamedTuple):
    """An item is the number of a row of these arrays."""

    columns: Sequence[Array]
    structure: tree.Structure

    def one(self, item: Any) -> Any:
        return self.structure.build([from_array(column[item, ...]) for column in self.columns])

    def many(self, items: list[int]) -> Any:
        return self.one(np.array(items))


class NumberRows(NamedTuple):
    """An item is a Python integer."""

    dtype: Any

    def one(self, item: Any) -> Any:
        return wrap(np.array(item, self.dtype))

    def many(self, items: list[int]) -> Any:
        return self.one(items)


class RecordRows:
    """An item is the bytes of a line or a record, its file, and its number there."""

    def __init__(self, noun: str) -> None:
        self._noun = noun

    def one(self, item: tuple[bytes, str, int]) -> Any:
        data, path, number = item
        return string_tensor(data, f"{path}, {self._noun} {number}")

    def many(self, items: list[tuple[bytes, str, int]]) -> Any:
        (_, path, number), count = items[0], len(items)
        origin = f"the batch of {count} that starts with {path}, {self._noun} {number}"
        return string_tensor([item[0] for item in items], origin)


class FieldRows(NamedTuple):
    """An item is a list of Python's numbers and bytes, one for each of these dtypes."""

    dtypes: Sequence[Any]

    def one(self, item: Any) -> Any:
        return tuple(map(from_array, map(number_array, item, self.dtypes)))

    def many(self, items: list[Any]) -> Any:
        return self.one(zip(*items, strict=True))
