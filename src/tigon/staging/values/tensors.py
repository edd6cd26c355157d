"""Tensors, staged or from outside, and variables."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import bool_, float64, int64, python_type
from tigon.core.errors import StagingError
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.variable import Variable
from tigon.graph.builder import Symbol
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.elementwise import stop_gradient_p
from tigon.ops.base.followed_numbers import python_number
from tigon.ops.base.shaping import flatten, reshape
from tigon.ops.math.complex_numbers import conj
from tigon.staging.algorithms import integers
from tigon.staging.arrays.staged_array import as_kind
from tigon.staging.trace import narrowing
from tigon.staging.trace.annotations import Annotation, links_of
from tigon.staging.trace.models import AsTensor, Check, Model, reference_to
from tigon.staging.trace.patterns import NumpyOrTensor, Slot
from tigon.staging.trace.plan import Remedy, current_plan, with_remedy
from tigon.staging.trace.recipes import Found, Recipe, RecipeWriter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.sources import StandIn
from tigon.staging.trace.templates import Hole
from tigon.staging.trace.user_code import forwarding, peek
from tigon.staging.values.indexed import Indexed
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import will_mutate
from tigon.staging.values.objects import ObjectModel

crossing_checks: list[Callable[[Tensor], None]] = []
"""Each sees the tensors that go into staged control flow, and raises if one loses something."""


_NUMBER_METHODS: dict[str, Callable[[Any], Any]] = {
    "bit_length": integers.bit_length,
    "bit_count": integers.bit_count,
    "conjugate": lambda x: conj(x)._with_weak(True) if x.dtype.kind == "c" else +x,
    "is_integer": lambda x: (asarray(x) % 1 == 0)._with_weak(True),
}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)


class CertainTensor(NamedTuple):
    """The state of a staged tensor that is a tensor in plain Python too."""


def certain_tensor(result: Symbol) -> Tensor:
    """The result of one of our functions, which may be an argument that it has given back."""
    tensor = result if result.weak else as_kind(Symbol, result)
    current_region().heap.attach(tensor, CertainTensor())
    return tensor


def _may_be_numpy(tensor: Any) -> bool:
    """Whether plain Python has NumPy's value in its place, on some path."""
    if type(tensor) is not Symbol or tensor.weak:
        return False
    region = current_region()
    return region.trace.may_hold_numpy and region.heap.state(tensor, CertainTensor) is None


def will_hand_over(value: Any) -> None:
    """Python gets it once the compiled code has run, and must get NumPy's value as just that."""
    if _may_be_numpy(value) and NumpyOrTensor not in current_plan.get().varying:
        error = run_eagerly(
            "tensors decide whether a result is a tensor or NumPy's",
            "make it a tensor on every path, with `tigon.asarray`",
        )
        raise with_remedy(error, Remedy(varying=[NumpyOrTensor]))


def _may_divide_numbers(dividend: Any, divisor: Any) -> bool:
    """As in `total / count`, where `total` is still the Python 0 if a loop made no trip."""
    if not (isinstance(dividend, Symbol) and is_weak(divisor)) or dividend.weak:
        return False
    producer = dividend.value.producer
    is_joined = producer is not None and bool(producer.functions)
    may_be_zero = isinstance(divisor, Tensor) or divisor == 0
    return is_joined and may_be_zero and current_region().trace.may_hold_numbers


def as_scalar(value: Any, dtype: Any = None) -> Tensor:
    """A scalar, in the dtype in which a Python number would hold it."""
    tensor = asarray(value)
    if tensor.type.size not in (1, None):
        raise TypeError(f"only a scalar converts to a Python number, not {tensor.type}")
    dtype = dtype or {"f": float64, "b": bool}.get(tensor.dtype.kind, int64)
    return asarray(reshape(tensor, ()), dtype)


def as_number(value: Any) -> Tensor:
    """The same, without a derivative."""
    return apply_one(stop_gradient_p, as_scalar(value))


def _item(value: Any, *index: Any) -> Tensor:
    if index:
        value = asarray(value)[index] if len(index) > 1 else flatten(asarray(value))[index]
    return as_number(value)._with_weak(True)


class FromOutput(NamedTuple):
    """The next output, or if it is `weak` the Python number that it holds."""

    weak: bool

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        return python_number(next(outputs)) if self.weak else next(outputs)

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return Hole(self.weak)


class _WithLinks(NamedTuple):
    """The next output, with the annotations that those after it hold."""

    slot: Slot

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        return self.slot.build(outputs)

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return Hole()


