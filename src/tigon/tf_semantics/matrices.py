"""Factorisations and solves."""

from __future__ import annotations

import math

import numpy as np

from tigon import linalg
from tigon.core.dtypes import int64
from tigon.core.tensor import Tensor
from tigon.ops.array.creation import eye, tril, triu
from tigon.ops.base.conversion import astype
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.base.shaping import concat
from tigon.ops.linalg.factorisations import ROUNDING_ULPS, adjoint
from tigon.ops.math.complex_numbers import from_parts, imag, real
from tigon.ops.math.reductions import max_p
from tigon.ops.math.transcendental import atan2
from tigon.tf_semantics.reductions import cumsum
from tigon.tf_semantics.slopes import may_be_differentiated, with_slope_of


def cholesky(x: Tensor) -> Tensor:
    """Only the lower triangle is read, but the gradient is symmetric."""
    return linalg.cholesky(with_slope_of(x, (x + adjoint(x)) / 2))


def slogdet(x: Tensor) -> tuple[Tensor, Tensor]:
    """Both have the dtype of `x`. The gradient is that of `log(det(x))`, with no magnitude."""
    sign, logarithm = linalg.slogdet(x)
    if x.dtype.kind == "c":
        whole = from_parts(logarithm, atan2(imag(sign), real(sign)))
        logarithm = with_slope_of(astype(logarithm, x.dtype), whole)
    return stop_gradient_p(where(logarithm != logarithm, math.nan, sign)), logarithm


def triangular_solve(a: Tensor, b: Tensor, lower: bool, is_adjoint: bool) -> Tensor:
    """As in substitution, a NaN reaches only the rows that are solved after its own."""
    a, is_upper = adjoint(a) if is_adjoint else a, lower == is_adjoint
    a = triu(a) if is_upper else tril(a)
    has_nan = (a != a).any(axis=-1, keepdims=True)
    count = cumsum(astype(has_nan | (b != b), int64), -2, False, is_upper)
    a = where(has_nan, eye(a._shape[-1], dtype=a.dtype), a)
    return where(
        count > 0, math.nan, linalg.solve_triangular(a, where(b != b, 0, b), upper=is_upper)
    )


def _is_rounding(amounts: Tensor, values: Tensor) -> Tensor:
    """Which differences among eigenvalues or singular values are too small to mean anything."""
    largest = max_p(abs(values), -1, True)[..., None]
    return abs(amounts) <= ROUNDING_ULPS * float(np.finfo(values.dtype).eps) * largest


def _ties(values: Tensor) -> Tensor:
    return _is_rounding(_gaps(values), values)


def _over(x: Tensor, divisor: Tensor, is_zero: Tensor) -> Tensor:
    return x * where(is_zero, 0, 1 / divisor)


def _repeats(ties: Tensor) -> Tensor:
    """For each matrix, whether two of its values are equal."""
    return (ties & ~eye(ties._shape[-1], dtype=bool)).any(axis=(-2, -1), keepdims=True)


def eigh(x: Tensor) -> tuple[Tensor, Tensor]:
    """In the gradient, two vectors with one eigenvalue do not turn towards each other."""
    values, vectors = linalg.eigh(x)
    if may_be_differentiated(x):
        e, v = stop_gradient_p(values), stop_gradient_p(vectors)
        ties, below = _ties(e), tril(x, k=-1)
        turn = _over(adjoint(v) @ (below + adjoint(below) + _real_diagonal(x)) @ v, _gaps(e), ties)
        vectors = with_slope_of(v, where(_repeats(ties), v @ turn, vectors))
    return astype(values, x.dtype), vectors


def _gaps(values: Tensor) -> Tensor:
    return values[..., None, :] - values[..., None]


def _real_diagonal(x: Tensor) -> Tensor:
    return where(eye(x._shape[-1], dtype=bool), real(x), 0)


def svd(x: Tensor, full_matrices: bool) -> tuple[Tensor, Tensor, Tensor]:
    """`s`, `u` and `v`. Their gradient leaves out each term that would divide by zero."""
    u, values, vh = linalg.svd(x, full_matrices)
    bases, count = [u, adjoint(vh)], values._shape[-1]
    if may_be_differentiated(x):
        s, left, right = map(stop_gradient_p, [values, *[b[..., :count] for b in bases]])
        ties, is_null = _ties(s), _is_rounding(s[..., None, :], s)
        is_degenerate = _repeats(ties) | is_null.any(axis=-1, keepdims=True)
        moves = (
            _moved(x, left, s, right, ties, is_null),
            _moved(adjoint(x), right, s, left, ties, is_null),
        )
        for side, (basis, move) in enumerate(zip(bases, moves, strict=True)):
            model = concat([move, stop_gradient_p(basis[..., count:])], -1)
            bases[side] = with_slope_of(basis, where(is_degenerate, model, basis))
    return values, bases[0], bases[1]


def _moved(x: Tensor, u: Tensor, s: Tensor, v: Tensor, ties: Tensor, is_null: Tensor) -> Tensor:
    """The change in `u`, as a linear function of a change `x` in the matrix."""
    row, image = s[..., None, :], x @ v
    change = adjoint(u) @ image
    turn = _over(change * row + adjoint(change * row), _gaps(s * s), ties)
    phase = where(eye(s._shape[-1], dtype=bool), change - adjoint(change), 0) / 4
    return u @ turn + _over(image + u @ (phase - change), row, is_null)
