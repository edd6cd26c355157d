"""Items and attributes as the targets of Python's own syntax, and unpacking."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.trace.models import model_of
from tigon.staging.values import operations
from tigon.staging.values.calling import evaluate
from tigon.staging.values.mutation import fresh
from tigon.staging.values.operations import iterable

Layout: TypeAlias = "tuple[Layout | bool, ...]"
"""Of a target list: a layout for each nested one, and for a name whether it has a star."""


class Items:
    """Stands in for the container in `container[key]`."""

    __slots__ = ("_container",)

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, key: Any) -> Any:
        return operations.get_item(self._container, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        operations.set_item(self._container, key, value)

    def __delitem__(self, key: Any) -> None:
        operations.delete_item(self._container, key)


class Attributes:
    """`owner.name` as a target is written `Attributes(owner)["name"]`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        return operations.get_attribute(self._owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        operations.set_attribute(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        operations.delete_attribute(self._owner, name)


class _Keys:
    def __getitem__(self, key: Any) -> Any:
        return key


KEYS = _Keys()
"""`KEYS[a:b, c]` is that key, for an augmented assignment that must compute it once."""


def item_to_update(holder: Items | Attributes, key: Any) -> Any:
    """The item in `a[k] += x`. To read it is not yet to use what was written to the array."""
    array = holder._container if isinstance(holder, Items) else None
    storages = array.storages if isinstance(array, StagedArray) else []
    unread = [storage for storage in storages if not storage.is_read_after_write]
    item = holder[key]
    for storage in unread:
        storage.is_read_after_write = False
    return item


def unpacked(value: Any, layout: Layout) -> Any:
    """Something that Python may unpack by itself into targets of this layout."""
    items = iterable(value)
    if not any(isinstance(target, tuple) for target in layout):
        return items
    items = list(items)
    if len(items) < len(layout) - (True in layout):
        return items  # Python will raise.
    for position, target in enumerate(layout):
        if isinstance(target, tuple):
            index = position - len(layout) if True in layout[:position] else position
            items[index] = unpacked(items[index], target)
    return items


def each_unpacked(items: Any, layout: Layout) -> Iterator[Any]:
    return fresh(unpacked(item, layout) for item in iterable(items))  # type: ignore[no-any-return]


def mapping(value: Any) -> Any:
    """The operand of `**`."""
    is_plain = model_of(value).is_container or not hasattr(type(value), "keys")
    return value if is_plain else evaluate(dict, value)
