"""All that converted code calls, as `_tg_.<name>`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tigon.core.errors import StagingError
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.staging.branches import and_, as_test, if_, load, not_, or_
from tigon.staging.calls import resolve
from tigon.staging.lists import as_staged_list
from tigon.staging.loops import for_, while_
from tigon.staging.mutation import fresh, maybe_fresh, own, will_update
from tigon.staging.outer_state import attribute, outer
from tigon.staging.places import UNUSED, names_in
from tigon.staging.raising import DeadEnd, catching
from tigon.staging.recursion import Restart
from tigon.staging.regions import active_region
from tigon.staging.sequences import as_indexed
from tigon.staging.stores import Items, will_rebind, will_set_attribute, will_update_attribute
from tigon.staging.text import f_string

__all__ = [
    "UNCATCHABLE",
    "UNUSED",
    "Items",
    "and_",
    "as_test",
    "attribute",
    "bind",
    "catching",
    "collect",
    "compare",
    "f_string",
    "for_",
    "fresh",
    "if_",
    "load",
    "maybe_fresh",
    "not_",
    "or_",
    "outer",
    "own",
    "resolve",
    "while_",
    "will_rebind",
    "will_set_attribute",
    "will_update",
    "will_update_attribute",
]

UNCATCHABLE = (StagingError, DeadEnd, Restart)
"""These are about staging, and mean nothing to the user's handlers."""


def bind(mention: Any, value: Any) -> Any:
    """The walrus, which must work from inside the lambdas that conversion adds."""
    names_in(mention)[0].set(value)
    return value


def _contains(item: Any, container: Any) -> Any:
    is_listed = type(container) in (list, tuple) or (
        isinstance(item, Tensor) and item.weak and type(container) in (set, frozenset, dict)
    )
    if active_region() is None or not (is_listed and isinstance(item, ArrayMethods)):
        return item in container
    return resolve(any)(fresh(item is other or item == other for other in container))


def _is(a: Any, b: Any) -> Any:
    for staged, other in ((a, b), (b, a)):
        if isinstance(staged, Tensor) and staged.weak and isinstance(other, bool):
            return staged == other if staged.dtype.kind == "b" else False
    return a is b


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name.lower()) for name in ("Eq", "Lt", "Gt")},
    "NotEq": operator.ne,
    "LtE": operator.le,
    "GtE": operator.ge,
    "Is": _is,
    "IsNot": lambda a, b: not_(_is(a, b)),
    "In": _contains,
    "NotIn": lambda a, b: not_(_contains(a, b)),
}


def compare(left: Any, assigned: Any, *links: tuple[str, Callable[[], Any]]) -> Any:
    """`left < a <= b ...`, where each link is an operator and its right operand."""
    (name, operand), *rest = links
    right = operand()
    result = _COMPARISONS[name](left, right)
    return and_(result, lambda: compare(right, assigned, *rest), assigned) if rest else result


def collect(iterable: Any, element: Any, condition: Any, unpacks: bool) -> Any:
    """A list comprehension with one `for`."""
    results: list[Any] = fresh([])

    def step(item: Any) -> None:
        args = tuple(item) if unpacks else (item,)

        def add() -> None:
            value = element(*args)
            resolve(results.append)(value)

        if_(condition is None or condition(*args), add, None)

    indexed = as_indexed(iterable)
    if indexed is None or isinstance(indexed.length, int):
        for item in iterable:
            step(item)
    else:
        for_(indexed, step, None, None, None)
    return as_staged_list(results)
