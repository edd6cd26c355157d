"""`try` and `with`.

They deal with the errors that tracing meets, as Python's do. For those that compiled code may raise
in their blocks, they make the call bail out to plain Python.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractContextManager,
    _GeneratorContextManager,
    contextmanager,
    nullcontext,
    suppress,
)
from importlib.util import find_spec
from typing import Any, NoReturn

import numpy as np

from tigon.core.errors import StagingError
from tigon.graph.control import call_p
from tigon.graph.ir import Node, with_inner_nodes
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.checks import check_p
from tigon.ops.base.effects import effect_p
from tigon.staging.control.raising import DeadEnd, Raise, refusal_behind
from tigon.staging.control.recursion import Restart
from tigon.staging.trace.models import model_of
from tigon.staging.trace.prelude import current_prelude, falling_back
from tigon.staging.trace.purity import is_ours
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Retrace, active_region, current_region
from tigon.staging.trace.unprintable import names_a_stand_in, needs_the_value
from tigon.staging.trace.user_code import class_attribute, users_method
from tigon.staging.values.cache_misses import CacheMiss
from tigon.staging.values.calling import resolve
from tigon.staging.values.dispatching import for_each_option, has_choice
from tigon.staging.values.operations import load
from tigon.staging.values.sentinel import UnconvertedEffect
from tigon.transforms.effects import has_effects

UNCATCHABLE = (StagingError, DeadEnd, Restart, Retrace, CacheMiss, UnconvertedEffect)
"""These are about staging, and mean nothing to the user's handlers."""


def _possible_error(node: Node) -> type[BaseException] | None:
    """The error that a node may raise, or a base of it."""
    if node.primitive is check_p:
        return type(node.attrs["error"])
    if node.primitive is effect_p:
        action = node.attrs["action"]
        return (
            type(action.error) if isinstance(action, Raise) else getattr(action, "error_type", None)
        )
    if node.primitive is call_p:
        return RecursionError
    if not node.may_raise:
        return None
    if node.primitive.foreign:
        return Exception
    return IndexError if node.primitive in (gather_p, scatter_p) else ValueError


def _flattened(kinds: Any) -> list[type[BaseException]]:
    return [x for kind in kinds for x in _flattened(kind)] if isinstance(kinds, tuple) else [kinds]


@contextmanager
def catching(handled: Callable[[], Any], goes_on: bool = True) -> Iterator[None]:
    """A block with handlers for these errors. Unless it `goes_on`, they only clean up."""
    region = active_region()
    start = len(region.nodes) if region else 0
    try:
        yield
    except ModuleNotFoundError as error:
        if region is not None and error.name:
            label, name = f"whether `{error.name}` can be imported", error.name
            region.trace.sources.guard(label, label, lambda _: _is_missing(name), _is_missing(name))
        raise
    except (TypeError, AttributeError) as error:
        if region is not None and names_a_stand_in(error) and not refusal_behind(error):
            raise needs_the_value() from None
        raise
    finally:
        # A generator may be closed long after the trace.
        if region is not None and region is active_region():
            _bail_out_for(with_inner_nodes(region.nodes[start:]), handled, goes_on)


def _is_missing(module: str) -> bool:
    return sys.modules[module] is None if module in sys.modules else find_spec(module) is None


def _bail_out_for(nodes: list[Node], handled: Callable[[], Any], goes_on: bool) -> None:
    trace = current_region().trace
    possible = [(node, error) for node in nodes if (error := _possible_error(node)) is not None]
    for kind in _flattened(handled()) if possible else ():
        trace.bails_out_on.add(kind)
        for node, error in possible if goes_on else ():
            if error is not RecursionError and (issubclass(error, kind) or issubclass(kind, error)):
                trace.handler = trace.handler or node.location


def caught(kinds: Any) -> Any:
    """The operand of `except`."""
    if has_choice(_flattened(kinds)):
        raise run_eagerly("tensors choose which errors are caught", "test inside the handler")
    return kinds


def raised(error: Any, *cause: Any) -> Any:
    """The operand of `raise`. With a cause, or if tensors choose the error, this raises it."""
    if has_choice((error, *cause)):
        for_each_option(_raise, error, *cause)
    return _raise(error, *cause) if cause else _instance(error)


