"""Dicts and sets. The entries are rows in the order of their insertion, found by open addressing.

`_slots` has twice as many rows as there is room for entries. Each is zero, or else has the number
of an entry plus one, below the tag of its key, so that a search seldom reads an entry in vain. The
tag is also the step to the next slot, so keys that collide once part at once. A deleted entry
keeps its slot, and has -1 in `_codes`, until the table is rebuilt.
"""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from tigon.core.dispatch import EAGER, handled_by
from tigon.core.tensor import Dim, Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.staging.trace.own_code import staged
from tigon.staging.trace.places import UNBOUND
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.trace.unprintable import Unprintable
from tigon.staging.values.calling import resolve
from tigon.staging.values.comparing import equal
from tigon.staging.values.dynamic.base import Dynamic, Field, Rows
from tigon.staging.values.dynamic.hashing import hash_of, tag_of
from tigon.staging.values.dynamic.homes import PlainHome
from tigon.staging.values.dynamic.searches import Search, earlier_search, note_search
from tigon.staging.values.dynamic.sequences import LIST, DynamicList
from tigon.staging.values.indexed import Indexed
from tigon.staging.values.mutation import fresh
from tigon.staging.values.operations import as_test, get_attribute, load, not_

_SMALLEST_CAPACITY = 8
_ENTRY_BITS = 31
_SMALL = 2**16  # Below this many entries, room costs less than the rebuilding that it saves.
_DELETES = "deletes"
"""A fact about a table. Without it, there is no code for deleted entries."""


def _integer(number: Any) -> Any:
    return number if active_region() is None else asarray(number)


def _slot_for(entry: Any, code: Any) -> Any:
    return (_integer(tag_of(code)) << _ENTRY_BITS) | (_integer(entry) + 1)


def _entry_in(word: Any) -> Any:
    return (word & (2**_ENTRY_BITS - 1)) - 1


class Table(Dynamic):
    used = Field()
    """How many entries there are, with the deleted ones."""
    _keys, _values, _codes, _slots = Rows(), Rows(), Rows(), Rows()

    def start(self) -> None:
        for span in (self._codes, self._slots):
            span.fit(_integer(0))
        self._slots.relocate(1)

    @staged
    def _probe(self, key: Any, code: Any) -> Search:
        slots, tag = self._slots.unchecked, tag_of(code)
        mask = slots.capacity - 1
        slot = code & mask
        word = slots[slot]
        while word != 0 and not (word >> _ENTRY_BITS == tag and self._has(_entry_in(word), key)):
            slot = (slot + (tag | 1)) & mask
            word = slots[slot]
        return code, slot, _entry_in(word)

    @staged
    def _free_slot(self, code: Any) -> Any:
        slots = self._slots.unchecked
        mask = slots.capacity - 1
        slot = code & mask
        while slots[slot] != 0:
            slot = (slot + (tag_of(code) | 1)) & mask
        return slot

    @staged
    def _has(self, entry: Any, key: Any) -> Any:
        is_live = not self.knows(_DELETES) or self._codes.unchecked[entry] >= 0
        return is_live and equal(self._keys.unchecked[entry], key)

    def _search(self, key: Any) -> Search:
        if active_region() is None:
            return self._probe(key, hash_of(key))
        contents = [*self._slots.columns.arrays(), *self._codes.columns.arrays()]
        if (found := earlier_search(self, contents, key)) is None:
            note_search(self, contents, key, found := self._probe(key, hash_of(key)))
        return found

    def _entry(self, key: Any) -> Any:
        return self._search(key)[2]

    def contains(self, key: Any) -> Any:
        return as_test(self._entry(key) >= 0)

    @staged
    def store(self, key: Any, value: Any) -> None:
        code, slot, entry = self._search(key)
        self._keys.fit(key)
        self._values.fit(value)
        if entry < 0:
            if self.used == self._codes.capacity:
                self._rebuild()
                slot = self._free_slot(code)
            entry = self.used
            self._slots.unchecked[slot] = _slot_for(entry, code)
            self._keys.unchecked[entry] = key
            self._codes.unchecked[entry] = _integer(code)
            self.used, self.length = entry + 1, self.length + 1
        self._values.unchecked[entry] = value

    def _delete(self, entry: Tensor) -> None:
        self.learn(_DELETES)
        self._codes[entry] = asarray(-1)
        self.length -= 1

    @staged
    def _rebuild(self) -> None:
        """Close the gaps, and leave room for at least as many entries again."""
        if self.knows(_DELETES):
            kept = self.used * 0
            for old in range(self.used):
                if self._codes[old] >= 0:
                    for span in (self._keys, self._values, self._codes):
                        span.move(kept, old)
                    kept += 1
            self.used = kept
        capacity = self.used * 0 + _SMALLEST_CAPACITY
        while capacity < 2 * self.used:
            capacity *= 4 if capacity < _SMALL else 2
        raise_if(capacity >= 2**_ENTRY_BITS, MemoryError("a dict or a set has too many items"))
        for span in (self._keys, self._values, self._codes):
            span.relocate(capacity, 0, self.used)
        self._slots.relocate(2 * capacity)
        entry = self.used * 0
        while entry < self.used:
            code = self._codes.unchecked[entry]
            self._slots.unchecked[self._free_slot(code)] = _slot_for(entry, code)
            entry += 1

    @staged
    def _close_gaps(self) -> None:
        if self.knows(_DELETES) and self.used != self.length:
            self._rebuild()

    def entries(self, item: Callable[[Dim], Any]) -> Indexed:
        self._close_gaps()
        return self.each(item, is_iterator=False)

    def unordered(self) -> Indexed:
        """The keys."""
        return self.entries(lambda entry: self._keys[entry])

    @staged
    def discard(self, key: Any, /) -> None:
        entry = self._entry(key)
        if entry >= 0:
            self._delete(entry)

    def clear(self) -> None:
        self.used = self.length = 0
        self._codes.relocate(0)
        self._slots.relocate(1)

    def copy(self) -> Self:
        other = self.another()
        other.add_all(self)
        return other

    def add_all(self, items: Any) -> None:
        raise NotImplementedError

    def contents_of(self, value: Any) -> tuple[dict[str, int], dict[str, Sequence[Any]]]:
        table = type(self)(self.form, home := PlainHome())
        pairs = value.items() if isinstance(value, dict) else dict.fromkeys(value).items()
        with handled_by(EAGER):  # Also while a trace lasts.
            table.start()
            for key, item in pairs:
                table.store(key, item)
        spans = {name: rows[: len(value)] for name, rows in home.spans.items()}
        return {"length": len(value), "used": len(value)}, spans | {"_slots": home.spans["_slots"]}

    def _live(self, span: str, field: Callable[[str], int], rows: Any) -> list[Any]:
        pairs = zip(*(rows(name, 0, field("used")) for name in ("_codes", span)), strict=True)
        return [item for code, item in pairs if code >= 0]


