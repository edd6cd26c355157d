"""Elementwise arithmetic."""

from __future__ import annotations

from tigon import special
from tigon.core.dispatch import is_staging
from tigon.core.dtypes import float32, float64
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import astype
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.math import arithmetic, transcendental
from tigon.ops.math.transcendental import log1p
from tigon.tf_semantics.slopes import (
    may_be_differentiated,
    mirrored,
    plus_slope,
    unconjugated,
    with_slope_of,
)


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


@unconjugated
def multiply_no_nan(x: Tensor, y: Tensor) -> Tensor:
    """Only an `x` that would give NaN is masked, so that `y` keeps its gradient at 0."""
    return where((y == 0) & ~arithmetic.isfinite(x), 0, x) * y


@unconjugated
def xdivy(x: Tensor, y: Tensor) -> Tensor:
    return where(x == 0, 0, x / where(x == 0, 1, y))


def _with_slope_at_zero(result: Tensor, x: Tensor, logarithm: Tensor) -> Tensor:
    """The slope of `x * logarithm` by `x` stays the logarithm, where that is masked."""
    is_masked = (x == 0) & ~arithmetic.isfinite(logarithm)
    return plus_slope(result, x, is_masked, stop_gradient_p(logarithm))


@unconjugated
def xlogy(x: Tensor, y: Tensor) -> Tensor:
    result = special.xlogy(x, y)
    return _with_slope_at_zero(result, x, arithmetic.log(y)) if may_be_differentiated(x) else result


@unconjugated
def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    """Only a `y` that would give NaN is masked, so that `x` keeps its gradient at 0."""
    logarithm = log1p(y)
    result = x * log1p(where((x == 0) & ~arithmetic.isfinite(logarithm), 0, y))
    return _with_slope_at_zero(result, x, logarithm) if may_be_differentiated(x) else result


def _may_hold_zero(x: Tensor) -> bool:
    known = x.value.constant if isinstance(x, Symbol) else None if is_staging() else x._numpy()
    return known is None or not known.all()


def power(x: Tensor, y: Tensor) -> Tensor:
    """Where the base is not positive, the exponent's gradient is 0. That of 0 ** 0 by 0 is NaN."""
    if y.dtype.kind == "f" and x.dtype.kind != "c" and may_be_differentiated(y):
        y = where(x > 0, y, stop_gradient_p(y))
    result = arithmetic.pow(x, y)
    if x.dtype.kind == "f" and may_be_differentiated(x) and _may_hold_zero(y):
        return plus_slope(result, x, (x == 0) & (y == 0))
    return result


def atan2(y: Tensor, x: Tensor) -> Tensor:
    """Where one operand is infinite, the gradient by the other is NaN."""
    angle = transcendental.atan2(y, x)
    for own, other in ((x, y), (y, x)):
        if may_be_differentiated(own):
            angle = plus_slope(angle, own, arithmetic.isinf(other))
    return angle


def squared_difference(x: Tensor, y: Tensor) -> Tensor:
    """Of complex numbers, the squared magnitude. Its gradient is `2 * (x - y)` for them too."""
    difference = x - y
    square = difference.conj() * difference
    if square.dtype.kind != "c":
        return square
    return with_slope_of(square, arithmetic.square(mirrored(difference)))


def rsqrt(x: Tensor) -> Tensor:
    return 1 / arithmetic.sqrt(x)


def _shift_count(y: Tensor) -> Tensor:
    """A shift is at least 0, and below the number of bits."""
    return arithmetic.clip(y, 0, 8 * y.dtype.itemsize - 1)


def left_shift(x: Tensor, y: Tensor) -> Tensor:
    return arithmetic.bitwise_left_shift(x, _shift_count(y))


def right_shift(x: Tensor, y: Tensor) -> Tensor:
    return arithmetic.bitwise_right_shift(x, _shift_count(y))
