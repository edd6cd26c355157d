"""Operators on Python numbers that have become tensors because staged control flow changes them.

They keep Python's rules: division by zero raises. So does an integer that outgrows 64 bits, and
staging then makes the call again as plain Python.
"""

from __future__ import annotations

import math
import operator as operators
from collections.abc import Callable
from typing import Any

from tigon.core.dtypes import DType, bool_, float64, int64, python_type
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, promoted
from tigon.ops.base.followed_numbers import python_number
from tigon.ops.math import arithmetic

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
INTEGER_OVERFLOW = "a Python integer in staged code does not fit in 64 bits"
_POWER = "this power of Python numbers"
_NARROWED = "a Python number has taken a dtype that cannot hold it"
_MIN, _MAX = -(2**63), 2**63 - 1
_EXACT_BELOW = 2**53  # Up to here, every integer is a float.
_LOW_BITS = 2**11 - 1  # Without these, an int64 is one.


def is_beyond_tensors(error: BaseException | None) -> bool:
    """Whether it says that Python has a result, which a tensor of the staged type cannot hold."""
    is_ours = type(error) in (OverflowError, StagingError)
    return is_ours and str(error).startswith((INTEGER_OVERFLOW, _POWER, _NARROWED))


def beyond_dtype_if(is_lost: Tensor | bool, dtype: DType) -> None:
    if is_lost is not False:
        error = staging_error(
            f"{_NARROWED}, {dtype}",
            cause="where paths meet, a Python number takes the dtype of the other value",
            fix="convert that value to a wider dtype",
        )
        raise_if(asarray(is_lost), error)


def pythons_error(function: Callable[..., Any], *operands: Any) -> Exception:
    """That of a call which fails. Its words depend on the types, and on Python's version."""
    try:
        function(*operands)
    except (ArithmeticError, ValueError) as error:
        return type(error)(*error.args)
    raise AssertionError(operands)


def _like(operand: Any, number: int) -> Any:
    """The number, in the Python type of the operand."""
    return (python_type(operand.dtype) if isinstance(operand, Tensor) else type(operand))(number)


def check_divisor(function: Callable[..., Any], left: Any, right: Any) -> None:
    if (is_zero := right == 0) is not False:
        raise_if(is_zero, pythons_error(function, _like(left, 1), _like(right, 0)))


