"""Rows of Python values at run time: an array for each slot of their pattern, or *layout*.

    [(0.5, 3), (1.5, 4)]    has the layout (<a Python float>, <a Python int>)
                            and the columns [0.5, 1.5] and [3, 4]

The plan keeps each layout. When a row needs a wider one, the function is traced again.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tigon.core.dispatch import handled_by
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph.placeholders import placeholder
from tigon.ops.base.shaping import apply_window, conform, pad_p, slice_p
from tigon.staging.trace.patterns import Pattern
from tigon.staging.trace.places import Entry, Place
from tigon.staging.trace.regions import Region, Retrace, current_region


def inside(site: Region) -> AbstractContextManager[object]:
    """Emit into a region around the current one, ahead of the staged constructs in between."""
    child = next((each for each in current_region().ancestry() if each.parent is site), None)
    return nullcontext() if child is None else handled_by(child.outer)


def new_place(owner: object, name: str, value: Any) -> Place:
    return Entry([value], 0, name, owner)


def trace_again() -> Retrace:
    """The plan has learnt something that the trace so far did not know."""
    return Retrace(current_region().trace.strategy)


def column_types(layout: Pattern) -> list[TensorType]:
    return [slot.type.with_shape((None, *slot.type.shape)) for slot in layout.slots()]


class Columns:
    """`name` is that of a field or a span, and `label` is for messages."""

    def __init__(self, owner: object, key: Hashable, name: str, label: str) -> None:
        self._owner, self.name, self.label = owner, (key, name), label
        self._places: list[Place] | None = None

    @property
    def layout(self) -> Pattern | None:
        """None if no trace has come to a write yet, so that there are no rows."""
        return current_region().trace.strategy.plan.layouts.get(self.name)

    @property
    def places(self) -> list[Place]:
        if self._places is None and (layout := self.layout) is not None:
            with inside(current_region().heap.site(self._owner)):
                self.start_with(map(placeholder, column_types(layout)))
        return self._places or []

    def start_with(self, arrays: Iterator[Tensor] | Sequence[Tensor]) -> None:
        self._places = [new_place(self._owner, self.label, array) for array in arrays]

    def arrays(self) -> list[Tensor]:
        return [place.get() for place in self.places]

    def read(self, index: Dim) -> Any:
        if (layout := self.layout) is None:
            raise IndexError(f"{self.label} is empty")
        region = current_region()
        return region.rebuilt(layout, (array[index] for array in self.arrays()), is_stored=True)

    def write(self, index: Dim, tensors: Sequence[Tensor]) -> None:
        region = current_region()
        for place, tensor in zip(self.places, tensors, strict=True):
            region.assign(place, place.get().at[index].set(tensor))

    def copy(self, target: Dim, source: Dim) -> None:
        """Each may be an index or an array of them."""
        self.write(target, [array[source] for array in self.arrays()])

    def resize(self, capacity: Dim, start: Dim, count: Dim, target: Dim = 0) -> None:
        """Take new arrays of zeros, in which the `count` rows from `start` are at `target`."""
        region = current_region()
        for place in self.places:
            rows = apply_window(slice_p, old := place.get(), 0, start, count)
            new = apply_window(pad_p, rows, 0, target, capacity)
            region.assign(place, conform(new, old.type.shape))