def _raise(error: Any, *cause: Any) -> NoReturn:
    if cause:
        raise _instance(error) from cause[0]
    raise _instance(error)


def _instance(error: Any) -> Any:
    """Python would call a bare class by itself, unconverted."""
    if isinstance(error, type) and issubclass(error, BaseException):
        error = resolve(error)()
    is_exit = isinstance(error, BaseException) and not isinstance(error, (Exception, *UNCATCHABLE))
    if is_exit and error is not sys.exception() and active_region() is not None:
        problem = f"{type(error).__name__} is raised, which is not an Exception"
        raise run_eagerly(problem, "raise it outside the staged function")
    return error


def cleaning_up() -> AbstractContextManager[None]:
    """A block after which some code runs, also if it fails."""
    return catching(lambda: Exception, goes_on=False)


def _watching(manager: Any) -> AbstractContextManager[None]:
    """What the manager may do about an error in its block."""
    if isinstance(manager, suppress):
        return catching(lambda: manager._exceptions)  # type: ignore[attr-defined]
    is_idle = isinstance(manager, nullcontext | np.errstate) or is_ours(type(manager).__module__)
    # A generator that has been converted sees to its own `try`, and a library's only tidies up.
    return (
        nullcontext() if is_idle or isinstance(manager, _GeneratorContextManager) else cleaning_up()
    )


def _entered(manager: Any) -> Any:
    """A manager that does the same, with the user's methods converted and a library's repeated."""
    region = active_region()
    is_users = any(users_method(manager, name) for name in ("__enter__", "__exit__"))
    if region is None or is_users:
        return _Resolved(manager) if is_users or falling_back() else manager
    return _InPrelude(manager) if model_of(manager).is_opaque(manager) else manager


class _Resolved:
    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def _call(self, name: str, *args: Any) -> Any:
        if (method := class_attribute(type(self._manager), name)) is None:
            kind = type(self._manager).__name__
            raise TypeError(f"{kind!r} object does not support the context manager protocol")
        return load(resolve(method.__get__(self._manager, type(self._manager)))(*args))

    def __enter__(self) -> Any:
        return self._call("__enter__")

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        return self._call("__exit__", kind, error, traceback)


class _InPrelude(_Resolved):
    """A library's block, such as that of a file. The prelude both enters and leaves it."""

    def __enter__(self) -> Any:
        region = self._region = current_region()
        if region.parent is not None:
            raise self._out_of_order("is entered under a tensor condition")
        self._nodes, self._mark = len(region.nodes), region.heap.mark()
        changed = region.trace.sources.first_changed()
        value = super().__enter__()
        if changed is None and (changed := region.trace.sources.first_changed()) is not None:
            self._manager.__exit__(None, None, None)
            current_prelude().retract(None)
            raise self._out_of_order(f"changes `{changed}`")
        return value

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        if isinstance(error, StagingError | Restart | Retrace | UnconvertedEffect):
            return False
        if error is not None:
            raise self._out_of_order("ends with an error")
        region, nodes = self._region, self._region.nodes[self._nodes :]
        is_lock = hasattr(type(self._manager), "acquire")
        has_worked = bool(nodes) or region.heap.has_changed_since(self._mark)
        # A transaction ends in another way after an error. A file is closed either way.
        is_file = isinstance(self._manager, io.IOBase)
        may_fail = not is_file and any(map(_possible_error, with_inner_nodes(nodes)))
        if any(map(has_effects, nodes)) or (is_lock and has_worked) or may_fail:
            raise self._out_of_order("must be around the compiled code")
        return super().__exit__(kind, error, traceback)

    def _out_of_order(self, problem: str) -> StagingError:
        return run_eagerly(
            f"the `with` block of a {type(self._manager).__name__} {problem}",
            "put the block around the call of the staged function",
        )


@contextmanager
def managed(manager: Any) -> Iterator[Any]:
    """`with manager`, which may swallow the user's errors but none of staging's."""
    swallowed = None
    with _entered(manager) as value:
        try:
            with _watching(manager):
                yield value
        except UNCATCHABLE as error:
            swallowed = error
            raise
    if swallowed is not None:
        raise swallowed
