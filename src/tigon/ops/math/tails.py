"""Special functions whose point is to be accurate far out, and so are their derivatives.

Each is written in Tigon's ops and in float64, as series and integrals whose terms can be
differentiated one by one. A formula for the derivative would lose its digits in the tails.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from tigon.core.dtypes import Array, float64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.base.arguments import check_real
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.math.arithmetic import floor, hypot, isnan, log, sqrt
from tigon.ops.math.cumulative import cumulative_prod
from tigon.ops.math.special import lgamma, ndtr
from tigon.ops.math.special_formulas import STIRLING, STIRLING_FROM, polynomial
from tigon.ops.math.transcendental import exp, expm1, log1p

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _products(ratios: Sequence[float]) -> list[float]:
    """The coefficients of a series that starts with 1, from the ratios of neighbours."""
    return list(itertools.accumulate(ratios, operator.mul, initial=1.0))


def _in_float64(name: str, formula: Callable[..., Tensor], *values: ArrayLike) -> Tensor:
    operands = list(map(inexact, promoted(*values)))
    check_real(name, operands[0])
    return asarray(formula(*[asarray(x, float64) for x in operands]), operands[0].dtype)


def _either(
    condition: Tensor, if_true: Callable[[], Tensor], if_false: Callable[[], Tensor]
) -> Tensor:
    """`where`, for sides of the condition's shape. Eagerly it skips one that no element takes."""
    if type(condition) is Tensor and condition._buffer.any() == condition._buffer.all():
        return if_true() if condition._buffer.all() else if_false()
    return where(condition, if_true(), if_false())


_NORMAL_TAIL_FROM = 12
_NORMAL_TAIL = _products([1 - 2 * n for n in range(1, 19)])  # In 1 / x**2.


def _log_ndtr(x: Tensor) -> Tensor:
    def far() -> Tensor:
        series = polynomial((1 / x) ** 2, _NORMAL_TAIL)
        return -0.5 * x * x - log(-x) - _LOG_ROOT_TWO_PI + log(series)

    def near() -> Tensor:
        smaller = ndtr(where(x > 0, -x, x))
        return where(x > 0, log1p(-smaller), log(smaller))

    return _either(x < -_NORMAL_TAIL_FROM, far, near)


def log_ndtr(x: ArrayLike, /) -> Tensor:
    """`log(ndtr(x))`, accurate in both tails."""
    return _in_float64("log_ndtr", _log_ndtr, x)


_BESSEL_TAIL_FROM = 25
_BESSEL_TERMS, _BESSEL_TAIL_TERMS = 42, 24


