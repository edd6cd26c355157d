"""Arithmetic, comparisons and logic."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.dtypes import bool_, float64, int8, int64, uint64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import as_operand, asarray, common_dtype, promoted, promotion_key
from tigon.ops.base.docstrings import binary, unary
from tigon.ops.base.elementwise import (
    ANY,
    BITS,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    ORDERED,
    REALS,
    Elementwise,
    Share,
    scale,
    where,
)
from tigon.ops.base.shaping import broadcast_to
from tigon.ops.base.structural_zeros import has_no_zeros
from tigon.ops.math.complex_numbers import from_parts, imag, real


class _Comparison(Elementwise):
    """Integers are compared by value, even if no dtype holds both."""

    def __init__(self, name: str, kinds: str) -> None:
        super().__init__(name, kinds, result=bool_)

    def __call__(self, *values: ArrayLike) -> Tensor:
        operands = [as_operand(value) for value in values]
        if len(operands) != 2 or not all(map(_is_integer, operands)):
            return super().__call__(*operands)
        a, b = operands
        if not isinstance(a, Tensor) and not isinstance(b, Tensor):
            return asarray(self._on_numbers(a, b))
        if not isinstance(a, Tensor) or not isinstance(b, Tensor):
            return self._with_number(a, b)
        if a.dtype.kind != b.dtype.kind and uint64 in (a.dtype, b.dtype):
            return self._with_mixed_signs(a, b)
        return super().__call__(*[asarray(x, int64) if x.weak else x for x in operands])

    def _with_number(self, a: Any, b: Any) -> Tensor:
        """A number that the tensor's dtype cannot hold compares with each element as with 0."""
        tensor, number = (a, b) if isinstance(a, Tensor) else (b, a)
        limits = np.iinfo(tensor.dtype)
        if limits.min <= number <= limits.max:
            return super().__call__(a, b)
        answer = self._on_numbers(*[0 if x is tensor else x for x in (a, b)])
        return broadcast_to(answer, tensor._shape)

    def _with_mixed_signs(self, a: Tensor, b: Tensor) -> Tensor:
        """Promotion would compare uint64 and a signed integer as floats, which lose digits."""
        signed = a if a.dtype.kind == "i" else b
        if_negative = self._on_numbers(*[-1 if x is signed else 0 for x in (a, b)])
        unsigned = [asarray(asarray(x), uint64) for x in (a, b)]
        return where(asarray(signed) < 0, if_negative, super().__call__(*unsigned))

    def _on_numbers(self, a: int, b: int) -> bool:
        sign = (a > b) - (a < b)  # The numbers themselves may be too large for NumPy.
        return bool(getattr(np, self.name)(sign, 0))


def _is_integer(operand: Any) -> bool:
    return operand.dtype.kind in INTEGERS if isinstance(operand, Tensor) else type(operand) is int


class _Absolute(Elementwise):
    def __call__(self, *values: ArrayLike) -> Tensor:
        operands = [asarray(value) for value in values]
        if len(operands) != 1 or operands[0].dtype.kind != "c":
            return super().__call__(*operands)
        return hypot(real(*operands), imag(*operands))


def _larger_share(a: Tensor, b: Tensor) -> Share:
    return Share(where(a == b, 0.5, asarray(a > b, a.dtype)))


def _share_of_length(y: Tensor, side: Tensor) -> Tensor:
    """Zero at the origin, like the slope of `abs`. Its own slope there is infinite."""
    return where(y == 0, scale(side, np.inf), side / y)


def _without_mixed_slope(slope: Tensor, a: Tensor, b: Tensor, other: Tensor) -> Tensor:
    """At a singular point of `a**b`, the derivative of a `slope` by the `other` operand is NaN.

    The two orders of that mixed derivative would each give a number of their own, or none.
    """
    if has_no_zeros(a) and all(type(x) is Tensor and np.isfinite(x._buffer).all() for x in (a, b)):
        return slope
    is_singular = isinf(a) | isinf(b) | ((a == 0) & (real(b) <= 1))
    return where(is_singular, slope * (1 + scale(0.0, other * np.nan)), slope)