class DynamicSet(Table):
    """Its order is not Python's, so nothing may see it."""

    def indexed(self) -> Indexed:
        self.needs_python("the order of its items")

    def add(self, key: Any, /) -> None:
        self.store(key, None)

    def remove(self, key: Any, /) -> None:
        raise_if(self._entry(key) < 0, KeyError("a set lacks the item"))
        self.discard(key)

    @staged
    def add_all(self, items: Any) -> None:
        for item in in_any_order(items):
            self.add(item)

    def update(self, *others: Any) -> None:
        for other in others:
            self.add_all(other)

    @staged
    def _add_if(self, items: Any, test: Callable[[Any], Any]) -> None:
        for item in in_any_order(items):
            if test(item):
                self.add(item)

    @staged
    def _is_within(self, other: Self) -> Any:
        for item in self.unordered():  # noqa: SIM110 (it is staged as it stands)
            if not other.contains(item):
                return False
        return True

    def _as_set(self, items: Any) -> Self:
        if isinstance(items, type(self)):
            return items
        other = self.another("operand")
        other.add_all(items)
        return other

    def union(self, other: Any, /) -> Self:
        result = self.copy()
        result.add_all(other)
        return result

    def intersection(self, other: Any, /) -> Self:
        result = self.another()
        result._add_if(self, self._as_set(other).contains)
        return result

    def difference(self, other: Any, /) -> Self:
        result, other = self.another(), self._as_set(other)
        result._add_if(self, lambda item: not_(other.contains(item)))
        return result

    def issubset(self, other: Any, /) -> Any:
        return self._is_within(self._as_set(other))

    def issuperset(self, other: Any, /) -> Any:
        return self._as_set(other)._is_within(self)

    @staged
    def _equals(self, other: Self) -> Any:
        return as_test(self.length == other.length) and self._is_within(other)

    def operate(self, name: str, other: Any, is_reflected: bool) -> Any:
        methods = {"or": "union", "and": "intersection", "sub": "difference", "eq": "_equals"}
        method = {**methods, "le": "issubset", "ge": "issuperset", "ne": "_equals"}.get(name)
        if method is None or not isinstance(other, DynamicSet | set):
            self.needs_python(f"`{name}`")
        left, right = (self._as_set(other), self) if is_reflected else (self, self._as_set(other))
        result = getattr(left, method)(right)
        return not_(result) if name == "ne" else result

    def update_by(self, name: str, other: Any) -> None:
        is_union = name == "ior" and isinstance(other, DynamicSet | set | frozenset)
        return self.add_all(other) if is_union else super().update_by(name, other)

    def fill_value(self, value: Any, field: Callable[[str], int], rows: Any) -> None:
        value.update(self._live("_keys", field, rows))


