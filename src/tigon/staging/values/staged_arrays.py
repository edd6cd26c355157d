"""What stands for NumPy's arrays and scalars, where their values are known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tigon.core.tensor import ArrayMethods
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.computing import as_numpy
from tigon.staging.arrays.joins import ScalarPattern, pattern_of_array
from tigon.staging.arrays.methods import FlatIterator
from tigon.staging.arrays.recipes import FromArray, array_recipe
from tigon.staging.arrays.staged_array import NumpyScalar, StagedArray
from tigon.staging.arrays.viewing import reshaped
from tigon.staging.trace.models import AsTensor
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import allocate_unknown
from tigon.staging.values.tensors import ArrayMethodsModel, FromOutput, TensorModel


def _examples(plain: Any) -> Sequence[Any]:
    current_region().trace.sees_types = True
    return [plain]


class StagedArrayModel(ArrayMethodsModel):
    types = (StagedArray, FlatIterator)
    holds_numbers = True

    def examples(self, value: Any) -> Sequence[Any]:
        callers = value.views[0].storage.callers
        if callers is not None and value.views[0].part is None:
            return _examples(callers.value)
        return _examples(np.zeros((0,) * value.ndim, value.dtype))

    def contains(self, value: Any, item: Any) -> Any:
        return (value == item).any()

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        return getattr(value, name)

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        value[inspected(key)] = inspected(new)

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        region = current_region()
        is_own = all(s.region is region and not (s.callers or s.copies) for s in value.storages)
        may_reshape = name == "shape" and is_own and value.selector is None
        if name == "flat":
            value.flat[:] = new
        elif name == "real" and value.dtype.kind != "c":
            value[...] = new
        elif may_reshape and (view := reshaped(None, value, new)) is not None:
            if view.storages != value.storages:
                raise AttributeError("Incompatible shape for in-place modification")
            region.heap.note_mutation(view.storages[0])
            value.views = view.views
        else:
            raise run_eagerly(f"`{name}` of an array is assigned", "make a new array instead")

    def update(self, operation: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
        return operation(value, inspected(other))

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        return super().method(value, name, bound) or partial(_call_method, bound)

    def as_tensor(self, value: Any) -> AsTensor:
        return AsTensor(value.type)

    def staged_parts(self, value: Any) -> Sequence[Any]:
        numbers = [n for view in value.views if view.part is not None for n in view.part.numbers()]
        staged = [n for n in (*numbers, value.selector) if isinstance(n, ArrayMethods)]
        return [*value.storages, *staged]

    def pattern(self, value: Any, varies: Callable[[Any], bool]) -> Any:
        return pattern_of_array(value, varies)

    def will_cross(self, value: Any, slot: AsTensor) -> None:
        """It meets a tensor or a scalar."""
        current_region().trace.may_hold_numpy |= not slot.is_numpy
        self.will_be_copied(value)

    def will_be_copied(self, value: Any) -> None:
        for storage in value.storages:
            storage.escape()

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        if writer.keeps_aliases or all(map(_is_outer, value.storages)):
            return array_recipe(value, writer)
        writer.output(tensor := value.read())
        return FromArray() if writer.gives_numpy(tensor) else FromOutput(weak=False)


def _is_outer(storage: Any) -> bool:
    return storage.callers is not None and not storage.callers.is_argument


def _call_method(bound: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    inspected((args, kwargs))
    return allocate_unknown(bound(*args, **kwargs), containers_only=True)


class NumpyScalarModel(TensorModel):
    types = (NumpyScalar,)  # type: ignore[assignment]

    def examples(self, value: Any) -> Sequence[Any]:
        plain = np.zeros((), value.dtype)[()]
        may_be_number = current_region().trace.may_hold_numbers and value.value.producer
        is_joined = may_be_number and bool(value.value.producer.functions)
        return [*_examples(plain), *([plain.item()] if is_joined else [])]

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        is_ours = hasattr(ArrayMethods, name)
        return as_numpy(getattr(value if is_ours else StagedArray.of(value), name))

    def get_item(self, value: Any, key: Any) -> Any:
        return StagedArray.of(value)[inspected(key)]

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        return super().method(value, name, bound) or (
            lambda *args, **kwargs: as_numpy(_call_method(bound, *args, **kwargs))
        )

    def pattern(self, value: Any, varies: Callable[[Any], bool]) -> Any:
        return ScalarPattern(value.type)

    def will_cross(self, value: Any, slot: AsTensor) -> None:
        current_region().trace.may_hold_numpy |= not slot.is_numpy

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        writer.output(asarray(value))
        return FromArray(is_scalar=True) if writer.gives_numpy(value) else FromOutput(weak=False)
