"""Which code is the user's, and is converted; and which is a library's, and is traced as it is."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from tigon.core.authorship import is_generated, is_library

F = TypeVar("F", bound=Callable[..., Any])


watched_classes: list[type] = []
"""Those whose attributes a registered library's hooks guard and stage."""

libraries_by_modules: dict[tuple[str, ...], object] = {}
"""Each registered library, under the prefixes of its modules that see open dimensions as None."""

patched_methods: dict[int, Any] = {}
"""While a trace lasts, the original of each patched method, by the `id` of its replacement."""

STAGING = object()
running: ContextVar[object] = ContextVar("tigon.running", default=None)
"""Whose code runs in a trace: a registered library, `STAGING`, or None for anyone else."""


def run_as(who: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function with `running` set."""
    token = running.set(who)
    try:
        return function(*args, **kwargs)
    finally:
        running.reset(token)


def library_of(function: Any) -> object:
    """What `running` is while this function runs."""
    module = getattr(function, "__module__", None) or ""
    found = (each for prefixes, each in libraries_by_modules.items() if module.startswith(prefixes))
    return next(found, None)


def entering(function: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    """`call`, which stands for `function`, made to note that it enters or leaves a library."""
    if not libraries_by_modules or not isinstance(function, FunctionType | MethodType):
        return call
    who = library_of(function)
    return call if who is running.get() else functools.partial(run_as, who, call)


def peek(target: Any, name: str, *default: Any) -> Any:
    """`getattr` for converted code. Staging guards the read, so a library's hooks pass it over."""
    if not libraries_by_modules:
        return getattr(target, name, *default)
    value = run_as(STAGING, getattr, target, name, *default)
    # A guard must hold the method that is there after the trace.
    if isinstance(value, MethodType) and id(value.__func__) in patched_methods:
        return MethodType(patched_methods[id(value.__func__)], value.__self__)
    return patched_methods.get(id(value), value)


def is_library_function(function: FunctionType) -> bool:
    return is_library(function.__code__.co_filename, function.__globals__.get("__name__"))


def is_library_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is not None and is_library_module(module)


_EXPLICIT = {"__init__", "__new__", "__call__", "__post_init__", "__repr__", "__str__", "__hash__"}


def special_methods(kind: type) -> list[FunctionType]:
    """Those that the user has written, such as `__getitem__` or `__add__`."""
    return [
        method
        for base in kind.__mro__
        for name, method in vars(base).items()
        if name.startswith("__")
        and name.endswith("__")
        and name not in _EXPLICIT
        and isinstance(method, FunctionType)
        and is_written_by_user(method)
    ]


def is_written_by_user(method: FunctionType) -> bool:
    return not (is_generated(method.__code__, method.__globals__) or is_library_function(method))


def is_library_module(module: ModuleType) -> bool:
    is_made_by_hand = getattr(module, "__spec__", None) is None
    return not is_made_by_hand and is_library(getattr(module, "__file__", None), module.__name__)


def running_imports() -> int:
    return len(importlib._bootstrap._module_locks)  # type: ignore[attr-defined]


def is_routine(value: Any) -> bool:
    """`inspect.isroutine`, but not for a `partial`, which Python 3.14 counts as one."""
    return inspect.isroutine(value) and not isinstance(value, functools.partial)


def is_users_function(thing: Any) -> bool:
    return isinstance(thing, FunctionType) and not is_library_function(thing)


def with_inner_code(function: FunctionType) -> list[CodeType]:
    found = [function.__code__]
    for code in found:
        found += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return found


def class_attribute(kind: type, name: str, default: Any = None) -> Any:
    """What the class or a base defines under this name, without running any descriptor."""
    for base in kind.__mro__:
        if name in (members := vars(base)):
            return members[name]
    return default


def inherits(kind: type, *names: str) -> bool:
    """Whether the class has these special methods from `object`."""
    return all(class_attribute(kind, name) is vars(object)[name] for name in names)


def users_method(value: Any, name: str) -> FunctionType | None:
    """The special method that Python would call for this object, if the user has written it."""
    method = class_attribute(type(value), name)
    return method if isinstance(method, FunctionType) and is_written_by_user(method) else None


def forwarding(function: F) -> F:
    """Marks a function or a callable class of ours that only hands its arguments to the user's."""
    function._is_forwarding = True  # type: ignore[attr-defined]
    return function


def is_forwarding(function: Any) -> bool:
    holder = function if isinstance(function, FunctionType) else type(function)
    return getattr(holder, "_is_forwarding", False) is True
