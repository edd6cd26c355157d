"""The `math` module, on tensors that are staged or differentiated."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from tigon.autodiff.user_ops import define_op
from tigon.core.dispatch import apply_one, chain
from tigon.core.dtypes import float64, int64
from tigon.core.observers import Link
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.types import TensorSpec
from tigon.ops.array.creation import ones_like
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.elementwise import identity_p, stop_gradient_p
from tigon.ops.base.shaping import stack
from tigon.ops.math import arithmetic, c_math, special, transcendental
from tigon.ops.surface.python_numbers import INTEGER_OVERFLOW
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region, active_region
from tigon.staging.values.operators import binary
from tigon.staging.values.tensors import as_number, as_scalar

_ARITHMETIC = ("copysign", "isnan", "isinf", "isfinite")
_CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan")
_EXPONENTIAL = ("exp", "expm1", "sinh", "cosh", "tanh", "asinh", "acosh")
_WITH_POLES = ("log1p", "log2", "log10", "atanh")


def to_integer(rounding: Callable[[Any], Tensor]) -> Callable[..., Tensor]:
    def convert(value: Any) -> Tensor:
        x = as_number(value)
        if x.dtype.kind == "f":
            is_odd = ~(abs(x) < 2.0**63)  # The one test that most numbers then cost.
            error = ValueError("cannot convert float NaN to integer")
            raise_if(is_odd & arithmetic.isnan(x), error)
            raise_if(is_odd, OverflowError(INTEGER_OVERFLOW))
        return asarray(rounding(x), int64)._with_weak(True)

    return convert


def _is_under_a_tensorflow_tape(region: Region) -> bool:
    """Whether the trace has entered one. To that, a Python number is a constant."""
    for handler in (chain.get(), *[each.outer for each in region.ancestry() if each.parent]):
        while isinstance(handler, Link):
            if handler.observer is not None and not handler.observer._follows_numbers:
                return True
            handler = handler.outer
    return False


def as_float(value: Any) -> Tensor:
    """A scalar as a Python float would hold it, but with its derivative."""
    region, x = active_region(), as_scalar(value, float64)
    if region is not None and isinstance(value, ArrayMethods) and value.dtype.kind == "f":
        if _is_under_a_tensorflow_tape(region):
            return apply_one(stop_gradient_p, x)
        region.trace.carries_numbers |= not is_weak(value)
    return apply_one(identity_p, x)


def _outside_domain(name: str) -> ValueError:
    """From Python 3.14 on, a function of one number says what it expects, and then what it got."""
    for number in (-2.0, math.inf) if name else ():
        try:
            getattr(math, name)(number)
        except ValueError as error:
            return ValueError(str(error).partition(", got")[0])
    return ValueError("math domain error")


def _real(function: Callable[..., Tensor], name: str = "", has_poles: bool = False) -> Any:
    """`math` raises where NumPy gives NaN or an infinity. `name` chooses the error's words."""

    def compute(*args: Any) -> Tensor:
        operands = [as_float(arg) for arg in args]
        result = function(*operands)
        if result.dtype == float64:
            are_numbers = are_finite = asarray(True)
            for x in operands:
                are_numbers, are_finite = (
                    are_numbers & (x == x),
                    are_finite & arithmetic.isfinite(x),
                )
            raise_if(are_numbers & arithmetic.isnan(result), _outside_domain(name))
            error = _outside_domain(name) if has_poles else OverflowError("math range error")
            raise_if(are_finite & arithmetic.isinf(result), error)
        return result._with_weak(True)

    return compute


def _log(x: Any, *base: Any) -> Any:
    logarithms = [_real(arithmetic.log, "log", has_poles=True)(operand) for operand in (x, *base)]
    return reduce(operator.truediv, logarithms)


def _pow(x: Tensor, y: Tensor) -> Tensor:
    raise_if((x == 0) & (y < 0) & arithmetic.isfinite(y), ValueError("math domain error"))
    return arithmetic.pow(x, y)


def _off_poles(function: Callable[[Tensor], Tensor], name: str) -> Any:
    def compute(x: Tensor) -> Tensor:
        is_pole = (x <= 0) & (x == arithmetic.floor(x)) & arithmetic.isfinite(x)
        raise_if(is_pole, _outside_domain(name))
        return function(x)

    return _real(compute, name)


