"""Lists that a long loop of known length appends to, once on every trip.

Each is a buffer of its final size while the loop is staged, and an ordinary list again after it.
"""

from __future__ import annotations

from typing import Any, NoReturn

from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor
from tigon.ops.base.shaping import moveaxis, stack
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.values.staged_lists import StagedList, stage_list


def _unsuitable() -> NoReturn:
    raise StagingError("unrolled, the loop can use its list in any way")


class _ScannedList(StagedList):
    filled_in: Region | None = None

    def append(self, item: Any) -> None:
        region = current_region()
        if region.parent is not self.owner or region is self.filled_in:
            _unsuitable()
        self.filled_in = region
        super().append(item)

    def with_room(self, rows: Tensor, length: Tensor) -> Tensor:
        return rows

    def rows(self) -> list[Tensor]:
        _unsuitable()


class Scan:
    """The lists of one loop, which is about to be staged in `region` for so many trips."""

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
        trace = self._region.trace
        for items, before, staged in self._lists:
            buffers, items[:] = trace.lists.pop(id(items)).buffers, before
            if has_run:
                trace.irreversible.append(trace.births[id(items)])
                for position in range(len(before), len(before) + self._trips):
                    rows = (buffer[position] for buffer in buffers)
                    items.append(self._region.rebuilt(staged.element, rows))
                if staged.element.slots() == [staged.element]:
                    trace.stacked[id(items[-1])] = list(items), buffers[0]


def stack_rows(arrays: Any, /, axis: int = 0) -> Tensor:
    """`stack`, which has nothing to do for the whole of such a list."""
    trace = current_region().trace
    if isinstance(arrays, list | tuple) and arrays and not trace.sees_identity:
        rows, buffer = trace.stacked.get(id(arrays[-1]), ((), None))
        if buffer is not None and list(map(id, rows)) == list(map(id, arrays)):
            return moveaxis(buffer, 0, axis)
    return stack(arrays, axis)
