"""Turns Python values of one layout into columns, with few steps of Python for each value."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tigon.core.dtypes import Array
from tigon.staging.pools.pool import Reference
from tigon.staging.trace.models import same_constant
from tigon.staging.trace.patterns import Fixed, Nest, OneOf, Pattern, Slot
from tigon.staging.values.dynamic.surveys import Irregular

_NUMBERS = {"b": (bool,), "i": (bool, int), "f": (bool, int, float)}
_EXACT_INTEGERS = np.float64(2**53)


class Numbering:
    """The objects of one pool, in the order of their rows."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.rows: dict[int, int] = {}
        """By the `id` of each."""

    def add(self, values: Sequence[Any]) -> Sequence[int]:
        """Gives their rows."""
        known = self.rows
        sizes = map(len, itertools.repeat(known))  # Each is taken just before its value is added.
        rows = list(map(known.setdefault, map(id, values), sizes))
        new = range(len(self.objects), len(known))
        if len(new) < len(values):
            values = list(map(dict(zip(rows, values, strict=True)).__getitem__, new))
        self.objects += values
        return rows


Pools: TypeAlias = Mapping[Hashable, Numbering]
Packer: TypeAlias = Callable[[Sequence[Any], Pools], list[Sequence[Any]]]
"""Gives a column for each slot, or raises Irregular."""


def has_links(layout: Pattern) -> bool:
    parts = getattr(layout, "alternatives", getattr(layout, "children", ()))
    return isinstance(layout, Reference) or any(map(has_links, parts))


def packer_for(layout: Pattern) -> Packer:
    if isinstance(layout, OneOf):
        return _Alternatives(layout)
    pack, kinds = _unchecked(layout), _kinds(layout)

    def checked(values: Sequence[Any], pools: Pools) -> list[Sequence[Any]]:
        if not (kinds.issuperset(map(type, values)) or all(_fits(layout, x) for x in values)):
            raise Irregular
        return pack(values, pools)

    return checked


def _unchecked(layout: Pattern) -> Packer:
    """For values that fit, but for their parts."""
    if isinstance(layout, Slot):
        return lambda values, _: [values]
    if isinstance(layout, Reference):
        return lambda values, pools: [pools[layout.key].add(values)]
    children = layout.children if isinstance(layout, Nest) else ()
    parts = [(operator.itemgetter(n), packer_for(child)) for n, child in enumerate(children)]
    return lambda values, pools: [
        column for get, pack in parts for column in pack(list(map(get, values)), pools)
    ]


class _Alternatives:
    """The packer of a `OneOf`."""

    def __init__(self, layout: OneOf) -> None:
        self._ways, self._is_packed = layout.alternatives, layout.packed_row is not None
        self._by_kind = {
            kind: n for n, way in [*enumerate(self._ways)][::-1] for kind in _kinds(way)
        }
        self._filled = [
            (n, _unchecked(way), [-1] if self._is_packed else list(map(_zero, way.slots())))
            for n, way in enumerate(self._ways)
            if not isinstance(way, Fixed)
        ]

    def __call__(self, values: Sequence[Any], pools: Pools) -> list[Sequence[Any]]:
        try:
            tags = list(map(self._by_kind.__getitem__, map(type, values)))
        except KeyError:
            tags = list(map(self._position, values))
        columns: list[Sequence[Any]] = [] if self._is_packed else [tags]
        for position, pack, fillers in self._filled:
            if tags.count(position) == len(tags):
                columns += pack(values, pools)
                continue
            flags = [tag == position for tag in tags]
            own = pack(list(itertools.compress(values, flags)), pools)
            columns += map(partial(_spread, flags), own, fillers)
        return columns

    def _position(self, value: Any) -> int:
        for position, way in enumerate(self._ways):
            if _fits(way, value):
                return position
        raise Irregular


def _zero(slot: Slot) -> Any:
    return np.zeros(slot.type.static_shape) if slot.type.shape else 0


def _spread(flags: Sequence[bool], items: Sequence[Any], filler: Any) -> list[Any]:
    remaining = iter(items)
    return [next(remaining) if flag else filler for flag in flags]


def as_arrays(layout: Pattern, columns: Sequence[Sequence[Any]]) -> list[Array]:
    try:
        return list(map(_as_array, columns, layout.slots()))
    except OverflowError:
        raise Irregular from None


def _as_array(column: Sequence[Any], slot: Slot) -> Array:
    dtype, shape, _ = slot.type
    if shape:
        return np.array(column, dtype).reshape(-1, *slot.type.static_shape)
    array = np.fromiter(column, dtype, len(column))
    if dtype.kind == "f":
        large = (np.abs(array) >= _EXACT_INTEGERS).nonzero()[0].tolist()
        if any(type(column[n]) is int and column[n] != array.item(n) for n in large):
            raise Irregular  # An integer would be rounded.
    return array


def _kinds(layout: Pattern) -> frozenset[type]:
    """The classes of which every instance fits."""
    if isinstance(layout, Reference):
        return frozenset([layout.kind])
    if isinstance(layout, Slot) and not layout.type.shape:
        dtype = layout.type.dtype
        return frozenset([*_NUMBERS.get(dtype.kind, ()), *[dtype.type] * layout.is_numpy])
    return frozenset([type(None)] if isinstance(layout, Fixed) and layout.value is None else ())


def _fits(layout: Pattern, value: Any) -> bool:
    if isinstance(layout, Fixed):
        return same_constant(layout.value, value)
    if isinstance(layout, Nest):
        is_tuple = isinstance(value, tuple) and type(value) is layout.kind
        return is_tuple and len(value) == len(layout.children)
    if isinstance(layout, Slot) and layout.type.shape:
        dtype, shape, _ = layout.type
        return type(value) is np.ndarray and (value.dtype, value.shape) == (dtype, shape)
    return type(value) in _kinds(layout)
