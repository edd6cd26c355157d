"""The helpers of `contextlib` that call the user's code, which must then run converted."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from tigon.staging.python.handlers import cleaning_up, managed
from tigon.staging.trace.user_code import class_attribute
from tigon.staging.values.calling import resolve
from tigon.staging.values.mutation import fresh, will_mutate
from tigon.staging.values.operations import get_attribute


class ExitStack(contextlib.ExitStack):  # type: ignore[type-arg, unused-ignore]
    """Each manager on it acts as it would in a `with` statement."""

    def enter_context(self, manager: Any) -> Any:
        will_mutate(self, "an ExitStack grows")
        return super().enter_context(managed(manager))

    def callback(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        will_mutate(self, "an ExitStack grows")
        super().callback(lambda: resolve(function)(*args, **kwargs))
        super().enter_context(cleaning_up())
        return function

    def push(self, handler: Any) -> Any:
        will_mutate(self, "an ExitStack grows")
        is_manager = class_attribute(type(handler), "__exit__") is not None
        leave = handler.__exit__ if is_manager else handler
        super().push(lambda *error: resolve(leave)(*error))
        super().enter_context(cleaning_up())
        return handler


@contextlib.contextmanager
def _closing(thing: Any) -> Iterator[Any]:
    try:
        with cleaning_up():
            yield thing
    finally:
        resolve(get_attribute(thing, "close"))()


MANAGERS: dict[Any, Callable[..., Any]] = {
    contextlib.ExitStack: lambda: fresh(ExitStack()),
    contextlib.closing: lambda thing: fresh(_closing(thing)),
}


def call_decorated(wrapper: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that has a context manager as its decorator."""
    closure = inspect.getclosurevars(wrapper).nonlocals
    manager = closure["self"]
    if isinstance(manager, contextlib._GeneratorContextManager):
        make = contextlib.contextmanager(resolve(manager.func))
        manager = fresh(make(*manager.args, **manager.kwds))
    with managed(manager):
        return resolve(closure["func"])(*args, **kwargs)
