"""Values that never change, and of which equal ones are interchangeable: numbers, text and None."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import EllipsisType, NoneType, NotImplementedType
from typing import Any

import numpy as np

from tigon.core.dtypes import PYTHON_NUMBERS, SUPPORTED
from tigon.core.types import TensorType
from tigon.staging.arrays.joins import ScalarPattern
from tigon.staging.arrays.staged_array import NumpyScalar, as_kind
from tigon.staging.trace import narrowing
from tigon.staging.trace.models import AsTensor, Check, Model, same_constant
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.values.attributes import attribute_of_value
from tigon.staging.values.calling import evaluate
from tigon.staging.values.folded_warnings import with_staged_warnings
from tigon.staging.values.indexed import Indexed, over_range


class ConstantModel(Model):
    types: tuple[type, ...] = (
        NoneType,
        EllipsisType,
        NotImplementedType,
        complex,
        bytes,
        frozenset,
        range,
        np.dtype,
        np.generic,
    )
    is_constant = is_plain_operand = True

    def matches(self, kind: type) -> bool:
        return super().matches(kind) and not issubclass(kind, np.void)  # A view of an array's row.

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        return attribute_of_value(value, name)

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        if hasattr(value, "__dict__"):
            problem = f"`{name}` is assigned on a {type(value).__name__}, which is known by value"
            raise run_eagerly(problem, "keep it in another object")
        setattr(value, name, new)

    def check(self, value: Any, may_be_new: bool) -> Check:
        return Check(lambda new, _: new is value or same_constant(new, value), f"{value!r:.40}")

    def indexed(self, value: Any) -> Indexed | None:
        return over_range(value) if isinstance(value, range) else None

    def contains(self, value: Any, item: Any) -> Any:
        return evaluate(operator.contains, value, item)


class NumberModel(ConstantModel):
    """A number that differs by path or by call travels as a tensor, which is weak for Python's."""

    types = (bool, int, float, np.number, np.bool_)

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        if any(isinstance(operand, np.generic) for operand in operands):
            return with_staged_warnings(operation, *operands)
        return narrowing.operate(operation, operands)

    def as_tensor(self, value: Any) -> AsTensor | None:
        kind = type(value)
        if kind in PYTHON_NUMBERS:
            fits = kind is not int or -(2**63) <= value < 2**63
            return AsTensor(TensorType(PYTHON_NUMBERS[kind]), weak=True) if fits else None
        is_supported = isinstance(value, np.generic) and value.dtype in SUPPORTED
        return AsTensor(TensorType(value.dtype)) if is_supported else None

    def as_input(self, value: Any, parameter: Any, source: int) -> Any:
        return as_kind(NumpyScalar, parameter) if isinstance(value, np.generic) else parameter

    def pattern(self, value: Any, varies: Callable[[Any], bool]) -> Any:
        is_scalar = isinstance(value, np.generic) and value.dtype in SUPPORTED
        return ScalarPattern(TensorType(value.dtype)) if is_scalar else None

    def will_cross(self, value: Any, slot: AsTensor) -> None:
        if (region := active_region()) is not None:
            region.trace.may_hold_numpy |= isinstance(value, np.generic) and not slot.is_numpy
            region.trace.may_hold_numbers |= not (slot.weak or isinstance(value, np.generic))

    def may_widen(self, value: Any, name: str) -> bool:
        return not isinstance(value, bool | np.bool_) and self.as_tensor(value) is not None
