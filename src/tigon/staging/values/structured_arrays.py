"""Structured arrays and their rows, for which `arrays.structured` has the stand-in."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from tigon.core.dtypes import DType
from tigon.staging.arrays.recipes import FromArray, viewed
from tigon.staging.arrays.storage import CallersArray
from tigon.staging.arrays.structured import Fields, StructuredArray, names_of, use_real_arrays
from tigon.staging.arrays.structured_making import can_be_input, from_outside
from tigon.staging.arrays.windows import Window, as_dim
from tigon.staging.trace.models import Check, Keys, Model
from tigon.staging.trace.recipes import Assembled, Found, Recipe, RecipeWriter, from_sources
from tigon.staging.trace.regions import current_region
from tigon.staging.values.indexed import Indexed
from tigon.staging.values.inspection import inspected
from tigon.staging.values.library_objects import LibraryObjectModel


def _has_any_length(name: str) -> bool:
    return name in current_region().trace.strategy.widened


def structured_check(value: Any, name: str) -> Check:
    """The guard for one from outside, whose fields are inputs."""
    start = int(_has_any_length(name))

    def form(array: Any) -> tuple[object, ...]:
        return array.dtype, array.ndim, array.shape[start:], array.ndim or array.base is None

    kind, expected = type(value), form(value)
    return Check(lambda new, _: type(new) is kind and form(new) == expected, "the same fields")


def structured_input(value: Any, source: int) -> StructuredArray:
    name = current_region().trace.sources.name(source)
    return from_outside(name, CallersArray(from_sources(source), value), _has_any_length(name))


class RowModel(LibraryObjectModel):
    """A real row."""

    types = (np.void,)

    def matches(self, kind: type) -> bool:
        return kind is np.void

    def starts_as_input(self, value: Any, name: str) -> bool:
        return can_be_input(value)

    def input_check(self, value: Any, name: str) -> Check | None:
        return structured_check(value, name)

    def as_input(self, value: Any, parameter: Any, source: int) -> Any:
        return structured_input(value, source)


class StructuredArrayModel(Model):
    types = (StructuredArray,)
    holds_numbers = True
    may_be_chosen = False

    def inspect(self, value: Any, names: Collection[str] | None) -> NoReturn:
        use_real_arrays()

    def will_be_copied(self, value: Any) -> NoReturn:
        use_real_arrays()

    def examples(self, value: Any) -> Sequence[Any]:
        array = np.zeros((), value.dtype)
        return [array[()] if value.is_row else array]

    def length(self, value: Any) -> Any:
        return value.length()

    def indexed(self, value: Any) -> Indexed | None:
        return None if value.is_row else Indexed(value.length(), value.__getitem__, False)

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        if name == "size":
            return math.prod(value.shape)
        is_modelled = name in ("copy", "dtype", "ndim", "shape")
        return getattr(value, name) if is_modelled else value.__getattr__(name)

    def get_item(self, value: Any, key: Any) -> Any:
        return value[inspected(key)]

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        is_rows = type(new) is StructuredArray and not isinstance(key, str)
        value[inspected(key)] = new if is_rows else inspected(new)

    def set_attribute(self, value: Any, name: str, new: Any) -> NoReturn:
        use_real_arrays()

    def operate(self, operation: Callable[..., Any], *operands: Any) -> NoReturn:
        use_real_arrays()

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any]:
        return bound

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]]:
        """Paths may differ in the bounds of a view, and in the fields of a new array."""
        fields, part = value.fields, value.part
        numbers = part.numbers() if part else []
        blank = part and part.with_numbers(iter([0] * len(numbers)))
        if fields.callers is not None:
            return ((fields, blank, value.is_row),), numbers
        return ((fields.dtype, blank, value.is_row),), [*fields.arrays(), *numbers]

    def build(self, kind: type, keys: Keys, children: Sequence[Any]) -> Any:
        ((fields, blank, is_row),) = keys
        count = 0 if type(fields) is Fields else len(fields.names)
        fields = Fields.of(fields, children[:count]) if count else fields
        part: Window | None = blank and blank.with_numbers(map(as_dim, children[count:]))
        return StructuredArray(fields, part, is_row)

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        fields = value.fields
        whole = Found(fields.callers.get) if fields.callers else _new_array(fields, writer)
        if fields.callers and value.part is None:
            return whole
        view = viewed(whole, value.part, writer)
        return Assembled(lambda parts: parts[0][()], [view]) if value.is_row else view


def _new_array(fields: Fields, writer: RecipeWriter) -> Recipe:
    """Each call makes it once, and a field that is also returned is a view of it."""
    storages = [StructuredArray(fields).field(name).storages[0] for name in names_of(fields.dtype)]

    def assembled() -> Recipe:
        for storage in storages:
            if storage in writer.arrays:
                use_real_arrays()
            storage.will_be_shown(writer.arrays)
            writer.arrays.append(storage)
            writer.output(storage.read())
        return Assembled(partial(_from_fields, fields.dtype), [FromArray()] * len(storages))

    def array() -> Recipe:
        return writer.once(-id(storages[0]), assembled)  # Each field has its storage's own id.

    def field(name: str) -> Recipe:
        return Assembled(lambda parts: parts[0][name], [array()])

    first, pairs = array(), zip(storages, names_of(fields.dtype), strict=True)
    views = [writer.once(id(storage), partial(field, name)) for storage, name in pairs]
    return Assembled(operator.itemgetter(0), [first, *views])


def _from_fields(dtype: DType, fields: Sequence[Any]) -> Any:
    array = np.zeros(fields[0].shape[: fields[0].ndim - dtype[0].ndim], dtype)
    for name, values in zip(names_of(dtype), fields, strict=True):
        array[name] = values
    return array
