"""Whether one thread waits for another's work, and so may get something from it."""

from __future__ import annotations

import dis
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any

from tigon.core.authorship import is_internal

_POOLS = ("concurrent.futures._base", "multiprocessing.pool", "joblib.parallel", "queue")
_WAITS = (threading.Thread.join, threading.Condition.wait, threading.Event.wait)
_BUILT_IN_WAITS = frozenset({"sleep", "acquire"})  # These have no frames.
_JOBS = {"Thread._bootstrap_inner": "join", "_WorkItem.run": "result"}
"""The function at the root of a thread's or a future's work, and the method that waits for it."""


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_waiting(thread: object) -> bool:
    """Whether it is blocked, or polls, until another thread has something for it."""
    for frame in _stack(sys._current_frames().get(thread)):  # type: ignore[call-overload]
        module = frame.f_globals.get("__name__")
        if module in _POOLS or any(frame.f_code is wait.__code__ for wait in _WAITS):
            return True
        if module != "threading":
            return _is_in_built_in_wait(frame)
    return False


def _is_in_built_in_wait(frame: FrameType) -> bool:
    code, line = frame.f_code, frame.f_lineno
    if is_internal(code.co_filename) or _BUILT_IN_WAITS.isdisjoint(code.co_names):
        return False
    named = (x for x in dis.get_instructions(code) if x.opcode in dis.hasname)
    return any(x.argval in _BUILT_IN_WAITS and x.positions.lineno == line for x in named)  # type: ignore[union-attr]


def arguments_from_elsewhere() -> list[Any]:
    """What the current call of Tigon was given, but for its caller's literals."""
    entry = None
    for frame in _stack(sys._getframe(1)):
        if entry is not None and not is_internal(frame.f_code.co_filename):
            literals = set(map(id, frame.f_code.co_consts))
            given = inspect.getargvalues(entry)
            names = filter(None, [*given.args, given.varargs, given.keywords])
            return [x for x in map(given.locals.get, names) if id(x) not in literals]
        entry = frame
    return []


def current_job(on_wait: Callable[[object], None]) -> object:
    """The future or the thread that this code runs for. Whoever waits for it calls `on_wait`."""
    for frame in _stack(sys._getframe(1)):
        if (name := _JOBS.get(frame.f_code.co_qualname)) is not None:
            runner = frame.f_locals["self"]
            job = getattr(runner, "future", runner)
            setattr(job, name, partial(_wait, on_wait, getattr(type(job), name), job))
            return job
    return None


def _wait(on_wait: Any, method: Any, job: object, /, *args: Any, **kwargs: Any) -> Any:
    on_wait(job)
    return method(job, *args, **kwargs)
