"""List comprehensions and generator expressions, whose lengths may depend on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.staging.control.loops import for_
from tigon.staging.values.calling import resolve
from tigon.staging.values.indexed import Indexed, as_indexed
from tigon.staging.values.mutation import fresh
from tigon.staging.values.operations import iterable
from tigon.staging.values.staged_lists import as_staged_list


def _on_item(function: Callable[..., Any], unpacks: bool) -> Callable[[Any], Any]:
    def unpacking(item: Any) -> Any:
        values, expected = tuple(iterable(item)), function.__code__.co_argcount
        if len(values) != expected:
            raise ValueError(f"cannot unpack {len(values)} values into {expected} names")
        return function(*values)

    return unpacking if unpacks else lambda item: function(as_staged_list(item))


def _of_open_length(items: Any) -> Indexed | None:
    indexed = as_indexed(items)
    return None if indexed is None or isinstance(indexed.length, int | None) else indexed


def each(items: Any, step: Callable[..., Any], unpacks: bool) -> None:
    """One `for` clause. If its length is static it is unrolled, so that the list is a real one."""
    visit = _on_item(step, unpacks)
    if (indexed := _of_open_length(items)) is not None:
        for_(indexed, visit, None, None, None)
    else:
        for item in iterable(items):
            visit(item)


def collect(clauses: Callable[[Callable[[Any], None]], None]) -> Any:
    results: list[Any] = fresh([])
    clauses(lambda item: resolve(results.append)(item))
    return as_staged_list(results)


def generate(items: Any, element: Callable[..., Any], unpacks: bool) -> Any:
    compute = _on_item(element, unpacks)
    if (indexed := as_indexed(items)) is None:
        return fresh(compute(item) for item in iterable(items))
    rest = indexed.take()
    return fresh(Indexed(rest.length, lambda index: compute(rest.item(index))))
