"""Tells that a structure from outside is as it was, in less time than encoding it would take.

It is so if each object is still alive, and each field that is read still holds the very same value.
Those are compared by address. No address can have been used again, since the snapshot keeps the
numbers and the constants, and has a weak reference to each object.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.staging.pools.pool import Reference
from tigon.staging.trace.patterns import Nest, OneOf, Pattern
from tigon.staging.values.dynamic.packing import has_links
from tigon.staging.values.dynamic.readers import InstanceReader
from tigon.staging.values.dynamic.surveys import Irregular
from tigon.staging.values.fields import can_be_pooled


def can_be_referred_to(kind: type) -> bool:
    return bool(kind.__weakrefoffset__) and can_be_pooled(kind)


def can_be_watched(layouts: Iterable[Pattern]) -> bool:
    """Not if there is a container, an array, or a tuple that would keep an object alive."""

    def suits(layout: Pattern) -> bool:
        if isinstance(layout, OneOf):
            return all(map(suits, layout.alternatives))
        if isinstance(layout, Reference):
            return can_be_referred_to(layout.kind)
        has_arrays = any(slot.type.shape for slot in layout.slots())
        return not (has_arrays or (isinstance(layout, Nest) and has_links(layout)))

    return all(map(suits, layouts))


def _addresses(columns: Sequence[Sequence[Any]]) -> bytes:
    values = itertools.chain.from_iterable(columns)
    return np.fromiter(values, object, sum(map(len, columns))).tobytes()


class _Watched(NamedTuple):
    reader: InstanceReader
    references: Sequence[weakref.ref[Any]]
    fields: Sequence[str]
    addresses: bytes


class Snapshot:
    def __init__(self, root: Any, on_death: Callable[[], None]) -> None:
        self._root = weakref.ref(root, lambda _: on_death())
        self._pools: dict[Hashable, _Watched] = {}
        self._leaves: list[Any] = []

    def add(
        self,
        key: Hashable,
        reader: InstanceReader,
        objects: Sequence[Any],
        fields: Mapping[str, Sequence[Any]],
    ) -> None:
        """The objects of a pool, and what each field that is read holds."""
        references, columns = list(map(weakref.ref, objects)), list(fields.values())
        self._pools[key] = _Watched(reader, references, list(fields), _addresses(columns))
        for values in columns:
            links = set(filter(can_be_referred_to, set(map(type, values))))
            self._leaves += [value for value in values if type(value) not in links]

    def objects_if_unchanged(self, root: Any) -> dict[Hashable, list[Any]] | None:
        """Those of each pool."""
        if root is None or root is not self._root():
            return None
        found = {}
        for key, (reader, references, fields, addresses) in self._pools.items():
            objects = found[key] = list(map(operator.call, references))
            if not {reader.kind}.issuperset(map(type, objects)):
                return None
            values: dict[str, list[Any]] = defaultdict(list)
            try:
                reader.extend(values, objects)
            except Irregular:
                return None
            if _addresses([values[name] for name in fields]) != addresses:
                return None
        return found
