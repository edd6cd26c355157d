"""The user's functions under `functools.cache` and `lru_cache`."""

from __future__ import annotations

import functools
import gc
import itertools
import types
from collections.abc import Sequence
from typing import Any

from tigon.core.tensor import ArrayMethods
from tigon.staging.arrays.staged_array import is_true_tensor
from tigon.staging.libraries.call_templates import (
    is_stand_in,
    label_of,
    require_no_stores,
    template_of,
)
from tigon.staging.libraries.repeating import repeat
from tigon.staging.libraries.tracing_through import children_of
from tigon.staging.trace.guards import EVERYTHING, Source
from tigon.staging.trace.models import reachable
from tigon.staging.trace.prelude import PreludeCall
from tigon.staging.trace.reach import Reach
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.trace.user_code import is_users_function
from tigon.staging.values.cache_misses import cache_miss, uncached
from tigon.staging.values.functions import is_converted


def _unbound(call: PreludeCall) -> tuple[Any, tuple[Any, ...]]:
    function, args, _ = call
    if type(function) is types.MethodType:
        return function.__func__, (function.__self__, *args)
    return function, tuple(args)


def is_cached_users_function(call: PreludeCall) -> bool:
    wrapper, _ = _unbound(call)
    return type(wrapper) is functools._lru_cache_wrapper and is_users_function(wrapper.__wrapped__)


def call_cached(call: PreludeCall) -> Any:
    """The cache is filled and read by plain Python, so that it never holds a staged tensor."""
    parts = reachable((call.args, call.kwargs), 2, children_of)
    (wrapper, args), region = _unbound(call), current_region()
    if not all(is_stand_in(part) for part in parts if isinstance(part, ArrayMethods)):
        _require_no_state(call, wrapper.__wrapped__, args)
        return uncached(wrapper.__wrapped__, *args, **call.kwargs)
    if is_converted(wrapper.__wrapped__):  # The trace has made this cache, and each call would.
        if region.parent is not None:
            problem = f"{label_of(call)} has a new cache, which a tensor condition may fill"
            raise run_eagerly(problem, "define it outside the staged function")
        return wrapper(*args, **call.kwargs)
    if region.may_be_skipped:
        _require_hit(call, region)
    return repeat(call, is_statement=False, may_use_variables=True)


def _require_no_state(call: PreludeCall, function: Any, args: Sequence[Any]) -> None:
    """Staged in line, it would see a change that an old entry of the cache has not seen."""
    given = (*args, *call.kwargs.values())
    # A new cache has no old entries, and a tensor is a key by its identity.
    if is_converted(function) or any(map(is_true_tensor, given)):
        return
    for place in Reach([function, *given]).places.values():
        if not (callable(value := place.get()) or isinstance(value, types.ModuleType)):
            raise run_eagerly(
                f"{label_of(call)} reads `{place.name}`, and tensors decide what it has cached",
                "pass that as an argument, or leave out the cache",
            )


def _require_hit(call: PreludeCall, region: Region) -> None:
    """The prelude makes the call on every path, so it must not be the one to run the function."""
    require_no_stores(call, region)
    template = template_of(call, region)
    recipe, is_hit = template.recipe, _is_hit(template.call)

    def found(leaves: Sequence[Any], sources: Sequence[Any]) -> PreludeCall:
        return PreludeCall(*recipe.build(iter(()), leaves, sources))

    name = f"whether {label_of(call)} has cached this call"
    get = lambda known: _is_hit(found(*known))  # noqa: E731
    region.trace.sources.add(
        Source(name, EVERYTHING, get, lambda new, _: new is is_hit, str(is_hit))
    )
    if not is_hit:
        raise cache_miss(found)


def _is_hit(call: PreludeCall) -> bool:
    """No public way asks without calling. So this finds the table, and makes the key as it does."""
    wrapper, args = _unbound(call)
    held = gc.get_referents(wrapper)  # Its entries come first, and then its own fields.
    table = next(x for x in reversed(held) if type(x) is dict and x is not vars(wrapper))
    mark = next(x for x in reversed(held) if type(x) is object)
    key = (*args, mark, *itertools.chain(*call.kwargs.items())) if call.kwargs else args
    if wrapper.cache_parameters()["typed"]:
        return (*key, *map(type, (*args, *call.kwargs.values()))) in table
    return (key[0] if len(key) == 1 and type(key[0]) in (int, str) else key) in table
