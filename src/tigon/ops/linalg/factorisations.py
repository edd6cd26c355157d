"""Factorisations and solves of stacks of matrices, by LAPACK.

Each op gives what its namesake in `numpy.linalg` gives. Its derivative is stated in forward mode.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import apply
from tigon.core.dtypes import Array, DType, complex64, real_dtype
from tigon.core.primitive import Derivatives, Members, Op
from tigon.core.tensor import Tensor
from tigon.core.type_rules import check_dtypes, check_operands, check_shapes, may_agree
from tigon.core.types import TensorType
from tigon.ops.array.creation import eye, tril
from tigon.ops.base.elementwise import INEXACT, where
from tigon.ops.base.iota import iota
from tigon.ops.base.linearised import Linearised
from tigon.ops.base.shaping import (
    apply_window,
    concat,
    expand_dims,
    moveaxis,
    reshape,
    slice_p,
    zeros_like,
)
from tigon.ops.base.structural_zeros import is_live, mark_live
from tigon.ops.math.complex_numbers import conj, real
from tigon.ops.math.reductions import max_p, sum

Size = int | None

ROUNDING_ULPS = 16
"""Eigenvalues and singular values are known to so many units in the last place of the largest."""


class Factorisation(Linearised):
    """An op on stacks of matrices. The members of a batch are one more axis of the stack.

    `infer` is given this op's name first, so that ops of one shape can share a type rule.
    """

    def __init__(
        self,
        name: str,
        infer: Callable[..., Any],
        numpy: Callable[..., Any],
        tangent: Callable[..., Any],
        *,
        raises: bool = True,
        multiple_results: bool = False,
    ) -> None:
        super().__init__(
            name,
            infer=functools.partial(infer, name),
            numpy=numpy,
            tangent=tangent,
            batch=self._batch,
            raises=raises,
            multiple_results=multiple_results,
        )

    def __call__(self, matrix: Tensor, *others: Tensor) -> Tensor:
        """The result of an op that has just one."""
        (result,) = self.factors(matrix, *others)
        return result

    def factors(self, *matrices: Tensor) -> Sequence[Tensor]:
        return apply(self, matrices, {})

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        return _where_live(op, tangents, self._rule(op, tangents))

    def _batch(self, members: Members, batched: Sequence[bool], *inputs: Tensor) -> Any:
        a, *others = (x if f else members.spread(x) for x, f in zip(inputs, batched, strict=True))
        if members.mask is not None:  # What an idle member holds may be singular, or NaN.
            a = where(members.mask, a, eye(a._shape[-3], a._shape[-2], dtype=a.dtype)[..., None])
        stacked = self.factors(*[moveaxis(x, -1, 0) for x in (a, *others)])
        results = [moveaxis(y, 0, -1) for y in stacked]
        return results if self.multiple_results else results[0]


def _where_live(op: Op, given: Derivatives, found: Derivatives) -> Derivatives:
    """`found`, with structural zeros for each matrix of the stack that has only such in `given`."""
    rank = op.inputs[0].ndim - 2
    flags = [is_live(x).any(axis=tuple(range(rank, x.ndim))) for x in given if x is not None]
    live = functools.reduce(operator.or_, flags)
    return [
        None if x is None else mark_live(expand_dims(live, range(rank, x.ndim)), x) for x in found
    ]


def _matrix_sizes(op: str, a: TensorType) -> tuple[Size, Size, Size]:
    """The number of rows, that of columns, and the smaller of the two."""
    check_operands(op, a.differentiable and len(a.shape) >= 2, a)
    rows, columns = a.shape[-2:]
    if rows is None or columns is None:
        return rows, columns, 0 if 0 in (rows, columns) else None
    return rows, columns, min(rows, columns)


def _square_size(op: str, a: TensorType) -> Size:
    rows, columns, _ = _matrix_sizes(op, a)
    if not may_agree([rows], [columns]):
        raise np.linalg.LinAlgError(f"{op}: expected square matrices, got {a}")
    return columns


def _per_matrix(a: TensorType, *sizes: Size, dtype: DType | None = None) -> TensorType:
    """The type of a result that has these sizes for each matrix of `a`."""
    return TensorType(a.dtype if dtype is None else dtype, (*a.shape[:-2], *sizes))


def _infer_like_square(op: str, a: TensorType, /) -> TensorType:
    _square_size(op, a)
    return _per_matrix(a, *a.shape[-2:])


def adjoint(x: Tensor) -> Tensor:
    return conj(moveaxis(x, -1, -2))


def diagonal_of(x: Tensor) -> Tensor:
    index = iota(x._shape[-1])
    return x[..., index, index]


def _off_diagonal(x: Tensor) -> Tensor:
    return ~eye(x._shape[-1], dtype=bool)


def _over(x: Tensor, gaps: Tensor, values: Tensor) -> Tensor:
    """`x / gaps`, where a gap that is only the rounding of the `values` counts as zero.

    Dividing by it would give a finite number that means nothing.
    """
    largest = max_p(abs(values), -1, True)[..., None]
    noise = ROUNDING_ULPS * float(np.finfo(values.dtype).eps) * largest
    return x * (1 / where(abs(gaps) <= noise, 0, gaps))


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])` off the diagonal, and zero on it.

    Where two values are equal it is not finite, but only in the columns of their vectors.
    """
    apart = _off_diagonal(x)
    gaps = where(apart, values[..., None, :] - values[..., None], math.inf)
    return _over(where(apart, x, 0), gaps, values)


