"""Errors, and the place in the user's code that they point to."""

from __future__ import annotations

import copy
import linecache
import os
import sys
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# The sampler is written and staged like a user's code, so errors may point into it.
_STAGED_AS_USER_CODE = _PACKAGE + "mcmc" + os.sep
# Packages whose frames lie between the user's code and Tigon's.
_SKIPPED_PACKAGES = ("contextlib", "keras", "keras_tigon")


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


def is_internal(file: str) -> bool:
    return file.startswith(_PACKAGE) and not file.startswith(_STAGED_AS_USER_CODE)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def user_location() -> Location | None:
    """The innermost line on the call stack that is not Tigon's own, nor Keras's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if not is_internal(code.co_filename) and _package_of(frame) not in _SKIPPED_PACKAGES:
            return Location(code.co_filename, frame.f_lineno, code.co_name)
        frame = frame.f_back
    return None


def located(error: BaseException, location: Location | None) -> BaseException:
    """A copy of an error from compiled code, noting the line that the code came from."""
    try:
        fresh = copy.copy(error)
    except TypeError:  # Its constructor does not take its `args`.
        fresh = type(error).__new__(type(error))
    fresh.__dict__ = dict(vars(error))  # With Dask loaded, `copy` shares the dict itself.
    fresh.args = error.args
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


def staging_error(
    problem: str, *, cause: str, fix: str, location: Location | None = None
) -> StagingError:
    """An error in the usual form: the problem, the user's line, the cause, and a fix."""
    location = location or user_location()
    where = [location.excerpt()] if location else []
    return StagingError("\n".join([problem, *where, f"cause: {cause}", f"fix:   {fix}"]))