def _split(function: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Callable[[Any], Any]:
    def compute(x: Any) -> tuple[Tensor, Tensor]:
        part, rest = function(as_float(x))
        return part._with_weak(True), as_number(rest)._with_weak(True)

    return compute


def _ldexp(x: Any, exponent: Any) -> Any:
    if asarray(exponent).dtype.kind == "f":
        raise TypeError("Expected an int as second argument to ldexp.")
    return _real(lambda x: c_math.ldexp(x, as_number(exponent)))(x)


def _dist(p: Sequence[Any], q: Sequence[Any]) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return _hypot(*[as_float(a) - as_float(b) for a, b in zip(p, q, strict=True)])._with_weak(True)


def _float_spec(*operands: TensorSpec) -> TensorSpec:
    return TensorSpec((), float64)


# Only Python's own gives the sum that is rounded just once.
_exact_sum = define_op("math_fsum", math.fsum, _float_spec, lambda g, y, x: g * ones_like(x))
_exact_dot = define_op(
    "math_sumprod",
    lambda p, q: vars(math)["sumprod"](p.tolist(), q.tolist()),
    _float_spec,
    lambda g, y, p, q: (g * q, g * p),
)


def _fsum(terms: Sequence[Any]) -> Any:
    return _exact_sum(stack(list(map(as_float, terms))))._with_weak(True)


def sum_of_products(p: Sequence[Any], q: Sequence[Any]) -> Any:
    """`math.sumprod`, of Python 3.12 and later. It has extra precision for Python floats."""
    if len(p) != len(q):
        raise ValueError("Inputs are not the same length")
    products = [binary("mul", a, b) for a, b in zip(p, q, strict=True)]
    if all(is_weak(x) and asarray(x).dtype == float64 for x in products):
        return _exact_dot(*[stack(list(map(as_float, x))) for x in (p, q)])._with_weak(True)
    return reduce(partial(binary, "add"), products, 0)


def _next_after(x: Any, y: Any, /, *, steps: Any = None) -> Tensor:
    if steps is not None:
        raise run_eagerly("`math.nextafter` is given `steps`", "call it once for each step")
    return arithmetic.nextafter(as_float(x), as_float(y))._with_weak(True)


def _hypot(*sides: Tensor) -> Tensor:
    return reduce(arithmetic.hypot, sides[1:], abs(sides[0]))


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Tensor:
    raise_if((rel_tol < 0) | (abs_tol < 0), ValueError("tolerances must be non-negative"))
    x, y = (asarray(as_number(value), float64) for value in (a, b))
    tolerance = arithmetic.maximum(rel_tol * arithmetic.maximum(abs(x), abs(y)), abs_tol)
    are_finite = arithmetic.isfinite(x) & arithmetic.isfinite(y)
    return ((x == y) | (are_finite & (abs(x - y) <= tolerance)))._with_weak(True)


MATH: dict[Any, Callable[..., Any]] = {
    math.floor: to_integer(arithmetic.floor),
    math.ceil: to_integer(arithmetic.ceil),
    math.trunc: to_integer(arithmetic.trunc),
    math.isclose: _is_close,
    math.log: _log,
    math.sqrt: _real(arithmetic.sqrt, "sqrt"),
    math.atan2: _real(transcendental.atan2),
    math.erf: _real(special.erf),
    math.erfc: _real(special.erfc),
    math.lgamma: _off_poles(special.lgamma, "lgamma"),
    math.gamma: _off_poles(c_math.gamma, "gamma"),
    math.cbrt: _real(c_math.cbrt),
    math.exp2: _real(c_math.exp2),
    math.remainder: _real(c_math.nearest_remainder),
    math.nextafter: _next_after,
    math.ldexp: _ldexp,
    math.frexp: _split(c_math.frexp),
    math.modf: _split(c_math.modf),
    math.pow: _real(_pow),
    math.hypot: _real(_hypot),
    math.fmod: _real(c_math.fmod),
    math.fabs: _real(arithmetic.absolute),
    math.radians: _real(lambda x: x * (math.pi / 180)),
    math.degrees: _real(lambda x: x * (180 / math.pi)),
    **{getattr(math, name): _real(getattr(arithmetic, name)) for name in _ARITHMETIC},
    **{getattr(math, n): _real(getattr(transcendental, n), n) for n in _CIRCULAR + _EXPONENTIAL},
    **{getattr(math, n): _real(getattr(transcendental, n), n, has_poles=True) for n in _WITH_POLES},
}
if hasattr(math, "fma"):  # From Python 3.13 on. It is there to round once, so it is Python's own.
    _fma = define_op("math_fma", math.fma, _float_spec, lambda g, _, x, y, z: (g * y, g * x, g))
    MATH[math.fma] = lambda x, y, z: _fma(*map(as_float, (x, y, z)))._with_weak(True)

OF_SEQUENCES: dict[Any, Callable[..., Any]] = {math.dist: _dist, math.fsum: _fsum}
"""These are given their arguments as lists, of which one holds a tensor."""
