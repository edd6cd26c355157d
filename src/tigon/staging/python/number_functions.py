"""Three-argument `pow`, the integer functions of `math`, and `cmath`, on staged numbers."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.math import arithmetic, complex_numbers, transcendental
from tigon.staging.algorithms import integers
from tigon.staging.trace.refusals import bail_out_if, run_eagerly
from tigon.staging.values.operators import binary
from tigon.staging.values.tensors import as_scalar

_TRANSCENDENTAL = ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh", "log10")
_INVERSE = ("asin", "acos", "atan", "asinh", "acosh", "atanh")


def _as_int(value: Any) -> Any:
    """`operator.index`."""
    if not isinstance(value, ArrayMethods):
        return range(value).stop
    if value.dtype.kind not in "biu":
        raise TypeError(f"{value.type} cannot be interpreted as an integer")
    number = as_scalar(value, "int64")
    bail_out_if(value.dtype.kind == "u" and number < 0, "an integer has over 63 bits")
    return number._with_weak(True)


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return binary("pow", base, exp)
    if not all(map(is_weak, (base, exp, mod))):
        raise run_eagerly("`pow` has three arguments that are not all `int`", "convert them")
    base, exp, mod = map(_as_int, (base, exp, mod))
    bail_out_if((exp < 0) | (mod <= 0), "`pow` has a negative exponent or modulus")
    return integers.power(base, exp, mod)


def _folding(function: Callable[[Any, Any], Any], start: int) -> Callable[..., Any]:
    return lambda *numbers: functools.reduce(function, map(_as_int, numbers), start)


def _perm(n: Any, k: Any = None) -> Any:
    return integers.perm(_as_int(n), _as_int(n if k is None else k))


def _as_complex(value: Any) -> Tensor:
    return as_scalar(value, "complex128")


def _complex(real: Any = 0, imag: Any = 0) -> Any:
    """Python leaves an infinite part as it is, where a product with `1j` gives NaN."""
    real, imag = _as_complex(real), _as_complex(imag)
    has_lost_sign = (complex_numbers.real(imag) == 0) & arithmetic.signbit(
        complex_numbers.real(imag)
    )
    bail_out_if(~arithmetic.isfinite(imag) | has_lost_sign, "an imaginary part is special")
    return (real + 1j * imag)._with_weak(True)


def _regular(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`cmath` has its own values and errors for infinities and NaNs, which are left to it."""

    def compute(*args: Any) -> Tensor:
        operands = list(map(_as_complex, args))
        result = function(*operands)
        for number in (*operands, result):
            bail_out_if(~arithmetic.isfinite(number), "a function of `cmath` meets a special value")
        return result._with_weak(True)

    return compute


def _log(z: Tensor, *base: Tensor) -> Tensor:
    return arithmetic.log(z) / arithmetic.log(*base) if base else arithmetic.log(z)


def _phase(z: Tensor) -> Tensor:
    return transcendental.atan2(complex_numbers.imag(z), complex_numbers.real(z))


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    bail_out_if((rel_tol < 0) | (abs_tol < 0), "a tolerance is negative")

    def test(x: Tensor, y: Tensor) -> Tensor:
        largest = arithmetic.maximum(abs(x), abs(y))
        return abs(x - y) <= arithmetic.maximum(rel_tol * largest, abs_tol)

    return _regular(test)(a, b)


def _test(function: Callable[[Tensor], Tensor]) -> Callable[[Any], Tensor]:
    return lambda z: asarray(function(_as_complex(z)))._with_weak(True)


NUMBERS: dict[Any, Callable[..., Any]] = {
    pow: _pow,
    complex: _complex,
    math.gcd: _folding(integers.gcd, 0),
    math.lcm: _folding(integers.lcm, 1),
    math.isqrt: lambda n: integers.isqrt(_as_int(n)),
    math.factorial: lambda n: _perm(n),
    math.perm: _perm,
    math.comb: lambda n, k: integers.comb(_as_int(n), _as_int(k)),
    cmath.sqrt: _regular(arithmetic.sqrt),
    cmath.log: _regular(_log),
    cmath.phase: _regular(_phase),
    cmath.polar: lambda z: (_regular(abs)(z), _regular(_phase)(z)),
    cmath.rect: _regular(lambda r, angle: r * transcendental.exp(1j * angle)),
    cmath.isclose: _is_close,
    **{getattr(cmath, x): _test(getattr(arithmetic, x)) for x in ("isfinite", "isinf", "isnan")},
    **{getattr(cmath, x): _regular(getattr(transcendental, x)) for x in _TRANSCENDENTAL + _INVERSE},
}
