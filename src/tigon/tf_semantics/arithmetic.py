"""Elementwise arithmetic."""

from __future__ import annotations

from tigon.core.dispatch import is_staging
from tigon.core.dtypes import float32, float64
from tigon.core.observers import Observer, active
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import astype
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.math import arithmetic
from tigon.ops.math.transcendental import log1p


def maximum(x: Tensor, y: Tensor) -> Tensor:
    """At a tie, `x` gets the whole gradient."""
    return where((x >= y) | (x != x), x, y)


def minimum(x: Tensor, y: Tensor) -> Tensor:
    """At a tie, `x` gets the whole gradient."""
    return where((x <= y) | (x != x), x, y)


def as_floats(x: Tensor) -> Tensor:
    """Before a true division, integers of 8 or 16 bits become float32, and wider ones float64."""
    if x.dtype.kind not in "iu":
        return x
    return astype(x, float32 if x.dtype.itemsize <= 2 else float64)


def true_divide(x: Tensor, y: Tensor) -> Tensor:
    return arithmetic.divide(as_floats(x), as_floats(y))


def _check_divisor(y: Tensor, error: type[Exception]) -> None:
    if not y.type.differentiable:
        raise_if(y == 0, error("integer division by zero"))


def truncating_divide(x: Tensor, y: Tensor, error: type[Exception]) -> Tensor:
    """A quotient of integers is rounded towards zero."""
    if x.type.differentiable:
        return arithmetic.divide(x, y)
    is_rounded_away = (floor_mod(x, y, error) != 0) & ((x < 0) != (y < 0))
    return arithmetic.floor_divide(x, y) + astype(is_rounded_away, x.dtype)


def floor_divide(x: Tensor, y: Tensor, error: type[Exception]) -> Tensor:
    """For floats, the floor of the rounded quotient: 1 by 0.1 gives 10, where Python's gives 9."""
    if x.type.differentiable:
        return arithmetic.floor(arithmetic.divide(x, y))
    _check_divisor(y, error)
    return arithmetic.floor_divide(x, y)


def floor_mod(x: Tensor, y: Tensor, error: type[Exception]) -> Tensor:
    _check_divisor(y, error)
    return arithmetic.remainder(x, y)


def divide_no_nan(x: Tensor, y: Tensor) -> Tensor:
    return where(y == 0, 0, true_divide(x, where(y == 0, 1, y)))


def multiply_no_nan(x: Tensor, y: Tensor) -> Tensor:
    """Only an `x` that would give NaN is masked, so that `y` keeps its gradient at 0."""
    return where((y == 0) & ~arithmetic.isfinite(x), 0, x) * y


def xdivy(x: Tensor, y: Tensor) -> Tensor:
    return where(x == 0, 0, x / where(x == 0, 1, y))


def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    """Only a `y` that would give NaN is masked, so that `x` keeps its gradient at 0."""
    return x * log1p(where((x == 0) & ~arithmetic.isfinite(log1p(y)), 0, y))


def _may_be_differentiated(x: Tensor) -> bool:
    if isinstance(x, Symbol):
        return x.value.constant is None
    return is_staging() or any(observer._follows(x) for observer in active(Observer))


def power(x: Tensor, y: Tensor) -> Tensor:
    """Where the base is not positive, the exponent's gradient is 0 and not NaN."""
    if y.dtype.kind == "f" and x.dtype.kind != "c" and _may_be_differentiated(y):
        y = where(x > 0, y, stop_gradient_p(y))
    return arithmetic.pow(x, y)


def squared_difference(x: Tensor, y: Tensor) -> Tensor:
    """Of complex numbers, the squared magnitude."""
    difference = x - y
    return difference.conj() * difference


def rsqrt(x: Tensor) -> Tensor:
    return 1 / arithmetic.sqrt(x)


def _shift_count(y: Tensor) -> Tensor:
    """A shift is at least 0, and below the number of bits."""
    return arithmetic.clip(y, 0, 8 * y.dtype.itemsize - 1)


def left_shift(x: Tensor, y: Tensor) -> Tensor:
    return arithmetic.bitwise_left_shift(x, _shift_count(y))


def right_shift(x: Tensor, y: Tensor) -> Tensor:
    return arithmetic.bitwise_right_shift(x, _shift_count(y))
