"""Nested tuples, lists, dicts, namedtuples and dataclasses, as flat lists of leaves."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple


class Structure(NamedTuple):
    """The nesting of a value, without its leaves."""

    kind: type | None = None
    keys: tuple[Any, ...] = ()
    children: tuple[Structure, ...] = ()

    def __str__(self) -> str:
        if self.kind is None:
            return "*"
        names = [f"{key}=" for key in self.keys] or [""] * len(self.children)
        inside = ", ".join(f"{n}{child}" for n, child in zip(names, self.children, strict=True))
        return f"{self.kind.__name__}({inside})"

    def build(self, leaves: Iterable[Any]) -> Any:
        """A value of this structure with these leaves."""
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        return assemble(self.kind, self.keys, [child._build(leaves) for child in self.children])

    def leaves_of(self, value: Any) -> list[Any]:
        """The parts of `value` at this structure's leaves.

        The order of a dict does not matter, and a list may stand for a tuple.
        """
        if self.kind is None:
            return [value]
        keys, children = split(value) or ((), ())
        same_kind = type(value) is self.kind or {type(value), self.kind} == {list, tuple}
        if not same_kind or (set(keys), len(children)) != (set(self.keys), len(self.children)):
            raise ValueError(f"expected the structure {self}, got {flatten(value)[1]}")
        if keys:
            by_key = dict(zip(keys, children, strict=True))
            children = [by_key[key] for key in self.keys]
        pairs = zip(self.children, children, strict=True)
        return [leaf for structure, child in pairs for leaf in structure.leaves_of(child)]


LEAF = Structure()


def split(value: Any) -> tuple[tuple[Any, ...], Sequence[Any]] | None:
    """The keys (of a dict or a dataclass) and the children of a container; None for a leaf."""
    kind = type(value)
    if kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return (), value
    if kind in (dict, OrderedDict):
        return tuple(value), list(value.values())
    if hasattr(kind, "__dataclass_fields__"):
        declared = [field.name for field in dataclasses.fields(value)]
        names = tuple(dict.fromkeys([*declared, *getattr(value, "__dict__", ())]))
        return names, [getattr(value, name) for name in names]
    return None


def assemble(kind: Any, keys: Sequence[Any], children: Sequence[Any]) -> Any:
    """The inverse of `split`, for a container of this type."""
    if kind in (tuple, list):
        return kind(children)
    if issubclass(kind, tuple):
        return kind._make(children)
    fields = zip(keys, children, strict=True)
    if issubclass(kind, dict):
        return kind(fields)
    instance = object.__new__(kind)  # `__post_init__` has run on these values already.
    for name, child in fields:
        object.__setattr__(instance, name, child)
    return instance


def flatten(
    value: Any, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[list[Any], Structure]:
    """The leaves of a value, in order, and its structure."""
    leaves: list[Any] = []
    return leaves, _visit(value, is_leaf, leaves)


def _visit(value: Any, is_leaf: Callable[[Any], bool] | None, leaves: list[Any]) -> Structure:
    # Not a closure, whose cycle would keep the leaves alive until the next collection.
    parts = None if is_leaf is not None and is_leaf(value) else split(value)
    if parts is None:
        leaves.append(value)
        return LEAF
    children = [_visit(child, is_leaf, leaves) for child in parts[1]]
    return Structure(type(value), parts[0], tuple(children))


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    leaves, structure = flatten(value)
    return structure.build(map(function, leaves))
