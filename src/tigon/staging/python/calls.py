"""What to call in place of each thing that staged code calls."""

from __future__ import annotations

import functools
import inspect
import itertools
import types
from collections.abc import Callable
from typing import Any

from tigon.autodiff.watching import Watcher
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import ArrayMethods
from tigon.ops.base.shaping import stack
from tigon.staging.control.recursion import call_user_function
from tigon.staging.python import builtins as overloads
from tigon.staging.python.hidden_reads import Globals, inspecting
from tigon.staging.python.stores import Items, will_set_attribute
from tigon.staging.syntax import NoSource, convert
from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.regions import Region, active_region
from tigon.staging.trace.user_code import entering, is_library_function
from tigon.staging.values import mutation, outer_state
from tigon.staging.values.scans import stack_rows
from tigon.staging.values.text import text
from tigon.staging.values.unconverted import defines_a_class, guard_unconverted, guarding_arguments


def _set_attribute(target: Any, name: str, value: Any) -> None:
    setattr(will_set_attribute(target, name), name, value)


def _calling_back(builtin: Callable[..., Any]) -> Callable[..., Any]:
    return lambda f, *args, **options: builtin(f and resolve(f), *args, **options)


def _sorted(items: Any, /, *, key: Any = None, **options: Any) -> list[Any]:
    return sorted(items, key=key and resolve(key), **options)


_OVERLOADS: dict[Any, Callable[..., Any]] = {
    **overloads.OVERLOADS,
    getattr: outer_state.attribute,
    hasattr: lambda target, name: outer_state.attribute(target, name, MISSING) is not MISSING,
    sorted: _sorted,
    setattr: _set_attribute,
    vars: lambda target: outer_state.attribute(target, "__dict__"),
    **{f: _calling_back(f) for f in (map, filter, functools.reduce, itertools.starmap)},
}
_OVERLOADS |= {
    builtin: inspecting(_OVERLOADS.get(builtin, builtin))
    for builtin in (ascii, format, hash, max, min, print, repr, sorted, str)
}
_INSPECTING_METHODS = ("count", "format_map", "index", "remove", "sort")
_FRAME_READERS = (eval, exec, locals)


def resolve(function: Any) -> Callable[..., Any]:
    if (region := active_region()) is None:
        return function  # type: ignore[no-any-return]
    if _sees_identity(function):
        region.trace.sees_identity = True
    if isinstance(function, types.BuiltinFunctionType | type):
        if function in _FRAME_READERS:
            raise staging_error(
                f"`{function.__name__}` is called inside a staged function",
                cause="staging has to see in the source which names a function reads",
                fix="use the names themselves, or look them up in a dict",
            )
        if function in _OVERLOADS:
            return _OVERLOADS[function]
    if function is stack:
        return stack_rows
    if isinstance(function, functools.partial):
        outer_state.guard_fields(region.trace, function, "func", "args", "keywords")
        return functools.partial(resolve(function.func), *function.args, **function.keywords)
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType):
        return functools.partial(_call_unbound, function)
    if isinstance(function, types.BuiltinMethodType):
        if function.__qualname__ == "str.format":
            return inspecting(functools.partial(text, function), function.__self__)
        if function.__qualname__ == "dict.update":
            return Items(function.__self__).update
        if function.__name__ in _INSPECTING_METHODS:
            return inspecting(mutation.checked(function, region), function.__self__)
    if _is_users(function):
        return entering(function, _user_function(function, region))
    if isinstance(function, types.MethodType):
        if function.__func__ is ArrayMethods.item:
            return functools.partial(overloads.item, function.__self__)
        if _is_users(function.__func__):
            return functools.partial(resolve(function.__func__), function.__self__)
    elif type(function) is type and _is_users(inspect.getattr_static(function, "__init__")):
        return functools.partial(_construct, function)
    elif _is_users(method := inspect.getattr_static(type(function), "__call__", None)):
        return functools.partial(resolve(method), function)
    return entering(function, guarding_arguments(function, mutation.checked(function, region)))


def resolve_nullary(function: Any, here: types.FunctionType) -> Callable[..., Any]:
    """`resolve` for a call without arguments. `here` is a lambda beside it, for `globals()`."""
    if function is globals and active_region() is not None:
        return functools.partial(Globals, here.__globals__)
    return resolve(function)


def _call_unbound(method: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As `list.append(items, x)`, which must be vetted as `items.append(x)` is."""
    return resolve(method.__get__(owner, type(owner)))(*args, **kwargs)


def _sees_identity(function: Any) -> bool:
    return function is id or (isinstance(function, type) and issubclass(function, Watcher))


def _is_users(function: Any) -> bool:
    return isinstance(function, types.FunctionType) and not is_library_function(function)


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kind.__new__ is object.__new__:
        instance = mutation.fresh(object.__new__(kind))
    else:
        instance = mutation.maybe_fresh(kind.__new__(kind, *args, **kwargs))
    if isinstance(instance, kind):
        resolve(kind.__init__)(instance, *args, **kwargs)
    return instance


def _user_function(function: types.FunctionType, region: Region) -> Callable[..., Any]:
    outer_state.guard_fields(region.trace, function, "__defaults__", "__kwdefaults__")
    if defines_a_class(function):  # Its body is not converted.
        guard_unconverted(function, region.trace)
    try:
        return functools.partial(call_user_function, function, convert(function))
    except NoSource as reason:
        guard_unconverted(function, region.trace)
        return functools.partial(_call_unconverted, function, str(reason))


def _call_unconverted(function: Any, reason: str, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except StagingError as error:
        error.args = (f"{error}\nnote:  `{function.__name__}` was not converted: {reason}",)
        raise
