"""One quick guard for the hundreds of attributes that a library reads during a trace."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Collection, Iterator
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from tigon.staging.trace.guards import MISSING, Test
from tigon.staging.trace.models import reference_to, same_constant

_MAX_DEPTH = 4
_PLAIN = ("builtins", "collections")


class _Container(NamedTuple):
    name: str
    live: Any
    """The container; for a dict, a view of its keys or of its values."""
    members: list[Any]


def _views(container: Any) -> list[Any]:
    return [container.keys(), container.values()] if isinstance(container, dict) else [container]


def _same(now: Collection[Any], before: Collection[Any]) -> bool:
    if len(now) != len(before):
        return False
    return all(map(operator.is_, now, before)) or all(map(same_constant, now, before))


class Snapshot:
    """Attributes by identity, with all that the containers and arrays among them hold."""

    def __init__(self) -> None:
        self._numbers: dict[int, tuple[int, object]] = {}
        self._references: list[Any] = []
        self._reads: dict[tuple[int, str], tuple[str, Any]] = {}
        self._containers: list[_Container] = []
        self._arrays: list[tuple[str, Any, bytes]] = []
        self._copies: dict[int, tuple[str, Any, list[Any]]] = {}

    def __len__(self) -> int:
        return len(self._reads)

    def add(self, owner: Any, name: str) -> list[Any]:
        """Note an entry of the owner's `__dict__`, or its absence. Gives what is new in it."""
        if id(owner) not in self._numbers:
            self._numbers[id(owner)] = len(self._references), owner
            self._references.append(reference_to(owner))
        if (key := (self._numbers[id(owner)][0], name)) in self._reads:
            return []
        label, value = f"{type(owner).__name__}.{name}", vars(owner).get(name, MISSING)
        self._reads[key] = label, value
        return list(self._contents(label, value, _MAX_DEPTH))

    def _contents(self, name: str, value: Any, depth: int) -> Iterator[Any]:
        if isinstance(value, np.ndarray):
            self._arrays.append((name, value, value.tobytes()))
        if not depth or not isinstance(value, list | tuple | dict | set | deque):
            return
        views = _views(value)
        if not isinstance(value, tuple):
            if id(value) in self._copies:
                return
            self._copies[id(value)] = name, value, [list(view) for view in views]
            self._containers += [_Container(name, view, list(view)) for view in views]
        for member in views[-1]:
            yield member
            yield from self._contents(name, member, depth - 1)

    def undo_changes(self) -> str | None:
        """Put back each container that has changed since it was noted, and name one."""
        changed = None
        for name, value, views in self._copies.values():
            if not all(map(_same, _views(value), views)):
                changed = name
                base: Any = next(k for k in type(value).__mro__ if k.__module__ in _PLAIN)
                base.clear(value)
                fill = base.update if isinstance(value, dict | set) else base.extend
                fill(value, zip(*views, strict=True) if isinstance(value, dict) else views[0])
        return changed

    def sealed(self) -> Test:
        """The guard. It lets go of the owners, and its loops all run in C."""
        self._numbers, self._copies = {}, {}
        references, arrays = self._references, self._arrays
        owners, names = [owner for owner, _ in self._reads], [name for _, name in self._reads]
        values = [value for _, value in self._reads.values()]
        containers = [container.live for container in self._containers]
        lengths = [len(container.members) for container in self._containers]
        members = [member for container in self._containers for member in container.members]

        def holds(*_: object) -> bool:
            try:
                tables: list[Any] = list(map(vars, map(operator.call, references)))
            except TypeError:  # An owner has died.
                return False
            now = list(map(dict.get, map(tables.__getitem__, owners), names, repeat(MISSING)))
            return (
                _same(now, values)
                and list(map(len, containers)) == lengths
                and _same(list(chain.from_iterable(containers)), members)
                and all(array.tobytes() == data for _, array, data in arrays)
            )

        return holds

    def changes(self) -> list[str]:
        """The names of what is no longer as it was."""
        tables = [getattr(reference(), "__dict__", {}) for reference in self._references]
        return [
            *[
                label
                for (owner, name), (label, value) in self._reads.items()
                if not same_constant(tables[owner].get(name, MISSING), value)
            ],
            *[name for name, live, members in self._containers if not _same(live, members)],
            *[name for name, array, data in self._arrays if array.tobytes() != data],
        ]
