"""Values that exist only on the host: strings, and ragged and sparse tensors.

Compiled code has no type for them, so a staged function that meets one runs as plain Python.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from tigon.core.dispatch import is_staging
from tigon.staging.trace.refusals import RunEagerly, run_eagerly

F = TypeVar("F", bound=Callable[..., Any])
Interceptor = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

interceptor: ContextVar[Interceptor | None] = ContextVar("tigon.tf.interceptor", default=None)
"""Makes each call of a `host_op`, while `Dataset.map` takes those out of its function."""

trial_size: ContextVar[int | None] = ContextVar("tigon.tf.trial_size", default=None)
"""Set while a function runs on made-up values, to find the shapes of its results.

An op then touches no file and parses nothing. It gives this size to each axis that data decides.
"""

_PACKAGES = {
    "PIL": "pillow",
    "farmhash": "pyfarmhash",
    "google_crc32c": "google-crc32c",
    "re2": "google-re2",
}


class HostValue:
    """A tensor of strings, a ragged tensor or a sparse tensor."""

    __slots__ = ()


class NotNumbersError(TypeError, RunEagerly):
    """A host value was taken for a dense tensor of numbers, by an op or by a trace."""


def host_only() -> RunEagerly:
    problem = "a staged function uses strings, files, tables, or ragged or sparse tensors"
    return run_eagerly(problem, "do that outside, or in `Dataset.map`")


def require_host() -> None:
    """Make a staged function that gets here run as plain Python."""
    if is_staging():
        raise host_only()


def as_trial(size: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function with `trial_size` set."""
    token = trial_size.set(size)
    try:
        return function(*args, **kwargs)
    finally:
        trial_size.reset(token)


def host_op(function: F) -> F:
    """Marks an op that runs in Python. It reads, and changes nothing."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (intercept := interceptor.get()) is not None:
            return intercept(function, args, kwargs)
        require_host()
        return function(*args, **kwargs)

    return cast(F, wrapper)


@functools.cache
def from_extra(name: str) -> Any:
    """A module of the extra `data`."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != (root := name.partition(".")[0]):
            raise
        raise ModuleNotFoundError(
            f"this needs a package that is not installed: run `pip install "
            f"{_PACKAGES.get(root, root)}`, or `pip install '.[data]'` in Tigon's source folder "
            "to get all that input pipelines use",
            name=root,
        ) from None
