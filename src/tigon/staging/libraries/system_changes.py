"""Stops a library call just before it changes a file, the environment or another process.

Python's audit events announce such changes. The hook cannot be removed, so it is added only when a
trace first needs it.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tigon.staging.trace.user_code import running_imports

_OF_OS = "chdir chmod chown kill link mkdir putenv remove rename rmdir symlink system truncate"
_EVENTS = frozenset(
    {"open", "subprocess.Popen", "socket.connect", "socket.sendto", "os.unsetenv", "os.utime"}
    | {f"os.{name}" for name in _OF_OS.split()}
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT

_imports_at_start: ContextVar[int | None] = ContextVar("tigon.read_only", default=None)


class ChangesSystem(BaseException):
    """Not an Exception, which the library might take for a failure of its own."""


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (at_start := _imports_at_start.get()) is None:
        return
    # An import writes its caches, and would leave a broken module if it were stopped.
    if (event != "open" or args[2] & _WRITING) and running_imports() <= at_start:
        raise ChangesSystem(event)


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)


@contextmanager
def read_only() -> Iterator[None]:
    _install()
    token = _imports_at_start.set(running_imports())
    try:
        yield
    finally:
        _imports_at_start.reset(token)
