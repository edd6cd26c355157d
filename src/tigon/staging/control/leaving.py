"""Containers that leave a staged branch or recursion as copies.

if x > 0:               `q` is a copy of `p` or of its old value. It must have the new
    p.x += 1            `p.x`, though that write is undone when the side has been traced.
    q = r = p           And a write to `q` would have to show in `r`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import Nest, OneOf, Pattern
from tigon.staging.trace.regions import Region, current_region


def _copies(pattern: Pattern) -> Iterator[Nest]:
    if isinstance(pattern, Nest) and pattern.original is None:
        yield pattern
        for child in pattern.children:
            yield from _copies(child)
    for alternative in pattern.alternatives if isinstance(pattern, OneOf) else ():
        yield from _copies(alternative)


def copies_what_is_written(pattern: Pattern, regions: Sequence[Region]) -> bool:
    copied = {id(container) for nest in _copies(pattern) for container in nest.containers}
    return bool(copied) and any(
        id(place.owner) in copied for region in regions for place, _ in region.changes.values()
    )


@contextmanager
def as_it_ended(region: Region) -> Iterator[None]:
    """With the region's writes to older containers made again."""
    mark = region.heap.mark()
    for place, value in region.changes.values():
        if model_of(place.owner).split(place.owner) is not None:
            region.heap.journal.append((place, place.get()))
            place.set(value)
    try:
        yield
    finally:
        region.heap.undo(mark)


def note_aliases(joined: Iterable[tuple[Any, Pattern]]) -> None:
    """Mark the copies, among these values, that stand for one container on some path."""
    trace, firsts = current_region().trace, dict[int, Any]()

    def visit(value: Any, pattern: Pattern) -> None:
        if not isinstance(pattern, Nest) or pattern.original is not None:
            return
        containers = pattern.containers if pattern.model.is_mutable else []
        for container in trace.identities.behind(containers):
            if (first := firsts.setdefault(id(container), value)) is not value:
                trace.heap[first].may_alias = trace.heap[value].may_alias = True
        for child, inner in zip(pattern.children_of(value), pattern.children, strict=True):
            visit(child, inner)

    for value, pattern in joined:
        visit(value, pattern)
