"""Makes updates of variables atomic with respect to each other.

Whoever reads a variable in order to assign to it holds a claim in between. Readers never wait. All
the variables of one update are claimed at once, so two updates cannot deadlock.

There is no lock, since Ctrl-C could leave one held. A claim joins a list, and stands if no earlier
one there conflicts with it. Otherwise it leaves the list and tries again.
"""

from __future__ import annotations

import _thread
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tigon.core.locks import on_fork

R = TypeVar("R")

_FIRST_PAUSE, _LONGEST_PAUSE = 2e-5, 2e-3  # In seconds.
_claims: dict[weakref.ref[_Claim], None] = {}
"""Oldest first. One whose `__exit__` was interrupted is void once it has been collected."""


class _Claim:
    def __init__(self, variables: Iterable[object]) -> None:
        self._variables, self._thread = set(map(id, variables)), threading.get_ident()

    def __enter__(self) -> None:
        pause = _FIRST_PAUSE
        try:
            _claims[weakref.ref(self)] = None
            while self._has_rival() and _may_wait():
                self.__exit__()
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
                _claims[weakref.ref(self)] = None
        except BaseException:  # Ctrl-C, after which Python does not call `__exit__`.
            self.__exit__()
            raise

    def _has_rival(self) -> bool:
        for entry in _claims.copy():
            if (other := entry()) is self:
                break
            if other is None:
                _claims.pop(entry, None)
            elif other._thread != self._thread and other._variables & self._variables:
                return True
        return False

    def __exit__(self, *_: object) -> None:
        _claims.pop(weakref.ref(self), None)


def _may_wait() -> bool:
    """A thread that Python did not start runs a callback, maybe of the call that has the claim."""
    return not isinstance(threading.current_thread(), threading._DummyThread)


def atomically(
    update: Callable[..., R], variables_of: Callable[..., Iterable[object]], *args: Any
) -> R:
    """`update(*args)`, while no other thread updates `variables_of(*args)`."""
    if not _thread._count():  # `threading.active_count` would take a lock.
        return update(*args)
    with _Claim(variables_of(*args)):
        return update(*args)


on_fork(after_in_child=_claims.clear)
