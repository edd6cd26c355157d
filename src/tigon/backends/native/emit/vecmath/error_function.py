"""The error functions in float32. In float64 they follow the formulas of the NumPy kernels."""

from __future__ import annotations

from tigon.backends.native.emit.vecmath.exponential import exp
from tigon.backends.native.emit.vecmath.floats import at_most, exact_product, polynomial, with_sign
from tigon.backends.native.toolchain.ir_builder import Val

_VANISHED = 10.3  # From here on, erfc rounds to zero.

# Chebyshev's interpolant of (a + 2) exp(a^2) erfc(a), in (a - 2) / (a + 2).
_SCALED_TAIL = (
    1.0215827, -0.68716073, 0.27947178, -0.03644125, -0.021505715, 0.006472252, 0.0030616885,
    -0.0008226514, -0.0005879974, 3.8545197e-05, 6.372179e-05,
)  # fmt: skip
# The same of erf(x) / x, in x^2 up to 1.
_NEAR_ZERO = (
    1.1283791, -0.37612626, 0.11283594, -0.026854211, 0.0051890872, -0.00080168643, 7.875875e-05,
)  # fmt: skip


def _tail(x: Val) -> Val:
    """erfc(|x|)."""
    a = at_most(abs(x), _VANISHED)
    square, error = exact_product(a, a)
    return polynomial((a - 2) / (a + 2), _SCALED_TAIL) / (a + 2) * exp(-square, -error)


def erfc(x: Val) -> Val:
    tail = _tail(x)
    return x.eq(0).select(1, (x < 0).select(2 - tail, tail))


def erf(x: Val) -> Val:
    return (abs(x) < 1).select(x * polynomial(x * x, _NEAR_ZERO), with_sign(1 - _tail(x), x))
