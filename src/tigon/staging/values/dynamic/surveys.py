"""Finds the pools and layouts for a structure from outside, such as a tree or a list of lists."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from types import BuiltinFunctionType, FunctionType, NoneType
from typing import Any, TypeAlias

import numpy as np

from tigon.staging.pools.layouts import StoredArray
from tigon.staging.pools.pool import INTEGER, Flattened, Reference
from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import Fixed, Nest, OneOf, Pattern, Slot, linked_slot_for
from tigon.staging.values.dynamic.making import STAND_INS, form_of
from tigon.staging.values.fields import can_be_pooled, fields_of

Name: TypeAlias = tuple[Hashable, str]
"""Of some columns: the key of their pool, and their field or span."""

_CONSTANTS = (NoneType, str, bytes, enum.Enum, FunctionType, BuiltinFunctionType, type)
_MAX_CONSTANTS = 32
_MAX_TUPLE = 16
_MAX_TUPLE_DEPTH = 3
_MAX_ARRAY = 256  # Elements. Each row has a copy.
_MAX_VISITED = 500


class Irregular(Exception):
    """The values of some columns have no one layout."""


def _is_small_array(value: Any) -> bool:
    return type(value) is np.ndarray and 0 < value.size <= _MAX_ARRAY and value.ndim > 0


def is_linked(root: Any) -> bool:
    """Whether it is data whose shape is apt to vary: a chain of one class, or an uneven list."""
    if not (type(root) is list or can_be_pooled(type(root))):
        return False
    pending: list[tuple[Any, tuple[type, ...]]] = [(root, ())]
    repeats, depths, seen = False, set(), set()
    for value, above in pending:
        if (kind := type(value)) in (list, tuple, dict):
            parts = value.values() if kind is dict else value
        elif can_be_pooled(kind):
            parts, repeats = fields_of(value).values(), repeats or kind in above
        elif isinstance(value, (*_CONSTANTS, int, float, np.number)) or _is_small_array(value):
            depths.add(len(above) if kind in (int, float) and set(above) == {list} else None)
            continue
        else:
            return False
        if id(value) not in seen and len(pending) < _MAX_VISITED:
            seen.add(id(value))
            pending += [(part, (*above, kind)) for part in parts]
    return repeats or (len(depths) > 1 and None not in depths)


class Survey:
    """A list in a list is in another pool, unless the lists are uneven, as `is_linked` finds."""

    def __init__(self, name: str, root: Any) -> None:
        self._name, self._is_uneven = name, type(root) is list and is_linked(root)
        self.root: Name = Flattened(name, None), "root"
        self.references: dict[Hashable, Reference] = {}
        self.fields: dict[Hashable, tuple[str, ...]] = {}
        """The attributes of the first instance in each pool of instances."""
        self.layouts: dict[Name, Pattern | None] = {}
        """None where the values are irregular, which matters only if they are read."""
        for columns, values in self._visit(root).items():
            try:
                self.layouts[columns] = self._layout(columns, values, ())
            except Irregular:
                self.layouts[columns] = None

    def _key(self, columns: Name, path: tuple[int, ...], value: Any) -> Hashable:
        """That of the pool for an object or a container, or else None."""
        if can_be_pooled(kind := type(value)):
            return Flattened(self._name, kind)
        if kind is list and self._is_uneven and columns[1] in ("root", "_items[]"):
            return Flattened(self._name, list)
        return Flattened(self._name, (columns, path, kind)) if kind in STAND_INS else None

    def _visit(self, root: Any) -> dict[Name, list[Any]]:
        """The values of all the columns."""
        values: dict[Name, list[Any]] = defaultdict(list)
        pending: list[tuple[Name, tuple[int, ...], Any]] = [(self.root, (), root)]
        seen = set()
        for columns, path, value in pending:
            if not path:
                values[columns].append(value)
            if isinstance(value, tuple) and len(path) < _MAX_TUPLE_DEPTH:
                pending += [(columns, (*path, n), x) for n, x in enumerate(value[:_MAX_TUPLE])]
            elif (key := self._key(columns, path, value)) is not None:
                self._note_pool(key, value)
                if id(value) not in seen:
                    seen.add(id(value))
                    contents = self._contents(key, value).items()
                    pending += [((key, name), (), x) for name, items in contents for x in items]
        return values

    def _note_pool(self, key: Hashable, value: Any) -> None:
        if key in self.references:
            return
        if (stand_in := STAND_INS.get(kind := type(value))) is None:
            self.fields[key] = tuple(fields_of(value))
            self.references[key] = Reference(key, 0, kind, partial(object.__new__, kind))
        else:
            self.references[key] = Reference(key, 0, kind, partial(stand_in, form_of(value)))

    def _contents(self, key: Hashable, value: Any) -> dict[str, Sequence[Any]]:
        if key in self.fields:
            return {name: [field] for name, field in fields_of(value).items()}
        if isinstance(value, dict):
            return {"_keys[]": [*value], "_values[]": [*value.values()]}
        return {"_keys[]" if isinstance(value, set) else "_items[]": [*value]}

    def _layout(self, columns: Name, values: Sequence[Any], path: tuple[int, ...]) -> Pattern:
        numbers, tuples = [], defaultdict(list)
        others: dict[Hashable, Pattern] = {}
        for value in values:
            if isinstance(value, _CONSTANTS):
                others.setdefault((type(value), value), Fixed(value))
            elif isinstance(value, tuple):
                tuples[type(value)].append(value)
            elif (key := self._key(columns, path, value)) in self.references:
                others[key] = self.references[key]
            else:
                numbers.append(value)
        found = [*others.values(), *([_slot(numbers)] if numbers else [])]
        for kind, group in tuples.items():
            is_even = len({*map(len, group)}) == 1 and len(group[0]) <= _MAX_TUPLE
            if not (
                is_even and len(path) < _MAX_TUPLE_DEPTH and model_of(group[0]).split(group[0])
            ):
                raise Irregular
            parts = enumerate(zip(*group, strict=True))
            children = [self._layout(columns, part, (*path, n)) for n, part in parts]
            found.append(Nest(model_of(group[0]), kind, (), children))
        if len(found) > _MAX_CONSTANTS:
            raise Irregular
        return found[0] if len(found) == 1 else OneOf(found)

    def layout(self, columns: Name) -> Pattern | None:
        """Those that hold none of the values have integers, as the fields of a container do."""
        return self.layouts.get(columns, INTEGER)


def _slot(values: Sequence[Any]) -> Slot:
    if all(map(_is_small_array, values)):
        slots = {model_of(value).as_tensor(value) for value in values}
        if len(slots) != 1 or (only := slots.pop()) is None:
            raise Irregular
        return StoredArray(only.type, is_outer=True)
    joined: Any = None
    for value in {type(value): value for value in values}.values():
        slot = linked_slot_for(value) if model_of(value).is_constant else None
        if slot is None or (joined := (joined or slot).joined(slot)) is None:
            raise Irregular
    return joined  # type: ignore[no-any-return]