def _slope_by_base(y: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """`a**0` is constant, so its derivatives of every order are finite at `a == 0`."""
    return _without_mixed_slope(scale(b, a ** where((a == 0) & (b == 0), 0, b - 1)), a, b, b)


def _slope_by_exponent(y: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Likewise `0**b` is constant for a positive `b`, and flat in `a` too if `b` is over 1."""
    return _without_mixed_slope(scale(y, log(where((a == 0) & (real(b) > 1), 1, a))), a, b, a)


add = binary("`x1 + x2`.", Elementwise("add", ANY, lambda y, a, b: 1, lambda y, a, b: 1))
subtract = binary(
    "`x1 - x2`.", Elementwise("subtract", NUMBERS, lambda y, a, b: 1, lambda y, a, b: -1)
)
multiply = binary("`x1 * x2`.", Elementwise("multiply", ANY, lambda y, a, b: b, lambda y, a, b: a))
# Both partials come from `1 / b`, so a backward pass that recomputes them divides only once.
divide_p = Elementwise(
    "divide", INEXACT, lambda y, a, b: 1 / b, lambda y, a, b: -(a * (inverse := 1 / b)) * inverse
)
floor_divide = binary(
    "`x1 // x2`. An integer divided by zero gives zero.", Elementwise("floor_divide", REALS)
)
remainder = binary(
    "`x1 % x2`, which has the sign of `x2`.",
    Elementwise("remainder", REALS, lambda y, a, b: 1, lambda y, a, b: -(a // b)),
)
negative = unary("`-x`.", Elementwise("negative", NUMBERS, lambda y, x: -1))
absolute = unary(
    "The absolute value. Its slope at zero is zero.",
    _Absolute("absolute", ORDERED, lambda y, x: sign_p(x)),
)
sign_p: Elementwise = Elementwise("sign", REALS)
copysign: Elementwise = binary(
    "The magnitude of `x1` with the sign of `x2`.",
    Elementwise("copysign", FLOATS, lambda y, a, b: sign_p(a) * copysign(1, b)),
)
nextafter = binary(
    "The float next to `x1` in the direction of `x2`.",
    Elementwise("nextafter", FLOATS, lambda y, a, b: 1),
)
maximum = binary(
    "The larger of each pair, or NaN if either is. Equal operands share the gradient.",
    Elementwise(
        "maximum", ORDERED, lambda y, a, b: _larger_share(a, b), lambda y, a, b: _larger_share(b, a)
    ),
)
minimum = binary(
    "The smaller of each pair, or NaN if either is. Equal operands share the gradient.",
    Elementwise(
        "minimum", ORDERED, lambda y, a, b: _larger_share(b, a), lambda y, a, b: _larger_share(a, b)
    ),
)
sqrt = unary("The square root.", Elementwise("sqrt", INEXACT, lambda y, x: 0.5 / y))
hypot = binary(
    "`sqrt(x1**2 + x2**2)`, without overflow on the way.",
    Elementwise(
        "hypot",
        FLOATS,
        lambda y, a, b: _share_of_length(y, a),
        lambda y, a, b: _share_of_length(y, b),
    ),
)
log = unary("The natural logarithm.", Elementwise("log", INEXACT, lambda y, x: 1 / x))
power_p = Elementwise(
    "power",
    NUMBERS,
    _slope_by_base,
    _slope_by_exponent,
    # Idle members may hold negative integer exponents; `pow` checks the others.
    numpy=lambda a, b: np.power(a, np.maximum(b, 0) if b.dtype.kind == "i" else b),
)
floor_p, ceil_p, trunc_p, rint_p = (
    Elementwise(name, FLOATS) for name in ("floor", "ceil", "trunc", "rint")
)

equal = binary("`x1 == x2`.", _Comparison("equal", ANY))
not_equal = binary("`x1 != x2`.", _Comparison("not_equal", ANY))
less = binary("`x1 < x2`.", _Comparison("less", ORDERED))
less_equal = binary("`x1 <= x2`.", _Comparison("less_equal", ORDERED))

bitwise_and = binary("`x1 & x2`.", Elementwise("bitwise_and", BITS))
bitwise_or = binary("`x1 | x2`.", Elementwise("bitwise_or", BITS))
bitwise_xor = binary("`x1 ^ x2`.", Elementwise("bitwise_xor", BITS))
bitwise_invert = unary("`~x`.", Elementwise("invert", BITS))
bitwise_left_shift = binary("`x1 << x2`.", Elementwise("left_shift", INTEGERS))
bitwise_right_shift = binary("`x1 >> x2`.", Elementwise("right_shift", INTEGERS))


def divide(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """True division. Integers give float64."""
    operands = [as_operand(x1), as_operand(x2)]
    if common_dtype([promotion_key(operand) for operand in operands]).kind not in INEXACT:
        operands = [asarray(operand, float64) for operand in operands]
    return divide_p(*operands)


def pow(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """`x1` to the power `x2`."""
    base, exponent = promoted(x1, x2)
    if base.dtype == bool_:
        base, exponent = asarray(base, int8), asarray(exponent, int8)
    if type(x2) in (int, float) and base.dtype.kind != "c":
        if x2 == 0.5:
            return sqrt(base)
        if x2 == 1:
            return base
        if x2 in (2, 3):
            return base * base ** (x2 - 1)
        if x2 == 4:
            return square(square(base))
    if base.dtype.kind == "i":
        failed = x2 < 0 if type(x2) is int else exponent < 0
        raise_if(failed, ValueError("pow: integers to negative integer powers are not allowed"))
    return power_p(base, exponent)


def square(x: ArrayLike, /) -> Tensor:
    """`x * x`."""
    x = asarray(x)
    return multiply(x, x)


def root_of_powers(total: Tensor, order: float) -> Tensor:
    """`total ** (1 / order)`, as the last step of a norm: a kink at zero, with a slope of zero."""
    root: Tensor = total ** (1 / order)
    if order < 0 or has_no_zeros(total):
        return root
    return where(total == 0, hypot(total, 0), root)


def reciprocal(x: ArrayLike, /) -> Tensor:
    """`1 / x`."""
    return divide(1, x)


def sign(x: ArrayLike, /) -> Tensor:
    """-1, 0 or 1; for a complex number, `x / abs(x)`."""
    x = asarray(x)
    if x.dtype.kind != "c":
        return sign_p(x)
    length = absolute(x)
    direction = from_parts(_share_of_length(length, real(x)), _share_of_length(length, imag(x)))
    return where(length == 0, 0, direction)


def signbit(x: ArrayLike, /) -> Tensor:
    """Whether the sign bit is set, as it is for -0.0."""
    return copysign(1, x) < 0


def positive(x: ArrayLike, /) -> Tensor:
    """`+x`."""
    return asarray(x)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tensor:
    """Limit the elements to a range. Either end may be None."""
    x = asarray(x)
    if x.dtype.kind in INTEGERS:  # A bound that the dtype cannot hold may still be harmless.
        min = None if type(min) is int and min <= np.iinfo(x.dtype).min else min
        max = None if type(max) is int and max >= np.iinfo(x.dtype).max else max
    raised = x if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


def _rounded(primitive: Elementwise, x: ArrayLike) -> Tensor:
    tensor = asarray(x)
    return primitive(tensor) if tensor.dtype.kind in INEXACT else tensor


def floor(x: ArrayLike, /) -> Tensor:
    """Round down."""
    return _rounded(floor_p, x)


def ceil(x: ArrayLike, /) -> Tensor:
    """Round up."""
    return _rounded(ceil_p, x)


def trunc(x: ArrayLike, /) -> Tensor:
    """Round towards zero."""
    return _rounded(trunc_p, x)


def round(x: ArrayLike, /) -> Tensor:
    """Round to the nearest integer, and a tie to the even one."""
    x = asarray(x)
    if x.dtype.kind == "c":
        return from_parts(rint_p(real(x)), rint_p(imag(x)))
    return _rounded(rint_p, x)


def greater(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """`x1 > x2`."""
    return less(x2, x1)


def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """`x1 >= x2`."""
    return less_equal(x2, x1)


def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Whether both are nonzero."""
    return asarray(x1, bool_) & asarray(x2, bool_)


def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Whether either is nonzero."""
    return asarray(x1, bool_) | asarray(x2, bool_)


def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Whether exactly one is nonzero."""
    return asarray(x1, bool_) ^ asarray(x2, bool_)


def logical_not(x: ArrayLike, /) -> Tensor:
    """Whether `x` is zero."""
    return ~asarray(x, bool_)


def isnan(x: ArrayLike, /) -> Tensor:
    """Whether each element is NaN."""
    x = asarray(x)
    return not_equal(x, x)


def isinf(x: ArrayLike, /) -> Tensor:
    """Whether each element is infinite."""
    x = asarray(x)
    return isinf(real(x)) | isinf(imag(x)) if x.dtype.kind == "c" else abs(x) == np.inf


def isfinite(x: ArrayLike, /) -> Tensor:
    """Whether each element is neither NaN nor infinite."""
    x = asarray(x)
    return isfinite(real(x)) & isfinite(imag(x)) if x.dtype.kind == "c" else abs(x) < np.inf
