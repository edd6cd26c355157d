"""Reads of Python state from outside the trace. Each becomes a guard."""

from __future__ import annotations

import inspect
import io
import types
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.tensor import ArrayMethods
from tigon.graph.builder import Symbol
from tigon.staging.trace.guards import CONSTANTS, MISSING
from tigon.staging.trace.patterns import slot_for
from tigon.staging.trace.regions import Trace, active_region
from tigon.staging.trace.user_code import (
    is_library_class,
    is_library_function,
    is_library_module,
    peek,
)
from tigon.staging.values.mutation import will_mutate


def refuse_iterator(value: Any) -> None:
    """There is nothing to do with an iterator from outside but to use it up."""
    # Not by its type: that of a weak proxy has every special method.
    is_iterator = issubclass(value.__class__, Iterator) and not isinstance(value, io.IOBase)
    if is_iterator and is_library_class(type(value)):
        getattr(value, "__tigon_staged__", lambda: None)()  # It may have a better error to raise.
        will_mutate(value, "an iterator is advanced")


def _as_seen(trace: Trace, index: int, value: Any) -> Any:
    """The value, with an input of the compiled function for each number that keeps changing."""
    if index in trace.guards.numbers:
        if index not in trace.number_inputs and (slot := slot_for(value)) is not None:
            trace.number_inputs[index] = trace.root.parameter(slot.type, slot.weak)
        return trace.number_inputs[index]
    items = trace.guards.widenable_items(value)
    if not (trace.guards.numbers and items) or (parts := tree.split(value)) is None:
        return value
    if id(value) not in trace.substitutes:
        trace.substitutes[id(value)] = value, value
        seen = [_as_seen(trace, source, value[item]) for item, source in items.items()]
        if any(new is not old for new, old in zip(seen, parts[1], strict=True)):
            structure = tree.Structure(type(value), parts[0], (tree.LEAF,) * len(seen))
            trace.substitutes[id(value)] = value, structure.build(seen)
    return trace.substitutes[id(value)][1]


def _is_plain_data(value: Any, depth: int = 4) -> bool:
    """Whether `_as_seen` can copy every container in it."""
    if not isinstance(value, list | tuple | dict | deque):
        return True
    parts = tree.split(value)
    return depth > 0 and parts is not None and all(_is_plain_data(x, depth - 1) for x in parts[1])


def _guarded(
    trace: Trace, key: Any, name: str, get: Any, value: Any, parent: int | None, to_append: bool
) -> Any:
    if to_append and type(value) is list and id(value) not in trace.births:
        trace.guards.add((key, "append"), name, lambda owner: get(owner) is value, True, parent)
        trace.append_only[id(value)] = value
        return value
    refuse_iterator(value)
    index = trace.guards.add(key, name, get, value, parent, may_widen=_is_plain_data(value))
    return _as_seen(trace, index, value)


def outer(read: Any, name: str, to_append: bool = False) -> Any:
    """A global, built-in or closure variable, given as `lambda: name`."""
    value, region = read(), active_region()
    if region is None or (read.__closure__ and id(read.__closure__[0]) in region.trace.births):
        return value
    key = id(read.__closure__[0] if read.__closure__ else read.__globals__), name
    if key in region.trace.outer_stores:
        return value
    return _guarded(region.trace, key, name, lambda _: read(), value, None, to_append)


def source_of(trace: Trace, thing: Any, name: str) -> int | None:
    """The source of an object that the trace did not make. One that came unseen is held on to."""
    if id(thing) in trace.births or id(thing) in trace.argument_copies:
        return None
    index = trace.guards.index_of(thing)
    return (
        trace.guards.add(("held", id(thing)), name, lambda _: thing, thing)
        if index is None
        else index
    )


def guard_fields(trace: Trace, function: Any, *fields: str) -> None:
    """Guard what a call takes from the callable itself: defaults, or a partial's arguments."""
    for field in fields:
        value = getattr(function, field)
        if not all(isinstance(leaf, CONSTANTS) for leaf in tree.flatten(value, _is_mutable)[0]):
            name = getattr(function, "__name__", "partial")
            if (parent := source_of(trace, function, name)) is not None:
                read = partial(_read_attribute, field)
                trace.guards.add((parent, field), f"{name}.{field}", read, value, parent)


