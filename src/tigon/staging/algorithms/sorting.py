"""A stable sort, and binary search."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.staging.trace.own_code import staged


@staged
def merge_sort(order: Any, count: Any, precedes: Callable[[Any, Any], Any]) -> Any:
    """Sort the first `count` numbers in `order`, which has room for as many more.

    Runs are merged from one half into the other. Gives where the half with the result starts.
    """
    source, target, width = count * 0, count, count * 0 + 1
    while width < count:
        left = right = middle = end = count * 0
        for position in range(count):
            if position == end:
                left, middle = end, min(end + width, count)
                right, end = middle, min(middle + width, count)
            if left == middle or (
                right < end and precedes(order.at(source + right), order.at(source + left))
            ):
                taken, right = right, right + 1
            else:
                taken, left = left, left + 1
            order.move(target + position, source + taken)
        source, target, width = target, source, 2 * width
    return source


@staged
def bisect(low: Any, high: Any, is_before: Callable[[Any], Any]) -> Any:
    """The first position from `low` at which that does not hold."""
    while low < high:
        middle = (low + high) // 2
        if is_before(middle):
            low = middle + 1
        else:
            high = middle
    return low
