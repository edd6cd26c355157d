"""`numpy.polynomial.polynomial`, whose coefficients begin with the constant."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.dtypes import bool_
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names import polynomials
from tigon.numpy_names.common import larger, require, with_rank
from tigon.numpy_names.loops import repeat_for
from tigon.numpy_names.signals import convolve
from tigon.ops.array.manipulation import flip
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import apply_window, concat, expand_dims, pad_p
from tigon.staging.arrays.computing import as_numpy


def _inexact(c: ArrayLike) -> Tensor:
    x = with_rank(c, 1)
    require(x.dtype != bool_ and x.type.size != 0, f"a polynomial of {x.type}")
    return inexact(x)


def trimseq(seq: ArrayLike) -> Tensor:
    require(not isinstance(seq, list | tuple), "`trimseq` of a list")
    x = asarray(seq)
    return flip(polynomials.without_leading_zeros(flip(x)))[: x.size]


def as_series(alist: Any, trim: bool = True) -> list[Tensor]:
    series = [_inexact(c) for c in alist]
    for c in series:
        raise_if(c.ndim != 1 or c.size == 0, ValueError("expected a vector of coefficients"))
    return promoted(*(map(trimseq, series) if trim else series))


def _highest_first(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def combine(c1: ArrayLike, c2: ArrayLike) -> Tensor:
        return trimseq(flip(operation(*map(flip, as_series([c1, c2])))))

    return combine


polyadd, polysub = _highest_first(polynomials.polyadd), _highest_first(polynomials.polysub)
polymul = _highest_first(convolve)


def polydiv(c1: ArrayLike, c2: ArrayLike) -> tuple[Tensor, Tensor]:
    """Long division in one vector, which ends as the remainder and then the quotient."""
    dividend, divisor = as_series([c1, c2])
    raise_if(divisor[-1] == 0, ZeroDivisionError("polydiv: the divisor is zero"))
    degree = divisor.size - 1
    size = larger(dividend.size, divisor.size)

    def eliminate(k: Any, rest: Tensor, lower: Tensor) -> Tensor:
        top = rest.size - 1 - k
        return rest - apply_window(pad_p, lower * rest[top], 0, top - lower.size, rest.size)

    padded = apply_window(pad_p, dividend, 0, 0, size)
    both = repeat_for(size - degree, eliminate, padded, divisor[:-1] / divisor[-1])
    remainder = apply_window(pad_p, both[:degree], 0, 0, larger(degree, 1))
    return both[degree:] / divisor[-1], trimseq(remainder)


def polyval(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Tensor:
    coefficients = flip(_inexact(c), 0)
    points = promoted(x, coefficients)[0]
    trailing = range(coefficients.ndim, coefficients.ndim + points.ndim) if tensor else ()
    return polynomials.horner(expand_dims(coefficients, trailing), points)


def _series(c: ArrayLike, m: int) -> Tensor:
    x = _inexact(c)
    require(x.ndim == 1, "a polynomial in several variables")
    if operator.index(m) < 0:
        raise ValueError("The order must be non-negative")
    return x


def polyder(c: ArrayLike, m: int = 1, scl: Any = 1) -> Tensor:
    x = _series(c, m)
    for _ in range(m):
        scaled = x[1:] * scl * asarray(iota(x.size - 1) + 1, x.dtype)
        x = apply_window(pad_p, scaled, 0, 0, larger(x.size - 1, 1))
    return x


def polyint(c: ArrayLike, m: int = 1) -> Tensor:
    x = _series(c, m)
    for _ in range(m):
        raised = concat([0 * x.sum(keepdims=True), x / asarray(iota(x.size) + 1, x.dtype)])
        is_constant = x.type.size in (1, None)  # The integral of zero stays one coefficient long.
        x = raised[: raised.size - ((x.size == 1) & (x[0] == 0))] if is_constant else raised
    return x


def Polynomial(coef: ArrayLike) -> Any:
    """One of NumPy's own, which holds a staged array. It can be called, and its attributes read."""
    series = np.polynomial.Polynomial([0.0])
    (series.coef,) = as_numpy(as_series([coef], trim=False), is_row_major=True)
    return series


def call_polynomial(series: Any, arg: ArrayLike) -> Tensor:
    offset, scale = series.mapparms()
    return polyval(offset + scale * asarray(arg), series.coef)