def _hermitian_from_lower(x: Tensor) -> Tensor:
    """The matrix that LAPACK takes `x` for, since it reads only the lower triangle."""
    return where(_off_diagonal(x), tril(x) + adjoint(tril(x)), real(x))


def _half_lower(x: Tensor) -> Tensor:
    return where(_off_diagonal(x), tril(x), x / 2)


def _infer_solve(op: str, a: TensorType, b: TensorType, /) -> TensorType:
    size = _square_size(op, a)
    check_dtypes(op, INEXACT, a, b)
    check_shapes(op, may_agree(a.shape[:-1], b.shape[:-1]), a, b)
    return _per_matrix(a, size, b.shape[-1])


def _solve_tangent(x: Tensor, a: Tensor, b: Tensor, da: Tensor | None, db: Tensor | None) -> Tensor:
    if da is None:
        assert db is not None
        return solve_p(a, db)
    return solve_p(a, -(da @ x) if db is None else db - da @ x)


class _Solve(Factorisation):
    """Its reverse rule is explicit: the other ops' tangents apply `solve`, and to transpose those
    by transposing this op's tangent, which applies `solve` again, would never end."""

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        assert cotangents[0] is not None
        of_b = self(op.inputs[0].mT, cotangents[0])
        of_a = -(of_b @ op.outputs[0].mT) if wanted[0] else None
        return _where_live(op, cotangents, [of_a, of_b if wanted[1] else None])

    def _batch(self, members: Members, batched: Sequence[bool], *inputs: Tensor) -> Any:
        if batched[0]:
            return super()._batch(members, batched, *inputs)
        a, b = inputs  # The matrix is factorised once, and the members are more columns.
        return reshape(self(a, reshape(b, (*b._shape[:-2], math.prod(b._shape[-2:])))), b._shape)


solve_p: Factorisation = _Solve("solve", _infer_solve, np.linalg.solve, _solve_tangent)


def _cholesky_tangent(lower: Tensor, a: Tensor, da: Tensor) -> Tensor:
    whitened = solve_p(lower, adjoint(solve_p(lower, _hermitian_from_lower(da))))
    return lower @ _half_lower(whitened)


cholesky_p = Factorisation("cholesky", _infer_like_square, np.linalg.cholesky, _cholesky_tangent)


def _infer_slogdet(op: str, a: TensorType, /) -> tuple[TensorType, TensorType]:
    _square_size(op, a)
    return _per_matrix(a), _per_matrix(a, dtype=real_dtype(a.dtype))


def _slogdet_tangent(sign: Tensor, log: Tensor, a: Tensor, da: Tensor) -> tuple[Tensor, Tensor]:
    change = sum(diagonal_of(solve_p(a, da)), -1)
    return (change - real(change)) * sign, real(change)


slogdet_p = Factorisation(
    "slogdet",
    _infer_slogdet,
    np.linalg.slogdet,
    _slogdet_tangent,
    raises=False,
    multiple_results=True,
)


def _infer_det(op: str, a: TensorType, /) -> TensorType:
    _square_size(op, a)
    return _per_matrix(a)


