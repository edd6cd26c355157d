"""`try` and `with`. They act while a function is traced, so they may not catch what comes later."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from tigon.core.errors import StagingError, staging_error
from tigon.graph.ir import Node, reachable
from tigon.ops.base.checks import check_p
from tigon.ops.base.effects import effect_p
from tigon.staging.control.raising import DeadEnd, Raise
from tigon.staging.control.recursion import Restart
from tigon.staging.trace.models import model_of
from tigon.staging.trace.prelude import falling_back
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.trace.user_code import class_attribute, users_method
from tigon.staging.values.calling import resolve
from tigon.staging.values.operations import load
from tigon.transforms.effects import has_effects

UNCATCHABLE = (StagingError, DeadEnd, Restart)
"""These are about staging, and mean nothing to the user's handlers."""


def _possible_error(node: Node) -> type[BaseException] | None:
    if node.primitive is check_p:
        return type(node.attrs["error"])
    if node.primitive is effect_p:
        action = node.attrs["action"]
        return type(action.error) if isinstance(action, Raise) else None
    return IndexError if node.may_raise else None


@contextmanager
def catching(handled: Callable[[], Any]) -> Iterator[None]:
    """The body of a `try` or a `suppress`. Its handlers are gone when the compiled code runs."""
    region = active_region()
    start = len(region.nodes) if region else 0
    try:
        yield
    finally:
        nodes = region.nodes[start:] if region else []
        nodes += [n for f in reachable([f for n in nodes for f in n.functions]) for n in f.nodes]
        for node in nodes:
            # The user's own op may raise anything.
            error = Exception if node.primitive.foreign else _possible_error(node)
            if error is not None and (node.primitive.foreign or issubclass(error, handled())):
                raise staging_error(
                    f"this code would have to catch {error.__name__} from compiled code",
                    cause="whether this line raises depends on the values of tensors",
                    fix="test for the condition with `if`, or catch outside the staged function",
                    location=node.location,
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
        return super().__enter__()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        if isinstance(error, StagingError | Restart):
            return False
        if error is not None:
            raise self._out_of_order("ends with an error")
        region, nodes = self._region, self._region.nodes[self._nodes :]
        is_lock = hasattr(type(self._manager), "acquire")
        has_worked = bool(nodes) or region.heap.has_changed_since(self._mark)
        if any(map(has_effects, nodes)) or (is_lock and has_worked):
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
    swallowed, is_suppress = None, isinstance(manager, suppress)
    with _entered(manager) as value:
        try:
            with catching(lambda: manager._exceptions) if is_suppress else nullcontext():
                yield value
        except UNCATCHABLE as error:
            swallowed = error
            raise
    if swallowed is not None:
        raise swallowed
