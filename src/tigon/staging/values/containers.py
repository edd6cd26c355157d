"""What the models of Python's containers share. Each is guarded by what it holds."""

from __future__ import annotations

import copy
import inspect
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from types import BuiltinMethodType
from typing import Any

from tigon.core import tree
from tigon.staging.trace.models import Check, Keys, Maker, model_of, same_constant
from tigon.staging.trace.plan import Remedy, Tag, current_plan
from tigon.staging.trace.recipes import Assembled, Recipe, RecipeWriter
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.trace.user_code import class_attribute, is_library_class
from tigon.staging.values.calling import evaluate, resolve
from tigon.staging.values.comparing import COMPARISONS, compare_items, depends_on_tensors
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import (
    allocate_unknown,
    note_loaded,
    or_dynamic,
    or_flattened,
    will_mutate,
)
from tigon.staging.values.objects import ObjectModel
from tigon.staging.values.operations import iterable

_MANY_ITEMS = 64  # So many constants are checked in one go, and never become inputs.


def same_members(container: Any, members: Sequence[Any]) -> bool:
    if len(container) != len(members):
        return False
    if all(map(operator.is_, container, members)):
        return True
    return all(map(_is_same_member, container, members))


def _is_same_member(a: Any, b: Any) -> bool:
    return same_members(a, b) if type(a) is type(b) is tuple else same_constant(a, b)


class ContainerModel(ObjectModel):
    is_container = True
    is_mutable = True
    mutators: frozenset[str] = frozenset()
    """The methods that change it."""
    takes_iterables: frozenset[str] = frozenset()
    """The methods whose positional arguments are iterated over."""
    compares_items: frozenset[str] = frozenset()
    """The methods that compare the items that it holds."""
    never_looks: frozenset[str] = frozenset()
    """The methods that only keep their arguments, where the others hash or compare them."""
    dynamic_types: tuple[type, ...] = ()
    """Those that have a stand-in."""

    def may_be_dynamic(self, value: Any) -> bool:
        return type(value) in self.dynamic_types

    def tags(self, value: Any) -> frozenset[Tag]:
        region = active_region()
        return region.heap[value].tags if region and value in region.heap else frozenset()

    def remedy_for_change(self, value: Any) -> Remedy:
        """A copy without tags is one of containers from outside."""
        tags = self.tags(value)
        return Remedy(pooled=tags) if tags else Remedy(varying=[type(value)] * self.is_mutable)

    def is_kept_whole(self, value: Any) -> bool:
        if type(value) not in current_plan.get().varying:
            return False
        return current_region().heap.source(value) is not None

    def parts(self, value: Any) -> Sequence[Any]:
        return list(value)

    def maker(self, value: Any) -> Maker:
        empty = copy.copy(value)
        self.fill(empty, ())

        def make(parts: Sequence[Any]) -> Any:
            new = copy.copy(empty)
            self.fill(new, parts)
            return new

        return make

    def snapshot(self, value: Any) -> Any:
        return copy.copy(value)

    def overwrite(self, value: Any, other: Any) -> None:
        self.fill(value, self.parts(other))

    def fill(self, value: Any, parts: Sequence[Any]) -> None:
        """Make these its only parts."""
        raise NotImplementedError

    def check(self, value: Any, may_be_new: bool) -> Check:
        kind, members = type(value), list(value)
        return Check(
            lambda new, _: type(new) is kind and same_members(new, members), "the same items"
        )

    def on_source(self, value: Any, source: int) -> None:
        region = current_region()
        if not self.guarded_items(value):
            for part in self.parts(value):
                note_loaded(part, region)

    def truth(self, value: Any) -> Any:
        return bool(value)

    def length(self, value: Any) -> Any:
        return len(value)

    def contains(self, value: Any, item: Any) -> Any:
        inspected((value, item))
        return item in value

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        is_field = inspect.isdatadescriptor(class_attribute(type(value), name))  # As `maxlen` is.
        if is_library_class(type(value)) and not (is_field or hasattr(value, "__dict__")):
            return allocate_unknown(getattr(value, name))
        return super().get_attribute(value, name, to_append)

    def get_item(self, value: Any, key: Any) -> Any:
        return allocate_unknown(value[inspected(key)])

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        is_joining = operation in (operator.add, operator.mul)
        if is_joining and all(type(x) in (list, tuple, int) for x in operands):
            return allocate_unknown(operation(*operands))  # It looks at no item.
        is_alike = any(all(isinstance(x, kind) for x in operands) for kind in (list, tuple))
        if operation in COMPARISONS and is_alike and depends_on_tensors(operands):
            return compare_items(COMPARISONS[operation], *operands)
        return evaluate(operation, *operands)

    def update(self, operation: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
        if not hasattr(type(value), f"__{operation.__name__}__"):
            return NotImplemented
        will_mutate(value, f"a {type(value).__name__} is updated in place")
        with or_dynamic(value):
            return operation(value, self.as_operand(operation, other))

    def as_operand(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        return iterable(other) if operation is operator.iadd else inspected(other)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        if name in self.mutators:
            will_mutate(value, f"`{name}` changes a {type(value).__name__}")
        elif not isinstance(bound, BuiltinMethodType):
            return super().method(value, name, bound)
        return partial(self._call, value, name, bound)

    def _call(
        self, value: Any, name: str, bound: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        with nullcontext() if name in self.mutators else or_flattened(value), or_dynamic(value):
            if name in self.takes_iterables:
                args = tuple(map(iterable, args))
            if name not in self.never_looks:
                inspected((args[:1], value if name in self.compares_items else None))
            if callable(key := kwargs.get("key")) and name == "sort":
                kwargs["key"] = resolve(key)
            return allocate_unknown(bound(*args, **kwargs))

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe | None:
        if self.split(value) is not None or not is_library_class(type(value)):
            return None
        parts = [writer.recipe(part) for part in self.parts(value)]
        return Assembled(self.maker(value), parts)


class SequenceModel(ContainerModel):
    """Each item is a source of its own, unless there are many and all are constants."""

    compares_items = frozenset({"count", "index", "remove", "sort"})
    takes_iterables = frozenset({"extend", "extendleft"})
    never_looks = frozenset({"append", "appendleft", "extend", "extendleft"})

    def fill(self, value: Any, parts: Sequence[Any]) -> None:
        base = next(kind for kind in self.types if isinstance(value, kind))
        base.clear(value)  # type: ignore[attr-defined]
        base.extend(value, parts)  # type: ignore[attr-defined]

    def guarded_items(self, value: Any) -> Iterable[Hashable]:
        is_data = len(value) > _MANY_ITEMS and all(model_of(x).is_constant for x in value)
        return () if is_data else range(len(value))

    def check(self, value: Any, may_be_new: bool) -> Check:
        if not self.guarded_items(value):
            return super().check(value, may_be_new)
        kind, length = type(value), len(value)
        return Check(lambda new, _: type(new) is kind and len(new) == length, f"{length} long")

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]] | None:
        return tree.split(value)

    def build(self, kind: type, keys: Keys, children: Sequence[Any]) -> Any:
        return tree.assemble(kind, keys, children)
