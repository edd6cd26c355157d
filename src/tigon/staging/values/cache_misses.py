"""A cache of the user's that is empty, where tensors decide whether the call asks for it.

To fill it while tracing would run code that plain Python may never come to. So that path ends in
an error. If the compiled code raises it, the cache is filled, and the call starts again.

    if x < 0:                       if x < 0:
        return x * self.table           raise CacheMiss(0)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.staging.trace.prelude import CacheFill, current_prelude
from tigon.staging.trace.recipes import Getter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.values.calling import resolve
from tigon.transforms.effects import has_effects


class CacheMiss(Exception):
    """Its argument is a position in the trace's `cache_fills`."""


def cache_miss(fill: Getter) -> CacheMiss:
    """The error to raise, which is staged like any other. A guard must hold the cache empty.

    `fill` gives the `PreludeCall` that fills it.
    """
    trace = current_region().trace
    trace.cache_fills.append(CacheFill(current_prelude().position, fill))
    trace.bails_out_on.add(CacheMiss)
    trace.sources.guards.have_effects = True  # Only the general path starts a call again.
    return CacheMiss(len(trace.cache_fills) - 1)


def uncached(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Stage a cached function in line, where its cache cannot be used. That must not show."""
    region = current_region()
    mark, start = region.heap.mark(), len(region.nodes)
    result = resolve(function)(*args, **kwargs)
    if region.heap.has_changed_since(mark) or any(map(has_effects, region.nodes[start:])):
        problem = f"`{function.__name__}` has effects, and tensors decide whether it is cached"
        raise run_eagerly(problem, "leave the effects out of it")
    return result
