"""Python side effects, which happen while tracing and not when the compiled function runs.

A change to an object that the trace made is harmless, or can be staged. Of the others, `stores`
stages assignments, and output and appends are staged here. The rest are refused.
"""

from __future__ import annotations

import collections
import datetime
import io
import os
import random
import sys
import time
import types
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.staging.trace.places import names_in
from tigon.staging.trace.regions import Region, active_region
from tigon.staging.values.staged_lists import StagedList, as_staged_list, stage_list
from tigon.staging.values.text import call_later

IMMUTABLE = (Tensor, int, float, str, bytes, tuple, range, type(None), np.generic)
_CONTAINERS = (list, dict, set, bytearray, collections.deque, np.ndarray)
_WATCHED = (list, dict, set, np.ndarray)
_MUTATORS = {
    *("append", "appendleft", "add", "clear", "discard", "extend", "extendleft", "fill", "insert"),
    *("move_to_end", "pop", "popitem", "popleft", "put", "remove", "resize", "reverse", "rotate"),
    *("setdefault", "sort", "update", "difference_update", "intersection_update"),
    *("symmetric_difference_update", "__setitem__", "__delitem__", "__iadd__", "__ior__"),
}
_STATEFUL = (random.Random, np.random.Generator, np.random.RandomState, io.IOBase, Iterator)
_LOG_LEVELS = ("debug", "info", "warning", "error", "critical", "log")
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_UNREPEATABLE = [
    *[getattr(time, name + suffix) for name in _CLOCKS for suffix in ("", "_ns")],
    *(time.sleep, datetime.datetime.now, datetime.datetime.today, datetime.date.today),
    *(os.urandom, uuid.uuid1, uuid.uuid4, np.random.seed, input, open),
]


class RunEagerly(StagingError):
    """This one call must run as plain Python, as when it keeps variables that it has just made."""


def _references(value: Any) -> int:
    return sys.getrefcount(value)


def _calibrate(value: Any) -> int:
    return _references(value)


_ONLY_REFERENCE = _calibrate([])


def fresh(value: Any) -> Any:
    """Note an object that has just been made."""
    if (region := active_region()) is not None and not isinstance(value, IMMUTABLE):
        region.adopt(value)
    return value


def maybe_fresh(value: Any) -> Any:
    """Note the result of an expression if nothing else refers to it, so that it must be new."""
    is_view = isinstance(value, np.ndarray) and value.base is not None
    return fresh(value) if _references(value) <= _ONLY_REFERENCE and not is_view else value


def own(mention: Any) -> None:
    """Note the variables of a function that functions inside it may assign."""
    for name in names_in(mention):
        fresh(name.owner)


def refusal(region: Region, effect: str, is_ours: bool) -> StagingError:
    if is_ours:
        return staging_error(
            f"{effect} under a tensor condition",
            cause="a staged branch or loop runs once in Python, however often it runs compiled",
            fix="compute the value there, and make this change afterwards",
        )
    error = staging_error(
        f"{effect} inside a staged function",
        cause="the function's Python code runs once, so later calls would not repeat this",
        fix="keep state in a tigon.Variable, draw from tigon.random, or do this outside and pass "
        "the value in or out",
    )
    return RunEagerly(*error.args) if region.trace.made_variables else error


def refuse_entangled(target: Any, effect: str, region: Region) -> None:
    if id(target) in region.trace.entangled:
        raise staging_error(
            f"{effect}, which may be one of several",
            cause="tensors decide which container a name holds here, so staged code holds a copy",
            fix="make a copy of it first, such as `dict(state)`, and change that",
        )


def will_mutate(target: Any, effect: str) -> Any:
    """Allow a change that cannot be undone, if the object belongs to this very region."""
    if (region := active_region()) is not None:
        refuse_entangled(target, effect, region)
        birth = region.trace.births.get(id(target))
        if birth is None or birth.region is not region:
            raise refusal(region, effect, is_ours=birth is not None)
        region.trace.irreversible.append(birth)
    return target


def will_update(value: Any) -> Any:
    """Before `name += ...` and its kin, which change some types in place."""
    if isinstance(value, _CONTAINERS):
        will_mutate(value, f"a {type(value).__name__} is updated in place")
    return value


