"""What the families share: the layout of a float, exact arithmetic and polynomials."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tigon.backends.native.toolchain.ir_builder import F32, U32, U64, Operand, Val

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LN2 = Fraction("0.693147180559945309417232121458176568075500134360")
LN10 = Fraction("2.302585092994045684017991454684364207601101488629")


def fraction_bits(x: Val) -> int:
    return int(np.finfo(x.dtype).nmant)


def exponent_bias(x: Val) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def bits(x: Val) -> Val:
    return x.bitcast(U32 if x.dtype == F32 else U64)


def split(number: Fraction, x: Val, parts: int = 2) -> list[float]:
    """Floats of `x`'s dtype whose sum is `number`, largest first."""
    floats = []
    for _ in range(parts):
        floats.append(float(x.dtype.type(float(number))))
        number -= Fraction(floats[-1])
    return floats


def muladd(a: Val, b: Operand, c: Operand) -> Val:
    """`a * b + c`, rounded once or twice, whichever is faster."""
    return a.intrinsic("fmuladd", b, c)


def fma(a: Val, b: Operand, c: Operand) -> Val:
    """`a * b + c`, rounded once."""
    return a.intrinsic("fma", b, c)


def exact_sum(larger: Val, smaller: Val) -> tuple[Val, Val]:
    """A sum and its rounding error. The first term may also be zero."""
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_product(a: Val, b: Val) -> tuple[Val, Val]:
    """A product and its rounding error."""
    product = a * b
    return product, fma(a, b, -product)


def nearest_integer(x: Val, factor: Fraction, offset: int = 0) -> tuple[Val, Val]:
    """`n = round(x * factor)`, and an integer whose low bits are those of `n + offset`.

    Adding a large constant does both at once, and unlike a conversion it never gives poison.
    """
    shifter = 1.5 * 2 ** fraction_bits(x) + offset
    shifted = muladd(x, float(factor), shifter)
    return shifted - shifter, bits(shifted)


def at_most(x: Val, limit: Operand) -> Val:
    """The minimum, but a NaN in `x` stays."""
    return (x > limit).select(limit, x)


def at_least(x: Val, limit: Operand) -> Val:
    """The maximum, but a NaN in `x` stays."""
    return (x < limit).select(limit, x)


def with_sign(magnitude: Val, source: Val) -> Val:
    return magnitude.intrinsic("copysign", source)


def polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    """Evaluate a polynomial, given its constant term first."""
    if len(coefficients) == 1:
        return x.like(coefficients[0])
    if len(coefficients) <= 8:
        return muladd(x, polynomial(x, coefficients[1:]), coefficients[0])
    # Two chains halve the latency. The leading terms stay in Horner's form, which rounds less.
    even, odd = (polynomial(x * x, coefficients[start::2]) for start in (2, 3))
    return muladd(x, muladd(x, muladd(x, odd, even), coefficients[1]), coefficients[0])
