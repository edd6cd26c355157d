"""Arithmetic, comparisons and logic."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.dtypes import bool_, float64, int8, int64
from tigon.core.tensor import Tensor
from tigon.ops.checks import raise_if
from tigon.ops.conversion import as_operand, asarray, common_dtype, promoted, promotion_key
from tigon.ops.elementwise import (
    ANY,
    BITS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Elementwise,
    scale,
    where,
)


class _Comparison(Elementwise):
    def __init__(self, name: str) -> None:
        super().__init__(name, ANY, result=bool_)

    def __call__(self, *values: Any) -> Tensor:
        # A Python integer is compared by value, even if the tensor's dtype cannot hold it.
        operands = [as_operand(value) for value in values]
        dtype = common_dtype([promotion_key(operand) for operand in operands])
        if dtype.kind in INTEGERS and any(_may_not_fit(x, np.iinfo(dtype)) for x in operands):
            fits = np.can_cast(dtype, int64) and not any(
                type(x) is int and _may_not_fit(x, np.iinfo(int64)) for x in operands
            )
            operands = [asarray(operand, int64 if fits else float64) for operand in operands]
        return super().__call__(*operands)


def _may_not_fit(operand: Any, limits: np.iinfo[Any]) -> bool:
    if isinstance(operand, Tensor):
        return operand.weak and limits.bits < 64
    return not limits.min <= operand <= limits.max


def _larger_share(a: Tensor, b: Tensor) -> Tensor:
    return where(a == b, 0.5, asarray(a > b, a.dtype))


add = Elementwise("add", ANY, lambda y, a, b: 1, lambda y, a, b: 1)
subtract = Elementwise("subtract", NUMBERS, lambda y, a, b: 1, lambda y, a, b: -1)
multiply = Elementwise("multiply", ANY, lambda y, a, b: b, lambda y, a, b: a)
divide_p = Elementwise("divide", FLOATS, lambda y, a, b: 1 / b, lambda y, a, b: -y * (1 / b))
floor_divide = Elementwise("floor_divide", NUMBERS)
remainder = Elementwise("remainder", NUMBERS, lambda y, a, b: 1, lambda y, a, b: -(a // b))
negative = Elementwise("negative", NUMBERS, lambda y, x: -1)
absolute = Elementwise("absolute", ANY, lambda y, x: sign(x))
sign: Elementwise = Elementwise("sign", NUMBERS)
maximum = Elementwise(
    "maximum", ANY, lambda y, a, b: _larger_share(a, b), lambda y, a, b: _larger_share(b, a)
)
minimum = Elementwise(
    "minimum", ANY, lambda y, a, b: _larger_share(b, a), lambda y, a, b: _larger_share(a, b)
)
sqrt = Elementwise("sqrt", FLOATS, lambda y, x: 0.5 / y)
log = Elementwise("log", FLOATS, lambda y, x: 1 / x)
power_p = Elementwise(
    "power",
    NUMBERS,
    lambda y, a, b: scale(b, a ** (b - 1)),
    lambda y, a, b: scale(y, log(a)),
    # Idle members may hold negative integer exponents; `pow` checks the others.
    numpy=lambda a, b: np.power(a, b if b.dtype.kind == "f" else np.maximum(b, 0)),
)
floor_p, ceil_p, trunc_p, rint_p = (
    Elementwise(name, FLOATS) for name in ("floor", "ceil", "trunc", "rint")
)

equal, not_equal = _Comparison("equal"), _Comparison("not_equal")
less, less_equal = _Comparison("less"), _Comparison("less_equal")

bitwise_and, bitwise_or, bitwise_xor, bitwise_invert = (
    Elementwise(name, BITS) for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
)
bitwise_left_shift = Elementwise("left_shift", INTEGERS)
bitwise_right_shift = Elementwise("right_shift", INTEGERS)


def divide(x1: Any, x2: Any, /) -> Tensor:
    """True division. Integers give float64."""
    operands = [as_operand(x1), as_operand(x2)]
    if common_dtype([promotion_key(operand) for operand in operands]).kind != "f":
        operands = [asarray(operand, float64) for operand in operands]
    return divide_p(*operands)


def pow(x1: Any, x2: Any, /) -> Tensor:
    """`x1` to the power `x2`."""
    base, exponent = promoted(x1, x2)
    if base.dtype == bool_:
        base, exponent = asarray(base, int8), asarray(exponent, int8)
    if type(x2) in (int, float):
        if x2 == 0.5:
            return sqrt(base)
        if x2 in (1, 2, 3, 4):
            return base if x2 == 1 else square(square(base)) if x2 == 4 else base * base ** (x2 - 1)
    if base.dtype.kind == "i":
        failed = x2 < 0 if type(x2) is int else exponent < 0
        raise_if(failed, ValueError("pow: integers to negative integer powers are not allowed"))
    return power_p(base, exponent)


def square(x: Any, /) -> Tensor:
    """`x * x`."""
    x = asarray(x)
    return multiply(x, x)


def positive(x: Any, /) -> Tensor:
    """`+x`."""
    return asarray(x)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Tensor:
    """Limit the elements to a range. Either end may be None."""
    raised = asarray(x) if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


def _rounded(primitive: Elementwise, x: Any) -> Tensor:
    tensor = asarray(x)
    return primitive(tensor) if tensor.dtype.kind == "f" else tensor


def floor(x: Any, /) -> Tensor:
    """Round down."""
    return _rounded(floor_p, x)


def ceil(x: Any, /) -> Tensor:
    """Round up."""
    return _rounded(ceil_p, x)


def trunc(x: Any, /) -> Tensor:
    """Round towards zero."""
    return _rounded(trunc_p, x)


def round(x: Any, /) -> Tensor:
    """Round to the nearest integer, and a tie to the even one."""
    return _rounded(rint_p, x)


def greater(x1: Any, x2: Any, /) -> Tensor:
    """`x1 > x2`."""
    return less(x2, x1)


def greater_equal(x1: Any, x2: Any, /) -> Tensor:
    """`x1 >= x2`."""
    return less_equal(x2, x1)


def logical_and(x1: Any, x2: Any, /) -> Tensor:
    """Whether both are nonzero."""
    return asarray(x1, bool_) & asarray(x2, bool_)


def logical_or(x1: Any, x2: Any, /) -> Tensor:
    """Whether either is nonzero."""
    return asarray(x1, bool_) | asarray(x2, bool_)


def logical_xor(x1: Any, x2: Any, /) -> Tensor:
    """Whether exactly one is nonzero."""
    return asarray(x1, bool_) ^ asarray(x2, bool_)


def logical_not(x: Any, /) -> Tensor:
    """Whether `x` is zero."""
    return ~asarray(x, bool_)


def isnan(x: Any, /) -> Tensor:
    """Whether each element is NaN."""
    x = asarray(x)
    return not_equal(x, x)


def isinf(x: Any, /) -> Tensor:
    """Whether each element is infinite."""
    return absolute(x) == np.inf


def isfinite(x: Any, /) -> Tensor:
    """Whether each element is neither NaN nor infinite."""
    return absolute(x) < np.inf
