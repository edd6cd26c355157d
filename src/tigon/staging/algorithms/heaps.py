"""`heapq`. It makes the same comparisons and moves as that module, so ties come out alike."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tigon.core.tensor import Tensor
from tigon.staging.trace.own_code import staged


def _priority(item: Any) -> Tensor | None:
    """The float that a tuple starts with, if it has more."""
    first = item[0] if type(item) is tuple and len(item) > 1 else None
    is_float = isinstance(first, Tensor) and not first.ndim and first.dtype.kind == "f"
    return first if is_float else None


@staged
def _may_follow(left: Callable[[], Any], right: Callable[[], Any]) -> Any:
    """Floats seldom tie, so the rest of a tuple is read only if they do."""
    a, b = _priority(left()), _priority(right())
    if a is None or b is None or a == b:
        return not left() < right()
    return not a < b


@staged
def _rise(heap: Any, start: Any, position: Any, item: Any) -> None:
    """Put an item into the hole at `position`, or as far towards `start` as it belongs."""
    while position > start and not _may_follow(lambda: item, partial(heap.at, (position - 1) >> 1)):
        parent = (position - 1) >> 1
        heap.move(position, parent)
        position = parent
    heap.put(position, item)


@staged
def _sink(heap: Any, start: Any, item: Any) -> None:
    """Take the hole at `start` down to a leaf, by the smaller children, and rise from there."""
    position, child, last = start, 2 * start + 1, heap.length - 1
    while child < last:
        # A sum, since a processor could not predict a branch.
        child += _may_follow(partial(heap.at, child), partial(heap.at, child + 1))
        heap.move(position, child)
        position, child = child, 2 * child + 1
    if child == last:
        heap.move(position, child)
        position = child
    _rise(heap, start, position, item)


def heappush(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _rise(heap, 0, heap.length - 1, item)


@staged
def heappop(heap: Any, /) -> Any:
    smallest, last = heap[0], heap.pop()
    if heap.length > 0:
        _sink(heap, heap.length * 0, last)
    return smallest


def heapreplace(heap: Any, item: Any, /) -> Any:
    smallest = heap[0]
    _sink(heap, heap.length * 0, item)
    return smallest


@staged
def heappushpop(heap: Any, item: Any, /) -> Any:
    if heap.length > 0 and heap.at(0) < item:
        return heapreplace(heap, item)
    return item


@staged
def heapify(heap: Any, /) -> None:
    position = heap.length // 2
    while position > 0:
        position -= 1
        _sink(heap, position, heap.at(position))
