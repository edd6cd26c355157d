"""The user's code that output runs: a stream, a handler, a formatter, or an object's `__repr__`.

Compiled code runs it after the guards have read Python's state, and before anything is committed.
So the two must not share state, or the call runs as plain Python.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from tigon.staging.trace.models import model_of
from tigon.staging.trace.places import Place
from tigon.staging.trace.reach import LibraryReach, Reach
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Trace, current_region
from tigon.staging.trace.user_code import is_library_class, is_users_function

_OF_SINKS = ("write", "flush", "emit", "handle", "filter", "format", "formatMessage", "process")


class Sink(NamedTuple):
    """The state of an object that takes output."""


def sinks_of_log(method: Any) -> Iterator[Any]:
    import logging  # Slow to import, and loaded by now.

    logger = getattr(method, "__self__", logging.root)
    while isinstance(logger, logging.LoggerAdapter):
        yield logger
        logger = logger.logger
    while isinstance(logger, logging.Logger):
        yield from (logger, *logger.filters)
        for handler in logger.handlers:
            yield from (handler, handler.formatter, getattr(handler, "stream", None))
            yield from handler.filters
        logger = logger.propagate and logger.parent


def note_sinks(sinks: Iterable[Any]) -> None:
    heap = current_region().heap
    if heap.is_stored(sys, "stdout") or heap.is_stored(sys, "stderr"):
        problem = "output follows an assignment to `sys.stdout` or `sys.stderr`"
        raise run_eagerly(problem, "make the assignment outside the staged function")
    for sink in sinks:
        heap.attach(sink, Sink())


def require_unassigned(shown: Iterable[Any]) -> None:
    """For the values that compiled code will turn into text."""
    heap = current_region().heap
    objects = [x for x in shown if not is_library_class(type(x)) and model_of(x).is_mutable]
    stored = heap.stored_places() if objects else ()
    if stored and (place := Reach(objects, ("__repr__", "__str__")).first_among(stored)):
        problem = f"an object is printed or logged after `{place.name}` has been assigned"
        raise run_eagerly(problem, "pass its text, as `str` gives it")


def require_unshared(trace: Trace) -> None:
    """Once the whole function has been traced."""
    sinks, stored = [sink for sink, _ in trace.heap.all_with(Sink)], trace.heap.stored_places()
    if sinks and stored and (assigned := LibraryReach(sinks).first_among(stored)):
        raise _shared(assigned)
    users = [sink for sink in sinks if is_users_function(sink) or not is_library_class(type(sink))]
    for place in Reach(users, _OF_SINKS).places.values():
        is_code = callable(value := place.get()) or isinstance(value, ModuleType)
        if trace.sources.has_read(place.owner, place.name) and not is_code:
            raise _shared(place)


def _shared(place: Place) -> Exception:
    return run_eagerly(
        f"`{place.name}` is used by the function, and by a stream or a log handler",
        "print or log outside the staged function",
    )
