"""Finds the layout of a value that is stored in columns, and widens that of the columns to fit."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.staging.arrays.inputs import is_callers
from tigon.staging.arrays.joins import ArrayPattern, ScalarPattern
from tigon.staging.arrays.staged_array import StagedArray, as_kind
from tigon.staging.arrays.storage import OUTER_ROW
from tigon.staging.pools.columns import Columns, trace_again
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import (
    Conflict,
    Fixed,
    Mixed,
    Nest,
    Pattern,
    Slot,
    form_of,
    join,
    linked_slot_for,
)
from tigon.staging.trace.plan import Remedy, with_remedy
from tigon.staging.trace.regions import current_region

HOLDS_OUTER = "holds a copy of something from outside"
"""A fact about some columns. Only plain Python can then return what they hold."""


@dataclass(frozen=True)
class StoredArray(Slot):
    """A small array, which a row holds by value."""

    is_numpy = True
    is_outer: bool = False
    """Whether it may be a copy of one from outside."""

    def slots(self) -> list[Slot]:
        return [ScalarPattern(self.type)]

    def joined(self, other: Slot) -> Slot | None:
        plain = super().joined(other)
        is_outer = self.is_outer or getattr(other, "is_outer", False)
        return StoredArray(plain.type, is_outer=is_outer) if plain and other.is_numpy else plain

    def build(self, tensors: Iterator[Tensor]) -> Any:
        array = StagedArray.of(as_kind(Symbol, next(tensors)), True)
        if self.is_outer:
            array.storages[0].tag = OUTER_ROW
        array.storages[0].escape()
        return array


def _refusal(columns: Columns, problem: str, remedy: Remedy | None = None) -> StagingError:
    error = staging_error(
        f"{columns.label}, which depends on tensors, holds {problem}",
        cause="compiled code keeps its contents in arrays, so they must all have one type",
        fix="keep things of different types in separate containers, or in the fields of a tuple",
    )
    return with_remedy(error, remedy)


def _layout_of(value: Any, columns: Columns) -> Pattern:
    region, model = current_region(), model_of(value)
    plan, origin = region.trace.strategy.plan, region.heap.origin(value)
    if type(value) is Choice:
        return _joined([_layout_of(x, columns) for x in value.options.values()], columns)
    if (own := linked_slot_for(value)) is not None:
        if not isinstance(own, Slot):
            return own
        if own.type.size is None:
            raise _refusal(columns, "an array whose size is known only at run time")
        if not isinstance(own, ArrayPattern):
            return own.without_links()
        model.will_be_copied(value)
        if region.trace.strategy.returns_numpy and is_callers(value):
            plan.facts[columns.name, HOLDS_OUTER] = True
        return StoredArray(own.type, is_outer=is_callers(value))
    if type(value) is MethodType or (origin is Origin.ALLOCATED and model.may_be_split(value)):
        plan.varying.add(type(value))
    tags = model.tags(value)
    if tags and not (model.is_container and model.split(value)):
        raise _refusal(columns, "another container", Remedy(pooled=tags))
    if (parts := model.split(value)) is None:
        if region.heap.site(value) is not None or _is_closure(value) or not model.may_be_chosen:
            raise _refusal(columns, f"a {type(value).__name__} that the staged code has made")
        return Fixed(value)
    model.will_be_copied(value)
    if model.is_mutable:
        region.heap[value].may_alias = True
        if origin is not Origin.ALLOCATED:
            plan.facts[columns.name, HOLDS_OUTER] = True
    children = [_layout_of(child, columns) for child in parts[1]]
    return Nest(model, type(value), parts[0], children, tags=tags)


def _is_closure(value: Any) -> bool:
    """Each trace makes its own, which the next would not know."""
    if type(value) is FunctionType and "<locals>" in value.__qualname__:
        return current_region().heap.source(value) is None
    return callable(value) and not isinstance(value, type) and bool(model_of(value).parts(value))


def _joined(patterns: Sequence[Pattern], columns: Columns) -> Pattern:
    plan = current_region().trace.strategy.plan
    while True:
        try:
            joined = functools.reduce(functools.partial(join, is_nested=True), patterns)
        except Conflict as conflict:
            forms = form_of(conflict.first), form_of(conflict.second)
            if forms[0] and forms[1] and forms[0][0] is forms[1][0]:
                problem = f"both {conflict.first} and {conflict.second}"
                raise _refusal(columns, problem, Remedy(varying=[Mixed])) from None
            if plan.varying.issuperset(conflict.remedy.varying):
                problem = f"both {conflict.first} and {conflict.second}"
                raise _refusal(columns, problem, Remedy(pooled=conflict.remedy.copied)) from None
            plan.varying.update(conflict.remedy.varying)
        else:
            if any(slot.type.size is None for slot in joined.slots()):
                raise _refusal(columns, "arrays of different shapes")
            return joined


def fit(columns: Columns, values: Sequence[Any], is_in_use: bool = False) -> Pattern:
    """The layout, once it covers these values.

    A first layout needs no new trace, unless other code has taken the columns to be absent, as
    `is_in_use` says. A loop that has read them as empty is traced again by itself.
    """
    layouts, old = current_region().trace.strategy.plan.layouts, columns.layout
    found = [_layout_of(value, columns) for value in values]
    new = layouts[columns.name] = _joined(found if old is None else [old, *found], columns)
    if new is not old and (old is not None or is_in_use):
        raise trace_again()
    return new