def _outside_safe_range(operator: str, left: Any, right: Any) -> Tensor | bool | None:
    """With a literal, a comparison or two tell beforehand whether the result will wrap around."""
    if operator in ("add", "mul") and isinstance(right, Tensor):
        left, right = right, left
    if type(right) is not int or operator not in ("add", "sub", "mul"):
        return None
    x = asarray(left, int64)
    if operator == "mul":
        if right < 0:
            return (x < -(_MAX // -right)) | (x > min(-_MIN // -right, _MAX))
        return right > 1 and (x < -(-_MIN // right)) | (x > _MAX // right)
    step = right if operator == "add" else -right
    return x > _MAX - step if step > 0 else step < 0 and x < _MIN - step


def _overflows(operator: str, a: Tensor, b: Tensor, result: Tensor) -> Tensor | bool:
    """Whether the int64 result has wrapped around."""
    if operator == "add":
        return ((a ^ result) & (b ^ result)) < 0
    if operator == "sub":
        return ((a ^ b) & (a ^ result)) < 0
    if operator in ("mul", "pow"):
        # Rounding moves the float a little; wrapping moves the integer by 2**64 or more.
        x, y = asarray(a, float64), asarray(b, float64)
        return abs((x * y if operator == "mul" else x**y) - result) > 2.0**62
    if operator == "lshift":
        return (result >> b) != a
    return (a == _MIN) & (b == -1) if operator == "floordiv" else False


def _changes_type(change: str, fix: str) -> StagingError:
    return staging_error(
        f"{_POWER} is {change}",
        cause="a staged value has one type, but the type of this result depends on the values",
        fix=fix,
    )


def binary(operator: str, function: Callable[..., Tensor], left: Any, right: Any) -> Any:
    """`left <operator> right`, named as in the `operator` module."""
    if operator in _COMPARISONS:
        return _compare(function, left, right)
    if _is_too_long(left) or _is_too_long(right):
        left, right = _shortened(left, right), _shortened(right, left)
    a, b = promoted(left, right)
    if a.dtype == bool_ and operator not in ("and", "or", "xor"):
        a, b = asarray(a, int64), asarray(b, int64)
    # A literal operand keeps its Python value, so that most checks vanish while tracing.
    literal = b if isinstance(right, Tensor) else right
    if operator in ("truediv", "floordiv", "mod"):
        check_divisor(getattr(operators, operator), left, right)
    elif operator in ("lshift", "rshift"):
        raise_if(literal < 0, ValueError("negative shift count"))
    elif operator == "pow":
        a, b = _power_operands(a, b, literal)
    is_outside = _outside_safe_range(operator, left, right) if a.dtype == int64 else None
    if is_outside is not None:
        raise_if(is_outside, OverflowError(INTEGER_OVERFLOW))
    result = function(a, literal if operator == "pow" and a.dtype == float64 else b)
    if result.dtype == int64:
        if is_outside is None:
            raise_if(_overflows(operator, a, b, result), OverflowError(INTEGER_OVERFLOW))
    elif operator == "pow":
        finite = arithmetic.isfinite(a) & arithmetic.isfinite(b)
        raise_if(finite & arithmetic.isinf(result), pythons_error(pow, 10.0, 400))
    return python_number(result)


def _is_too_long(number: Any) -> bool:
    return type(number) is int and not _MIN <= number < -_MIN


def _shortened(number: Any, other: Any) -> Any:
    """What stands for an operand such as `2**64`. Beside an integer, only plain Python will do."""
    if not _is_too_long(number):
        return number
    if other.dtype.kind == "f":
        return float(number)
    raise_if(asarray(True), OverflowError(INTEGER_OVERFLOW))
    return 1


def _compare(function: Callable[..., Tensor], left: Any, right: Any) -> Any:
    """A comparison, which is exact also for an integer that no float equals."""
    if not any(isinstance(x, Tensor) and x.dtype.kind == "f" for x in (left, right)):
        left, right = (
            (math.inf if x > 0 else -math.inf) if _is_too_long(x) else x for x in (left, right)
        )
    sides = left, right
    are_floats = [x.dtype.kind == "f" if isinstance(x, Tensor) else type(x) is float for x in sides]
    is_small = any(not isinstance(x, Tensor) and not abs(x) >= _EXACT_BELOW for x in sides)
    if is_small or sum(are_floats) != 1:
        return python_number(function(*promoted(left, right)))
    real, integer = sides if are_floats[0] else sides[::-1]
    if isinstance(integer, Tensor):
        # Both parts are floats exactly, and so is the first difference wherever it is small.
        low = asarray(integer, int64) & _LOW_BITS
        high, low = asarray(integer - low, float64), asarray(low, float64)
    else:
        high = asarray(float(integer))
        low = asarray(float(integer - int(float(integer))))
    rest = asarray(real, float64) - high
    return python_number(function(rest, low) if are_floats[0] else function(low, rest))


def _power_operands(a: Tensor, b: Tensor, exponent: Any) -> tuple[Tensor, Tensor]:
    negative = exponent < 0
    if negative is not False:
        raise_if((a == 0) & negative, pythons_error(pow, 0.0, -1))
    if a.dtype == int64 and negative is True:
        return asarray(a, float64), asarray(b, float64)
    if a.dtype == int64:
        fix = "convert the base with `float(...)`"
        raise_if(negative, _changes_type("a float, although both are integers", fix))
    elif (fractional := exponent % 1 > 0) is not False:
        fix = "take `abs(...)` of the base, or make it a tensor, which gives NaN here"
        raise_if((a < 0) & fractional, _changes_type("a complex number", fix))
    return a, b


def unary(operator: str, function: Callable[..., Tensor], operand: Tensor) -> Any:
    x = asarray(operand, int64 if operand.dtype == bool_ else None)
    if x.dtype == int64 and operator in ("neg", "abs"):
        raise_if(x == _MIN, OverflowError(INTEGER_OVERFLOW))
    return python_number(function(x))
