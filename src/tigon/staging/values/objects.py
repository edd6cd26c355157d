"""Objects that are known by their identity, and whose attributes are guarded as they are read.

This is the model of classes, modules and Tigon's own objects, and the base of most others.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from types import MethodWrapperType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from tigon.core.dispatch import handled_by
from tigon.staging.arrays.inputs import written_inputs
from tigon.staging.trace.guards import EVERYTHING, MISSING, Source
from tigon.staging.trace.heap import Origin, OuterStore
from tigon.staging.trace.models import Check, Model
from tigon.staging.trace.places import UNBOUND, Attribute, Field
from tigon.staging.trace.prelude import PreludeCall
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.sources import PassedIn
from tigon.staging.trace.user_code import (
    class_attribute,
    is_library_class,
    peek,
    users_method,
    watched_classes,
)
from tigon.staging.values.attributes import (
    guard_attribute,
    guard_inherited,
    library_names,
    name_of,
    read_outer,
)
from tigon.staging.values.cache_misses import cache_miss, uncached
from tigon.staging.values.calling import evaluate, resolve
from tigon.staging.values.mutation import will_mutate, will_write
from tigon.staging.values.sentinel import watch_unconverted
from tigon.staging.values.unconverted import guard_special_methods

_PLAIN_SETTERS: tuple[Any, ...] = (
    object.__setattr__,
    SimpleNamespace.__setattr__,
    ModuleType.__setattr__,
    type.__setattr__,
)


class _MayHaveCached(NamedTuple):
    """The state of a new object whose `cached_property` only some paths have read."""

    name: str


class ObjectModel(Model):
    types: tuple[type, ...] = (object, type, ModuleType)

    def check(self, value: Any, may_be_new: bool) -> Check:
        if type(value) is not ModuleType:
            return super().check(value, may_be_new)
        read, names = library_names(value).items(), vars(value).items()
        return Check(lambda new, _: new is value and read <= names, "the same module")

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        guard_special_methods(value)
        if isinstance(value, type) and not is_library_class(value):
            watch_unconverted()  # A library may call it, or its class methods.
        return self.parts(value)

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe | None:
        if isinstance(value, type) and current_region().heap.site(value) is not None:
            problem = f"the class {value.__name__} is defined and then returned or stored"
            raise run_eagerly(problem, "define it outside the staged function")
        return None

    def truth(self, value: Any) -> Any:
        kind = type(value)
        return not (hasattr(kind, "__bool__") or hasattr(kind, "__len__")) or evaluate(bool, value)

    def length(self, value: Any) -> Any:
        return evaluate(len, value)

    def contains(self, value: Any, item: Any) -> Any:
        return evaluate(operator.contains, value, item)

    def get_item(self, value: Any, key: Any) -> Any:
        return evaluate(operator.getitem, value, key)

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        return evaluate(operation, *operands)

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        region = current_region()
        if region.heap.is_stored(value, name):
            return peek(value, name)
        defined = class_attribute(type(value), name)
        if isinstance(defined, property) and defined.fget is not None:
            return resolve(defined.fget)(value)
        if isinstance(defined, cached_property):
            if name not in vars(value):
                return self._fill_cache(value, name, defined)
            if (owner := region.trace.sources.source_of(value, name_of(value))) is not None:
                # A guard that used `getattr` would fill it again, ahead of its turn.
                path, cached = f"{region.trace.sources.name(owner)}.{name}", vars(value)[name]
                get = partial(_cached, name)
                return read_outer((owner, name), path, get, cached, owner, to_append)
        if users_method(value, "__getattr__") or users_method(value, "__getattribute__"):
            guard_special_methods(value)
        is_own = region.heap.origin(value) in (Origin.ALLOCATED, Origin.ARGUMENT)
        if is_own or isinstance(value, super):
            guard_inherited(value, name)
            return peek(value, name)
        seen = guard_attribute(value, name, peek(value, name, MISSING), to_append=to_append)
        return peek(value, name) if seen is MISSING else seen

    def _fill_cache(self, value: Any, name: str, defined: cached_property[Any]) -> Any:
        """An outer object's cache is filled by plain Python, so that it holds no staged tensor."""
        region = current_region()
        if region.heap.origin(value) in (Origin.ALLOCATED, Origin.ARGUMENT):
            if region.parent is not None and region.heap.site(value) is not region:
                region.heap.attach(value, _MayHaveCached(name))
                return uncached(defined.func, value)
            computed = resolve(defined.func)(value)
            if region.heap.site(value) is region:
                vars(value)[name] = computed
            elif passed := region.heap.state(value, PassedIn):
                get, place = passed.get, Field(value, name)
                source = region.trace.sources.add(
                    Source(name, EVERYTHING, lambda known: get(*known), lambda *_: True, "cached")
                )
                region.heap.stores[place.key] = OuterStore(place, source, place.saved(), True)
                place.set(computed)
            return computed
        if region.heap.stores or region.trace.written_variables() or written_inputs(region.trace):
            problem = f"`{name}` is cached after the function has assigned to something"
            raise run_eagerly(problem, "read it once beforehand")
        if region.may_be_skipped and (owner := _guard_cached(value, name)) is not None:
            raise cache_miss(lambda leaves, found: PreludeCall(getattr, (found[owner], name), {}))
        with handled_by(region.trace.root.outer):
            computed = getattr(value, name)
        return guard_attribute(value, name, computed)

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        self._will_change(value, name, "assigned")
        setattr(value, name, new)

    def delete_attribute(self, value: Any, name: str) -> None:
        self._will_change(value, name, "deleted")
        delattr(value, name)

    def _will_change(self, value: Any, name: str, verb: str) -> None:
        kind, effect = type(value), f"the attribute `{name}` of a {type(value).__name__} is {verb}"
        if isinstance(value, tuple(watched_classes)):
            return  # Its library's own `__setattr__` stages the assignment.
        if (cached := current_region().heap.state(value, _MayHaveCached)) is not None:
            problem = f"{effect}, after a tensor condition may have cached `{cached.name}`"
            raise run_eagerly(problem, "read that before the condition")
        if name in ("__class__", "__dict__"):
            raise run_eagerly(effect, "do that outside the staged function")
        if isinstance(class_attribute(kind, name), property):
            will_mutate(value, f"the property `{name}` is {verb}")
        elif kind.__setattr__ not in _PLAIN_SETTERS:
            will_mutate(value, effect)
        elif isinstance(class_attribute(kind, name), cached_property):
            if current_region().heap.site(value) is not current_region():
                raise run_eagerly(f"the cached `{name}` is {verb}", "do that outside the function")
        elif verb == "assigned" and current_region().parent is None:
            place = Attribute(value, name)
            will_write(place, effect, place.get)  # The old value is lost, and needs no guard.
        else:
            will_write(Attribute(value, name), effect, lambda: self._old_value(value, name))

    def _old_value(self, value: Any, name: str) -> Any:
        try:
            return ObjectModel.get_attribute(self, value, name, False)
        except AttributeError:
            return UNBOUND

    def update(self, operation: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
        if not hasattr(type(value), f"__{operation.__name__}__"):
            return NotImplemented
        return evaluate(operation, value, other)

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        will_mutate(value, f"an item of a {type(value).__name__} is assigned")
        value[key] = new

    def delete_item(self, value: Any, key: Any) -> None:
        will_mutate(value, "an item is deleted")
        del value[key]

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        if isinstance(bound, MethodWrapperType) and name in ("__setattr__", "__delattr__"):
            will_mutate(value, f"`{name}` changes a {type(value).__name__}")
            return bound
        return None


def _cached(name: str, owner: Any) -> Any:
    return vars(owner).get(name, MISSING)


def _guard_cached(owner: Any, name: str) -> int | None:
    """Guard whether the cache is full. Gives the owner's source, unless the trace has made it."""
    sources, label = current_region().trace.sources, f"whether `{name}` is cached"
    if (source := sources.source_of(owner, name_of(owner))) is not None:
        sources.guard(
            (source, label), label, lambda x: name in vars(x), name in vars(owner), source
        )
    return source
