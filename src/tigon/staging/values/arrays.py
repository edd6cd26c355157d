"""Real NumPy arrays, which are constants to a trace. `staged_arrays` has the others.

A small one from outside is guarded by its bytes. Any other, or one that changes, is an input.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tigon.core.dtypes import SUPPORTED
from tigon.core.tensor import ArrayMethods
from tigon.core.types import TensorType
from tigon.staging.arrays.constants import (
    ARRAY_TYPES,
    MAX_CONSTANT_SIZE,
    allocated,
    as_staged,
    base_of,
    can_be_staged,
    note_copied,
    stage_instead,
)
from tigon.staging.arrays.inputs import input_array
from tigon.staging.arrays.joins import pattern_of_constant
from tigon.staging.arrays.shadows import shadowed
from tigon.staging.arrays.storage import CallersArray
from tigon.staging.arrays.structured_making import can_be_input, from_constant
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import AsTensor, Check, Maker, model_of, reachable
from tigon.staging.trace.recipes import Assembled, Found, Recipe, RecipeWriter, from_sources
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.values.calling import evaluate
from tigon.staging.values.containers import ContainerModel
from tigon.staging.values.indexed import Indexed
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import allocate_unknown, will_mutate
from tigon.staging.values.structured_arrays import structured_check, structured_input

_MAX_UNROLLED_ROWS = 256


def _has_staged(value: Any) -> bool:
    return any(isinstance(part, ArrayMethods) for part in reachable(value, 4))


def _call_mutator(array: Any, mutator: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if _has_staged((args, kwargs)):
        stage_instead(array)
    return mutator(*args, **kwargs)


def _with_plain_arrays(value: Any) -> Any:
    """With NumPy's arrays in place of a library's own, such as the columns of a table.

    NumPy would convert them itself, and only once.
    """
    model = model_of(value)
    if model.is_opaque(value):
        return evaluate(np.asarray, value) if _is_array_like(value) else value
    if type(value) not in (tuple, list, dict):
        return value
    parts = model.parts(value)
    plain = [_with_plain_arrays(part) for part in parts]
    return value if all(map(operator.is_, plain, parts)) else model.maker(value)(plain)


def guard_as_array(value: Any) -> None:
    """For a library's array that goes, as it is, to code that is traced."""
    if _is_array_like(value):
        evaluate(_contents, value)


def _contents(value: Any) -> tuple[Any, ...]:
    array = np.asarray(value)
    return array.dtype, array.shape, array.tobytes()


def _is_array_like(value: Any) -> bool:
    protocols = ("__array__", "__array_interface__", "__buffer__", "buffer_info")
    return isinstance(value, memoryview) or any(hasattr(type(value), name) for name in protocols)


def _constant_recipe(array: Any, base: Any, writer: RecipeWriter) -> Recipe:
    """Each call gets its own copy. Views of one array stay views of one copy of it."""
    if base is not array and not (base.flags.c_contiguous or base.flags.f_contiguous):
        base = array
    memory = writer.once(id(base), lambda: Found(lambda leaves, sources: base.copy(order="K")))
    if base is array:
        return memory
    offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]

    def view(parts: list[Any]) -> Any:
        return np.ndarray(array.shape, array.dtype, parts[0], offset, array.strides)

    return Assembled(view, [memory])


