"""Guards for the attributes and names that staged code reads of objects from outside."""

from __future__ import annotations

import copy
import enum
import itertools
import operator
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import _lru_cache_wrapper, partial
from typing import Any, NamedTuple

from tigon.core.errors import Location
from tigon.staging.arrays.staged_array import is_staged
from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.purity import is_ours, is_pure
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.trace.sources import PassedIn
from tigon.staging.trace.user_code import class_attribute, is_library_class, is_library_module, peek


class OnTheWay(NamedTuple):
    """The state of an outer list or dict that is guarded by its identity alone.

    It is named just to append to it, or to one of its items.
    """

    name: str


class AppendOnly(NamedTuple):
    """The state of such a list that is appended to."""

    location: Location | None


_APPENDABLE = (list, deque, dict, OrderedDict, defaultdict)


def name_of(thing: Any) -> str:
    """For messages. An instance is not asked, since its `__getattr__` may do anything."""
    if type(thing) is _lru_cache_wrapper:
        thing = thing.__wrapped__
    is_named = issubclass(type(thing), type | types.ModuleType | types.FunctionType)
    return (thing if is_named else type(thing)).__name__


def read_outer(
    key: Hashable,
    name: str,
    get: Callable[[Any], Any],
    value: Any,
    parent: int | None = None,
    to_append: bool = False,
) -> Any:
    """Guard a value from outside, and give it as converted code sees it."""
    region = current_region()
    sources = region.trace.sources
    to_append = to_append and name not in region.trace.strategy.plan.adopted
    if to_append and type(value) in _APPENDABLE and region.heap.site(value) is None:
        sources.guard((key, "append"), name, lambda owner: get(owner) is value, True, parent)
        region.heap.attach(value, OnTheWay(name))
        return value
    if model_of(value).is_mutable and region.heap.origin(value) is Origin.OUTER:
        flattened = region.trace.front_end.read_flattened(name, get, value, parent)
        if flattened is not NotImplemented:
            return flattened
        region.heap[value].name = name
    return sources.read(key, name, get, value, parent)


def _read_attribute(name: str, owner: Any) -> Any:
    return getattr(owner, name, MISSING)


def _read_method(name: str, owner: Any) -> Any:
    return getattr(getattr(owner, name, None), "__func__", MISSING)


class LibraryNames(NamedTuple):
    """The state of a module: those of its pure functions and constants that have been read.

    Only a patch changes them, so the module's own guard checks them all in one go.
    """

    read: dict[str, Any]


def library_names(module: types.ModuleType) -> dict[str, Any]:
    heap = current_region().heap
    return (heap.state(module, LibraryNames) or heap.attach(module, LibraryNames({}))).read


def _guard_part_of_library(module: types.ModuleType, name: str, value: Any) -> bool:
    """Says whether it is such a part, as `np.pi` is. `sys.argv` and `np.load` are not."""
    if not is_library_module(module):
        return False
    if is_ours(module.__name__):
        return True
    if not (isinstance(value, types.ModuleType) or is_pure(value, module.__name__)):
        return False
    if vars(module).get(name, MISSING) is value:
        current_region().trace.sources.source_of(module, module.__name__)
        library_names(module)[name] = value
    return True


def guard_attribute(
    target: Any, name: str, value: Any, exactly: bool = False, to_append: bool = False
) -> Any:
    """Give the value of `target.name` as converted code sees it. `exactly` rules out widening."""
    sources = current_region().trace.sources
    is_method = type(value) is types.MethodType and value.__self__ is target
    if isinstance(target, types.ModuleType) and _guard_part_of_library(target, name, value):
        return value
    if is_method and is_library_class(type(target)):
        return value
    # Some attributes are made anew by each read, and no later read would be the same object.
    if not is_method and peek(target, name, MISSING) is not value and not _is_data(value):
        return value
    if is_staged(value):
        return value  # Its holder must have been made during the trace.
    if (parent := sources.source_of(target, name_of(target))) is None:
        return value
    key, path = (parent, name), f"{sources.name(parent)}.{name}"
    if is_method:
        sources.guard(key, path, partial(_read_method, name), value.__func__, parent)
    elif exactly:
        sources.guard(key, path, partial(_read_attribute, name), value, parent)
    else:
        return read_outer(key, path, partial(_read_attribute, name), value, parent, to_append)
    return value


