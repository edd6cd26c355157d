"""Tigon's own algorithms, which are written in plain Python and staged as the user's code is."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tigon.staging.trace.regions import active_region

F = TypeVar("F", bound=Callable[..., Any])


def staged(function: F) -> F:
    """In a trace, its control flow and operators are converted. What it reads gets no guards."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        region = active_region()
        return (region.trace.front_end.convert_own(function) if region else function)(
            *args, **kwargs
        )

    return cast(F, call)
