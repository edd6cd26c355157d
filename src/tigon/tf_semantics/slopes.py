"""Gives a value the gradient that TensorFlow's formula has, where that is not its derivative."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tigon.core.dispatch import is_staging
from tigon.core.observers import Observer, active
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.conversion import astype
from tigon.ops.base.elementwise import assigned_p, where

F = TypeVar("F", bound=Callable[..., Tensor])


def may_be_differentiated(x: Tensor) -> bool:
    """False lets eager code skip what only shapes a gradient."""
    if isinstance(x, Symbol):
        return x.value.constant is None
    return is_staging() or any(observer._follows(x) for observer in active(Observer))


def with_slope_of(value: Tensor, model: Tensor) -> Tensor:
    """`value`, with the derivative of `model`, which has the same type."""
    return assigned_p(value, model)


def mirrored(z: Tensor) -> Tensor:
    """The conjugate of `z`, with the derivative of `z` itself."""
    return with_slope_of(z.conj(), z) if z.dtype.kind == "c" else z


def unconjugated(function: F) -> F:
    """For an analytic function whose complex gradient in TensorFlow leaves out the conjugate.

    Its derivative at the conjugate of a point is the conjugate of its derivative there.
    """

    @functools.wraps(function)
    def call(x: Tensor, *others: Any) -> Tensor:
        value = function(x, *others)
        if x.dtype.kind != "c" or not may_be_differentiated(value):
            return value
        operands = [mirrored(y) if isinstance(y, Tensor) else y for y in (x, *others)]
        return with_slope_of(value, function(*operands))

    return cast(F, call)


def plus_slope(y: Tensor, x: Tensor, condition: Tensor, slope: Any = math.nan) -> Tensor:
    """`y`, whose derivative by `x` has one more term where the condition holds."""
    term = where(condition, x, 0) * astype(where(condition, slope, 0), y.dtype)
    return with_slope_of(y, y + term)
