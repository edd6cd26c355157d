"""Objects that are their attributes: instances of the user's classes, namespaces, dataclasses."""

from __future__ import annotations

import abc
import contextlib
import enum
import sys
from collections.abc import Collection, Sequence
from functools import partial
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, Generic, NoReturn

from tigon.core import tree
from tigon.core.errors import staging_error
from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import (
    Check,
    Keys,
    Maker,
    model_of,
    reachable,
    reference_to,
    same_constant,
)
from tigon.staging.trace.places import UNBOUND
from tigon.staging.trace.recipes import Assembled, Recipe, RecipeWriter
from tigon.staging.trace.regions import current_region, origin_of
from tigon.staging.trace.user_code import is_library_class, special_methods, watched_classes
from tigon.staging.values.calling import evaluate
from tigon.staging.values.inspection import inspected
from tigon.staging.values.library_objects import hides_state
from tigon.staging.values.objects import ObjectModel
from tigon.staging.values.sentinel import watch_unconverted
from tigon.staging.values.unconverted import (
    guard_attributes,
    guard_special_methods,
    own_attributes,
)

_PLAIN_BASES = (object, SimpleNamespace, abc.ABC, Generic)
_MAX_DEPTH = 100
_DESCRIBERS = ("__repr__", "__str__", "__hash__")  # Other special methods are always guarded.


def _is_namespace(kind: type) -> bool:
    argparse = sys.modules.get("argparse")
    return issubclass(kind, SimpleNamespace) or bool(argparse and kind is argparse.Namespace)


def _fields(value: Any) -> dict[str, Any]:
    """Read without any of the class's code."""
    fields = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if type(slot) is MemberDescriptorType and not name.startswith("__"):
                with contextlib.suppress(AttributeError):
                    fields[name] = slot.__get__(value)
    return fields


def _set_fields(value: Any, fields: dict[str, Any]) -> None:
    table, before = getattr(value, "__dict__", {}), _fields(value)
    for name in before | fields:
        if (field := fields.get(name, UNBOUND)) is before.get(name, UNBOUND):
            continue
        if field is UNBOUND:
            object.__delattr__(value, name)
        elif name in table:
            table[name] = field
        else:
            object.__setattr__(value, name, field)


def _make(kind: Any, names: Sequence[str], parts: Sequence[Any]) -> Any:
    """Without any of the user's code."""
    new = next(filter(is_library_class, kind.__mro__)).__new__(kind)
    _set_fields(new, dict(zip(names, parts, strict=True)))
    return new


class RecordModel(ObjectModel):
    types: tuple[type, ...] = (SimpleNamespace,)
    is_mutable = True

    def matches(self, kind: type) -> bool:
        if issubclass(kind, (type, enum.Enum, ModuleType, *watched_classes)):
            return False
        return _is_namespace(kind) or not is_library_class(kind)

    def parts(self, value: Any) -> Sequence[Any]:
        return list(_fields(value).values())

    def maker(self, value: Any) -> Maker:
        return partial(_make, type(value), list(_fields(value)))

    def snapshot(self, value: Any) -> Any:
        return SimpleNamespace(**_fields(value))  # A real one might have a `__del__`.

    def same_contents(self, a: Any, b: Any) -> bool:
        mine, theirs = _fields(a), _fields(b)
        return mine.keys() == theirs.keys() and all(same_constant(mine[x], theirs[x]) for x in mine)

    def same_shell(self, a: Any, b: Any) -> bool:
        return list(_fields(a)) == list(_fields(b))

    def overwrite(self, value: Any, other: Any) -> None:
        _set_fields(value, _fields(other))

    def is_opaque(self, value: Any) -> bool:
        bases = filter(is_library_class, type(value).__mro__)
        return origin_of(value) is not Origin.ALLOCATED and any(map(hides_state, bases))

    def iterable(self, value: Any) -> Any:
        return evaluate(list, value) if self.is_opaque(value) else inspected(value)

    def check(self, value: Any, may_be_new: bool) -> Check:
        kind, same = type(value), reference_to(value)
        if may_be_new:
            return Check(lambda new, _: type(new) is kind, f"any {kind.__name__}")
        return Check(
            lambda new, _: new is same() and type(new) is kind, f"the same {kind.__name__}"
        )

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        kind, own = type(value), own_attributes(value)
        # Special methods, a library's too, may get at attributes without naming them.
        has_methods = special_methods(kind) or isinstance(value, Collection)
        shows_all = names is None or has_methods or _is_namespace(kind) or self.split(value)
        guard_special_methods(value)
        if names is None:  # Any of its methods may be called.
            watch_unconverted()
        wanted = {*(names or ()), *_DESCRIBERS, *(own if shows_all else ())}
        if "__match_args__" in wanted:
            wanted.update(getattr(kind, "__match_args__", ()))
        wanted = guard_attributes(value, wanted, 1)
        parts = [getattr(value, name, MISSING) for name in sorted(own & wanted)]
        return [part for part in parts if part is not MISSING]

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe | None:
        """Each call makes its own instance, if the class has nothing but attributes to it."""
        bases = filter(is_library_class, type(value).__mro__)
        is_plain = all(base in _PLAIN_BASES for base in bases)
        is_own = current_region().heap.origin(value) is Origin.ALLOCATED
        if not (is_plain and is_own) or self.split(value) is not None or _holds_itself(value):
            return None
        return _Instance(self.maker(value), [writer.recipe(part) for part in self.parts(value)])


class _Instance(Assembled):
    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> NoReturn:
        raise staging_error(
            "a function that is exported returns or stores an object that it made",
            cause="only Python can make one, and such a function runs without Python",
            fix="use a dataclass, or a tuple, a list or a dict",
        )


def _holds_itself(value: Any) -> bool:
    heap = current_region().heap

    def new_parts(part: Any) -> Sequence[Any]:
        return () if heap.source(part) is not None else model_of(part).parts(part)

    return any(part is value for part in reachable(new_parts(value), _MAX_DEPTH, new_parts))


class DataclassModel(RecordModel):
    """Unlike other objects, these are joined, returned and passed field by field."""

    types: tuple[type, ...] = ()

    def matches(self, kind: type) -> bool:
        return hasattr(kind, "__dataclass_fields__")

    def parts(self, value: Any) -> Sequence[Any]:
        return self.split(value)[1]

    def maker(self, value: Any) -> Maker:
        return partial(self.build, type(value), self.split(value)[0])

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]]:
        parts = tree.split(value)
        assert parts is not None
        return parts

    def build(self, kind: type, keys: Keys, children: Sequence[Any]) -> Any:
        return tree.assemble(kind, keys, children)
