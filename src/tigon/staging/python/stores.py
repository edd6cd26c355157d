"""Assignments to attributes, items, and `global` and `nonlocal` names.

One to an object from outside is undone when the trace ends. Its value becomes a result of the
compiled function, which each call then stores.
"""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from tigon.core import tree
from tigon.graph.builder import Symbol
from tigon.staging.trace.annotations import Annotation
from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.places import UNBOUND, Attribute, Entry, Field, Place, names_in
from tigon.staging.trace.regions import OuterStore, Region, active_region, current_region
from tigon.staging.trace.user_code import is_library_function, peek, watched_classes
from tigon.staging.values import outer_state
from tigon.staging.values.mutation import (
    IMMUTABLE,
    refusal,
    refuse_entangled,
    will_mutate,
    will_update,
)
from tigon.staging.values.staged_lists import StagedList

_PLAIN_SETTERS: tuple[Any, ...] = (
    object.__setattr__,
    types.SimpleNamespace.__setattr__,
    type.__setattr__,
)


def will_write(place: Place, effect: str, read: Callable[[], Any], by_source: bool = True) -> None:
    """`read` gives the place's value as staged code sees it, and guards it."""
    if (region := active_region()) is None:
        return
    refuse_entangled(place.owner, effect, region)
    trace = region.trace
    if id(place.owner) not in trace.births and place.key not in trace.outer_stores:
        source = _source_of_owner(place, effect, region) if by_source else None
        if id(place.owner) not in trace.births:
            restore, seen = place.saved(), read()
            trace.outer_stores[place.key] = OuterStore(place, source, restore)
            place.set(UNBOUND if seen is MISSING else seen)
    region.will_write(place)


def _source_of_owner(place: Place, effect: str, region: Region) -> int | None:
    trace, owner = region.trace, place.owner
    if id(owner) in trace.argument_copies:
        raise refusal(region, effect, is_ours=False)
    for original, copy in trace.substitutes.values():
        if copy is owner:
            return trace.guards.index_of(original)
    is_untouched = not any(store.place.owner is owner for store in trace.outer_stores.values())
    if is_untouched and any(isinstance(leaf, Symbol) for leaf in tree.flatten(owner)[0]):
        trace.root.adopt(owner)  # Library code has made it, during the trace.
    return outer_state.source_of(trace, owner, type(owner).__name__)


def will_rebind(read: Any, name: str) -> Place:
    """Before an assignment to a `nonlocal` or `global` name. `read` is `lambda: name`."""
    place = names_in(read)[0] if read.__closure__ else Entry(read.__globals__, name, name)

    def guarded() -> Any:
        return UNBOUND if place.get() is UNBOUND else outer_state.outer(read, name)

    will_write(place, f"`{name}` is assigned", guarded, by_source=False)
    return place


def rebind(read: Any, name: str, value: Any) -> Any:
    """The walrus, on such a name."""
    will_rebind(read, name).set(value)
    return value


def will_set_attribute(target: Any, name: str) -> Any:
    effect = f"the attribute `{name}` of a {type(target).__name__} is assigned"
    if isinstance(target, Symbol) and isinstance(getattr(Symbol, name, None), Annotation):
        return target  # Its library sees to it that an annotation is never lost unnoticed.
    if isinstance(getattr(type(target), name, None), property):
        return target if active_region() is None else _Properties(target)
    if isinstance(target, tuple(watched_classes)):
        return target  # Its own `__setattr__` stages the assignment.
    if isinstance(target, IMMUTABLE) or type(target).__setattr__ not in _PLAIN_SETTERS:
        return will_mutate(target, effect)
    will_write(
        Attribute(target, name), effect, lambda: outer_state.attribute(target, name, MISSING)
    )
    return target


def will_update_attribute(target: Any, name: str) -> Any:
    holder = will_set_attribute(target, name)
    if holder is target and isinstance(target, tuple(watched_classes)) and name in vars(target):
        # The old value is then read as converted code reads it, so that a counter can widen.
        field = Field(target, name)
        will_write(field, f"`{name}` is updated", lambda: outer_state.attribute(target, name))
    will_update(peek(holder, name))
    return holder


class _Properties:
    """Stands in for an object, so that the code of its properties is converted."""

    def __init__(self, target: Any) -> None:
        object.__setattr__(self, "_tg_target", target)

    def __getattr__(self, name: str) -> Any:
        return outer_state.attribute(self._tg_target, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setter = getattr(type(self._tg_target), name).fset
        if (
            setter is None
            or not isinstance(setter, types.FunctionType)
            or is_library_function(setter)
        ):
            if not isinstance(self._tg_target, tuple(watched_classes)):
                will_mutate(self._tg_target, f"the property `{name}` is assigned")
            setattr(self._tg_target, name, value)
        else:
            current_region().trace.call(setter)(self._tg_target, value)


class Items:
    """Stands in for the container in `container[key] = value` and its kin."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, key: Any) -> Any:
        return will_update(self._container[key])  # Only `container[key] += ...` reads.

    def __setitem__(self, key: Any, value: Any) -> None:
        container = self._container
        effect = f"an item of a {type(container).__name__} is assigned"
        if type(container) is dict or (type(container) is list and type(key) is int):
            index = range(len(container))[key] if type(container) is list else key
            place = Entry(container, index, f"[{key!r}]")
            will_write(place, effect, place.get)  # A container is guarded with its items.
        elif not isinstance(container, (*IMMUTABLE, StagedList)):
            will_mutate(container, effect)
        container[key] = value

    def update(self, *args: Any, **items: Any) -> None:
        for key, value in dict(*args, **items).items():
            self[key] = value

    def __delitem__(self, key: Any) -> None:
        del will_mutate(self._container, "an item is deleted")[key]
