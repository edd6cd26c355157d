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
from tigon.staging.trace.regions import active_region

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


@contextmanager
def managed(manager: Any) -> Iterator[Any]:
    """`with manager`, which may swallow the user's errors but none of staging's."""
    swallowed, is_suppress = None, isinstance(manager, suppress)
    with manager as value:
        try:
            with catching(lambda: manager._exceptions) if is_suppress else nullcontext():
                yield value
        except UNCATCHABLE as error:
            swallowed = error
            raise
    if swallowed is not None:
        raise swallowed
