"""The error and gamma functions in float64, written once for NumPy arrays and for LLVM values.

Each formula takes first the elementary functions to use: the `numpy` module, or anything with the
same `where`, `equal`, `rint`, `copysign`, `sqrt`, `exp`, `log`, `log1p`, `power`, `sin` and `tan`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

_ROOT_PI = math.sqrt(math.pi)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_SHIFT = 10  # From here on, the asymptotic series are right to the last digit.
STIRLING_FROM = _SHIFT
STIRLING = [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]

_ERFC_UNDERFLOWS = 28
_NORMAL_TAIL = 0.07  # A little under erfc(1) / 2.
_WINITZKI = 0.147  # The constant of his approximation to erf.

# Taylor's series of erf(x) / x, in x**2.
_ERF = [2 / _ROOT_PI * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(19)]
# fmt: off
# Chebyshev's interpolant of x * exp(x**2) * erfc(x) for x in [1, 28], in (x - 3) / (x + 3).
_ERFC = (
    0.5370034535441699, 0.09530622695922801, -0.14658304803289104, 0.1398805476017703,
    -0.09546975030662376, 0.046350263331274746, -0.01401982562634308, 0.0009108226895223346,
    0.0012428761629035563, -0.0004125437969506075, -8.460825508421883e-05, 6.898002505899639e-05,
    6.464213773638843e-06, -1.11108919011295e-05, -9.932957644812028e-07, 1.8856127334793736e-06,
    2.9792902820903073e-07, -3.2878345765978885e-07, -9.482146358231465e-08, 5.931705008406902e-08,
    2.1289867351455412e-08, -1.1319473541282092e-08,
)
# Chebyshev's interpolant of lgamma(2 + t) / t for t in [-0.5, 0.5].
_LGAMMA = (
    0.42278433509846713, 0.3224670334241132, -0.06735230105319814, 0.02058080842778457,
    -0.0073855510286681535, 0.002890510330738737, -0.0011927539120010226, 0.0005096695248853096,
    -0.00022315475074520367, 9.945750909889392e-05, -4.4926351103833334e-05, 2.050726741605779e-05,
    -9.438458716242811e-06, 4.374374916915131e-06, -2.0449201467015115e-06, 9.578663334114758e-07,
    -4.303558760359961e-07, 2.0304806751615227e-07, -1.3412819758517287e-07, 6.379047507619774e-08,
)
# fmt: on


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = x * total + coefficient
    return total


def _erf_near_zero(x: Any) -> Any:
    return x * polynomial(x * x, _ERF)


def _scaled_erfc(x: Any) -> Any:
    """`exp(x**2) * erfc(x)`, for `x` from 1 to `_ERFC_UNDERFLOWS`."""
    return polynomial((x - 3) / (x + 3), _ERFC) / x


def _erfc_from_one(m: Any, size: Any) -> Any:
    """erfc, for arguments of at least 1."""
    x = m.where(size > _ERFC_UNDERFLOWS, _ERFC_UNDERFLOWS, size)
    head = m.rint(x * 65536) / 65536  # Its square is exact, so the exponential loses no digits.
    return _scaled_erfc(x) * m.exp((head - x) * (head + x)) * m.exp(-head * head)


def erf(m: Any, x: Any) -> Any:
    return m.where(abs(x) < 1, _erf_near_zero(x), m.copysign(1 - _erfc_from_one(m, abs(x)), x))


def erfc(m: Any, x: Any) -> Any:
    tail = _erfc_from_one(m, abs(x))
    return m.where(abs(x) < 1, 1 - _erf_near_zero(x), m.where(x < 0, 2 - tail, tail))


def erfinv(m: Any, y: Any) -> Any:
    """Winitzki's approximation, then Halley's method."""
    size = abs(y)
    log = m.log1p(-size) + m.log1p(size)
    middle = 2 / (math.pi * _WINITZKI) + log / 2
    x = m.sqrt(abs(m.sqrt(middle * middle - log / _WINITZKI) - middle))
    x = m.where(size < 0.01, size * (_ROOT_PI / 2), x)
    for _ in range(3):
        excess = m.where(x < 1, _erf_near_zero(x) - size, (1 - size) - _erfc_from_one(m, x))
        step = excess * m.exp(x * x) * (_ROOT_PI / 2)
        x = x - step / (1 + x * step)
    return m.copysign(m.where(m.equal(size, 1), math.inf, x), y)


def ndtri(m: Any, p: Any) -> Any:
    """From `erfinv` in the middle. In the tails, by Newton's method on the logarithm of `erfc`."""
    tail = m.where(p < 0.5, p, 1 - p)
    depth = -m.log(2 * tail)
    x = m.sqrt(depth - m.log(math.pi * depth) / 2)
    for _ in range(4):
        scaled = _scaled_erfc(x)
        x = x + (m.log(scaled) - x * x + depth) * scaled * (_ROOT_PI / 2)
    x = m.copysign(m.where(m.equal(tail, 0), math.inf, x), p - 0.5)
    return m.where(tail < _NORMAL_TAIL, x, erfinv(m, 2 * p - 1)) * math.sqrt(2)


