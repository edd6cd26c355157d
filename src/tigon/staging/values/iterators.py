"""Python's iterators and generators. Advancing one cannot be undone."""

from __future__ import annotations

import io
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from tigon.staging.trace.heap import Origin
from tigon.staging.trace.regions import active_region, origin_of
from tigon.staging.trace.user_code import is_library_class
from tigon.staging.values.indexed import Indexed, resumed_iterator
from tigon.staging.values.library_objects import LibraryObjectModel
from tigon.staging.values.mutation import will_mutate


class Overrun(NamedTuple):
    """The state of an iterator that has been run to its end, past a staged `break`."""


def will_advance(iterator: Any) -> None:
    getattr(iterator, "__tigon_staged__", lambda: None)()  # It may have a better error to raise.
    will_mutate(iterator, "an iterator is advanced")


class IteratorModel(LibraryObjectModel):
    """One from outside is refused, and one from the prelude is advanced there."""

    types: tuple[type, ...] = ()
    may_be_chosen = False

    def matches(self, kind: type) -> bool:
        is_iterator = issubclass(kind, Iterator) and is_library_class(kind)
        return is_iterator and not issubclass(kind, (io.IOBase, *weakref.ProxyTypes))

    def is_opaque(self, value: Any) -> bool:
        return origin_of(value) is Origin.PRELUDE

    def load(self, value: Any) -> Any:
        if (region := active_region()) and region.heap.state(value, Overrun) is not None:
            raise resumed_iterator()
        return value

    def iterable(self, value: Any) -> Any:
        if self.is_opaque(value):
            return super().iterable(value)
        will_advance(value)
        return value

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        return ()


class IndexedModel(IteratorModel):
    types = (Indexed,)

    def matches(self, kind: type) -> bool:
        return kind is Indexed

    def length(self, value: Any) -> Any:
        return len(value) if value.is_iterator else value.length

    def iterable(self, value: Any) -> Any:
        return super().iterable(value) if value.is_iterator else value

    def indexed(self, value: Any) -> Any:
        return value

    def examples(self, value: Any) -> Sequence[Any]:
        return [value if value.is_iterator else range(0)]
