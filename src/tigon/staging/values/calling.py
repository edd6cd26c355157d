"""Calls that models and operations make, through the layers above them.

Converted code runs in a trace; as plain Python that must not repeat a prelude; or just as plain
Python, when a library keeps one of its functions and calls it later.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.core.dispatch import resolver
from tigon.staging.trace.prelude import PreludeCall, falling_back
from tigon.staging.trace.regions import active_region, current_region


def resolve(function: Any) -> Callable[..., Any]:
    """What to call in place of a function, which is converted if it is the user's."""
    if (region := active_region()) is not None:
        return region.trace.front_end.resolve(function)
    converting = resolver.get()
    return function if converting is None else converting(function)  # type: ignore[no-any-return]


def evaluate(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of Python's own operations, with guards for whatever it looks into."""
    if (region := active_region()) is not None:
        return region.trace.front_end.evaluate(function, *args, **kwargs)
    return unless_done(function, *args, **kwargs)


def library_call(function: Any) -> Callable[..., Any]:
    """For a counterpart, what would be called if there were none."""
    return lambda *args, **kwargs: current_region().trace.front_end.resolve_library(
        function, False
    )(*args, **kwargs)


def unless_done(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make a call in plain Python, or take its outcome from the prelude if that has made it."""
    call, prelude = PreludeCall(function, args, kwargs), falling_back()
    outcome = None if prelude is None else prelude.recall(call)
    return function(*args, **kwargs) if outcome is None else outcome.apply(call)
