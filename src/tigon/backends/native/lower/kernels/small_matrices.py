"""LU, Cholesky and QR of small real matrices, by LAPACK's own steps.

Each also says whether it is in *doubt*: whether rounding, overflow or a NaN might make LAPACK
decide otherwise, as on whether a matrix is singular or on the sign of a column. LAPACK is then
asked, so that errors, signs and special values are always its own.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable

import numpy as np

from tigon.backends.native.emit.vecmath.floats import muladd
from tigon.backends.native.lower.kernels.unrolled import Elements, Unrolled
from tigon.backends.native.toolchain.ir_builder import BOOL, Type, Val
from tigon.core.types import TensorType

NOISE = 2.0**-26
"""A difference that is smaller than this share of its terms may be only their rounding."""

_RANGE = 2.0**80  # Within this and its reciprocal, a product of twelve numbers is safe.

FLAG = TensorType(BOOL)


def never(like: Val) -> Val:
    return like.code.constant(False, Type(BOOL, like.lanes))


def is_extreme(x: Val) -> Val:
    """Whether it is very large, very small or NaN."""
    return ~((abs(x) > 1 / _RANGE) & (abs(x) < _RANGE))


def add_products(total: Val, left: Iterable[Val], right: Iterable[Val]) -> Val:
    for a, b in zip(left, right, strict=True):
        total = muladd(a, b, total)
    return total


def exchange(where: Val, a: Elements, b: Elements) -> None:
    """Swap two rows in some lanes."""
    for j, (x, y) in enumerate(zip(a, b, strict=True)):
        a[j], b[j] = where.select(y, x), where.select(x, y)


def _bring_up(rows: Elements, k: int, pivot: Val) -> None:
    """Swap row `k` with the later row whose number each lane has in `pivot`."""
    for i in range(k + 1, len(rows)):
        exchange(pivot.eq(i), rows[k], rows[i])


def _lu(a: Elements) -> tuple[Elements, list[Val], Val]:
    """Both factors in one matrix, the row that each step brings up, and the doubt."""
    pivots, doubt = [], never(a[0, 0])
    for k in range(len(a)):
        pivot, largest = a[k, k].like(k), abs(a[k, k])
        for i in range(k + 1, len(a)):
            is_larger = abs(a[i, k]) > largest
            pivot, largest = is_larger.select(i, pivot), is_larger.select(abs(a[i, k]), largest)
        pivots.append(pivot)
        _bring_up(a, k, pivot)
        terms = add_products(largest, abs(a[k, :k]), abs(a[:k, k]))
        doubt |= ~(largest > terms * NOISE)
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]  # Not by the reciprocal, so that equal rows cancel exactly.
            for j in range(k + 1, len(a)):
                a[i, j] = muladd(-a[i, k], a[k, j], a[i, j])
    return a, pivots, doubt


def _substitute(lu: Elements, pivots: Elements, b: Elements) -> tuple[Elements]:
    for k, pivot in enumerate(pivots):
        _bring_up(b[:, None], k, pivot)
    for i in range(len(b)):
        b[i] = add_products(b[i], -lu[i, :i], b[:i])
    for i in reversed(range(len(b))):
        b[i] = add_products(b[i], -lu[i, :i:-1], b[:i:-1]) / lu[i, i]
    return (b,)


def _determinant(lu: Elements, pivots: Elements) -> tuple[Val, Val]:
    factors = [pivot.eq(k).select(lu[k, k], -lu[k, k]) for k, pivot in enumerate(pivots)]
    return math.prod(factors), functools.reduce(operator.or_, map(is_extreme, factors))  # type: ignore[return-value]


def _cholesky(a: Elements) -> tuple[Elements, Val]:
    doubt = never(a[0, 0])
    for j in range(len(a)):
        square = add_products(a[j, j], -a[j, :j], a[j, :j])
        doubt |= ~(square > abs(a[j, j]) * NOISE)
        a[j, j], a[:j, j] = square.intrinsic("sqrt"), square.like(0)
        for i in range(j + 1, len(a)):
            a[i, j] = add_products(a[i, j], -a[i, :j], a[j, :j]) / a[j, j]
    return a, doubt


class Reflections:
    """Householder's reflections, with LAPACK's signs. Each is `I - scale * outer(v, v)`."""

    def __init__(self, like: Val) -> None:
        self._made: list[tuple[Val, Elements]] = []
        self.doubt, self._is_rounded = never(like), never(like)

    def add(self, column: Elements, above: Iterable[Val]) -> tuple[Val, Val, Elements]:
        """The first element that is left of a column, and the `scale` and `v` that clear the rest.

        Its rounding errors are in proportion to its own length and that of the elements `above`.
        """
        head, tail, above = column[0], column[1:], list(above)
        below = add_products(head.like(0), tail, tail)
        length = muladd(head, head, below).intrinsic("sqrt")
        noise = add_products(length * length, above, above).intrinsic("sqrt") * NOISE
        is_needed = functools.reduce(operator.or_, [x.ne(0) for x in tail])
        is_unclear = ~(abs(head) > noise) | ~(below > noise * noise) | is_extreme(length)
        self.doubt |= (is_needed | self._is_rounded) & is_unclear
        self._is_rounded |= is_needed
        first = is_needed.select(length.intrinsic("copysign", -head), head)
        scale = is_needed.select((first - head) / first, 0)
        v = np.array([head.like(1), *(tail * is_needed.select(1 / (head - first), 0))])
        self._made.append((scale, v))
        return first, scale, v

    @staticmethod
    def reflect(scale: Val, v: Elements, rows: Elements) -> None:
        for column in rows.T:
            weight = -scale * add_products(column[0], v[1:], column[1:])
            column[:] = [muladd(weight, x, y) for x, y in zip(v, column, strict=True)]

    def apply_all(self, rows: Elements) -> None:
        """Multiply by the product of the reflections, each of which acts on the last rows."""
        for scale, v in reversed(self._made):
            self.reflect(scale, v, rows[-len(v) :])


def identity(like: Val, rows: int, columns: int) -> Elements:
    return np.array([[like.like(float(i == j)) for j in range(columns)] for i in range(rows)])


def any_not_finite(values: Iterable[Val]) -> Val:
    return ~(functools.reduce(operator.add, map(abs, values)) < math.inf)


def _qr(a: Elements) -> tuple[Elements, Elements, Val]:
    (rows, columns), reflections = a.shape, Reflections(a[0, 0])
    for k in range(min(rows - 1, columns)):
        first, scale, v = reflections.add(a[k:, k], a[:k, k])
        reflections.reflect(scale, v, a[k:, k + 1 :])
        a[k, k], a[k + 1 :, k] = first, first.like(0)
    q = identity(a[0, 0], rows, min(a.shape))
    reflections.apply_all(q)
    return q, a[:columns], reflections.doubt | any_not_finite(a.ravel())


def _qr_types(a: TensorType) -> list[TensorType]:
    (rows, columns), inner = a.static_shape, min(a.static_shape)
    return [a.with_shape((rows, inner)), a.with_shape((inner, columns)), FLAG]


lu_p = Unrolled("small_lu", _lu, [2], lambda a: [a, a.with_shape(a.shape[:1]), FLAG])
substitute_p = Unrolled("small_substitute", _substitute, [2, 1, 1], lambda lu, pivots, b: [b])
determinant_p = Unrolled(
    "small_det", _determinant, [2, 1], lambda lu, pivots: [lu.with_shape(()), FLAG]
)
cholesky_p = Unrolled("small_cholesky", _cholesky, [2], lambda a: [a, FLAG])
qr_p = Unrolled("small_qr", _qr, [2], _qr_types)
