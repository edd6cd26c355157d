"""Spares Python's garbage collector the many long-lived objects that compiling makes."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 100_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """For importing, tracing and the passes, in which collections can take half the time."""
    usual, *older = gc.get_threshold()
    is_outermost = 0 < usual < _ALLOCATIONS
    if is_outermost:
        gc.set_threshold(_ALLOCATIONS, *older)
    try:
        yield
    finally:
        if is_outermost:
            gc.set_threshold(usual, *older)
