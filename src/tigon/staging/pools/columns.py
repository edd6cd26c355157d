"""Rows of Python values at run time: an array for each slot of their pattern, or *layout*.

    [(0.5, 3), (1.5, 4)]    has the layout (<a Python float>, <a Python int>)
                            and the columns [0.5, 1.5] and [3, 4]

The plan keeps each layout. When a row needs a wider one, the function is traced again.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tigon.core.dispatch import apply, handled_by
from tigon.core.dtypes import int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph.placeholders import placeholder
from tigon.ops.array.gather_scatter import InBoundsAttrs, gather_p, scatter_p
from tigon.ops.base.conversion import asarray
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


def _is_element(array: Tensor, index: Dim) -> bool:
    return array.ndim == 1 and not getattr(index, "ndim", 0)


def _row(array: Tensor, index: Dim, is_in_bounds: bool) -> Tensor:
    if not (is_in_bounds and _is_element(array, index)):
        return array[index]
    inputs = [array, asarray(True), asarray(index, int64)]
    return apply(gather_p, inputs, InBoundsAttrs(axes=(None,), rank=0))[0]


def _with_row(array: Tensor, index: Dim, row: Tensor, is_in_bounds: bool) -> Tensor:
    if not (is_in_bounds and _is_element(array, index)):
        return array.at[index].set(row)  # type: ignore[no-any-return]
    inputs = [array, asarray(row, array.dtype), asarray(True), asarray(index, int64)]
    return apply(scatter_p, inputs, InBoundsAttrs(axes=(None,), rank=0, add=False))[0]


class Columns:
    """`name` is that of a field or a span, and `label` is for messages.

    A caller that says an index `is_in_bounds` must be sure of it, whatever the user's code does.
    """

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

    def tensors_at(self, index: Dim, is_in_bounds: bool = False) -> list[Tensor]:
        return [_row(array, index, is_in_bounds) for array in self.arrays()]

    def read(self, index: Dim, is_in_bounds: bool = False) -> Any:
        if (layout := self.layout) is None:
            raise IndexError(f"{self.label} is empty")
        tensors = iter(self.tensors_at(index, is_in_bounds))
        return current_region().rebuilt(layout, tensors, is_stored=True)

    def write(self, index: Dim, tensors: Sequence[Tensor], is_in_bounds: bool = False) -> None:
        region = current_region()
        for place, tensor in zip(self.places, tensors, strict=True):
            region.assign(place, _with_row(place.get(), index, tensor, is_in_bounds))

    def copy(self, target: Dim, source: Dim) -> None:
        """Each may be an index or an array of them."""
        self.write(target, self.tensors_at(source))

    def resize(self, capacity: Dim, start: Dim, count: Dim, target: Dim = 0) -> None:
        """Take new arrays of zeros, in which the `count` rows from `start` are at `target`."""
        region = current_region()
        for place in self.places:
            rows = apply_window(slice_p, old := place.get(), 0, start, count)
            new = apply_window(pad_p, rows, 0, target, capacity)
            region.assign(place, conform(new, old.type.shape))
