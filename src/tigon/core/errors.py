"""Errors, and the place in the user's code that they point to."""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
from collections.abc import Hashable
from types import FrameType, TracebackType
from typing import Any, NamedTuple

from tigon.core.authorship import is_internal, is_users_frame

_internal_files: set[str] = set()


class Location(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    def excerpt(self) -> str:
        source = linecache.getline(self.file, self.line).rstrip()
        pointer = f"  --> {self.file}:{self.line}, in {self.function}"
        return f"{pointer}\n{self.line} | {source}" if source else pointer


def user_location() -> Location | None:
    """The innermost line on the call stack that is the user's, or else that is not Tigon's."""
    frame: FrameType | None = sys._getframe(1)
    fallback = None
    while frame is not None:
        # Tracing asks for every op, and most frames are ours.
        if (file := frame.f_code.co_filename) not in _internal_files:
            if is_users_frame(frame):
                break
            if is_internal(file):
                _internal_files.add(file)
            else:
                fallback = fallback or frame
        frame = frame.f_back
    frame = frame or fallback
    return frame and Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def caller_location(level: int) -> Location | None:
    """The user's line so many calls up the stack, counting as `warnings.warn` does.

    The blocks of a converted function have frames of their own, with the function's name.
    """
    frame: FrameType | None = sys._getframe(1)
    found: list[Location] = []
    while frame is not None and len(found) < max(level, 1):
        here = Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        is_block = bool(found) and (here.file, here.function) == (
            found[-1].file,
            found[-1].function,
        )
        if is_users_frame(frame) and not is_block:
            found.append(here)
        frame = frame.f_back
    return found[-1] if found else None


def location_of(error: BaseException) -> Location | None:
    """The innermost line of the user's that an error has passed, or else the current one."""
    found: TracebackType | None = None
    entry = error.__traceback__
    while entry is not None:
        if is_users_frame(entry.tb_frame):
            found = entry
        entry = entry.tb_next
    if found is None:
        return user_location()
    code = found.tb_frame.f_code
    return Location(code.co_filename, found.tb_lineno, code.co_name)


def located(error: BaseException, location: Location | None) -> BaseException:
    """A copy of an error from compiled code, noting the line that the code came from."""
    # `copy.copy` would run the user's `__init__` again, which may print or want other arguments.
    base: Any = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    args = base.__reduce__(error)[1]
    fresh: BaseException = base.__new__(type(error), *args)
    with contextlib.suppress(TypeError):  # A UnicodeError whose `args` have been replaced.
        base.__init__(fresh, *args)
    fresh.__dict__ = dict(vars(error))
    fresh.args = error.args
    state = object.__getstate__(error)  # A pair, if its class has slots as `AxisError` does.
    for name, value in state[1].items() if isinstance(state, tuple) else ():
        object.__setattr__(fresh, name, value)
    if location is not None:
        fresh.__notes__ = [*getattr(error, "__notes__", ()), location.excerpt()]
    return fresh


def name_member(error: BaseException, index: int) -> None:
    """Say which member of a batch raised this. The user's own errors keep their arguments."""
    if type(error) is RecursionError:
        error.args = (f"{error}, in member {index} of the batch",)
    else:
        error.add_note(f"in member {index} of the batch")


class StagingError(Exception):
    """A function cannot be staged so that it gives the eager answer."""

    needed: Any = None
    """While a trace lasts: the staged tensor whose values Python needed, if that is the cause."""
    inputs: frozenset[Hashable] = frozenset()
    """After it: the names of the inputs from which that tensor was computed."""


def staging_error(
    problem: str, *, cause: str, fix: str, location: Location | None = None
) -> StagingError:
    """An error in the usual form: the problem, the user's line, the cause, and a fix."""
    location = location or user_location()
    where = [location.excerpt()] if location else []
    return StagingError("\n".join([problem, *where, f"cause: {cause}", f"fix:   {fix}"]))
