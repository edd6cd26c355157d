"""Lists and deques. The items are a run of rows from `head` on, with room at its ends."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from tigon.core.tensor import ArrayMethods, Dim, Tensor
from tigon.ops.array.creation import zeros
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import stack
from tigon.ops.math.arithmetic import clip, maximum
from tigon.staging.algorithms.sorting import merge_sort
from tigon.staging.trace.models import model_of
from tigon.staging.trace.own_code import staged
from tigon.staging.trace.patterns import Nest, OneOf, Pattern, Slot
from tigon.staging.trace.refusals import bail_out_if
from tigon.staging.values.calling import resolve
from tigon.staging.values.comparing import equal
from tigon.staging.values.dispatching import without_none
from tigon.staging.values.dynamic.base import Dynamic, Field, Form, Rows
from tigon.staging.values.dynamic.homes import Span
from tigon.staging.values.indexed import Indexed, staged_range
from tigon.staging.values.operations import as_test, load, not_
from tigon.staging.values.operators import binary

_SPARE_ROWS = 14
_MAX_SINGLE_WRITES = 4
_SHIFTS = "shifts"
"""A fact about a list: its first item is popped. Without it, its items start at the first row."""
LIST = Form(list)


def as_index(value: Any) -> Dim:
    value = without_none(value)
    if not isinstance(value, ArrayMethods):
        return operator.index(value)
    if value.ndim or value.dtype.kind not in "biu":
        raise TypeError(f"an index must be an integer scalar, got {value.type}")
    return asarray(value, "int64")._with_weak(False)


class DynamicList(Dynamic):
    _head = Field()
    _items = Rows()

    @property
    def _shifts(self) -> bool:
        return self.form.kind is deque or self.knows(_SHIFTS)

    @property
    def head(self) -> Dim:
        return self._head if self._shifts else 0

    @head.setter
    def head(self, row: Dim) -> None:
        if self._shifts:
            self._head = row

    @property
    def _rows(self) -> Span:
        """Unless it shifts, it never gives up a row, so even a stale position is in bounds."""
        return self._items if self._shifts else self._items.unchecked

    def _row(self, position: Dim) -> Dim:
        return self._head + position if self._shifts else position

    # Rows by a position that is, or once was, below its length.

    def at(self, position: Dim) -> Any:
        return self._rows[self._row(position)]

    def put(self, position: Dim, item: Any) -> None:
        self._rows[self._row(position)] = item

    def move(self, target: Dim, source: Dim) -> None:
        """Each may be a position or an array of them."""
        self._rows.move(self._row(target), self._row(source))

    @staged
    def _make_room(self, count: Dim) -> None:
        if self._row(self.length) + count > self._items.capacity:
            self._relocate(2 * (self.length + count) + _SPARE_ROWS, 0)

    def _relocate(self, capacity: Tensor, head: Dim) -> None:
        self._items.relocate(capacity, self.head, self.length, head)
        self.head = head

    def _position(self, index: Any, problem: str) -> Dim:
        position, length = as_index(index), self.length
        if isinstance(position, int):
            needed = max(position + 1, -position)
            raise_if(length < needed, IndexError(problem))
            return length - needed if position < 0 else position
        position = where(position < 0, position + length, position)
        raise_if((position < 0) | (position >= length), IndexError(problem))
        return position

    def _bound(self, index: Any, default: Dim, low: int = 0) -> Dim:
        """As a slice takes it. `low` is -1 for one that goes backwards."""
        if index is None:
            return default
        position = asarray(as_index(index))
        return clip(where(position < 0, position + self.length, position), low, self.length + low)

    def _range(self, key: slice) -> Indexed:
        step = 1 if key.step is None else key.step
        if not isinstance(step, int):
            self.needs_python("a slice with such a step")
        low = 0 if step >= 0 else -1
        first, last = (0, self.length) if step >= 0 else (self.length - 1, -1)
        return staged_range(
            self._bound(key.start, first, low), self._bound(key.stop, last, low), step
        )

    # Reading.

    def indexed(self) -> Indexed:
        items = self.each(self.at, is_iterator=False)
        items.may_grow = self.size if self.form.kind is list else None
        return items

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self.at(self._position(key, f"{self.form.kind.__name__} index out of range"))
        self._require(list)
        positions, part = self._range(key), self.another()
        part.extend(Indexed(positions.length, lambda index: self.at(positions.item(index))))
        return part

    @staged
    def _find(self, item: Any) -> Any:
        """The first position that has it, or else the length."""
        position = self.length * 0
        while position < self.length and not equal(self.at(position), item):
            position += 1
        return position

    def contains(self, item: Any) -> Any:
        return as_test(self._find(item) < self.length)

    def index(self, item: Any, /, *bounds: Any) -> Any:
        if bounds:
            self.needs_python("`index` with bounds")
        position = self._find(item)
        raise_if(position >= self.length, ValueError(f"{self.label} lacks the item"))
        return position._with_weak(True)

    @staged
    def count(self, item: Any, /) -> Any:
        total = 0
        for other in self.indexed():
            if equal(other, item):
                total += 1
        return total

    def copy(self) -> Self:
        other = self.another()
        other.extend(self)
        return other

    def operate(self, name: str, other: Any, is_reflected: bool) -> Any:
        is_alike = type(model_of(other).examples(other)[0]) is self.form.kind
        if name in ("eq", "ne"):
            is_same = is_alike and self._equals(other)
            return is_same if name == "eq" else not_(is_same)
        if name == "mul" and self.form.kind is list:
            result = self.another()
            result.repeat(self, other)
            return result
        if name != "add" or not is_alike or self.form.option is not None:
            self.needs_python(f"`{name}`")
        result = self.another()
        for part in (other, self) if is_reflected else (self, other):
            result.extend(part)
        return result

    @staged
    def _equals(self, other: Any) -> Any:
        if len(self) != len(other):
            return False
        position = 0
        for item in other:
            if not equal(self.at(position), item):
                return False
            position += 1  # noqa: SIM113 (`enumerate` would not take every iterable)
        return True

    def __tigon_tensor__(self) -> Tensor:
        if (layout := self._items.columns.layout) is None:
            return zeros(0)
        return self._as_array(layout, iter(self._items.read(self.head + iota(self.length))))

    def _as_array(self, layout: Pattern, columns: Any) -> Tensor:
        if isinstance(layout, Slot):
            return next(columns)  # type: ignore[no-any-return]
        if isinstance(layout, Nest) and issubclass(layout.kind, tuple | list) and layout.children:
            return stack([self._as_array(child, columns) for child in layout.children], 1)
        filled = [x for x in getattr(layout, "alternatives", ()) if x.slots()]
        if not isinstance(layout, OneOf) or len(filled) != 1 or filled[0].is_row:
            self.needs_python("an array of objects")
        bail_out_if(
            next(columns) != layout.alternatives.index(filled[0]), "an array is to hold None"
        )
        return self._as_array(filled[0], columns)

    # Writing.

    def _require(self, kind: type) -> None:
        if self.form.kind is not kind:
            raise TypeError(f"that is not for {self.label}")

    def __setitem__(self, key: Any, item: Any) -> None:
        if not isinstance(key, slice):
            return self.put(self._position(key, "assignment index out of range"), item)
        self._require(list)
        if key.step is not None:
            self.needs_python("an assignment to a slice with a step")
        new, rest = self.another("new"), self.another("rest")
        new.extend(item)
        start = self._bound(key.start, 0)
        stop = maximum(self._bound(key.stop, self.length), start)
        rest.extend(Indexed((self.length - stop)._with_weak(True), lambda n: self.at(stop + n)))
        self.length = start
        self.extend(new)
        return self.extend(rest)

    def __delitem__(self, key: Any) -> None:
        if not isinstance(key, slice):
            return self._remove(self._position(key, "assignment index out of range"), 1)
        self._require(list)
        if key.step is not None:
            self.needs_python("deleting a slice with a step")
        start = self._bound(key.start, 0)
        return self._remove(start, maximum(self._bound(key.stop, self.length) - start, 0))

    def _remove(self, start: Dim, count: Dim) -> None:
        later = start + iota(self.length - start - count)
        self.move(later, later + count)
        self.length -= count

    def append(self, item: Any, /) -> None:
        self._items.fit(item)
        self._make_room(1)
        self.put(self.length, item)
        self.length += 1
        if (limit := self.form.option) is not None:
            excess = maximum(self.length - limit, 0)
            self.head, self.length = self.head + excess, self.length - excess

    def appendleft(self, item: Any, /) -> None:
        self._require(deque)
        self._items.fit(item)
        self._make_room_in_front()
        self.head, self.length = self.head - 1, self.length + 1
        self.put(0, item)
        if (limit := self.form.option) is not None:
            self.length -= maximum(self.length - limit, 0)

    @staged
    def _make_room_in_front(self) -> None:
        if self.head == 0:
            self._relocate(3 * self.length + 2 * _SPARE_ROWS, self.length + _SPARE_ROWS)

    def insert(self, index: Any, item: Any, /) -> None:
        if self.form.option is not None:
            raise_if(
                self.length >= self.form.option, IndexError("deque already at its maximum size")
            )
        position = self._bound(index, 0)
        later = position + iota(self.length - position)
        self.append(item)
        self.move(later + 1, later)
        self.put(position, item)

    def pop(self, index: Any = -1, /) -> Any:
        position = self._position(index, f"pop from {self.label} that has no such item")
        item = self.at(position)
        if isinstance(index, int) and index in (0, -1):
            self.length -= 1
            if index == 0:
                if not self._shifts:
                    self.learn(_SHIFTS)
                self.head += 1
        else:
            self._remove(position, 1)
        return item

    def popleft(self) -> Any:
        self._require(deque)
        return self.pop(0)

    def remove(self, item: Any, /) -> None:
        self._remove(self.index(item)._with_weak(False), 1)

    def clear(self) -> None:
        self.length = 0

    def reverse(self) -> None:
        positions = iota(self.length)
        self.move(positions, self.length - 1 - positions)

    def extend(self, items: Any, /) -> None:
        items = load(items)
        if isinstance(items, DynamicList):
            items = Indexed(items.size(), items.at)  # It may be this very list.
        if type(items) in (list, tuple) and self.form.option is None:
            return self._extend_at_once(items)
        return self._for_each(items, self.append)

    def extendleft(self, items: Any, /) -> None:
        self._for_each(items, self.appendleft)

    @staticmethod
    @staged
    def _for_each(items: Any, action: Callable[[Any], None]) -> None:
        for item in items:
            action(item)

    def _extend_at_once(self, items: Sequence[Any]) -> None:
        if not items:
            return
        items = list(map(load, items))
        kinds = {type(item): item for item in items}
        are_numbers = all(issubclass(kind, float | bool | np.number) for kind in kinds) or (
            set(kinds) <= {int, float} and all(abs(x) < 2**53 for x in items if type(x) is int)
        )
        layout = self._items.fit(*(kinds.values() if are_numbers else items))
        if are_numbers and any(slot.type.dtype.itemsize < 8 for slot in layout.slots()):
            are_numbers = not {int, float} & kinds.keys()  # Each must be seen to fit.
            self._items.fit(*(() if are_numbers else items))
        self._make_room(len(items))
        end = self._row(self.length)
        if len(items) <= _MAX_SINGLE_WRITES:
            for offset, item in enumerate(items):
                self._rows.write(end + offset, layout.tensors(item))
        elif are_numbers and isinstance(layout, Slot):
            self._items.write(end + iota(len(items)), [asarray(items, layout.type.dtype)])
        else:
            columns = zip(*map(layout.tensors, items), strict=True)
            self._items.write(end + iota(len(items)), list(map(stack, columns)))
        self.length += len(items)

    def repeat(self, items: Any, times: Any) -> None:
        """Extend it by `items * times`."""
        count = maximum(asarray(as_index(times)), 0)
        if type(items) is not list or len(items) != 1:
            return self._for_each(staged_range(count), lambda _: self.extend(items))
        tensors = self._items.fit(item := load(items[0])).tensors(item)
        self._make_room(count)
        self._items.write(self.head + self.length + iota(count), tensors)
        self.length += count
        return None

    def update_by(self, name: str, other: Any) -> None:
        return self.extend(other) if name == "iadd" else super().update_by(name, other)

    def sort(self, *, key: Any = None, reverse: Any = False) -> None:
        self._require(list)
        if not isinstance(reverse, int):
            self.needs_python("a sort whose direction depends on tensors")
        keys, count, order = self, self.length, self.another("order")
        if key is not None:
            keys = self.another("keys")
            keys.extend(Indexed(self.size(), lambda index: load(resolve(key)(self.at(index)))))
        for column in keys._items.read(keys.head + iota(count)):
            if column.dtype.kind == "f":  # The order would depend on the very steps of the sort.
                bail_out_if(column != column, "a list with a NaN is sorted")
        order.repeat([asarray(0)], 2 * count)
        order._items.write(order.head + iota(count), [iota(count)])

        def precedes(a: Tensor, b: Tensor) -> Any:
            return binary("lt", *map(keys.at, (b, a) if reverse else (a, b)))

        (ranks,) = order._items.read(order.head + merge_sort(order, count, precedes) + iota(count))
        self.move(iota(count), ranks)

    def empty_value(self) -> Any:
        return [] if self.form.kind is list else deque(maxlen=self.form.option)

    def fill_value(self, value: Any, field: Callable[[str], int], rows: Any) -> None:
        value.extend(rows("_items", field("_head"), field("_head") + field("length")))

    def contents_of(self, value: Any) -> tuple[dict[str, int], dict[str, Sequence[Any]]]:
        return {"length": len(value), "_head": 0}, {"_items": value}

    @property
    def maxlen(self) -> Any:
        self._require(deque)
        return self.form.option
