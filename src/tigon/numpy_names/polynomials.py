"""`numpy.polyval` and its kin, whose coefficients begin with the highest power."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon import linalg
from tigon.core.dtypes import bool_
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.arranging import trim_zeros
from tigon.numpy_names.common import (
    along_axis,
    check_same_shape,
    flat,
    larger,
    real_if_exact,
    require,
    with_rank,
)
from tigon.numpy_names.creating import vander
from tigon.numpy_names.loops import repeat_for
from tigon.numpy_names.matrices import least_squares
from tigon.numpy_names.signals import convolve
from tigon.ops.array.creation import eye, zeros
from tigon.ops.array.manipulation import broadcast_shapes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import apply_window, concat, flatten, pad_p
from tigon.ops.math.arithmetic import add, sqrt, subtract
from tigon.ops.math.cumulative import cumulative_sum


def _coefficients(p: ArrayLike) -> Tensor:
    x = with_rank(p, 1)
    require(x.ndim == 1 and x.dtype != bool_, f"a polynomial of {x.type}")
    return x


def horner(coefficients: Tensor, x: Tensor) -> Tensor:
    """The coefficients lie along the first axis, and the rest broadcast with `x`."""
    p, points = promoted(coefficients, x)
    start = zeros(broadcast_shapes(p._shape[1:], points._shape), p.dtype)
    return repeat_for(p._shape[0], lambda k, total, p, x: total * x + p[k], start, p, points)


def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """The polynomial with these coefficients, the highest power first, at each `x`."""
    return horner(asarray(p), asarray(x))


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Tensor]:
    pair = promoted(_coefficients(a1), _coefficients(a2))
    size = larger(pair[0].size, pair[1].size)
    return [apply_window(pad_p, x, 0, size - x.size, size) for x in pair]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    return add(*_aligned(a1, a2))


def polysub(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    return subtract(*_aligned(a1, a2))


def without_leading_zeros(p: Tensor) -> Tensor:
    """One coefficient always stays."""
    p = p if p.type.size else apply_window(pad_p, p, 0, 0, larger(p.size, 1))
    return p[(cumulative_sum(p[:-1] != 0) == 0).sum() :]


def polymul(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    first, second = (without_leading_zeros(_coefficients(a)) for a in (a1, a2))
    return convolve(first, second)


def polyder(p: ArrayLike, m: int = 1) -> Tensor:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    x = _coefficients(p)
    for _ in range(m):
        x = x[:-1] * (x.size - 1 - iota(x[:-1].size))
    return x


def polyint(p: ArrayLike, m: int = 1, k: Any = None) -> Tensor:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    x, constants = _coefficients(p), flat(0.0 if k is None else k)
    for n in range(m):
        constant = constants[:1] if constants.size == 1 else constants[n : n + 1]
        raise_if(constant.size == 0, ValueError("k must be a scalar, or have one for each order"))
        x = concat([x / (x.size - iota(x.size)), constant])
    return x


def polyfit(x: ArrayLike, y: ArrayLike, deg: int, rcond: Any = None, *, w: Any = None) -> Tensor:
    points, values = inexact(x), inexact(y)
    if deg < 0:
        raise ValueError("expected deg >= 0")
    error = TypeError("polyfit: expected a vector `x`, and a value or a row of `y` for each point")
    raise_if(points.ndim != 1 or values.ndim not in (1, 2), error)
    raise_if((points.size == 0) | (points.size != values._shape[0]), error)
    powers = vander(points, int(deg) + 1)
    if w is not None:
        check_same_shape(
            weights := inexact(w), points, TypeError("expected a weight for each point")
        )
        powers, values = powers * weights[:, None], values * along_axis(weights, 0, values.ndim)
    lengths = sqrt((powers * powers).sum(0))  # Columns of one length are better conditioned.
    rcond = points.size * float(np.finfo(points.dtype).eps) if rcond is None else rcond
    return least_squares(powers / lengths, values, rcond)[0] / along_axis(lengths, 0, values.ndim)


def roots(p: ArrayLike) -> Tensor:
    """The eigenvalues of the companion matrix, and a zero for each trailing zero."""
    given = inexact(p)
    if given.ndim > 1:
        raise ValueError("Input must be a rank-1 array.")
    given = trim_zeros(flatten(given), "f")
    x = trim_zeros(given, "b")
    degree = larger(x.size - 1, 0)
    companion = where(iota(degree)[:, None] == 0, -x[1:] / x[:1], eye(degree, k=-1, dtype=x.dtype))
    found = linalg.eigvals(companion)
    found = found if x.dtype.kind == "c" else real_if_exact("roots", found)[0]
    return concat([found, zeros(given.size - x.size, found.dtype)])


def call_poly1d(polynomial: Any, val: ArrayLike) -> Tensor:
    return polyval(polynomial.coeffs, val)