def _is_mutable(value: Any) -> bool:
    return isinstance(value, list | set) or (isinstance(value, dict) and bool(value))


def _read_attribute(name: str, owner: Any) -> Any:
    return getattr(owner, name, MISSING)


def _read_method(name: str, owner: Any) -> Any:
    return getattr(getattr(owner, name, None), "__func__", MISSING)


def attribute(target: Any, name: str, *default: Any, to_append: bool = False) -> Any:
    """`getattr`."""
    region = active_region()
    if region is not None and (isinstance(target, super) or id(target) in region.trace.births):
        _guard_inherited(region.trace, target, name)
    if (
        region is None
        or isinstance(target, _UNGUARDED)
        or (id(target), name) in region.trace.outer_stores
    ):
        return peek(target, name, *default)
    if getter := _getter(target, name):
        try:
            return region.trace.call(getter.func)(*getter.args)
        except AttributeError:
            if not default:
                raise
            return default[0]
    value = guard_attribute(
        region.trace, target, name, peek(target, name, MISSING), to_append=to_append
    )
    return peek(target, name, *default) if value is MISSING else value


def _getter(target: Any, name: str) -> partial[Any] | None:
    """The call by which a property, or a descriptor of the user's, gives this attribute."""
    instance, owner = (None, target) if isinstance(target, type) else (target, type(target))
    if isinstance(defined := inspect.getattr_static(type(target), name, None), property):
        return defined.fget and partial(defined.fget, target)
    defined = inspect.getattr_static(target, name, None)
    get = getattr(type(defined), "__get__", None)
    is_users = isinstance(get, types.FunctionType) and not is_library_function(get)
    if is_users and any(vars(base).get(name) is defined for base in owner.__mro__):
        return partial(type(defined).__get__, defined, instance, owner)
    return None


_UNGUARDED = (ArrayMethods, np.ndarray, tuple, super, *CONSTANTS)


def _guard_inherited(trace: Trace, target: Any, name: str) -> None:
    """An object that needs no guard may still take an attribute from a class that does."""
    if isinstance(target, super):
        bases = target.__self_class__.__mro__  # type: ignore[attr-defined]
        bases = bases[bases.index(target.__thisclass__) + 1 :]  # type: ignore[attr-defined]
    else:
        bases = () if name in getattr(target, "__dict__", ()) else type(target).__mro__
    holder = next((base for base in bases if name in vars(base)), object)
    is_data = not hasattr(vars(holder).get(name), "__get__")
    if is_data and not is_library_class(holder) and (id(holder), name) not in trace.outer_stores:
        guard_attribute(trace, holder, name, getattr(holder, name), exactly=True)


def guard_attribute(
    trace: Trace, target: Any, name: str, value: Any, exactly: bool = False, to_append: bool = False
) -> Any:
    is_method = isinstance(value, types.MethodType) and value.__self__ is target
    if isinstance(target, types.ModuleType) and is_library_module(target):
        return value
    if is_method and is_library_class(type(target)):
        return value
    # Some attributes are made anew by each read, and no later read would be the same object.
    if not is_method and peek(target, name, MISSING) is not value and slot_for(value) is None:
        return value
    if isinstance(value, Symbol):
        return value  # Its holder must have been made during the trace.
    parent = source_of(trace, target, getattr(target, "__name__", type(target).__name__))
    if parent is None:
        return value
    key, path = (parent, name), f"{trace.guards.sources[parent].name}.{name}"
    if is_method:
        trace.guards.add(key, path, partial(_read_method, name), value.__func__, parent)
    elif exactly:
        trace.guards.add(key, path, partial(_read_attribute, name), value, parent)
    else:
        return _guarded(trace, key, path, partial(_read_attribute, name), value, parent, to_append)
    return value