class ArrayModel(ContainerModel):
    types = ARRAY_TYPES
    mutators = frozenset({"fill", "partition", "put", "resize", "setfield", "sort", "__setitem__"})
    holds_numbers = True

    def matches(self, kind: type) -> bool:
        return kind in self.types

    def parts(self, value: Any) -> Sequence[Any]:
        return ()

    def maker(self, value: Any) -> Maker:
        kept = self.snapshot(value)
        return lambda parts: self.snapshot(kept)

    def snapshot(self, value: Any) -> Any:
        return np.array(value, order="K")

    def overwrite(self, value: Any, other: Any) -> None:
        if not self.same_contents(value, other):  # It may be read-only.
            value[...] = other

    def same_contents(self, a: Any, b: Any) -> bool:
        return (a.dtype, a.shape) == (b.dtype, b.shape) and bool(a.tobytes() == b.tobytes())

    def storage(self, value: Any) -> Any:
        return base_of(value)

    def check(self, value: Any, may_be_new: bool) -> Check:
        form, data = (type(value), value.dtype, value.shape), value.tobytes()

        def holds(new: Any, _: object) -> bool:
            has_form = type(new) is form[0] and (form[0], new.dtype, new.shape) == form
            return has_form and new.tobytes() == data

        return Check(holds, "an array with the same values")

    def on_source(self, value: Any, source: int) -> None:
        """The bytes of an array of objects say which they are, but not what they hold."""
        region = current_region()
        sources = region.trace.sources
        if isinstance(value.base, np.ndarray):
            region.heap[value.base]  # A view of this view has that base, which is not new.
        for n, item in enumerate(value.flat if value.dtype == object else ()):
            if not model_of(item).is_constant:
                name, get = f"{sources.name(source)}.flat[{n}]", operator.methodcaller("item", n)
                sources.guard((source, "item", n), name, get, item, source)

    def may_widen(self, value: Any, name: str) -> bool:
        return can_be_staged(value) and name not in current_region().trace.strategy.exact

    def starts_as_input(self, value: Any, name: str) -> bool:
        if name in current_region().trace.strategy.staged:
            return can_be_staged(value)
        is_large = value.size > MAX_CONSTANT_SIZE
        return (is_large and self.may_widen(value, name)) or can_be_input(value)

    def input_check(self, value: Any, name: str) -> Check | None:
        return structured_check(value, name) if value.dtype.names else None

    def as_input(self, value: Any, parameter: Any, source: int) -> Any:
        if value.dtype.names:
            return structured_input(value, source)
        trace = current_region().trace
        array = CallersArray(from_sources(source), value)
        return input_array(trace, trace.sources.name(source), parameter, array)

    def allocated(self, value: Any, is_only_view: bool) -> Any:
        structured = from_constant(value) if is_only_view and value.flags.writeable else None
        return allocated(value, is_only_view) if structured is None else structured

    def load(self, value: Any) -> Any:
        return shadowed(value) if active_region() is None else value

    def contains(self, value: Any, item: Any) -> Any:
        if _has_staged(item):
            return (as_staged(value) == item).any()
        return evaluate(operator.contains, value, item)

    def indexed(self, value: Any) -> Indexed | None:
        if value.dtype.names and value.size > _MAX_UNROLLED_ROWS:
            problem = "a loop runs over a structured array of which Python needs the whole"
            raise run_eagerly(problem, "use only its rows and its fields of numbers")
        if not (value.ndim and can_be_staged(value)):
            return None
        return Indexed(len(value), partial(self.get_item, value))

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        if name == "flat" and active_region() is not None and can_be_staged(value):
            return getattr(as_staged(value), name)  # Python could write through it unseen.
        return allocate_unknown(getattr(value, name))

    def get_item(self, value: Any, key: Any) -> Any:
        if _has_staged(key):
            return as_staged(value)[key]
        return evaluate(operator.getitem, value, key)

    def will_be_refused(self, value: Any) -> None:
        stage_instead(value)
        if value.dtype.names:
            problem = "a structured array is updated, and Python needs the whole of one"
            raise run_eagerly(problem, "use only its rows and its fields of numbers")

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        if _has_staged((key, new)):
            stage_instead(value)
        will_mutate(value, "an item of an array is assigned")
        value[inspected(_with_plain_arrays(key))] = inspected(_with_plain_arrays(new))

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        if _has_staged(new):
            stage_instead(value)
        will_mutate(value, f"the attribute `{name}` of a ndarray is assigned")
        setattr(value, name, new)

    def update(self, operation: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
        if _has_staged(other):
            stage_instead(value)
        return super().update(operation, value, other)

    def as_operand(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        return _with_plain_arrays(other)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        mutator = super().method(value, name, bound) if name in self.mutators else None
        return mutator and partial(_call_mutator, value, mutator)

    def as_tensor(self, value: Any) -> AsTensor | None:
        return AsTensor(TensorType(value.dtype, value.shape)) if value.dtype in SUPPORTED else None

    def pattern(self, value: Any, varies: Callable[[Any], bool]) -> Any:
        is_staging = active_region() is not None
        return pattern_of_constant(value) if is_staging and can_be_staged(value) else None

    def will_cross(self, value: Any, slot: AsTensor) -> None:
        if (region := active_region()) is not None:
            region.trace.may_hold_numpy |= not slot.is_numpy
            note_copied(value)

    def will_be_copied(self, value: Any) -> None:
        note_copied(value)

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        region, base = current_region(), self.storage(value)
        if base is value or region.heap.origin(base) is not Origin.OUTER:
            return _constant_recipe(value, base, writer)
        region.trace.sources.pin(base)  # A write to the view must reach the caller's array.
        return Found(lambda leaves, sources: value.view())
