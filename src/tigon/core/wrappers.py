"""A base for objects that stand for a function, so that they can be pickled."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any


class FunctionWrapper:
    """It takes the function's name, and is pickled as the call that made it."""

    def __init__(self, f: Callable[..., Any], remake: Callable[..., Any], *arguments: Any) -> None:
        """`remake(f, *arguments)` gives an equal wrapper."""
        functools.update_wrapper(self, f, updated=())  # type: ignore[arg-type]
        self._f, self._remake, self._arguments = f, remake, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        keep_findable(self._f)
        return self._remake, (self._f, *self._arguments)


def keep_findable(f: Any) -> None:
    """Pickle finds a function by its name, which a decorator has given to the wrapper.

    The function is then called `name.__wrapped__`, which every process can look up.
    """
    *_, innermost = _layers(f)
    if not isinstance(innermost, FunctionType):
        return
    named: Any = sys.modules.get(innermost.__module__)
    for part in innermost.__qualname__.split("."):
        named = getattr(named, part, None)
    *wrappers, found = _layers(named)
    if found is innermost:
        innermost.__qualname__ += ".__wrapped__" * len(wrappers)


def _layers(f: Any) -> Iterator[Any]:
    yield f
    if "__wrapped__" in getattr(f, "__dict__", ()):
        yield from _layers(f.__wrapped__)
