"""Whether one thread waits for another's work, and so may get something from it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any

_POOLS = ("concurrent.futures._base", "multiprocessing.pool", "joblib.parallel", "queue")
_JOBS = {"Thread._bootstrap_inner": "join", "_WorkItem.run": "result"}
"""The function at the root of a thread's or a future's work, and the method that waits for it."""


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_waiting(thread: object) -> bool:
    """Whether it is blocked until some thread, future, pool or queue has work for it."""
    for frame in _stack(sys._current_frames().get(thread)):  # type: ignore[call-overload]
        module = frame.f_globals.get("__name__")
        if module in _POOLS or frame.f_code is threading.Thread.join.__code__:
            return True
        if module != "threading":
            break
    return False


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