class ArrayMethodsModel(Model):
    is_plain_operand = True

    def truth(self, value: Any) -> Tensor:
        if value.type.size not in (1, None):
            raise ValueError(f"the truth value of {value.type} is ambiguous; use `any` or `all`")
        return reshape(asarray(value) if value.dtype == bool_ else value != 0, ())

    def length(self, value: Any) -> Any:
        return value._shape[0] if value.ndim else len(value)

    def indexed(self, value: Any) -> Indexed | None:
        return Indexed(value._shape[0], value._row) if value.ndim else None

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        return peek(value, name)

    def get_item(self, value: Any, key: Any) -> Any:
        return value[inspected(key)]

    def update(self, operation: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
        current_region().trace.sees_types |= bool(value.ndim)  # An array would change in place.
        is_in_place = hasattr(type(value), f"__{operation.__name__}__")
        return operation(value, other) if is_in_place else NotImplemented

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        is_item = getattr(bound, "__func__", None) is ArrayMethods.item
        return partial(_item, value) if is_item else None


class TensorModel(ArrayMethodsModel):
    types = (Tensor, Symbol)

    def check(self, value: Any, may_be_new: bool) -> Check:
        if type(value) is not Tensor:
            return super().check(value, may_be_new)
        wanted = value.type
        return Check(
            lambda new, _: type(new) is Tensor and new.type == wanted, f"a tensor of {wanted}"
        )

    def examples(self, value: Any) -> Sequence[Any]:
        region = current_region()
        if value.weak:
            return [python_type(value.dtype)()]
        region.trace.sees_types = True
        if not _may_be_numpy(value):
            return [value]
        return [value, np.zeros((0,) * value.ndim, value.dtype)[()]]

    def will_observe(self, value: Any, way: str) -> None:
        if way == "repr" and current_region().trace.shows_values:
            raise run_eagerly(
                "a library or a `repr` puts a tensor into a text, so Python needs its value",
                "pass the tensor straight to `print`, or to an f-string",
            )
        is_key = way == "hash" and not value.ndim
        if is_key and not all(isinstance(x, Tensor) for x in self.examples(value)):
            raise run_eagerly(
                "an element of a NumPy array is used as a key, so Python needs its value",
                "index an array with it instead",
            )

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        if operation in _DIVISIONS and _may_divide_numbers(*operands):
            error = StagingError("what may be a Python number is divided by zero")
            raise_if(asarray(operands[1] == 0), error)
            current_region().trace.bails_out_on.add(StagingError)
        return narrowing.operate(operation, operands)

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        if value.weak:
            getattr(python_type(value.dtype)(), name)  # It has only what a Python number has.
            if name in _NUMBER_METHODS:
                return forwarding(lambda: _NUMBER_METHODS[name](value))
            if name in ("real", "imag") and value.dtype != bool_:
                return getattr(asarray(value), name)._with_weak(True)
            raise run_eagerly(f"Python needs the value of a number, for `{name}`", "use operators")
        return getattr(value, name)

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        # A library sees to it that an annotation on a staged tensor is never lost unnoticed.
        if not (isinstance(value, Symbol) and isinstance(getattr(Symbol, name, None), Annotation)):
            will_mutate(value, f"the attribute `{name}` of a {type(value).__name__} is assigned")
        setattr(value, name, new)

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        current_region().trace.sees_types = True  # An array would not raise.
        value[key] = new

    def as_tensor(self, value: Any) -> AsTensor:
        return AsTensor(value.type, value.weak)

    def will_cross(self, value: Any, slot: AsTensor) -> None:
        if value.weak and not slot.weak:
            current_region().trace.may_hold_numbers = True
        for check in crossing_checks:
            check(value)

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        stand_in = current_region().heap.state(value, StandIn)
        if stand_in is not None and not stand_in.is_argument:
            return Found(stand_in.get)
        if writer.keeps_aliases:
            will_hand_over(value)
        writer.output(value)
        if not (links := links_of(value)):
            return FromOutput(value.weak)
        slot = Slot(value.type, links=tuple(links.items()))
        for tensor in slot.link_tensors(value, value):
            writer.output(tensor, is_link=True)
        return _WithLinks(slot)


class VariableModel(ArrayMethodsModel):
    """A variable's value is an input, and its reads and writes go through the region."""

    types = (Variable,)

    def check(self, value: Any, may_be_new: bool) -> Check:
        same, trainable = reference_to(value), value.trainable
        return Check(
            lambda new, _: new is same() and new is not None and new.trainable == trainable,
            "the same variable",
        )

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        ObjectModel().set_attribute(value, name, new)
