"""Lets a table's operations on one key share a search, if no entry has come or gone in between.

if key not in seen:            entry = search(seen, key)
    seen.add(key)       =>     if entry < 0: insert(seen, key)
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tigon.core.tensor import Tensor
from tigon.staging.trace.regions import current_region

Search: TypeAlias = tuple[Any, Any, Any]
"""The code of a key, its slot, and its entry or -1."""

_KEPT = 8


class _Recent(NamedTuple):
    """The state of a table: its last few searches, with its contents and the key of each."""

    searches: deque[tuple[Sequence[Tensor], Any, Search]]


def note_search(table: object, contents: Sequence[Tensor], key: Any, search: Search) -> None:
    heap = current_region().heap
    recent = heap.state(table, _Recent) or heap.attach(table, _Recent(deque(maxlen=_KEPT)))
    recent.searches.append((contents, key, search))


def earlier_search(table: object, contents: Sequence[Tensor], key: Any) -> Search | None:
    recent = current_region().heap.state(table, _Recent)
    for before, other, search in recent.searches if recent else ():
        is_same = all(map(operator.is_, before, contents)) and _is_same_key(other, key)
        if is_same and _is_available(search[2]):
            return search
    return None


def _is_same_key(a: Any, b: Any) -> bool:
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and all(map(_is_same_key, a, b))
    return a is b and isinstance(a, Tensor | int | float | str)


def _is_available(result: Any) -> bool:
    """Every path to here has computed it. A recursion that starts again drops some nodes."""
    is_in_scope = result.builder in current_region().ancestry()
    return is_in_scope and result.value.producer in reversed(result.builder.nodes)