def _det_tangent(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    return sum(cofactors_p(a) * da, (-2, -1))


def _cofactors(a: Array) -> Array:
    """From the singular values, since the inverse may not exist."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(is_finite, a, 0))
    others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    signs = np.linalg.det(u @ vh)[..., None, None]
    return np.where(is_finite, signs * np.conj(u * others[..., None, :] @ vh), np.nan)


def _cofactors_tangent(c: Tensor, a: Tensor, da: Tensor) -> Tensor:
    relative = solve_p(a, da)
    return c * sum(diagonal_of(relative), -1)[..., None, None] - c @ relative.mT


det_p = Factorisation("det", _infer_det, np.linalg.det, _det_tangent, raises=False)
cofactors_p: Factorisation = Factorisation(
    "cofactors", _infer_like_square, _cofactors, _cofactors_tangent
)


def _infer_eigvalsh(op: str, a: TensorType, /) -> TensorType:
    return _per_matrix(a, _square_size(op, a), dtype=real_dtype(a.dtype))


def _infer_eigh(op: str, a: TensorType, /) -> tuple[TensorType, TensorType]:
    size = _square_size(op, a)
    return _infer_eigvalsh(op, a), _per_matrix(a, size, size)


def _eigh_tangent(values: Tensor, vectors: Tensor, a: Tensor, da: Tensor) -> tuple[Tensor, Tensor]:
    change = adjoint(vectors) @ _hermitian_from_lower(da) @ vectors
    return real(diagonal_of(change)), vectors @ _over_gaps(change, values)


def _eigvalsh_tangent(values: Tensor, a: Tensor, da: Tensor) -> Tensor:
    _, vectors = eigh_p.factors(a)
    return real(sum(conj(vectors) * (_hermitian_from_lower(da) @ vectors), -2))


eigh_p: Factorisation = Factorisation(
    "eigh", _infer_eigh, np.linalg.eigh, _eigh_tangent, multiple_results=True
)
eigvalsh_p = Factorisation("eigvalsh", _infer_eigvalsh, np.linalg.eigvalsh, _eigvalsh_tangent)


def _infer_eig(op: str, a: TensorType, /) -> tuple[TensorType, TensorType]:
    size, dtype = _square_size(op, a), np.promote_types(a.dtype, complex64)
    return _per_matrix(a, size, dtype=dtype), _per_matrix(a, size, size, dtype=dtype)


def _eig(a: Array) -> list[Array]:
    """NumPy's results are real where they can be, but a type must not depend on values."""
    return [y.astype(np.promote_types(a.dtype, complex64)) for y in np.linalg.eig(a)]


def _eig_tangent(values: Tensor, vectors: Tensor, a: Tensor, da: Tensor) -> tuple[Tensor, Tensor]:
    change = solve_p(vectors, da @ vectors)
    moved = vectors @ _over_gaps(change, values)
    lengthening = real(sum(conj(vectors) * moved, -2, keepdims=True))
    return diagonal_of(change), moved - vectors * lengthening


eig_p = Factorisation("eig", _infer_eig, _eig, _eig_tangent, multiple_results=True)


def _infer_qr(op: str, a: TensorType, /) -> tuple[TensorType, TensorType]:
    rows, columns, inner = _matrix_sizes(op, a)
    return _per_matrix(a, rows, inner), _per_matrix(a, inner, columns)


def _qr_tangent(q: Tensor, r: Tensor, a: Tensor, da: Tensor) -> tuple[Tensor, Tensor]:
    """`q` depends only on the leading columns of `a`, for which `r` is square."""
    square, leading = (apply_window(slice_p, x, x.ndim - 1, 0, q._shape[-1]) for x in (r, da))
    moved = solve_p(square.mT, leading.mT).mT
    inside = adjoint(q) @ moved
    turn = _half_lower(inside) - adjoint(_half_lower(inside))
    return moved - q @ (inside - turn), adjoint(q) @ da - turn @ r


qr_p = Factorisation(
    "qr", _infer_qr, np.linalg.qr, _qr_tangent, raises=False, multiple_results=True
)


def _infer_svdvals(op: str, a: TensorType, /) -> TensorType:
    _, _, inner = _matrix_sizes(op, a)
    return _per_matrix(a, inner, dtype=real_dtype(a.dtype))


def _infer_svd(op: str, a: TensorType, /) -> tuple[TensorType, TensorType, TensorType]:
    rows, columns, inner = _matrix_sizes(op, a)
    return _per_matrix(a, rows, inner), _infer_svdvals(op, a), _per_matrix(a, inner, columns)


def _svd_tangent(
    u: Tensor, s: Tensor, vh: Tensor, a: Tensor, da: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Of the change in the basis of the singular vectors, the Hermitian part turns `u` and `v`
    together, and the skew part turns them apart."""
    v, row = adjoint(vh), s[..., None, :]
    change = adjoint(u) @ da @ v
    hermitian, skew = (change + adjoint(change)) / 2, (change - adjoint(change)) / 2
    if a.dtype.kind != "c":
        skew = where(_off_diagonal(skew), skew, 0)
    together, apart = _over_gaps(hermitian, s), _over(skew, row + row.mT, s)
    du, dv = u @ (together + apart), v @ (together - apart)
    # Where a factor is not square, its vectors also turn out of the space that they span.
    du += where(a._shape[-2] > a._shape[-1], _over(da @ v - u @ change, row, s), 0)
    dv += where(
        a._shape[-2] < a._shape[-1], _over(adjoint(da) @ u - v @ adjoint(change), row, s), 0
    )
    return du, real(diagonal_of(change)), adjoint(dv)


def _svdvals_tangent(s: Tensor, a: Tensor, da: Tensor) -> Tensor:
    u, _, vh = svd_p.factors(a)
    return real(sum(conj(u) * (da @ adjoint(vh)), -2))


svd_p: Factorisation = Factorisation(
    "svd",
    _infer_svd,
    lambda a: np.linalg.svd(a, full_matrices=False),
    _svd_tangent,
    multiple_results=True,
)
svdvals_p = Factorisation("svdvals", _infer_svdvals, np.linalg.svdvals, _svdvals_tangent)


def _infer_complete(op: str, basis: TensorType, /) -> TensorType:
    rows, _, _ = _matrix_sizes(op, basis)
    return _per_matrix(basis, rows, rows)


def _complete(basis: Array) -> Array:
    rest = np.linalg.qr(basis, "complete").Q[..., basis.shape[-1] :]
    return np.concatenate([basis, rest], -1)


def _complete_tangent(full: Tensor, basis: Tensor, change: Tensor) -> Tensor:
    count = basis._shape[-1]
    rest = apply_window(slice_p, full, full.ndim - 1, count, full._shape[-1] - count)
    return concat([change, -(basis @ (adjoint(change) @ rest))], -1)


# Adds orthonormal columns until the matrix is square. They are fixed only up to a rotation, so
# their tangent is the smallest that keeps them orthogonal to the given ones.
complete_p = Factorisation("complete_basis", _infer_complete, _complete, _complete_tangent)


def _infer_complete_singular(op: str, basis: TensorType, a: TensorType, /) -> TensorType:
    rows, columns, _ = _matrix_sizes(op, a)
    full = _infer_complete(op, basis)
    check_operands(op, basis.dtype == a.dtype, basis, a)
    check_shapes(op, may_agree(basis.shape[:-2], a.shape[:-2]), basis, a)
    check_shapes(op, any(may_agree([n], basis.shape[-2:-1]) for n in (rows, columns)), basis, a)
    return full


def _complete_singular(basis: Array, a: Array) -> Array:
    if basis.shape[-2] == basis.shape[-1]:
        return basis
    u, _, vh = np.linalg.svd(a)
    full = u if a.shape[-2] > a.shape[-1] else vh.conj().swapaxes(-1, -2)
    return np.concatenate([basis, full[..., basis.shape[-1] :]], -1)


def _complete_singular_tangent(
    full: Tensor, basis: Tensor, a: Tensor, change: Tensor | None, _: Tensor | None
) -> Tensor | None:
    return None if change is None else _complete_tangent(full, basis, change)


# The same for singular vectors of `a`, with the very columns that LAPACK adds.
complete_singular_p = Factorisation(
    "complete_singular_basis",
    _infer_complete_singular,
    _complete_singular,
    _complete_singular_tangent,
    raises=False,
)


def _infer_pinv(op: str, a: TensorType, rtol: TensorType, /) -> TensorType:
    rows, columns, _ = _matrix_sizes(op, a)
    check_operands(op, rtol.dtype == real_dtype(a.dtype), a, rtol)
    check_shapes(op, may_agree((*a.shape[:-2], 1, 1), rtol.shape), a, rtol)
    return _per_matrix(a, columns, rows)


def _pinv_tangent(p: Tensor, a: Tensor, rtol: Tensor, da: Tensor | None, _: Any) -> Tensor:
    """Golub and Pereyra (1973). Unlike the singular vectors', it holds where values repeat."""
    if da is None:
        return zeros_like(p)
    left, right = p @ adjoint(p) @ adjoint(da), adjoint(da) @ adjoint(p) @ p
    return left - left @ a @ p + right - p @ (a @ right) - p @ da @ p


pinv_p = Factorisation(
    "pinv",
    _infer_pinv,
    lambda a, rtol: np.linalg.pinv(a, rtol=rtol[..., 0, 0]),
    _pinv_tangent,
)
