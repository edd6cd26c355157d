"""The mutable places of a Python program that staged control flow can change."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from functools import partial
from types import CellType
from typing import Any

RESULT = "tg:result"
"""The local name in which converted code keeps the value that it will return."""


class _Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


UNBOUND: Any = _Marker("nothing")
"""What an empty place holds."""
UNUSED: Any = _Marker("an unused value")
"""A value that will never be read, and so agrees with any other."""


class Place:
    """Somewhere that holds one value, and whose writes can therefore be undone."""

    owner: object
    name: str

    @property
    def change(self) -> str:
        """What a function that writes it does, for a message."""
        return f"assigns to `{self.name}`"

    @property
    def key(self) -> Hashable:
        return id(self.owner), self.name

    @property
    def label(self) -> str:
        return "the returned value" if self.name == RESULT else f"`{self.name}`"

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError

    def saved(self) -> Callable[[], None]:
        """A function that puts the place back as it is now."""
        return partial(self.set, self.get())

    def setter(self) -> Callable[[Any, Any], None]:
        """A function that sets the same place of any given owner."""
        return lambda _, value: self.set(value)


class Name(Place):
    """A variable of a function, through its closure cell."""

    owner: CellType

    def __init__(self, cell: CellType, name: str) -> None:
        self.owner, self.name = cell, name

    def get(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        self.owner.cell_contents = value
        if value is UNBOUND:
            del self.owner.cell_contents


def names_in(mention: Any) -> list[Name]:
    """The variables that a function such as `lambda: (a, b)` mentions."""
    if mention is None:
        return []
    return list(map(Name, mention.__closure__ or (), mention.__code__.co_freevars))


class Attribute(Place):
    def __init__(self, owner: object, name: str) -> None:
        self.owner, self.name = owner, name

    def get(self) -> Any:
        return getattr(self.owner, self.name, UNBOUND)

    def set(self, value: Any) -> None:
        if value is not UNBOUND:
            setattr(self.owner, self.name, value)
        else:
            with contextlib.suppress(AttributeError):
                delattr(self.owner, self.name)

    def saved(self) -> Callable[[], None]:
        is_inherited = self.name not in getattr(self.owner, "__dict__", (self.name,))
        return partial(self.set, UNBOUND) if is_inherited else super().saved()

    def setter(self) -> Callable[[Any, Any], None]:
        name = self.name
        return lambda owner, value: Attribute(owner, name).set(value)


class Field(Attribute):
    """An entry of an object's `__dict__`, set without the object's `__setattr__`."""

    def get(self) -> Any:
        return vars(self.owner).get(self.name, UNBOUND)

    def set(self, value: Any) -> None:
        if value is UNBOUND:
            vars(self.owner).pop(self.name, None)
        else:
            vars(self.owner)[self.name] = value

    def setter(self) -> Callable[[Any, Any], None]:
        name = self.name
        return lambda owner, value: Field(owner, name).set(value)


class Entry(Place):
    """`table[index]`. By default the table is the owner."""

    def __init__(self, table: Any, index: Any, name: str, owner: object = None) -> None:
        self._table, self._index, self.name = table, index, name
        self.owner = table if owner is None else owner

    @property
    def key(self) -> Hashable:
        return id(self._table), self._index

    def get(self) -> Any:
        is_absent = isinstance(self._table, dict) and self._index not in self._table
        return UNBOUND if is_absent else self._table[self._index]

    def set(self, value: Any) -> None:
        if value is UNBOUND:
            self._table.pop(self._index, None)
        else:
            self._table[self._index] = value

    def setter(self) -> Callable[[Any, Any], None]:
        index, name = self._index, self.name
        return lambda table, value: Entry(table, index, name).set(value)
