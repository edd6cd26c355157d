"""The Python state that code which is not converted may read."""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import itertools
import weakref
from collections.abc import Collection, Iterable, Iterator
from types import (
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from tigon.core.tensor import ArrayMethods
from tigon.staging.trace.places import Attribute, Entry, Field, Name, Place
from tigon.staging.trace.purity import is_ours
from tigon.staging.trace.user_code import (
    class_attribute,
    is_library_class,
    is_library_module,
    is_users_function,
    is_written_by_user,
)

_MAX_DEPTH = 12
_MAX_ITEMS = 1000  # A longer list is data, whose items are not looked into.
_WHOLE_DICT = frozenset({"items", "values"})
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})
_HOLDING_GLOBALS = (ModuleType, FrameType, GeneratorType)
_IMPLICIT = frozenset({"__call__", "__getitem__", "__wrapped__", "__func__"})


@functools.lru_cache(maxsize=1024)
def attributes_of_names(code: CodeType) -> frozenset[tuple[str, str]]:
    """Each `name.attribute` in it and in its inner code."""
    pairs = itertools.pairwise(x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG")
    found = {(a.argval, b.argval) for a, b in pairs if b.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    inner = [attributes_of_names(x) for x in code.co_consts if isinstance(x, CodeType)]
    return frozenset(found.union(*inner))


@functools.lru_cache(maxsize=1024)
def _mentions(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that it reads, and the other names and strings in it and in its inner code."""
    own = {x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"}
    names = {x.argval for x in dis.get_instructions(code) if x.opname.endswith(("ATTR", "METHOD"))}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            own |= _mentions(constant)[0]
            names |= _mentions(constant)[1]
        elif isinstance(constant, str):
            names.add(constant)
    return frozenset(own), frozenset(names)


class Reach:
    """What can be reached from some `roots`: closures, globals, attributes and items.

    An attribute, or an item of a dict, counts if any code that is reached mentions its name.
    """

    def __init__(self, roots: Iterable[Any], names: Collection[str] = ()) -> None:
        self.names = {*names, *_IMPLICIT}
        self.globals: set[str] = set()
        """The global and built-in names that the code reads."""
        self.places: dict[object, Place] = {}
        self.values: dict[int, Any] = {}
        roots, known = list(roots), -1
        while known < len(self.names):  # New names may lead further from what has been seen.
            known, layer = len(self.names), roots
            self.places, self.values = {}, {}
            for _ in range(_MAX_DEPTH):
                new = {id(value): value for value in layer if id(value) not in self.values}
                self.values |= new
                layer = [part for value in new.values() for part in self._parts(value)]

    def first_among(self, places: Iterable[Place]) -> Place | None:
        """The first of these that may be read."""
        return next(filter(self._includes, places), None)

    def _includes(self, place: Place) -> bool:
        return place.key in self.places

    def _parts(self, value: Any) -> Iterator[Any]:
        for part in self._steps(value):
            if isinstance(part, Place):
                self.places[part.key] = part
                yield part.get()
            else:
                yield part

    def _steps(self, value: Any) -> Iterator[Any]:
        """The places in a value, and the parts that cannot be replaced."""
        if isinstance(value, Place):
            yield value
        elif isinstance(value, str):
            self.names.add(value)
        elif is_users_function(value):
            yield from self._of_function(value)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            yield from (value.func, *value.args, *value.keywords.values())
        elif type(value) in (tuple, list):
            yield from value if len(value) <= _MAX_ITEMS else ()
        elif isinstance(value, dict):
            named = [] if self.names & _WHOLE_DICT else [k for k in value if k in self.names]
            yield from (Entry(value, key, str(key)) for key in named or value)
        elif not (isinstance(value, ModuleType) and is_library_module(value)):
            yield from self._of_object(value)

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        code, namespace = function.__code__, function.__globals__
        own, names = _mentions(code)
        self.names |= names
        self.globals |= own
        yield from _cells(function)
        yield from (Entry(namespace, name, name) for name in own if name in namespace)
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())

    def _of_object(self, value: Any) -> Iterator[Any]:
        if isinstance(value, ArrayMethods | int | float | None):
            return
        if isinstance(value, tuple):
            yield from value
        kind = value if isinstance(value, type) else type(value)
        fields = () if value is kind else getattr(value, "__dict__", ())
        for name in list(self.names):
            member = class_attribute(kind, name)
            code = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if name in fields:
                yield Field(value, name)
            elif isinstance(code, FunctionType):
                yield from [code] if is_written_by_user(code) else []
            elif member is not None and not name.startswith("__") and _is_data(member):
                yield Attribute(value, name)


class LibraryReach(Reach):
    """What a library can reach. It names nothing, so every attribute and item counts.

    The library's own objects are looked into as well, since one may be a view of the user's.
    """

    def _includes(self, place: Place) -> bool:
        return super()._includes(place) or id(place.owner) in self.values

    def _steps(self, value: Any) -> Iterator[Any]:
        kind = type(value)  # Not by `isinstance`, which a proxy can mislead.
        if kind in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError, AttributeError):
                yield value.__repr__.__self__
        elif issubclass(kind, weakref.ref):
            yield value()
        elif kind is FunctionType:
            yield from self._of_function(value) if is_users_function(value) else _cells(value)
        elif issubclass(kind, type):
            for base in itertools.filterfalse(is_library_class, value.__mro__):
                yield from (base, *vars(base).values())
        elif is_ours(kind.__module__):
            yield getattr(value, "__dict__", {}).get("__wrapped__")
        elif not issubclass(kind, _HOLDING_GLOBALS):
            yield from (part for part in gc.get_referents(value) if type(part) not in _ATOMS)


def _cells(function: FunctionType) -> Iterator[Name]:
    cells = map(Name, function.__closure__ or (), function.__code__.co_freevars)
    return (cell for cell in cells if cell.name.isidentifier())  # Others are conversion's.


def is_global(place: Place) -> bool:
    return isinstance(place, Entry) and type(place.owner) is dict and "__builtins__" in place.owner


def _is_data(member: Any) -> bool:
    """Whether this member of a class is a slot or a plain value, whose reading runs no code."""
    return isinstance(member, MemberDescriptorType) or not hasattr(type(member), "__get__")
