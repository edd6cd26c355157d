"""The pattern of NumPy arrays that reach one point by different paths.

By default the point gets a copy, which is one tensor. An array that must be followed stays in its
storage, and the pattern has slots only for which view is meant, and for that view's bounds:

    side = left if x < 0 else right[1:]     by default:  side = cond(x < 0, right[1:], left)
    side[0] += x                            followed:    k = cond(x < 0, 1, 0)
                                                         left, right = cond(k, <write>, <write>)
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tigon.core.dtypes import int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph.placeholders import placeholder
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import conform
from tigon.staging.arrays.computing import is_ordered
from tigon.staging.arrays.constants import note_copied, tag_of
from tigon.staging.arrays.staged_array import NumpyScalar, StagedArray, View, as_kind, common_shape
from tigon.staging.arrays.storage import Copies, Storage
from tigon.staging.arrays.windows import Window
from tigon.staging.trace.patterns import Slot
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region

_NUMBER = Slot(TensorType(int64))
_MAX_VIEWS = 8  # Each use has a branch for each, and a loop may double their number on each trip.


class _Reference(NamedTuple):
    """The views of one storage that differ only in their numbers."""

    view: View
    numbers: tuple[int | None, ...]
    """None for one that takes a slot."""

    @staticmethod
    def to(view: View) -> _Reference:
        numbers = () if view.part is None else view.part.numbers()
        return _Reference(view, tuple(n if isinstance(n, int) else None for n in numbers))

    def covers(self, view: View) -> bool:
        return view.storage is self.view.storage and _structure(view) == _structure(self.view)

    def build(self, tensors: Iterator[Tensor]) -> View:
        numbers = [next(tensors) if number is None else number for number in self.numbers]
        return View(
            self.view.storage, self.view.part and self.view.part.with_numbers(iter(numbers))
        )


def _structure(view: View) -> Any:
    return view.part and view.part.structure()


def _with_view(references: Sequence[_Reference], other: _Reference) -> tuple[_Reference, ...]:
    for position, known in enumerate(references):
        if known.covers(other.view):
            numbers = common_shape([known.numbers, other.numbers])
            widened = known if numbers == known.numbers else known._replace(numbers=numbers)
            return (*references[:position], widened, *references[position + 1 :])
    return (*references, other)


class ScalarPattern(Slot):
    """That of NumPy's scalars, and of the Python numbers that they meet."""

    is_numpy = True

    def joined(self, other: Slot) -> Slot | None:
        plain = super().joined(other)
        return ScalarPattern(plain.type) if plain and other.is_numpy and not plain.weak else plain

    def build(self, tensors: Iterator[Tensor]) -> Tensor:
        return self._marked(as_kind(NumpyScalar, next(tensors)), tensors)


