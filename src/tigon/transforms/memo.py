"""Takes entries back out of `Function.derived` when the transform that was making them fails."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tigon.graph.ir import Function

_entries: ContextVar[list[tuple[Function, Hashable]] | None] = ContextVar(
    "tigon.provisional", default=None
)


@contextmanager
def provisionally(function: Function, key: Hashable) -> Iterator[None]:
    """If the block raises, forget `function.derived[key]`.

    The entries of nested blocks are forgotten too, since they may call the unfinished function.
    """
    entries = _entries.get() or []
    start, token = len(entries), _entries.set(entries)
    entries.append((function, key))
    try:
        yield
    except BaseException:
        for owner, made in entries[start:]:
            owner.derived.pop(made, None)
        raise
    finally:
        _entries.reset(token)
