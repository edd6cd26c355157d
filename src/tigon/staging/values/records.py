"""Objects that are their attributes: instances of the user's classes, namespaces, dataclasses."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from tigon.core import tree
from tigon.core.errors import staging_error
from tigon.staging.pools.instances import (
    field_names,
    read_field,
    require_in_scope,
    require_settled,
    write_field,
)
from tigon.staging.pools.pool import Reference, address_of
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
from tigon.staging.trace.plan import Remedy, current_plan, with_remedy
from tigon.staging.trace.recipes import Assembled, Recipe, RecipeWriter
from tigon.staging.trace.refusals import run_eagerly, unreturnable
from tigon.staging.trace.regions import active_region, current_region, origin_of
from tigon.staging.trace.user_code import (
    class_attribute,
    inherits,
    is_library_class,
    special_methods,
    watched_classes,
)
from tigon.staging.values.calling import evaluate
from tigon.staging.values.comparing import COMPARISONS, compare_items, depends_on_tensors
from tigon.staging.values.dynamic.decoding import pooled_recipe
from tigon.staging.values.dynamic.hashing import compared_fields
from tigon.staging.values.fields import can_be_pooled, fields_of, from_fields, is_plain, set_fields
from tigon.staging.values.identity import same_object
from tigon.staging.values.inspection import inspected
from tigon.staging.values.library_objects import hides_state
from tigon.staging.values.objects import ObjectModel
from tigon.staging.values.operations import not_
from tigon.staging.values.sentinel import watch_unconverted
from tigon.staging.values.unconverted import (
    guard_attributes,
    guard_special_methods,
    own_attributes,
)

_MAX_DEPTH = 100
_DESCRIBERS = ("__repr__", "__str__", "__hash__")  # Other special methods are always guarded.


def _is_namespace(kind: type) -> bool:
    argparse = sys.modules.get("argparse")
    return issubclass(kind, SimpleNamespace) or bool(argparse and kind is argparse.Namespace)


class RecordModel(ObjectModel):
    types: tuple[type, ...] = (SimpleNamespace,)
    is_mutable = True

    def matches(self, kind: type) -> bool:
        if issubclass(kind, (type, enum.Enum, ModuleType, *watched_classes)):
            return False
        return _is_namespace(kind) or not is_library_class(kind)

    def parts(self, value: Any) -> Sequence[Any]:
        return [address.row] if (address := address_of(value)) else list(fields_of(value).values())

    def maker(self, value: Any) -> Maker:
        return partial(from_fields, type(value), list(fields_of(value)))

    def snapshot(self, value: Any) -> Any:
        return SimpleNamespace(**fields_of(value))  # A real one might have a `__del__`.

    def same_contents(self, a: Any, b: Any) -> bool:
        mine, theirs = fields_of(a), fields_of(b)
        return mine.keys() == theirs.keys() and all(same_constant(mine[x], theirs[x]) for x in mine)

    def same_shell(self, a: Any, b: Any) -> bool:
        return list(fields_of(a)) == list(fields_of(b))

    def overwrite(self, value: Any, other: Any) -> None:
        set_fields(value, fields_of(other))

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
        if address_of(value) or (self.is_copied_by_plan(value) and _is_copy(value)):
            raise run_eagerly(
                f"Python or a library looks into a {kind.__name__} that tensors have chosen",
                "give it the attributes that it needs",
            )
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

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        self._require_in_scope(value)
        if (address := address_of(value)) is not None:
            if name in field_names(value, address):
                return read_field(address, name)
            if name == "__dict__" or type(class_attribute(type(value), name)) is cached_property:
                self.inspect(value, None)
        return super().get_attribute(value, name, to_append)

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        self._require_in_scope(value)
        if (address := address_of(value)) is None:
            return super().set_attribute(value, name, new)
        if not inherits(type(value), "__setattr__"):
            setattr(address.make(), name, None)  # That of a frozen dataclass raises.
        return write_field(value, address, name, new)

    def delete_attribute(self, value: Any, name: str) -> None:
        if address_of(value):
            self.inspect(value, None)
        super().delete_attribute(value, name)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        if name == "__setattr__" and (address := address_of(value)) is not None:
            return partial(write_field, value, address)
        return super().method(value, name, bound)

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        name = COMPARISONS.get(operation)
        if name in ("eq", "ne") and all(inherits(type(x), "__eq__") for x in operands):
            is_same = same_object(*operands)
            return is_same if name == "eq" else not_(is_same)
        return super().operate(operation, *operands)

    def _require_in_scope(self, value: Any) -> None:
        """One that is pooled is only a number, and may go wherever that may."""
        if self.may_be_split(value) and current_plan.get().is_open and not address_of(value):
            require_in_scope(value, Remedy(varying=[type(value)]))

    def remedy_for_change(self, value: Any) -> Remedy | None:
        return Remedy(pooled=[type(value)]) if can_be_pooled(type(value)) else None

    def staged_parts(self, value: Any) -> Sequence[Any]:
        return [address.row] if (address := address_of(value)) else ()

    def pattern(self, value: Any, varies: Callable[[Any], bool]) -> Any:
        if (address := address_of(value)) is None:
            return None
        return Reference(address.pool.key, address.pool.depth, type(value), address.make)

    def may_be_split(self, value: Any) -> bool:
        return origin_of(value) is Origin.ALLOCATED and is_plain(type(value))

    def is_copied_by_plan(self, value: Any) -> bool:
        return type(value) in current_plan.get().varying and self.may_be_split(value)

    def will_be_split(self, value: Any) -> None:
        if self.is_copied_by_plan(value):
            require_settled(value, self.remedy_for_change(value))

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]] | None:
        if address_of(value) or not self.is_copied_by_plan(value):
            return None
        self._require_no_links(value)
        fields = fields_of(value)
        return tuple(fields), list(fields.values())

    def _require_no_links(self, value: Any) -> None:
        """A pattern for a chain of them would have no end."""
        if any(type(part) is type(value) for part in _new_parts_of(value)):
            error = staging_error(
                f"tensors choose a {type(value).__name__} that holds another",
                cause="staged code holds a copy of it, which can have only a fixed depth",
                fix="use an instance of a plain class of your own",
            )
            raise with_remedy(error, self.remedy_for_change(value))

    def build(self, kind: type, keys: Keys, children: Sequence[Any]) -> Any:
        return from_fields(kind, keys, children)

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe | None:
        """Each call makes its own instance, if the class has nothing but attributes to it."""
        self._require_in_scope(value)
        if (address := address_of(value)) is not None:
            return pooled_recipe(self.pattern(value, bool), address.row, writer)
        if not self.may_be_split(value):
            return None
        if any(part is value for part in _new_parts_of(value)):
            raise with_remedy(unreturnable(value), self.remedy_for_change(value))
        if isinstance(self, DataclassModel):
            return None
        return _Instance(self.maker(value), [writer.recipe(part) for part in self.parts(value)])


def _is_copy(value: Any) -> bool:
    """Of an object that Python knows by its identity."""
    return current_region().heap[value].may_alias and inherits(type(value), "__eq__")


class _Instance(Assembled):
    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> NoReturn:
        raise staging_error(
            "a function that is exported returns or stores an object that it made",
            cause="only Python can make one, and such a function runs without Python",
            fix="use a dataclass, or a tuple, a list or a dict",
        )


def _new_parts_of(value: Any) -> Iterator[Any]:
    """All that it leads to, short of what is from outside."""
    heap = current_region().heap

    def new_parts(part: Any) -> Sequence[Any]:
        return () if heap.source(part) is not None else model_of(part).parts(part)

    return reachable(list(fields_of(value).values()), _MAX_DEPTH, new_parts)


class DataclassModel(RecordModel):
    """Unlike other objects, these are joined, returned and passed field by field."""

    types: tuple[type, ...] = ()

    def matches(self, kind: type) -> bool:
        return hasattr(kind, "__dataclass_fields__")

    def parts(self, value: Any) -> Sequence[Any]:
        return super().parts(value) if address_of(value) else _split(value)[1]

    def maker(self, value: Any) -> Maker:
        return partial(self.build, type(value), _split(value)[0])

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        """The comparisons that `dataclass` writes."""
        name, kinds = COMPARISONS.get(operation), {*map(type, operands)}
        if name and len(kinds) == 1 and depends_on_tensors(operands):
            settings = operands[0].__dataclass_params__
            if settings.eq if name in ("eq", "ne") else settings.order:
                return compare_items(name, *map(compared_fields, operands))
        return super().operate(operation, *operands)

    def will_be_split(self, value: Any) -> None:
        if (region := active_region()) and region.heap.source(value) is not None:
            self.inspect(value, ())
        super().will_be_split(value)

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]] | None:
        is_pooled = type(value) in current_plan.get().pooled and origin_of(value) is Origin.OUTER
        if is_pooled or address_of(value):
            return None
        if self.is_copied_by_plan(value):
            self._require_no_links(value)
        return _split(value)

    def build(self, kind: type, keys: Keys, children: Sequence[Any]) -> Any:
        return tree.assemble(kind, keys, children)


def _split(value: Any) -> tuple[Keys, Sequence[Any]]:
    parts = tree.split(value)
    assert parts is not None
    return parts