@dataclass(frozen=True, eq=False)
class ArrayPattern(Slot):
    is_numpy = True
    __eq__, __hash__ = object.__eq__, object.__hash__

    references: tuple[_Reference, ...] = ()
    has_copy: bool = True
    twins: tuple[Storage, ...] = ()
    """The older storages that the copy may be."""
    is_row_major: bool = False
    copies: Copies = field(default_factory=Copies)

    @property
    def _has_selector(self) -> bool:
        return len(self.references) + self.has_copy > 1

    def slots(self) -> list[Slot]:
        numbers = sum(reference.numbers.count(None) for reference in self.references)
        copy = [ScalarPattern(self.type)] if self.has_copy else []
        return [*copy, *[_NUMBER] * (numbers + self._has_selector)]

    def joined(self, other: Slot) -> Slot | None:
        if (plain := super().joined(other)) is None or not isinstance(other, ArrayPattern):
            return ScalarPattern(plain.type) if plain and other.is_numpy else plain
        references = self.references
        for reference in other.references:
            references = _with_view(references, reference)
        if len(references) > _MAX_VIEWS:
            problem = f"tensors choose among over {_MAX_VIEWS} views of arrays that are updated"
            raise run_eagerly(problem, "keep the indices, and make the view where it is used")
        new = replace(
            self,
            type=plain.type,
            references=references,
            has_copy=self.has_copy or other.has_copy,
            twins=tuple(dict.fromkeys((*self.twins, *other.twins))),
            is_row_major=self.is_row_major and other.is_row_major,
        )
        return self if new._summary() == self._summary() else new

    def _summary(self) -> tuple[Any, ...]:
        numbers = [reference.numbers for reference in self.references]
        return self.type, numbers, self.has_copy, len(self.twins), self.is_row_major

    def build(self, tensors: Iterator[Tensor]) -> Any:
        own = [View(self._storage(next(tensors)))] if self.has_copy else []
        views = [*[reference.build(tensors) for reference in self.references], *own]
        return StagedArray(views, next(tensors) if self._has_selector else None)

    def _storage(self, value: Tensor) -> Storage:
        storage, region = Storage(value, self.is_row_major), current_region()
        storage.copies = self.copies
        storage.may_be(self.twins)
        if region.kind == "recursion" and region.is_parameter(value):
            self.copies.are_parameters = True
            self.copies.of_shared |= {each.tag for each in (storage, *self.twins)}
        return storage

    def tensors(self, value: Any) -> list[Tensor]:
        if not isinstance(value, StagedArray):
            return self._of_other(value)
        places = [self._position(view) for view in value.views]
        tensors = [self._copy(value, places)] if self.has_copy else []
        for position, reference in enumerate(self.references):
            for index, known in enumerate(reference.numbers):
                if known is None:
                    pairs = zip(value.views, places, strict=True)
                    numbers = [_number(v, index) if at == position else 0 for v, at in pairs]
                    tensors.append(asarray(value.pick(numbers)))
        return [*tensors, asarray(value.pick(places))] if self._has_selector else tensors

    def _position(self, view: View) -> int:
        """That of the reference to it, or else of the copy."""
        covering = (n for n, reference in enumerate(self.references) if reference.covers(view))
        return next(covering, len(self.references))

    def _copy(self, array: StagedArray, places: Sequence[int]) -> Tensor:
        def branch(view: View, position: int) -> Callable[[], list[Tensor]]:
            if position < len(self.references):
                return lambda: [placeholder(self.type)]
            self._note_original(view.storage)
            value = view.storage.read()
            return lambda: [conform(view.get(value), self.type.shape)]

        return array.switch(list(map(branch, array.views, places)))[0]

    def _note_original(self, storage: Storage) -> None:
        """Two copies that one path makes of one array are the same array."""
        mine, crossed = self.copies, current_region().crossed
        for each in (storage, *storage.twins):
            if each.copies is not None and each.copies is not mine:
                mine.of_constants |= each.copies.of_constants
                mine.of_shared |= each.copies.of_shared
            if each.has_escaped:
                mine.of_shared.add(each.tag)
            if (other := crossed.get(each, mine)) is not mine:
                for copies in (mine, other):
                    copies.of_shared |= {each.tag, storage.tag}
                    copies.check()
        crossed[storage] = mine
        if mine.are_parameters:
            mine.of_shared.add(storage.tag)
            storage.has_escaped = True
        if not storage.is_writeable:
            mine.of_shared.add(storage.tag)
        mine.check()

    def _of_other(self, value: Any) -> list[Tensor]:
        """A constant array, the 0 with which a sum starts, or an unused value."""
        if isinstance(value, np.ndarray):
            note_copied(value)
            self.copies.of_constants.add(tag_of(value))
            self.copies.check()
            value = asarray(value)
        slots = self.slots()
        copy = Slot(self.type).tensors(value) if self.has_copy else []
        numbers = [0] * (len(slots) - len(copy) - self._has_selector)
        return [*copy, *map(asarray, [*numbers, *[len(self.references)] * self._has_selector])]


def _number(view: View, index: int) -> Dim:
    assert isinstance(view.part, Window)
    return view.part.numbers()[index]


def pattern_of_array(array: StagedArray, is_new: Callable[[Any], bool]) -> ArrayPattern:
    """`is_new` says whether a storage ends with the path that the array comes from."""
    followed = current_region().trace.strategy.followed
    references: tuple[_Reference, ...] = ()
    copied = []
    for view in array.views:
        if view.storage.tag in followed and not is_new(view.storage):
            references = _with_view(references, _Reference.to(view))
        else:
            copied.append(view)
    related = [each for view in copied for each in (view.storage, *view.storage.live_twins())]
    return ArrayPattern(
        array.type,
        references=references,
        has_copy=bool(copied),
        twins=tuple(dict.fromkeys(each for each in related if not is_new(each))),
        is_row_major=all(view.is_contiguous for view in copied),
    )


def pattern_of_constant(array: Any) -> ArrayPattern:
    type = TensorType(array.dtype, array.shape)
    return ArrayPattern(type, is_row_major=is_ordered(array))