def checked(function: Any, region: Region) -> Callable[..., Any]:
    """Vet a call of library code, and give what to call in its place."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if (
        isinstance(function, types.BuiltinFunctionType | types.FunctionType)
        and function in _UNREPEATABLE
    ):
        raise refusal(region, f"`{name}` is called", is_ours=False)
    if getattr(function, "__module__", None) == "logging" and name in _LOG_LEVELS:
        return lambda *args, **options: call_later(function, args, options)
    if type(owner) is list and name in _STAGED_METHODS and _may_stage(owner, region):
        return partial(_STAGED_METHODS[name], owner, region)
    is_ordered = not any(outer.kind == "batch" for outer in region.ancestry())
    if name == "append" and id(owner) in region.trace.append_only and is_ordered:
        region.trace.appends = True
        return lambda item: call_later(function, [item], {})
    is_queue = type(owner).__module__ in ("queue", "_queue")  # Slow to import for this alone.
    if (
        is_queue
        or isinstance(owner, _STATEFUL)
        or (isinstance(owner, _CONTAINERS) and name in _MUTATORS)
    ):
        will_mutate(owner, f"`{name}` changes a {type(owner).__name__}")
    if isinstance(function, types.MethodWrapperType) and name in ("__setattr__", "__delattr__"):
        will_mutate(owner, f"`{name}` changes a {type(owner).__name__}")
    if function is np.random.default_rng or function in (random.Random, np.random.RandomState):
        return lambda *seed, **options: function(*_seeded(seed, options, region), **options)
    if _is_foreign_function(function):
        return partial(_watching_arguments, function)
    return function  # type: ignore[no-any-return]


def _is_foreign_function(function: Any) -> bool:
    """Python's built-in functions are left out, as some of them look at their caller's frame."""
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    return not isinstance(function, type) and package not in ("builtins", "tigon")


def _watching_arguments(function: Any, /, *args: Any, **options: Any) -> Any:
    """Notice a library function that changes its argument, as `heappush` or `out=` does."""
    watched = [(x, x.copy()) for x in (*args, *options.values()) if type(x) in _WATCHED]
    result = function(*args, **options)
    for container, before in watched:
        if _contents(container) != _contents(before):
            try:
                will_mutate(container, f"a library function changes a {type(container).__name__}")
            except StagingError:
                _restore(container, before)
                raise
    return result


def _contents(container: Any) -> Any:
    if isinstance(container, np.ndarray):
        return container.tobytes()
    items = [*container, *container.values()] if isinstance(container, dict) else container
    return set(map(id, items)) if isinstance(container, set) else list(map(id, items))


def _restore(container: Any, before: Any) -> None:
    if isinstance(container, dict | set):
        container.clear()
        container.update(before)
    else:
        container[... if isinstance(container, np.ndarray) else slice(None)] = before


def _seeded(seed: tuple[Any, ...], options: dict[str, Any], region: Region) -> tuple[Any, ...]:
    if all(value is None for value in (*seed, *options.values())):
        raise refusal(region, "a generator without a seed is made", is_ours=False)
    return seed


def _may_stage(items: list[Any], region: Region) -> bool:
    birth = region.trace.births.get(id(items))
    if birth is None or id(items) in region.trace.entangled:
        return False
    inside = [r.kind for r in region.ancestry() if r not in birth.region.ancestry()]
    is_staged = as_staged_list(items) is not items
    if is_staged or (inside == ["optional loop"] and birth.region.scan is not None):
        return True
    return bool(inside) and all(kind in ("branch", "loop", "recursion") for kind in inside)


def _staged(items: list[Any], region: Region, example: Any) -> StagedList:
    if isinstance(staged := as_staged_list(items), StagedList):
        return staged
    owner = region.trace.births[id(items)].region
    if owner.scan is not None:
        return owner.scan.take_over(items, example)
    return stage_list(items, example, owner, StagedList)


def _append(items: list[Any], region: Region, item: Any) -> None:
    _staged(items, region, item).append(item)


def _extend(items: list[Any], region: Region, more: Any) -> None:
    for item in more:
        _append(items, region, item)


_STAGED_METHODS: dict[str, Callable[..., None]] = {"append": _append, "extend": _extend}
