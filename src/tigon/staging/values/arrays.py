"""NumPy's arrays. One from outside is guarded by its bytes, and a tensor may stand for any."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import SUPPORTED
from tigon.core.tensor import ArrayMethods
from tigon.core.types import TensorType
from tigon.ops.base.conversion import asarray
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import AsTensor, Check, Maker, model_of, reachable
from tigon.staging.trace.recipes import Found, Recipe, RecipeWriter
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.values.calling import evaluate
from tigon.staging.values.containers import ContainerModel
from tigon.staging.values.mutation import allocate_unknown, will_mutate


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


class ArrayModel(ContainerModel):
    types = (np.ndarray, np.memmap)
    mutators = frozenset({"fill", "partition", "put", "resize", "setfield", "sort", "__setitem__"})

    def matches(self, kind: type) -> bool:
        return kind in self.types  # Other subclasses, such as masked arrays, have their own rules.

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
        region = active_region()
        while isinstance(value.base, np.ndarray):
            if region is not None and region.heap.source(value) is not None:
                break  # Each call finds the view itself.
            value = value.base
        return value

    def check(self, value: Any, may_be_new: bool) -> Check:
        form, data = (type(value), value.dtype, value.shape), value.tobytes()

        def holds(new: Any, _: object) -> bool:
            has_form = type(new) is form[0] and (form[0], new.dtype, new.shape) == form
            return has_form and new.tobytes() == data

        return Check(holds, "an array with the same values")

    def on_source(self, value: Any, source: int) -> None:
        """The bytes of an array of objects say which they are, but not what they hold."""
        sources = current_region().trace.sources
        for n, item in enumerate(value.flat if value.dtype == object else ()):
            if not model_of(item).is_constant:
                name, get = f"{sources.name(source)}.flat[{n}]", operator.methodcaller("item", n)
                sources.guard((source, "item", n), name, get, item, source)

    def may_widen(self, value: Any, is_from_prelude: bool) -> bool:
        return is_from_prelude and self.as_tensor(value) is not None

    def contains(self, value: Any, item: Any) -> Any:
        return evaluate(operator.contains, value, item)

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        return allocate_unknown(getattr(value, name))

    def get_item(self, value: Any, key: Any) -> Any:
        if any(isinstance(part, ArrayMethods) for part in reachable(key, 3)):
            current_region().trace.may_hold_numpy = True
            return asarray(value)[key]
        return evaluate(operator.getitem, value, key)

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        super().set_item(value, _with_plain_arrays(key), _with_plain_arrays(new))

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        will_mutate(value, f"the attribute `{name}` of a ndarray is assigned")
        setattr(value, name, new)

    def as_operand(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        return _with_plain_arrays(other)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        return super().method(value, name, bound) if name in self.mutators else None

    def as_tensor(self, value: Any) -> AsTensor | None:
        return AsTensor(TensorType(value.dtype, value.shape)) if value.dtype in SUPPORTED else None

    def will_cross(self, value: Any, slot: AsTensor) -> None:
        if (region := active_region()) is not None:
            region.trace.may_hold_numpy = True
            region.heap[value].may_alias = region.heap[self.storage(value)].may_alias = True

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        region, base = current_region(), self.storage(value)
        if base is value or region.heap.origin(base) is not Origin.OUTER:
            return Found(lambda leaves, sources: value.copy())
        region.trace.sources.pin(base)  # A write to the view must reach the caller's array.
        return Found(lambda leaves, sources: value.view())
