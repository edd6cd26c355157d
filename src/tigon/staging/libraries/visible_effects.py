"""Stops a library call just before it prints, logs, warns, or changes a file or another process.

Python's audit events announce the changes. That hook cannot be removed, so it is added only when a
trace first needs it. Output is seen by a profile function, which lasts only as long as the call.
"""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

from tigon.staging.trace.user_code import running_imports

_OF_OS = "chdir chmod chown kill link mkdir putenv remove rename rmdir symlink system truncate"
_EVENTS = frozenset(
    {"open", "subprocess.Popen", "socket.connect", "socket.sendto", "os.unsetenv", "os.utime"}
    | {f"os.{name}" for name in _OF_OS.split()}
)
_OUTPUT = {
    ("logging", "callHandlers"),
    ("warnings", "_showwarnmsg"),
    ("_py_warnings", "_showwarnmsg"),
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT

_imports_at_start: ContextVar[int | None] = ContextVar("tigon.read_only", default=None)


class VisibleEffect(BaseException):
    """Says what the call does. An Exception might be taken by the library for its own failure."""


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (at_start := _imports_at_start.get()) is None:
        return
    # An import writes its caches, and would leave a broken module if it were stopped.
    if (event != "open" or args[2] & _WRITING) and running_imports() <= at_start:
        raise VisibleEffect("changes a file or the system")


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)


def _profile(frame: FrameType, event: str, function: Any) -> None:
    if event == "c_call":
        is_output = function is print or (
            function.__name__ == "write" and _is_stream(function.__self__)
        )
    elif event == "call":
        name = frame.f_code.co_name
        is_write = name == "write" and _is_stream(frame.f_locals.get("self"))
        is_output = is_write or (frame.f_globals.get("__name__"), name) in _OUTPUT
    else:
        return
    if is_output and running_imports() <= (_imports_at_start.get() or 0):
        with warnings.catch_warnings():  # Python then forgets that it has given this warning.
            pass
        raise VisibleEffect("prints, logs or warns")


def _is_stream(thing: object) -> bool:
    return thing is sys.stdout or thing is sys.stderr


@contextmanager
def without_visible_effects() -> Iterator[None]:
    _install()
    token, profiler = _imports_at_start.set(running_imports()), sys.getprofile()
    sys.setprofile(_profile)
    try:
        yield
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        if not callable(profiler) and profiler is not None:
            profiler.enable()  # It is a `cProfile.Profile`.
        _imports_at_start.reset(token)
