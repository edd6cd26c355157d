"""Makes updates of variables atomic with respect to each other.

Whoever reads a variable in order to assign to it holds a claim in between. Readers never wait. All
the variables of one update are claimed at once, so two updates cannot deadlock.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from tigon.core.locks import on_fork

_ALONE = nullcontext()
_released = threading.Condition()
_holders: dict[int, int] = {}
"""The thread that holds each claimed variable, by the variable's `id`."""


class _Claim:
    def __init__(self, variables: Iterable[object]) -> None:
        self._wanted = set(map(id, variables))
        self._taken: set[int] = set()

    def __enter__(self) -> None:
        me = threading.get_ident()
        with _released:
            while not self._is_free(me) and _may_wait(me):
                _released.wait()
            try:
                self._taken = self._wanted.difference(_holders)
                _holders.update(dict.fromkeys(self._taken, me))
            except BaseException:  # Ctrl-C, after which `__exit__` would not be called.
                self.__exit__()
                raise

    def _is_free(self, me: int) -> bool:
        return all(_holders[key] == me for key in self._wanted.intersection(_holders))

    def __exit__(self, *_: object) -> None:
        with _released:
            for key in self._taken:
                _holders.pop(key, None)
            _released.notify_all()


def _may_wait(ident: int) -> bool:
    """A thread that Python did not start runs a callback, maybe of the call that has the claim."""
    threads = threading.enumerate()
    return any(t.ident == ident and not isinstance(t, threading._DummyThread) for t in threads)


def claimed(variables: Iterable[object]) -> AbstractContextManager[None]:
    """A block in which no other thread updates these. They are listed only if there is another."""
    return _ALONE if threading.active_count() == 1 else _Claim(variables)


def _forget_other_threads() -> None:
    global _released
    _released = threading.Condition()
    _holders.clear()


on_fork(after_in_child=_forget_other_threads)
