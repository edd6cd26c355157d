"""Lists that a long loop of known length appends to, once on every trip.

Each is a buffer of its final size while the loop is staged, and an ordinary list again after it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor
from tigon.staging.arrays.computing import as_tensors
from tigon.staging.trace.patterns import leaves_of
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.trace.taken_rows import Rows
from tigon.staging.values.staged_lists import StagedList, stage_list


def _unsuitable() -> NoReturn:
    raise StagingError("unrolled, the loop can use its list in any way")


class _ScannedList(StagedList):
    filled_in: Region | None = None

    def append(self, item: Any) -> None:
        region = current_region()
        if region.parent is not self.site or region is self.filled_in:
            _unsuitable()
        self.filled_in = region
        super().append(item)

    def with_room(self, rows: Tensor, length: Tensor) -> Tensor:
        return rows

    def rows(self) -> list[Tensor]:
        _unsuitable()


class Scan:
    """The state of a region in which a loop of so many trips is being staged: its lists."""

    def __init__(self, region: Region, trips: int) -> None:
        self._region, self._trips = region, trips
        self._lists: list[tuple[list[Any], list[Any], _ScannedList]] = []

    def take_over(self, items: list[Any], example: Any) -> StagedList:
        self._region.trace.took_chances, before = True, list(items)
        staged = stage_list(items, example, self._region, _ScannedList, room=self._trips)
        self._lists.append((items, before, staged))
        return staged

    def end_trip(self) -> None:
        if any(staged.filled_in is not current_region() for *_, staged in self._lists):
            _unsuitable()

    def give_back(self, has_run: bool) -> None:
        """Make them Python lists again, with the new rows if the loop has been staged."""
        heap = self._region.heap
        for items, before, staged in self._lists:
            items[:] = before
            if not has_run:
                continue
            heap.note_mutation(items)
            for position in range(len(before), len(before) + self._trips):
                rows = (buffer[position] for buffer in staged.buffers)
                items.append(self._region.rebuilt(staged.element, rows))
                self._note_rows(items[-1], staged.buffers, position)

    def _note_rows(self, item: Any, buffers: Sequence[Tensor], position: int) -> None:
        """So that an array that is made of the list takes one op, and not one for each trip."""
        if len(leaves := leaves_of(item)) == len(buffers):
            for leaf, rows in zip(leaves, buffers, strict=True):
                self._region.heap.attach(as_tensors(leaf), Rows(rows, position, position + 1))
