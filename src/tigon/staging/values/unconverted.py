"""Guards for what code may read when it runs as it is, so that its reads cannot be seen.

Such code is a function without source, a special method, which Python calls by itself, or a library
function that is given the user's objects.
"""

from __future__ import annotations

import array
import collections
import contextvars
import dataclasses
import inspect
import sys
import types
import weakref
from collections.abc import Callable, Collection
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from tigon.staging.syntax.names import HOOKS
from tigon.staging.trace.guards import CONSTANTS, MISSING
from tigon.staging.trace.regions import Trace, active_region
from tigon.staging.trace.user_code import (
    is_library_class,
    is_library_function,
    is_library_module,
    is_written_by_user,
    peek,
    special_methods,
    watched_classes,
)
from tigon.staging.values.outer_state import guard_attribute

_MAX_DEPTH = 3
_WRAPPERS = (collections.UserDict, collections.UserList, collections.ChainMap)
# How to see what each of these shows of some other state.
_WINDOWS: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys([types.MappingProxyType, weakref.WeakKeyDictionary], dict),
    **dict.fromkeys(map(type, [{}.keys(), {}.values(), {}.items()]), list),
    **dict.fromkeys([array.array, memoryview], bytes),
    contextvars.ContextVar: methodcaller("get", MISSING),
}


def guard_unconverted(function: types.FunctionType, trace: Trace) -> None:
    """Guard all that a function's code might read, by the names that it mentions."""
    if function in trace.guarded_code:
        return
    trace.guarded_code.add(function)
    namespace, names = function.__globals__, _mentioned(function)
    roots: dict[str, Any] = {
        n: partial(_read_global, namespace, n) for n in names if n in namespace
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if id(cell) not in trace.births:
            roots[name] = partial(_read_cell, cell)
    for name, read in sorted(roots.items()):
        trace.guards.add((id(function), name), name, read, value := read(()))
        if isinstance(value, types.FunctionType) and value.__globals__ is namespace:
            guard_unconverted(value, trace)
        else:
            guard_attributes(trace, value, names)


def _with_inner_code(function: types.FunctionType) -> list[types.CodeType]:
    found = [function.__code__]
    for code in found:
        found += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return found


def _mentioned(function: types.FunctionType) -> set[str]:
    return {name for code in _with_inner_code(function) for name in code.co_names}


def unconverted_code_mentions(trace: Trace, name: str) -> bool:
    return any(name in _mentioned(function) for function in trace.guarded_code)


def defines_a_class(function: types.FunctionType) -> bool:
    return not all(code.co_flags & inspect.CO_OPTIMIZED for code in _with_inner_code(function))


def _read_global(namespace: dict[str, Any], name: str, _: object) -> Any:
    return namespace.get(name, MISSING)


def _read_cell(cell: types.CellType, _: object) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def own_attributes(value: Any) -> set[str]:
    members = [item for base in type(value).__mro__ for item in vars(base).items()]
    slots = {name for name, member in members if isinstance(member, types.MemberDescriptorType)}
    return {*getattr(value, "__dict__", ()), *(() if is_library_class(type(value)) else slots)}


def guard_attributes(
    trace: Trace, value: Any, names: Collection[str], depth: int = _MAX_DEPTH
) -> set[str]:
    """Those that have these names, and theirs in turn. Gives the names, with those that the
    methods and properties among them mention."""
    is_library = isinstance(value, types.ModuleType) and is_library_module(value)
    if not depth or is_library or isinstance(value, CONSTANTS):
        return set(names)
    inherited = _class_members(type(value))
    pending, own = sorted(names), own_attributes(value)
    for name in pending:
        code = getattr(inherited.get(name), "fget", inherited.get(name))
        if isinstance(code, types.FunctionType) and is_written_by_user(code):
            guard_unconverted(code, trace)
            pending += sorted(_mentioned(code).difference(pending))
    for name in pending:
        is_class_data = name in inherited and not hasattr(inherited[name], "__get__")
        if (name in own or is_class_data) and (id(value), name) not in trace.outer_stores:
            member = peek(value, name, MISSING)
            guard_attribute(trace, value, name, member, exactly=True)
            guard_attributes(trace, member, pending, depth - 1)
    return set(pending)


def _class_members(kind: type) -> dict[str, Any]:
    bases = [base for base in reversed(kind.__mro__) if not is_library_class(base)]
    return {name: member for base in bases for name, member in vars(base).items()}


def guard_new_object(trace: Trace, index: int, value: Any) -> None:
    """For an object from outside, when it is first seen. `index` is its source."""
    is_bound = isinstance(value, types.BuiltinMethodType | types.MethodWrapperType)
    if is_bound and isinstance(value.__self__, dict | list | set | np.ndarray):
        see: Callable[[Any], Any] | None = attrgetter("__self__")
    else:
        see = _WINDOWS.get(type(value))
    if see is not None:
        trace.guards.add((index, see), trace.guards.sources[index].name, see, see(value), index)
    methods = special_methods(type(value))
    if (methods or isinstance(value, _WRAPPERS)) and hasattr(value, "__dict__"):
        name = f"vars({trace.guards.sources[index].name})"
        trace.guards.add((index, vars), name, vars, vars(value), index)
    for method in methods:
        guard_unconverted(method, trace)
        guard_attributes(trace, value, _mentioned(method))


def guarding_arguments(function: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    """`call`, which stands for a library's `function`, after guards for what that is given."""
    origin = getattr(function, "__globals__", {}).get("__name__") or getattr(
        function, "__module__", None
    )
    if isinstance(function, type) or origin in (None, "builtins"):
        return call  # Some look at their caller's frame.
    is_standard = origin.partition(".")[0].lstrip("_") in sys.stdlib_module_names

    def guarded(*args: Any, **options: Any) -> Any:
        if (region := active_region()) is not None:
            wrapped = getattr(function, "__wrapped__", None)  # As by `contextmanager`.
            _guard_argument(region.trace, (args, options, wrapped), is_standard, _MAX_DEPTH + 2)
        return call(*args, **options)

    return guarded


def _guard_argument(trace: Trace, value: Any, is_standard: bool, depth: int) -> None:
    """Any library may take a dataclass apart. The standard one may also copy or call things."""
    if type(value) in (tuple, list, dict):
        parts = list(value.values() if type(value) is dict else value)
    elif isinstance(value, types.FunctionType):
        is_converted = HOOKS in value.__code__.co_freevars
        if is_standard and not (is_converted or is_library_function(value)):
            guard_unconverted(value, trace)
        return
    elif dataclasses.is_dataclass(type(value)) or (is_standard and is_record(value)):
        names = own_attributes(value)
        guard_attributes(trace, value, names, 1)
        parts = [getattr(value, name, None) for name in sorted(names)]
    else:
        return
    for part in parts if depth else ():
        _guard_argument(trace, part, is_standard, depth - 1)


def is_record(value: Any) -> bool:
    is_users = not is_library_class(type(value)) and not isinstance(value, tuple(watched_classes))
    return is_users or isinstance(value, types.SimpleNamespace)
