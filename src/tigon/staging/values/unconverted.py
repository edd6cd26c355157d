"""Guards for what the user's code may read when it runs as it is, so that its reads cannot be seen.

Such code is a function without source, a class body, or a function or special method that Python
or a library calls by itself. It is guarded by the names that it mentions, and `sentinel` stops it
if it may do more than read those.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Collection
from functools import partial
from typing import Any

from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.models import model_of
from tigon.staging.trace.regions import Trace, current_region
from tigon.staging.trace.user_code import (
    is_library_class,
    is_library_module,
    is_users_function,
    is_written_by_user,
    peek,
    special_methods,
    with_inner_code,
)
from tigon.staging.values.attributes import guard_attribute
from tigon.staging.values.sentinel import watch_unconverted

_MAX_DEPTH = 3


def guard_unconverted(function: types.FunctionType) -> None:
    """Guard the globals and closure variables that a function mentions, and their attributes."""
    trace = current_region().trace
    if function in trace.guarded_code:
        return
    trace.guarded_code.add(function)
    watch_unconverted()
    namespace, names = function.__globals__, mentioned_names(function)
    roots: dict[str, Any] = {
        name: partial(_read_global, namespace, name)
        for name in names
        if name in namespace and not trace.heap.is_stored(namespace, name)
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if trace.heap.site(cell) is None and not trace.heap.is_stored(cell, name):
            roots[name] = partial(_read_cell, cell)
    for name, read in sorted(roots.items()):
        trace.sources.guard((id(function), name), name, read, value := read(()))
        if is_users_function(value):
            guard_unconverted(value)
        else:
            guard_attributes(value, names)


def guard_special_methods(value: Any) -> None:
    """Python may call these on the object from anywhere, as `sorted` calls `__lt__`."""
    for method in special_methods(type(value)):
        guard_unconverted(method)
        guard_attributes(value, mentioned_names(method))


def mentioned_names(function: types.FunctionType) -> set[str]:
    return {name for code in with_inner_code(function) for name in code.co_names}


def unconverted_code_mentions(trace: Trace, name: str) -> bool:
    return any(name in mentioned_names(function) for function in trace.guarded_code)


def defines_a_class(function: types.FunctionType) -> bool:
    return not all(code.co_flags & inspect.CO_OPTIMIZED for code in with_inner_code(function))


def _read_global(namespace: dict[str, Any], name: str, _: object) -> Any:
    return namespace.get(name, MISSING)


def _read_cell(cell: types.CellType, _: object) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def own_attributes(value: Any) -> set[str]:
    """The names in its `__dict__`, and the slots that the user's classes give it."""
    slots = {
        name
        for name, member in _class_members(type(value)).items()
        if isinstance(member, types.MemberDescriptorType)
    }
    return {*getattr(value, "__dict__", ()), *slots}


def guard_attributes(value: Any, names: Collection[str], depth: int = _MAX_DEPTH) -> set[str]:
    """Guard the attributes that have these names, and theirs in turn.

    Gives the names, with those that the methods and properties among them mention.
    """
    is_library = isinstance(value, types.ModuleType) and is_library_module(value)
    if not depth or is_library or model_of(value).is_constant:
        return set(names)
    heap, inherited = current_region().heap, _class_members(type(value))
    pending, own = sorted(names), own_attributes(value)
    for name in pending:
        code = getattr(inherited.get(name), "fget", inherited.get(name))
        if isinstance(code, types.FunctionType) and is_written_by_user(code):
            guard_unconverted(code)
            pending += sorted(mentioned_names(code).difference(pending))
    for name in pending:
        is_class_data = name in inherited and not hasattr(inherited[name], "__get__")
        if (name in own or is_class_data) and not heap.is_stored(value, name):
            member = peek(value, name, MISSING)
            guard_attribute(value, name, member, exactly=True)
            guard_attributes(member, pending, depth - 1)
    return set(pending)


def _class_members(kind: type) -> dict[str, Any]:
    bases = [base for base in reversed(kind.__mro__) if not is_library_class(base)]
    return {name: member for base in bases for name, member in vars(base).items()}
