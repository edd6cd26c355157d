"""Reads of Python state from outside the trace. Each becomes a guard."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from tigon.core.tensor import ArrayMethods
from tigon.staging.guards import MISSING
from tigon.staging.libraries import is_library_module
from tigon.staging.patterns import slot_for
from tigon.staging.regions import Trace, active_region


def _as_input(trace: Trace, index: int, value: Any) -> Any:
    """A number that keeps changing is a parameter of the compiled function."""
    if not trace.guards.is_widened(index):
        return value
    if index not in trace.number_inputs:
        slot = slot_for(value)
        assert slot is not None
        trace.number_inputs[index] = trace.root.parameter(slot.type, weak=True)
    return trace.number_inputs[index]


def outer(read: Any, name: str) -> Any:
    """A global, built-in or closure variable, given as `lambda: name`."""
    value, region = read(), active_region()
    if region is None or (read.__closure__ and id(read.__closure__[0]) in region.trace.births):
        return value
    key = id(read.__closure__[0] if read.__closure__ else read.__globals__), name
    index = region.trace.guards.add(key, name, lambda _: read(), value, may_widen=True)
    return _as_input(region.trace, index, value)


def guard_unconverted(function: types.FunctionType, trace: Trace) -> None:
    """Without a function's source, guard all the outer names that its code mentions."""
    namespace, code = function.__globals__, function.__code__
    for name in (name for name in code.co_names if name in namespace):
        read = functools.partial(lambda name, _: namespace.get(name, MISSING), name)
        trace.guards.add((id(namespace), name), name, read, namespace[name])
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        read = functools.partial(lambda cell, _: cell.cell_contents, cell)
        trace.guards.add((id(cell), name), name, read, cell.cell_contents)


def attribute(target: Any, name: str, *default: Any) -> Any:
    """`getattr`."""
    region = active_region()
    if region is None or isinstance(target, ArrayMethods):
        return getattr(target, name, *default)
    trace, defined = region.trace, inspect.getattr_static(type(target), name, None)
    if isinstance(defined, property) and defined.fget is not None and not default:
        return trace.call(defined.fget)(target)
    value = getattr(target, name, MISSING)
    parent = trace.guards.index_of(target)
    if parent is not None and _may_change(target, name, value):
        read: Callable[[Any], Any] = lambda owner: getattr(owner, name, MISSING)  # noqa: E731
        path = f"{trace.guards.sources[parent].name}.{name}"
        index = trace.guards.add((parent, name), path, read, value, parent, may_widen=True)
        value = _as_input(trace, index, value)
    return getattr(target, name, *default) if value is MISSING else value


def _may_change(target: Any, name: str, value: Any) -> bool:
    if isinstance(target, types.ModuleType):
        return not is_library_module(target)
    # A bound method is made anew by each read, and so is an array's `T`.
    is_method = getattr(value, "__self__", None) is target or isinstance(value, types.MethodType)
    return not is_method and (
        getattr(target, name, MISSING) is value or slot_for(value) is not None
    )
