"""`sum`, `min`, `max`, `any` and `all`, as loops that may be staged."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tigon.ops.base.checks import raise_if
from tigon.ops.surface.python_numbers import pythons_error
from tigon.staging.control.branches import if_
from tigon.staging.control.loops import for_
from tigon.staging.python.summing import added, restored
from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import Partial
from tigon.staging.trace.places import UNBOUND
from tigon.staging.values.calling import resolve
from tigon.staging.values.dispatching import without_none
from tigon.staging.values.dynamic.tables import in_any_order
from tigon.staging.values.generators import Pushed
from tigon.staging.values.indexed import as_indexed
from tigon.staging.values.mutation import fresh
from tigon.staging.values.operations import as_test, iterable, load, not_
from tigon.staging.values.operators import binary


def _fold(items: Any, combine: Callable[[Any, Any], Any], total: Any) -> Any:
    """A loop, which may be staged."""

    def step(item: Any) -> None:
        nonlocal total
        total = combine(total, load(item))

    for_(items, step, None, lambda: total, lambda: total)
    return total


def _sum(items: Any, /, start: Any = 0) -> Any:
    items = in_any_order(without_none(load(items)))
    if isinstance(items, range):
        return sum(items, start)
    if not isinstance(items, Pushed) and as_indexed(items) is None:
        items = fresh(list(iterable(items)))
        if all(model_of(item).is_constant for item in (start, *items)):
            return sum(items, start)  # Which may round more exactly than a loop.
    total, lost = start, 0.0

    def step(item: Any) -> None:
        nonlocal total, lost
        total, lost = added(total, lost, load(item))

    for_(items, step, None, lambda: (total, lost), lambda: (total, lost))
    return restored(total, lost)


def _prod(items: Any, /, *, start: Any = 1) -> Any:
    items = load(items)
    if isinstance(items, range):
        return math.prod(items, start=start)
    return _fold(items, partial(binary, "mul"), start)


def _extreme(builtin: Callable[..., Any], replaces: str) -> Any:
    """`replaces` is the comparison by which an item takes the place of the best so far."""

    def extreme(*args: Any, key: Any = None, default: Any = UNBOUND) -> Any:
        def better(best: Any, item: Any) -> Any:
            ranked = item if key is None else resolve(key)(item), item
            return (
                ranked
                if best is None
                else if_(binary(replaces, ranked[0], best[0]), lambda: ranked, lambda: best)
            )

        items = args[0] if len(args) == 1 else args
        best = _fold(in_any_order(items) if key is None else items, better, None)
        best = best if isinstance(best, Partial) else load(best)
        found, best = (best.exists, best.value) if isinstance(best, Partial) else (bool(best), best)
        if default is not UNBOUND:
            return if_(found, lambda: best[1], lambda: default)
        raise_if(not_(found), pythons_error(builtin, ()))
        return best[1]

    return extreme


def _quantifier(decisive: bool) -> Callable[[Any], Any]:
    """`any` if a true item decides, `all` if a false one does."""

    def quantify(items: Any) -> Any:
        found: Any = False

        def step(item: Any) -> None:
            nonlocal found
            found = as_test(item) if decisive else not_(item)

        for_(in_any_order(items), step, lambda: found, lambda: found, lambda: found)
        return found if decisive else not_(found)

    return quantify


FOLDS: dict[Any, Callable[..., Any]] = {
    sum: _sum,
    math.prod: _prod,
    min: _extreme(min, "lt"),
    max: _extreme(max, "gt"),
    any: _quantifier(True),
    all: _quantifier(False),
}
