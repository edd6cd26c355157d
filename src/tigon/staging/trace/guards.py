"""The check, before each call, that the Python state which a trace read still holds.

Each *source* is a way to get a value: an argument, a global or closure variable, an attribute or
item of an earlier source, or a call in the prelude. Its guard is a test of that value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

MISSING: Any = object()
"""The value of an attribute that is not there."""

EVERYTHING = -1
"""As a source's parent: it is got from the pair of the leaves and all the earlier values."""

Test: TypeAlias = Callable[[Any, Sequence[Any]], bool]
"""Given a source's value, and the values of the earlier sources."""


class Source(NamedTuple):
    name: str
    parent: int | None
    get: Callable[[Any], Any]
    """From the parent's value, or without a parent from the leaves of the arguments."""
    holds: Test
    expected: str


class Unavailable(Exception):
    """A source cannot be read without an effect, and so is not known to have changed."""


class Guards:
    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.have_effects = False
        """Whether checking them does something, so that it must be done once for each call."""
        self._has_expired = False
        self._details: dict[str, Callable[[], list[str]]] = {}

    def add(self, source: Source, details: Callable[[], list[str]] | None = None) -> int:
        """`details` names what has changed, if one guard stands for many things."""
        self.sources.append(source)
        if details is not None:
            self._details[source.name] = details
        return len(self.sources) - 1

    def expire(self, reason: str) -> None:
        """Make every later check fail, and do so before it has any effect."""
        self._has_expired = True
        self.sources.append(Source(reason, None, tuple, lambda *_: False, "as before"))

    def check(self, leaves: Sequence[Any]) -> list[Any] | None:
        """The value of every source, if all the guards hold."""
        if self._has_expired:
            return None
        seen: list[Any] = []
        try:
            for _, parent, get, holds, _ in self.sources:
                if parent is None:
                    value = get(leaves)
                else:
                    value = get(seen[parent] if parent != EVERYTHING else (leaves, seen))
                if not holds(value, seen):
                    return None
                seen.append(value)
        except Exception:  # Such as a global that has been deleted. A new trace will meet it too.
            return None
        return seen

    def survey(self, leaves: Sequence[Any]) -> tuple[list[Any], list[str]]:
        """The value of every source that can be had, and the names of those that have changed."""
        seen: list[Any] = []
        changed: list[str] = []
        unavailable: set[int | None] = set()
        for name, parent, get, holds, _ in self.sources:
            given = leaves if parent is None else seen[parent] if parent >= 0 else (leaves, seen)
            try:
                if parent in unavailable:
                    raise Unavailable
                value = get(given)
            except Unavailable:
                unavailable.add(len(seen))
                seen.append(MISSING)
                continue
            except Exception:
                value = MISSING
            seen.append(value)
            if not holds(value, seen):
                changed += self._details[name]() if name in self._details else [name]
        return seen, changed