def _scaled_bessel(order: int, x: Tensor) -> Tensor:
    """The power series, whose terms are all positive, or else the asymptotic one."""
    size = abs(x)

    def near() -> Tensor:
        terms = _products([1 / (k * (k + order)) for k in range(1, _BESSEL_TERMS)])
        scaled: Tensor = exp(-size) * polynomial(x * x / 4, terms)
        return scaled * x / 2 if order else scaled

    def far() -> Tensor:
        ratios = [((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, _BESSEL_TAIL_TERMS)]
        scaled: Tensor = polynomial(1 / size, _products(ratios)) / sqrt(size)
        return (where(x < 0, -scaled, scaled) if order else scaled) / math.sqrt(2 * math.pi)

    return _either(size > _BESSEL_TAIL_FROM, far, near)


def i0e(x: ArrayLike, /) -> Tensor:
    """The modified Bessel function of order 0, times `exp(-abs(x))`."""
    return _in_float64("i0e", functools.partial(_scaled_bessel, 0), x)


def i1e(x: ArrayLike, /) -> Tensor:
    """The modified Bessel function of order 1, times `exp(-abs(x))`."""
    return _in_float64("i1e", functools.partial(_scaled_bessel, 1), x)


def _stirling_error(x: Tensor) -> Tensor:
    """`lgamma(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2`, from `STIRLING_FROM` on."""
    error: Tensor = polynomial((1 / x) ** 2, STIRLING) / x
    return error


def _betaln(a: Tensor, b: Tensor) -> Tensor:
    """At a pole of `gamma(p)` that `gamma(p + q)` shares, `|beta(p, q)| = beta(1 - p - q, q)`."""
    p, q = where(a < b, a, b), where(a < b, b, a)
    is_pole = ((p <= 0) & (p == floor(p))) | ((q <= 0) & (q == floor(q)))
    cancels = is_pole & (q > 0) & (q == floor(q)) & (p + q <= 0) & (p > -math.inf)
    p = where(cancels, 1 - p - q, p)
    finite = _betaln_off_poles(where(p < q, p, q), where(p < q, q, p))
    return where(is_pole & ~cancels, math.inf, finite)


def _betaln_off_poles(p: Tensor, q: Tensor) -> Tensor:
    """For `p <= q`. With Stirling's series for each large one, the large terms cancel on paper."""
    total = p + q

    def with_large() -> Tensor:
        shared = _stirling_error(q) - _stirling_error(total) - (q - 0.5) * log1p(p / q)
        both = _LOG_ROOT_TWO_PI + _stirling_error(p) - log(p) / 2 - p * log1p(q / p)
        one = lgamma(p) + p - p * log(total)
        result = shared + where(p < STIRLING_FROM, one, both)
        return where((q == math.inf) & (p > 0), -math.inf, result)

    is_large = (q >= STIRLING_FROM) & (total >= STIRLING_FROM)
    return _either(is_large, with_large, lambda: lgamma(p) + lgamma(q) - lgamma(total))


def betaln(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The logarithm of the beta function's absolute value, accurate for large arguments too."""
    return _in_float64("betaln", _betaln, a, b)


_GAMMA_SERIES_UP_TO, _GAMMA_TERMS = 2, 26
_NODES = 48
_NEGLIGIBLE = 42  # An integrand is cut off where it has fallen by `exp` of this.


@functools.cache
def _gauss_legendre() -> tuple[Array, Array]:
    """The nodes and weights for an integral from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return (nodes + 1) / 2, weights / 2


def _gamma_by_series(a: Tensor, x: Tensor) -> Tensor:
    counts = asarray(np.arange(1.0, _GAMMA_TERMS))
    terms = cumulative_prod(-x[..., None] / counts, -1) / (a[..., None] + counts)
    # A power has the right slopes at zero. Where it would overflow, the result underflows.
    result: Tensor = where(a > 1000, 0, x) ** a * exp(-lgamma(a + 1)) * (1 + a * terms.sum(-1))
    return result


def _exp_less_tangent(u: Tensor) -> Tensor:
    """`exp(u) - 1 - u`, accurate for small `u`."""
    terms = [1 / math.factorial(n) for n in range(2, 11)]
    return where(abs(u) < 0.1, u * u * polynomial(u, terms), expm1(u) - u)


def _log_gamma_kernel(a: Tensor, x: Tensor) -> Tensor:
    """`log(x**a * exp(-x) / gamma(a))`."""
    excess = (x - a) / a
    log_ratio = where(excess < -0.5, log(x / a), log1p(excess))
    large = log(a) / 2 - a * _exp_less_tangent(log_ratio) - _LOG_ROOT_TWO_PI - _stirling_error(a)
    return where(a < STIRLING_FROM, a * log(x) - x - lgamma(a), large)


def _cutoff(a: Tensor, x: Tensor) -> Tensor:
    """The `u`, of the sign of `x - a`, at which `x * expm1(u) - a * u` passes `_NEGLIGIBLE`."""
    gap = abs(x - a)
    # To second order, which is too far above and not far enough below. One step mends each.
    size = _NEGLIGIBLE / (gap / 2 + hypot(gap / 2, math.sqrt(_NEGLIGIBLE / 2) * sqrt(x)))
    above = log1p((_NEGLIGIBLE + a * size) / x)
    fall = gap * size + x * _exp_less_tangent(-size)
    below = -size - (fall - _NEGLIGIBLE) / (x * expm1(-size) - gap)
    return where(x > a, above, below)


def _gamma_by_quadrature(a: Tensor, x: Tensor) -> Tensor:
    """The integral from `x` away from the peak, over `t = x * exp(u)`: the smaller of the tails."""
    nodes, weights = _gauss_legendre()
    cutoff = _cutoff(stop_gradient_p(a), stop_gradient_p(x))
    u = cutoff[..., None] * nodes
    fall = (x - a)[..., None] * u + x[..., None] * _exp_less_tangent(u)
    integral = (exp(-fall) * weights).sum(-1) * abs(cutoff)
    tail = exp(_log_gamma_kernel(a, x)) * integral
    return where(x > a, 1 - tail, tail)


def _gammainc(a: Tensor, x: Tensor) -> Tensor:
    is_small = (x <= _GAMMA_SERIES_UP_TO) & (a == a)
    inside = _either(is_small, lambda: _gamma_by_series(a, x), lambda: _gamma_by_quadrature(a, x))
    inside = where(x == math.inf, 1, where(a == math.inf, 0, inside))
    is_undefined = (a < 0) | (x < 0) | ((a == x) & ((a == 0) | (a == math.inf)))
    return inside * where(is_undefined | isnan(a) | isnan(x), math.nan, 1.0)


def gammainc(a: ArrayLike, x: ArrayLike, /) -> Tensor:
    """The regularised lower incomplete gamma function. It has derivatives by both arguments."""
    return _in_float64("gammainc", _gammainc, a, x)
