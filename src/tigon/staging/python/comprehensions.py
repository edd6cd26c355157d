"""Comprehensions and generator expressions, whose lengths may depend on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.staging.control.loops import for_
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.regions import active_region
from tigon.staging.values.calling import resolve
from tigon.staging.values.dispatching import without_none
from tigon.staging.values.generators import Pushed, emit_all, mapped
from tigon.staging.values.indexed import Indexed, as_indexed
from tigon.staging.values.mutation import fresh
from tigon.staging.values.operations import iterable, set_item
from tigon.staging.values.staged_lists import as_staged_list


def _on_item(function: Callable[..., Any], unpacks: bool) -> Callable[[Any], Any]:
    def unpacking(item: Any) -> Any:
        values, expected = tuple(iterable(item)), function.__code__.co_argcount
        if len(values) != expected:
            raise ValueError(f"cannot unpack {len(values)} values into {expected} names")
        return function(*values)

    return unpacking if unpacks else lambda item: function(as_staged_list(item))


def each(items: Any, step: Callable[..., Any], unpacks: bool) -> None:
    """One `for` clause. If its length is static it is unrolled, so that the list is a real one."""
    items = without_none(items)
    visit, indexed, region = _on_item(step, unpacks), as_indexed(items), active_region()
    may_roll = region is not None and region.trace.strategy.plan.is_used
    if isinstance(items, Pushed | Choice):
        for_(items, visit, None, None, None)
    elif indexed is not None and (may_roll or not isinstance(indexed.length, int | None)):
        for_(indexed, visit, None, None, None)
    else:
        for item in iterable(items):
            visit(item)


def each_until(items: Any, step: Callable[..., Any], unpacks: bool) -> Any:
    """The same in a pushed generator, where a step says whether to stop."""
    return emit_all(_on_item(step, unpacks), items)


def collect(clauses: Callable[[Callable[..., None]], None], kind: str) -> Any:
    results: Any = fresh({"list": [], "set": set(), "dict": {}}[kind])
    if kind == "dict":
        clauses(lambda key, value: set_item(results, key, value))
    else:
        clauses(lambda item: resolve(results.append if kind == "list" else results.add)(item))
    return as_staged_list(results)


def filled(kind: str, *items: tuple[Any, ...]) -> Any:
    """A display of a set or a dict, whose keys may depend on tensors."""

    def clauses(add: Callable[..., None]) -> None:
        for item in items:
            add(*item)

    return collect(clauses, kind)


def generate(items: Any, element: Callable[..., Any], unpacks: bool) -> Any:
    compute, items = _on_item(element, unpacks), without_none(items)
    if isinstance(items, Pushed | Choice):
        return mapped(compute, items)
    if (indexed := as_indexed(items)) is None:
        return fresh(compute(item) for item in iterable(items))
    rest = indexed.take()
    return fresh(Indexed(rest.length, lambda index: compute(rest.item(index))))
