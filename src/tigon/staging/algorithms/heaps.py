"""`heapq`. It makes the same comparisons and moves as that module, so ties come out alike."""

from __future__ import annotations

from typing import Any

from tigon.staging.trace.own_code import staged


@staged
def _rise(heap: Any, start: Any, position: Any, item: Any) -> None:
    """Put an item into the hole at `position`, or as far towards `start` as it belongs."""
    while position > start and item < heap.at((position - 1) >> 1):
        parent = (position - 1) >> 1
        heap.move(position, parent)
        position = parent
    heap.put(position, item)


@staged
def _sink(heap: Any, start: Any, item: Any) -> None:
    """Take the hole at `start` down to a leaf, by the smaller children, and rise from there."""
    position, end = start, heap.length
    while 2 * position + 1 < end:
        child = 2 * position + 1
        if child + 1 < end and not heap.at(child) < heap.at(child + 1):
            child += 1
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
