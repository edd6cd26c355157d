"""Dicts. The keys are guarded, each value is a source, and an item is a place."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.shaping import stack
from tigon.ops.math.reductions import argmax
from tigon.staging.trace.models import Check, Keys
from tigon.staging.trace.places import Entry
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.user_code import users_method
from tigon.staging.values.calling import evaluate, resolve
from tigon.staging.values.choice import chosen
from tigon.staging.values.containers import ContainerModel
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import note_loaded, or_dynamic, will_mutate, will_write
from tigon.staging.values.operations import call_special, get_attribute

_WITH_PLACES = (dict, Counter, OrderedDict, defaultdict)  # A subclass may do more as it is written.


class DictModel(ContainerModel):
    types, dynamic_types = (dict,), _WITH_PLACES
    mutators = frozenset(
        """clear move_to_end pop popitem setdefault update __setitem__ __delitem__
        __ior__""".split()  # noqa: SIM905
    )

    def parts(self, value: Any) -> Sequence[Any]:
        return [*value, *value.values()]

    def fill(self, value: Any, parts: Sequence[Any]) -> None:
        count = len(parts) // 2
        value.clear()
        for key, item in zip(parts[:count], parts[count:], strict=True):
            value[key] = item

    def check(self, value: Any, may_be_new: bool) -> Check:
        return super().check(value, may_be_new)._replace(expected="the same keys")

    def guarded_items(self, value: Any) -> Iterable[Hashable]:
        return list(value)

    def on_source(self, value: Any, source: int) -> None:
        for key in value:
            note_loaded(key, current_region())
        super().on_source(value, source)

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        return super().inspect(_in_order(value), names)

    def iterable(self, value: Any) -> Any:
        return _in_order(value)

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe | None:
        return super().recipe(_in_order(value), writer)

    def contains(self, value: Any, item: Any) -> Any:
        return inspected(item) in value

    def get_item(self, value: Any, key: Any) -> Any:
        if type(value) is dict and _is_staged_number(key) and _has_numbers_as_keys(value):
            matches = stack([key == known for known in value])
            raise_if(~matches.any(), KeyError("a staged number is not among the dict's keys"))
            return chosen(list(value.values()), argmax(matches))
        if (missing := users_method(value, "__missing__")) and inspected(key) not in value:
            return call_special(missing, value, key)
        if isinstance(value, defaultdict) and value.default_factory and key not in value:
            region = current_region()
            if region.parent is not None:
                will_mutate(value, "a defaultdict gets a new key")
            else:
                self.set_item(value, key, resolve(get_attribute(value, "default_factory"))())
        return super().get_item(value, key)

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        if type(value) not in _WITH_PLACES:
            return super().set_item(value, key, new)
        place = Entry(value, inspected(key), f"[{key!r}]")
        will_write(place, "an item of a dict is assigned", place.get)  # Its items have guards.
        value[key] = new
        return None

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        if name not in ("get", "update"):
            _in_order(value)
        if name == "update" and getattr(bound, "__qualname__", "") == "dict.update":
            return partial(self._update, value)
        return super().method(value, name, bound)

    def _update(self, value: Any, /, *args: Any, **items: Any) -> None:
        with or_dynamic(value):
            given = args[0] if len(args) == 1 and type(args[0]) is dict else evaluate(dict, *args)
            for key, item in {**given, **items}.items():
                self.set_item(value, key, item)

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]] | None:
        return tree.split(dict(value) if type(value) is Counter else value)

    def build(self, kind: type, keys: Keys, children: Sequence[Any]) -> Any:
        if kind is Counter:
            return Counter(tree.assemble(dict, keys, children))
        return tree.assemble(kind, keys, children)


def _in_order(table: Any) -> Any:
    """For a use that shows the order of the keys."""
    heap = current_region().heap
    if table in heap and heap[table].is_reordered:
        raise run_eagerly(
            "tensor conditions decide the order of a dict's keys",
            "give it its keys in one order on all paths",
        )
    return table


def _is_staged_number(key: Any) -> bool:
    return isinstance(key, Tensor) and key.weak


def _has_numbers_as_keys(table: dict[Any, Any]) -> bool:
    return bool(table) and all(type(key) in (int, float, bool) for key in table)
