"""Objects of a library's classes: tables, models, files, generators of random numbers.

No guard can see into such an object. So each use of it, be that a call, an attribute, an item or an
operator, is made again before each call of the staged function. That is not needed for one that a
pure function has made in the trace, nor for the simple values of pure packages.
"""

from __future__ import annotations

import collections
import enum
import functools
import gc
import operator
import pickle
import types
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from numbers import Number
from typing import Any

import numpy as np

from tigon.core.tensor import ArrayMethods
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import Check, reachable
from tigon.staging.trace.purity import is_ours, is_pure_module
from tigon.staging.trace.recipes import Found, Recipe, RecipeWriter
from tigon.staging.trace.regions import current_region, origin_of
from tigon.staging.trace.user_code import class_attribute, is_library_class, is_users_function
from tigon.staging.values.attributes import guard_attribute
from tigon.staging.values.calling import evaluate
from tigon.staging.values.mutation import allocate_unknown, fresh
from tigon.staging.values.objects import ObjectModel
from tigon.staging.values.operations import items_of
from tigon.staging.values.random_states import OuterGenerator, is_generator
from tigon.staging.values.sentinel import watch_unconverted
from tigon.staging.values.streams import require_in_step
from tigon.staging.values.unconverted import guard_attributes

_CODE = (type, types.ModuleType, enum.Enum, super, np.ufunc, property, staticmethod, classmethod)
# In pure packages, these show the state of something else, or keep some out of sight.
_WINDOWS = (
    *(collections.abc.MappingView, types.MappingProxyType, memoryview, np.ndarray, np.void),
    *(collections.UserDict, collections.UserList, collections.UserString, collections.ChainMap),
    *(weakref.ref, weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet),
    *(*weakref.ProxyTypes, functools._lru_cache_wrapper, np.vectorize),
)


def perform(function: Callable[..., Any], *args: Any) -> None:
    """Call one of Python's own operations for its effect on a library's object."""
    current_region().trace.front_end.resolve_library(function, True)(*args)


def hides_state(kind: type) -> bool:
    """Whether the instances of a library's class may hold more than guards can see."""
    module = kind.__module__
    return issubclass(kind, _WINDOWS) or not (is_pure_module(module) or is_ours(module))


def _is_method(kind: type, name: str) -> bool:
    member = class_attribute(kind, name)
    is_descriptor = hasattr(member, "__get__") and not hasattr(member, "__set__")
    return is_descriptor and (callable(member) or isinstance(member, classmethod))


class LibraryObjectModel(ObjectModel):
    types: tuple[type, ...] = weakref.ProxyTypes
    is_mutable = True

    def matches(self, kind: type) -> bool:
        is_library = is_library_class(kind) and not is_ours(kind.__module__)
        return is_library and not issubclass(kind, _CODE)

    def same_contents(self, a: Any, b: Any) -> bool:
        """Each reader of the prelude makes its own copy of a pure package's value."""
        if a is b or type(a) is not type(b) or hides_state(type(a)):
            return a is b
        try:
            return pickle.dumps(a) == pickle.dumps(b)
        except (pickle.PicklingError, TypeError, AttributeError):
            return False

    def is_opaque(self, value: Any) -> bool:
        origin, kind = origin_of(value), type(value)
        if origin is not Origin.OUTER:
            return origin is Origin.PRELUDE
        return hides_state(kind)

    def check(self, value: Any, may_be_new: bool) -> Check:
        kind = type(value)
        if not (may_be_new or is_generator(value)):  # Each call may bring its own generator.
            return super().check(value, may_be_new)
        return Check(lambda new, _: type(new) is kind, f"any {kind.__name__}")

    def on_source(self, value: Any, source: int) -> None:
        if is_generator(value):
            region = current_region()
            is_from_library = region.heap.origin(value) is Origin.PRELUDE
            region.heap.attach(value, OuterGenerator(is_from_library and region.parent is not None))

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        if type(value) is type(np.sum):  # Its attributes only describe it.
            return ()
        if current_region().heap.origin(value) is Origin.PRELUDE or is_generator(value):
            current_region().trace.sources.pin(value)
        if any(map(is_users_function, gc.get_referents(value))):  # As a `cmp_to_key` has.
            watch_unconverted()
        if isinstance(value, collections.abc.MappingView) and not self.is_opaque(value):
            return [part for part in gc.get_referents(value) if isinstance(part, dict)]
        if isinstance(value, BaseException):
            guard_attribute(value, "args", value.args, exactly=True)
        if names is not None or not isinstance(getattr(value, "__dict__", None), dict):
            return ()
        guard_attributes(value, list(vars(value)), 1)
        return list(vars(value).values())

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe | None:
        """An immutable number, such as a Fraction, may be the same object in every call."""
        is_new = current_region().heap.site(value) is not None
        return Found(lambda *_: value) if is_new and isinstance(value, Number) else None

    def iterable(self, value: Any) -> Any:
        if not self.is_opaque(value):
            return value
        if isinstance(value, Sized):
            return evaluate(list, value)
        return fresh(self._items(evaluate(iter, value), is_shared=isinstance(value, Iterator)))

    def _items(self, iterator: Any, is_shared: bool) -> Iterator[Any]:
        for item in items_of(iterator):
            if is_shared:
                current_region().heap.note_mutation(iterator)
            yield item

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        heap = current_region().heap
        if not _is_method(type(value), name):
            require_in_step([value], f"`{name}`")
        if not self.is_opaque(value) or heap.is_stored(value, name):
            found = super().get_attribute(value, name, to_append)
            return found if heap.site(value) is None else allocate_unknown(found)
        if _is_method(type(value), name) and name not in getattr(value, "__dict__", ()):
            return getattr(value, name)
        return evaluate(getattr, value, name)

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        if self._can_be_done_again(value, new):
            return perform(setattr, value, name, new)
        return super().set_attribute(value, name, new)

    def delete_attribute(self, value: Any, name: str) -> None:
        if self._can_be_done_again(value):
            return perform(delattr, value, name)
        return super().delete_attribute(value, name)

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        if self._can_be_done_again(value, key, new):
            return perform(operator.setitem, value, key, new)
        return super().set_item(value, key, new)

    def delete_item(self, value: Any, key: Any) -> None:
        if self._can_be_done_again(value, key):
            return perform(operator.delitem, value, key)
        return super().delete_item(value, key)

    def _can_be_done_again(self, value: Any, *others: Any) -> bool:
        region = current_region()
        is_stored = any(store.place.owner is value for store in region.heap.stores.values())
        has_tensors = any(isinstance(part, ArrayMethods) for part in reachable(others, 3))
        return self.is_opaque(value) and region.parent is None and not (is_stored or has_tensors)