def _is_data(value: Any) -> bool:
    """Whether a guard goes by what it holds, and not by its identity."""
    models = [(model_of(part), part) for part in reachable(value, 2)]
    return all(
        not is_staged(part) and (model.is_container or model.as_tensor(part) is not None)
        for model, part in models
    )


def guard_inherited(target: Any, name: str) -> None:
    """An object that needs no guard may still take an attribute from a class that does."""
    if isinstance(target, super):
        bases = target.__self_class__.__mro__  # type: ignore[attr-defined]
        bases = bases[bases.index(target.__thisclass__) + 1 :]  # type: ignore[attr-defined]
    elif isinstance(target, type):
        bases = target.__mro__
    else:
        bases = () if name in getattr(target, "__dict__", ()) else type(target).__mro__
    holder = next((base for base in bases if name in vars(base)), object)
    _guard_absent(bases[: bases.index(holder)] if holder in bases else bases, name)
    if is_library_class(holder) or current_region().heap.is_stored(holder, name):
        return
    member = vars(holder)[name]
    if isinstance(member, types.FunctionType) or not hasattr(member, "__get__"):
        guard_attribute(holder, name, getattr(holder, name), exactly=True)


def guard_definition(kind: type, code: Any) -> None:
    """For a special method or a property's function, which Python takes from the class itself."""
    region = active_region()
    if region is None or region.heap.site(kind) is not None:
        return
    for base in itertools.filterfalse(is_library_class, kind.__mro__):
        for name, member in vars(base).items():
            accessors = (member.fget, member.fset) if type(member) is property else (member,)
            if any(each is code for each in accessors) and not region.heap.is_stored(base, name):
                get, label = partial(_definition, kind, name), f"{kind.__name__}.{name}"
                region.trace.sources.guard((id(kind), name, "code"), label, get, get(()))


def _definition(kind: type, name: str, _: object) -> Any:
    return class_attribute(kind, name)


def _guard_absent(classes: Sequence[type], name: str) -> None:
    """A class may get an attribute later, which then hides that of its base."""
    trace = current_region().trace
    for kind in classes:
        is_outer = trace.heap.site(kind) is None and not trace.heap.is_stored(kind, name)
        if is_outer and not is_library_class(kind):
            label = f"whether {kind.__name__} has `{name}`"
            is_there = partial(_has_own, vars(kind), name)
            trace.sources.guard((id(kind), name, "absent"), label, is_there, False)


def _has_own(members: Mapping[str, Any], name: str, _: object) -> bool:
    return name in members


def attribute_of_value(value: Any, name: str) -> Any:
    """Of a number, a text or a tuple. Guards go by its value, and see no attribute of its own."""
    if is_library_class(type(value)):
        return getattr(value, name)
    heap = current_region().heap
    if isinstance(value, enum.Enum):  # A member is the only one of its kind.
        if name in vars(value):
            key, label, now = (id(value), name), f"{value.name}.{name}", vars(value)[name]
            current_region().trace.sources.guard(key, label, lambda _: vars(value).get(name), now)
        return getattr(value, name)
    passed = heap.state(value, PassedIn)
    own = getattr(passed.original if passed else value, "__dict__", ())
    if name in own and heap.origin(value) is not Origin.ALLOCATED:
        problem = f"`{name}` is read of a {type(value).__name__}, which is known by its value alone"
        raise run_eagerly(problem, "pass it separately, or use a dataclass")
    guard_inherited(value, name)
    return getattr(value, name)


def guard_fields(function: Any, *fields: str) -> None:
    """Guard what a call takes from the callable itself: defaults, or a partial's arguments."""
    sources = current_region().trace.sources
    for field in fields:
        value = getattr(function, field)
        is_empty = value is None or (type(value) in (tuple, dict) and not value)
        if is_empty or (parent := sources.source_of(function, name_of(function))) is None:
            continue
        key, name = (parent, field), f"{name_of(function)}.{field}"
        if _holds_only_constants(value):  # One quick guard will do for them all.
            sources.guard(key, name, partial(_is_still, field, copy.copy(value)), True, parent)
        else:
            sources.guard(key, name, partial(_read_attribute, field), value, parent)


def _holds_only_constants(field: Any) -> bool:
    held = tuple(field.values()) if type(field) is dict else field
    return all(type(part) is tuple for part in reachable(held, 3))


def _is_still(field: str, value: Any, function: Any) -> bool:
    now = getattr(function, field)
    if type(now) is dict:
        return now.keys() == value.keys() and all(map(operator.is_, now.values(), value.values()))
    return now is value
