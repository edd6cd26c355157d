"""Raises Python's recursion limit for a while."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tigon.core.locks import freed_by_fork

_PYTHON_FRAMES = 8000

_saved_limits: list[int] = []
_limit_lock = freed_by_fork()


@contextmanager
def room_to_recur() -> Iterator[None]:
    """To trace or compile it, each of the user's calls and blocks takes several Python frames."""
    with _limit_lock:
        _saved_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_saved_limits[-1], _PYTHON_FRAMES))
    try:
        yield
    finally:
        with _limit_lock:  # Only the last thread to finish gets the original limit.
            sys.setrecursionlimit(_saved_limits.pop())
