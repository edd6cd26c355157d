"""Which of the caller's arrays a trace lends to native code, to be updated in their own memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.staging.dispatch.tracing import TraceRecord

SMALLEST_LOAN = 1 << 16  # Elements. A smaller array is copied sooner than a loan is set up.


class _GivenBack:
    """How a lent array is committed. Its output is empty, unless the code had to use a copy."""

    def apply_to(self, array: Array, outputs: Iterator[Tensor]) -> None:
        if (elements := next(outputs)._buffer).size:
            array[...] = elements.reshape(array.shape)


class Loans:
    """The arrays that a trace writes to, and that are or may be large."""

    def __init__(self, recording: TraceRecord) -> None:
        function, old_values = recording.function, recording.old_values
        first = len(function.results) - len(old_values)
        sizes = [value.type.size for value in old_values[: len(recording.arrays)]]
        self.positions = [
            n for n, size in enumerate(sizes) if size is None or size >= SMALLEST_LOAN
        ]
        self.lent = {function.params.index(old_values[n]): first + n for n in self.positions}
        self._getters = [recording.arrays[n].get for n in self.positions]

    def pay(self, leaves: Sequence[Any], sources: Sequence[Any]) -> bool:
        """Whether any of them is large in this call."""
        return any(get(leaves, sources).size >= SMALLEST_LOAN for get in self._getters)

    def among(self, updates: Sequence[Any]) -> list[Any]:
        """How each array and variable is committed, given that for those which are not lent."""
        padded = [*updates, *[None] * (self.positions[-1] + 1 - len(updates))]
        return [_GivenBack() if n in self.positions else other for n, other in enumerate(padded)]
