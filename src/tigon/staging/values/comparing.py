"""How tuples and lists compare their items, where tensors decide that."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.core.tensor import Tensor
from tigon.ops.base.elementwise import where
from tigon.staging.arrays.staged_array import is_staged
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.own_code import staged
from tigon.staging.trace.refusals import bail_out_if
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.user_code import inherits, is_library_class
from tigon.staging.values.identity import may_be_one
from tigon.staging.values.operations import as_test, not_
from tigon.staging.values.operators import binary

_MAX_DEPTH = 6
COMPARISONS = {getattr(operator, name): name for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def depends_on_tensors(value: Any) -> bool:
    """A tensor from outside counts too, since an op on it in a trace is staged."""
    return any(is_staged(x) or type(x) is Tensor for x in reachable(value, _MAX_DEPTH, _data))


def _data(value: Any) -> Sequence[Any]:
    model = model_of(value)
    is_data = model.is_container or not model.may_be_chosen or not is_library_class(type(value))
    return model.parts(value) if is_data else ()


def equal(a: Any, b: Any) -> Any:
    """As a container tests its items."""
    if active_region() is None:
        return a is b or a == b
    return a is b or as_test(binary("eq", a, b))


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple):
        return type(value).__eq__ is tuple.__eq__ and all(map(_is_numeric, value))
    return isinstance(value, int | float | np.number) or (
        isinstance(value, Tensor) and not value.ndim
    )


def compare_items(name: str, left: Sequence[Any], right: Sequence[Any]) -> Any:
    """The first items that differ decide, and else the lengths do."""
    left, right = tuple(left), tuple(right)
    if name == "ne":
        return not_(compare_items("eq", left, right))
    if not (left and right) or (name == "eq" and len(left) != len(right)):
        return getattr(operator, name)(len(left), len(right))
    a, b = left[0], right[0]
    if _is_numeric(left) and _is_numeric(right) and isinstance(a, tuple) == isinstance(b, tuple):
        is_tie, rest = equal(a, b), compare_items(name, left[1:], right[1:])
        decided = name != "eq" and as_test(binary(name, a, b))
        if isinstance(is_tie, bool):
            return rest if is_tie else decided
        if rest is False and name in ("lt", "gt"):
            return decided
        return as_test(where(is_tie, rest, decided))  # Numbers compare without a branch.
    if name != "eq" and may_be_one(a, b) and inherits(type(a), "__eq__", "__lt__", "__gt__"):
        bail_out_if(True, f"a tie is broken by a {type(a).__name__}, which has no order")
        return False
    return _compare_in_turn(name, left, right)


@staged
def _compare_in_turn(name: str, left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
    if equal(left[0], right[0]):
        return compare_items(name, left[1:], right[1:])
    return name != "eq" and as_test(binary(name, left[0], right[0]))
