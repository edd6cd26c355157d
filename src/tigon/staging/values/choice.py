"""One of several Python values, picked by a tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol, build_together
from tigon.graph.control import cond_p
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.shaping import stack
from tigon.staging.trace.callee import apply_control
from tigon.staging.trace.choices import MAX_OPTIONS, Choice, needs_the_choice
from tigon.staging.trace.models import Model, model_of
from tigon.staging.trace.patterns import (
    Conflict,
    OneOf,
    Pattern,
    describe,
    join,
    leaves_of,
    never,
    slot_for,
)
from tigon.staging.trace.plan import Remedy, with_remedy
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.trace.refusals import RunEagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.templates import Hole, Maybe
from tigon.staging.trace.user_code import class_attribute
from tigon.staging.values import operations
from tigon.staging.values.dispatching import (
    as_one_tensor,
    dispatch,
    is_data,
    narrowed,
    without_none,
)
from tigon.staging.values.mutation import flattenable_name


def chosen(options: Sequence[Any], index: Any) -> Any:
    """`options[index]`. What differs among the options is stacked, and the stacks are indexed."""
    if index.ndim or index.dtype.kind not in "biu":
        raise TypeError(f"a list index must be an integer scalar, got {index.type}")
    if len(options) > MAX_OPTIONS and _is_better_flattened(options):
        raise StagingError("a tensor picks one of many objects")
    try:
        patterns = [describe(x, never) for x in options]
        pattern = functools.reduce(functools.partial(join, is_nested=True), patterns)
        if _has_open_sizes(pattern) and _is_better_unrolled(options, index):
            raise Conflict(pattern, pattern)
    except Conflict as conflict:
        error = staging_error(
            "a tensor picks one of several Python values that differ in kind or rank",
            cause="the choice is made when the compiled code runs, so all must have one type",
            fix="make them all numbers, or all tensors of one dtype and rank, or all objects",
        )
        remedy = Remedy(conflict.remedy.varying, pooled=conflict.remedy.copied)
        raise with_remedy(error, remedy) from None
    position, count = asarray(index, "int64"), len(options)
    raise_if((position < -count) | (position >= count), IndexError("list index out of range"))
    rows = list(map(pattern.tensors, options))
    if not _has_open_sizes(pattern):
        picked = (stack(column)[position] for column in zip(*rows, strict=True))
        return current_region().rebuilt(pattern, picked)
    # Arrays of different sizes cannot be stacked, so each option gets a branch.
    functions, captured = build_together("item", [], [functools.partial(list, x) for x in rows])
    outputs = apply_control(cond_p, [position % count, *captured], {"functions": functions})
    return current_region().rebuilt(pattern, iter(outputs))


def _has_open_sizes(pattern: Pattern) -> bool:
    return any(slot.type.size is None for slot in pattern.slots())


def _is_better_unrolled(options: Sequence[Any], index: Any) -> bool:
    """Whether a loop over them may stay in Python, so that each trip knows its sizes."""
    if not (is_weak(index) and any(each.is_optional for each in current_region().ancestry())):
        return False
    return not any(_has_open_sizes(describe(x, lambda _: True)) for x in options)


def _is_better_flattened(options: Sequence[Any]) -> bool:
    trace = current_region().trace
    has_objects = not all(model_of(x).is_constant or slot_for(x) for x in options)
    return has_objects and trace.strategy.plan.is_open and flattenable_name(options) is not None


class _Picked(NamedTuple):
    """The next output says which option is meant. Those of every option follow."""

    options: dict[int, tuple[Recipe, int]]
    """With the number of outputs that each takes."""
    exported: int | None = None
    """The option that stands for all of them where there is no NumPy."""

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        index = int(next(outputs))
        own = {n: [next(outputs) for _ in range(count)] for n, (_, count) in self.options.items()}
        return self.options[index][0].build(iter(own[index]), leaves, sources)

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        if self.exported is not None:
            return self.options[self.exported][0].template(leaves, sources)
        templates = {n: each.template(leaves, sources) for n, (each, _) in self.options.items()}
        if templates.keys() == {0, 1} and templates[0] is None:
            return Maybe(Hole(), templates[1])
        raise staging_error(
            "a function that is exported returns or stores one of several Python values",
            cause="only Python has those, and such a function runs without Python",
            fix="return a number that says which",
        )


def _only(choice: Choice, action: Callable[[Any], Any]) -> Any:
    value = without_none(choice)
    return dispatch(value, action) if type(value) is Choice else action(value)


class ChoiceModel(Model):
    types = (Choice,)
    may_be_chosen = False

    def parts(self, value: Any) -> Sequence[Any]:
        return [value.index, *value.options.values()]

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        raise RunEagerly(*needs_the_choice().args)

    def load(self, value: Any) -> Any:
        return narrowed(value)

    def examples(self, value: Any) -> Sequence[Any]:
        return [x for option in value.options.values() for x in model_of(option).examples(option)]

    def truth(self, value: Any) -> Any:
        return operations.truth(dispatch(value, operations.as_test))

    def length(self, value: Any) -> Any:
        return _only(value, operations.length)

    def contains(self, value: Any, item: Any) -> Any:
        return _only(value, lambda x: operations.as_test(operations.contains(x, item)))

    def iterable(self, value: Any) -> Any:
        if type(only := without_none(value)) is not Choice:
            return operations.iterable(only)
        return dispatch(only, lambda option: tuple(operations.iterable(option)))

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        def get(option: Any) -> Any:
            return operations.get_attribute(option, name)

        if hasattr(None, name):
            return dispatch(value, get)
        if type(only := without_none(value)) is not Choice:
            return get(only)
        if all(type(class_attribute(type(x), name)) is FunctionType for x in only.options.values()):
            # Finding a method does nothing, so only its call needs the branches.
            return Choice(only.index, {n: get(option) for n, option in only.options.items()})
        return dispatch(only, get)

    def get_item(self, value: Any, key: Any) -> Any:
        return _only(value, lambda option: operations.get_item(option, key))

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        _only(value, lambda option: operations.set_attribute(option, name, new))

    def delete_attribute(self, value: Any, name: str) -> None:
        _only(value, lambda option: operations.delete_attribute(option, name))

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        _only(value, lambda option: operations.set_item(option, key, new))

    def delete_item(self, value: Any, key: Any) -> None:
        _only(value, lambda option: operations.delete_item(option, key))

    def staged_parts(self, value: Any) -> Sequence[Any]:
        leaves = [leaf for option in value.options.values() for leaf in leaves_of(option)]
        return [value.index, *[x for leaf in leaves for x in model_of(leaf).staged_parts(leaf)]]

    def pattern(self, value: Any, varies: Callable[[Any], bool]) -> Any:
        return OneOf.of([describe(option, varies) for option in value.options.values()])

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        options = dict(value.options)
        exported = next((n for n, x in options.items() if type(x) is Symbol), None)
        if exported is None or not is_data(value):
            writer.output(value.index)
            return _Picked({n: writer.optional_recipe(x) for n, x in options.items()})
        options[exported] = as_one_tensor(value)
        writer.output(value.index, is_link=True)
        recipes = {n: writer.optional_recipe(x, n != exported) for n, x in options.items()}
        return _Picked(recipes, exported)
