"""Lists, deques and bytearrays."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from tigon.core.errors import staging_error, user_location
from tigon.core.tensor import ArrayMethods
from tigon.staging.trace.models import Keys
from tigon.staging.trace.places import Entry
from tigon.staging.trace.plan import Remedy, remedied_by
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.values.appends import append
from tigon.staging.values.attributes import AppendOnly, OnTheWay, guard_attribute
from tigon.staging.values.choice import chosen
from tigon.staging.values.containers import SequenceModel
from tigon.staging.values.dynamic.sequences import LIST, DynamicList
from tigon.staging.values.mutation import or_dynamic, will_write
from tigon.staging.values.operations import iterable
from tigon.staging.values.scans import Scan
from tigon.staging.values.staged_lists import StagedList, as_staged_list, stage_list


class DequeModel(SequenceModel):
    types: tuple[type, ...] = (collections.deque,)
    dynamic_types = (list, collections.deque)
    mutators = frozenset(
        """append appendleft clear extend extendleft insert pop popleft remove reverse rotate sort
        __setitem__ __delitem__ __iadd__ __imul__""".split()  # noqa: SIM905
    )

    def on_source(self, value: Any, source: int) -> None:
        super().on_source(value, source)
        if isinstance(value, collections.deque):
            guard_attribute(value, "maxlen", value.maxlen, exactly=True)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        region = current_region()
        is_ordered = not any(outer.kind == "batch" for outer in region.ancestry())
        if name == "append" and is_ordered and region.heap.state(value, OnTheWay) is not None:
            region.heap.attach(value, AppendOnly(user_location()))
            return partial(append, value)
        return super().method(value, name, bound)


class BytearrayModel(DequeModel):
    types = (bytearray,)

    def guarded_items(self, value: Any) -> Iterable[int]:
        return ()


class ListModel(DequeModel):
    """An item is a place, and a list that grows under tensor control becomes a `StagedList`."""

    types = (list,)

    def load(self, value: Any) -> Any:
        return as_staged_list(value)

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]] | None:
        return super().split(value) if as_staged_list(value) is value else None

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        if operation not in (operator.add, operator.mul):
            return super().operate(operation, *operands)
        plan = current_region().trace.strategy.plan
        items, other = operands if isinstance(operands[0], list) else operands[::-1]
        if plan.is_dynamic(tag := plan.tag_here()) and operation is operator.mul:
            (new := DynamicList.new(LIST, tag)).repeat(items, other)
            return new
        with remedied_by(Remedy(dynamic=[tag])):
            return super().operate(operation, *operands)

    def get_item(self, value: Any, key: Any) -> Any:
        if isinstance(key, ArrayMethods) and type(value) is list and value:
            return chosen(value, key)
        return super().get_item(value, key)

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        if type(value) is not list or type(key) is not int:
            return super().set_item(value, key, new)
        if not -len(value) <= key < len(value):
            raise IndexError("list assignment index out of range")
        place = Entry(value, key % len(value), f"[{key!r}]")
        will_write(place, "an item of a list is assigned", place.get)  # Its items have guards.
        return place.set(new)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        region = current_region()
        if type(value) is list and name in ("append", "extend") and _may_stage(value, region):
            return partial(_append if name == "append" else _extend, value, region)
        return super().method(value, name, bound)


def _may_stage(items: list[Any], region: Region) -> bool:
    """Whether the list was made outside the staged constructs that are appending to it."""
    site = region.heap.site(items)
    if site is None or region.heap[items].may_alias:
        return False
    inside = [r.kind for r in region.ancestry() if r not in site.ancestry()]
    is_staged = as_staged_list(items) is not items
    if is_staged or (inside == ["optional loop"] and region.heap.state(site, Scan) is not None):
        return True
    return bool(inside) and all(kind in ("branch", "loop", "recursion") for kind in inside)


def _staged(items: list[Any], region: Region, example: Any) -> StagedList:
    if isinstance(staged := as_staged_list(items), StagedList):
        return staged
    site = region.heap.site(items)
    # A branch or loop that has not been joined yet will come back to the items that it assigned.
    if any(writer is not site and not writer.closed for writer in region.heap[items].writers):
        raise staging_error(
            "a list has items assigned and appended under a tensor condition",
            cause="a list that only grows is staged as an array, which has no places for its items",
            fix="keep the items that you assign in a list of their own",
        )
    if (scan := region.heap.state(site, Scan)) is not None:
        return scan.take_over(items, example)
    return stage_list(items, example, site, StagedList)


def _append(items: list[Any], region: Region, item: Any) -> None:
    with or_dynamic(items):
        _staged(items, region, item).append(item)


def _extend(items: list[Any], region: Region, more: Any) -> None:
    with or_dynamic(items):
        for item in iterable(more):
            _append(items, region, item)