def in_any_order(items: Any) -> Any:
    """For a consumer whose result does not depend on the order."""
    return items.unordered() if isinstance(items, DynamicSet) else items


class View(Unprintable):
    """The keys, the values or the items of a dict."""

    def __init__(self, table: DynamicDict, name: str, item: Callable[[Dim], Any]) -> None:
        self.table, self.name, self.item = table, name, item

    def __getattr__(self, name: str) -> Any:
        raise (
            AttributeError(name) if name.startswith("__") else self.table.needs_python(f"`{name}`")
        )


class DynamicDict(Table):
    """Also a `defaultdict`, a `Counter` or an `OrderedDict`."""

    def indexed(self) -> Indexed:
        return self.unordered()

    def keys(self) -> View:
        return View(self, "keys", lambda entry: self._keys[entry])

    def values(self) -> View:
        return View(self, "values", lambda entry: self._values[entry])

    def items(self) -> View:
        return View(self, "items", lambda entry: (self._keys[entry], self._values[entry]))

    def __getitem__(self, key: Any) -> Any:
        if self.form.kind is Counter:
            return self.get(key, 0)
        if self.form.option is not None:
            return self._filled(key, lambda: load(resolve(self.form.option)()))
        entry = self._entry(key)
        raise_if(entry < 0, KeyError("a dict lacks the key"))
        return self._values.unchecked[entry]

    @staged
    def get(self, key: Any, default: Any = None, /) -> Any:
        entry = self._entry(key)
        if entry < 0:
            return default
        return self._values.unchecked[entry]

    @staged
    def _filled(self, key: Any, make: Callable[[], Any]) -> Any:
        entry = self._entry(key)
        if entry < 0:
            self.store(key, make())
            entry = self.used - 1
        return self._values[entry]

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        return self._filled(key, lambda: default)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.store(key, value)

    def __delitem__(self, key: Any) -> None:
        self.pop(key, *([None] if self.form.kind is Counter else []))

    @staged
    def pop(self, key: Any, default: Any = UNBOUND, /) -> Any:
        entry = self._entry(key)
        if entry < 0:
            return _given(default)
        self._delete(entry)
        return self._values[entry]

    @staged
    def _end(self, step: int) -> Any:
        """The last entry that is in use if `step` is -1, or else the first."""
        raise_if(self.length == 0, KeyError("a dict is empty"))
        entry = self.used - 1 if step < 0 else self.used * 0
        while self._codes[entry] < 0:
            entry += step
        return entry

    def popitem(self, last: bool = True) -> Any:
        entry = self._end(-1 if last else 1)
        self._delete(entry)
        return self._keys[entry], self._values[entry]

    def move_to_end(self, key: Any, last: bool = True) -> None:
        if self.form.kind is not OrderedDict or not last:
            self.needs_python("`move_to_end`")
        self.store(self._keys[self._entry(key)], self.pop(key))

    @staged
    def add_all(self, items: Any) -> None:
        for key, value in _pairs(items):
            self.store(key, value)

    @staged
    def _count_all(self, items: Any) -> None:
        if _is_mapping(items):
            for key, count in _pairs(items):
                self.store(key, count + self.get(key, 0))
        else:
            for key in items:
                self.store(key, self.get(key, 0) + 1)

    def update(self, items: Any = (), /, **named: Any) -> None:
        for each in (items, fresh(named)) if named else (items,):
            (self._count_all if self.form.kind is Counter else self.add_all)(each)

    def update_by(self, name: str, other: Any) -> None:
        is_plain = name == "ior" and self.form.kind is not Counter
        return self.add_all(other) if is_plain else super().update_by(name, other)

    def most_common(self, n: Any = None) -> Any:
        if self.form.kind is not Counter:
            raise AttributeError("most_common")
        tag = current_region().trace.strategy.plan.tag_here()
        items = DynamicList.new(LIST, (tag, "counts"))
        items.extend(self.items())
        items.sort(key=operator.itemgetter(1), reverse=True)
        return items[:n]

    def operate(self, name: str, other: Any, is_reflected: bool) -> Any:
        self.needs_python(f"`{name}`")

    def empty_value(self) -> Any:
        return defaultdict(self.form.option) if self.form.kind is defaultdict else self.form.kind()

    def fill_value(self, value: Any, field: Callable[[str], int], rows: Any) -> None:
        keys, values = (self._live(span, field, rows) for span in ("_keys", "_values"))
        for key, item in zip(keys, values, strict=True):
            value[key] = item


def _given(default: Any) -> Any:
    if default is UNBOUND:
        raise KeyError("a dict lacks the key")
    return default


def _is_mapping(items: Any) -> bool:
    return isinstance(items, DynamicDict | Mapping)


def _pairs(items: Any) -> Any:
    return resolve(get_attribute(items, "items"))() if _is_mapping(items) else items