def _lgamma_of_positive(m: Any, x: Any) -> Any:
    """Stirling's series from `_SHIFT` on. A smaller `x` is moved to within 0.5 of 2, where there is
    an interpolant, by the recurrence `gamma(x + 1) = x * gamma(x)`."""
    whole = m.rint(x)
    part = x - whole
    rising = m.where(whole > 2, part + 2, 1)
    for k in range(3, _SHIFT):
        rising = rising * m.where(whole > k, part + k, 1)
    log = m.log(m.where(whole < 1, part, rising))
    small = part * polynomial(part, _LGAMMA) + m.where(whole < 1, -log, log)
    small = small - m.where(whole < 2, m.log1p(part), 0)
    series = polynomial(1 / (x * x), STIRLING) / x + (math.log(2 * math.pi) - 1) / 2
    return m.where(x < _SHIFT, small, (x - 0.5) * (m.log(x) - 1) + series)


def lgamma(m: Any, x: Any) -> Any:
    size = abs(x)
    direct = _lgamma_of_positive(m, size)
    sine = abs(m.sin((x - m.rint(x)) * math.pi))
    reflected = -(m.log(size) + m.log(sine / math.pi) + direct)
    return m.where(m.equal(size, math.inf), size, m.where(x < 0, reflected, direct))


def digamma(m: Any, x: Any) -> Any:
    """The asymptotic series at `x + _SHIFT`, then the recurrence down. Reflected below zero."""
    z = m.where(x < 0, 1 - x, x)
    far = z + _SHIFT
    terms = [0, *[b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)]]
    total = m.log(far) - 0.5 / far - polynomial(1 / (far * far), terms)
    for k in range(_SHIFT - 1, 0, -1):
        total = total - 1 / (z + k)
    total = total - 1 / z
    part = x - m.rint(x)
    reflected = m.where(m.equal(part, 0), math.nan, total - math.pi / m.tan(part * math.pi))
    return m.where(x < 0, reflected, total)


def zeta(m: Any, s: Any, q: Any) -> Any:
    """Hurwitz's zeta function for `s > 1` and `q > 0`, by the Euler-Maclaurin formula."""
    far = q + _SHIFT
    term, total = s / far, far / (s - 1) + 0.5
    for n, bernoulli in enumerate(_BERNOULLI, 1):
        total = total + term * (bernoulli / math.factorial(2 * n))
        term = term * (s + (2 * n - 1)) * (s + 2 * n) / (far * far)
    total = m.where(m.equal(q, math.inf), 0, total * m.power(far, -s))
    for k in range(_SHIFT - 1, -1, -1):
        total = total + m.power(q + k, -s)
    return total


FORMULAS: dict[str, Callable[..., Any]] = {
    formula.__name__: formula for formula in (erf, erfc, erfinv, ndtri, lgamma, digamma, zeta)
}
