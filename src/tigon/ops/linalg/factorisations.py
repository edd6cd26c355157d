"""Factorisations and solves of stacks of matrices, by LAPACK.

A primitive has one result, so one with several factors packs them as the rows of one matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, complex64, real_dtype
from tigon.core.primitive import Derivatives, Members, Op
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.ops.array.creation import eye, tril
from tigon.ops.base.elementwise import scale, where
from tigon.ops.base.iota import iota
from tigon.ops.base.linearised import Linearised
from tigon.ops.base.shaping import apply_window, concat, moveaxis, slice_p, stack, zeros_like
from tigon.ops.math.complex_numbers import conj, real
from tigon.ops.math.reductions import sum

_UNKNOWN = 1 << 40
"""Stands for a run-time dimension while a static shape is worked out."""


class Factorisation(Linearised):
    """`shape` maps the sizes of the operands' matrices to the last dimensions of the result."""

    def __init__(
        self,
        name: str,
        shape: Callable[..., tuple[int, ...]],
        numpy: Callable[..., Array],
        tangent: Callable[..., Tensor],
        dtype: Callable[[Any], Any] = np.dtype,
        raises: bool = True,
    ) -> None:
        rules = {"infer": self._result_type, "numpy": numpy, "batch": self._batch}
        super().__init__(name, tangent=tangent, raises=raises, **rules)
        self._shape, self._dtype = shape, dtype

    def __call__(self, *matrices: Tensor) -> Tensor:
        return apply_one(self, *matrices)

    def _result_type(self, *types: TensorType) -> TensorType:
        sizes = [size for type in types for size in type.shape[-2:]]
        # A dimension is static if it does not change with those that are unknown.
        low, high = (
            self._shape(*[end if n is None else n for n in sizes]) for end in (0, _UNKNOWN)
        )
        dims = [a if a == b else None for a, b in zip(low, high, strict=True)]
        return TensorType(self._dtype(types[0].dtype), (*types[0].shape[:-2], *dims))

    def _batch(self, members: Members, batched: Sequence[bool], *inputs: Tensor) -> Tensor:
        a, *others = (x if f else members.spread(x) for x, f in zip(inputs, batched, strict=True))
        if members.mask is not None:  # What an idle member holds may be singular, or NaN.
            a = where(members.mask, a, eye(a.shape[-3], a.shape[-2], dtype=a.dtype)[..., None])
        return moveaxis(self(*[moveaxis(x, -1, 0) for x in (a, *others)]), 0, -1)


def adjoint(x: Tensor) -> Tensor:
    return conj(moveaxis(x, -1, -2))


def diagonal_of(x: Tensor) -> Tensor:
    index = iota(x.shape[-1])
    return x[..., index, index]


def _rows(packed: Tensor, *counts: Dim) -> list[Tensor]:
    parts, start = [], 0
    for count in counts:
        parts.append(apply_window(slice_p, packed, packed.ndim - 2, start, count))
        start = start + count  # type: ignore[assignment]
    return parts


def _off_diagonal(x: Tensor) -> Tensor:
    return ~eye(x.shape[-1], dtype=bool)


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])` off the diagonal, and zero on it.

    Zero over a gap of zero is zero, so that equal values spoil only what depends on their vectors.
    """
    apart = _off_diagonal(x)
    gaps = where(apart, values[..., None, :] - values[..., None], 1)
    return scale(where(apart, x, 0), 1 / gaps)


def _hermitian_from_lower(x: Tensor) -> Tensor:
    """The matrix that LAPACK takes `x` for, since it reads only the lower triangle."""
    return where(_off_diagonal(x), tril(x) + adjoint(tril(x)), real(x))


def _half_lower(x: Tensor) -> Tensor:
    return where(_off_diagonal(x), tril(x), x / 2)


def _solve_tangent(x: Tensor, a: Tensor, b: Tensor, da: Tensor | None, db: Tensor | None) -> Tensor:
    if da is None:
        assert db is not None
        return solve_p(a, db)
    return solve_p(a, -(da @ x) if db is None else db - da @ x)


class _Solve(Factorisation):
    """Other rules solve for tangents, so this one cannot leave reverse mode to transposition."""

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        assert cotangents[0] is not None
        of_b = self(op.inputs[0].mT, cotangents[0])
        return [-(of_b @ op.outputs[0].mT) if wanted[0] else None, of_b if wanted[1] else None]


solve_p: Factorisation = _Solve(
    "solve", lambda m, n, rows, columns: (n, columns), np.linalg.solve, _solve_tangent
)


def _cholesky_tangent(lower: Tensor, a: Tensor, da: Tensor) -> Tensor:
    whitened = solve_p(lower, adjoint(solve_p(lower, _hermitian_from_lower(da))))
    return lower @ _half_lower(whitened)


cholesky_p = Factorisation("cholesky", lambda m, n: (m, n), np.linalg.cholesky, _cholesky_tangent)


def _slogdet_tangent(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    change = sum(diagonal_of(solve_p(a, da)), -1)
    return stack([(change - real(change)) * y[..., 0], real(change)], -1)


slogdet_p = Factorisation(
    "slogdet",
    lambda m, n: (2,),
    lambda a: np.stack(np.linalg.slogdet(a), -1),
    _slogdet_tangent,
    raises=False,
)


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


det_p = Factorisation("det", lambda m, n: (), np.linalg.det, _det_tangent, raises=False)
cofactors_p: Factorisation = Factorisation(
    "cofactors", lambda m, n: (m, n), _cofactors, _cofactors_tangent
)


def _pack_values_and_vectors(values: Array, vectors: Array) -> Array:
    return np.concatenate([values[..., None, :], vectors], -2)


def unpack_eigen(packed: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = _rows(packed, 1, packed.shape[-1])
    return values[..., 0, :], vectors


def _eigh_tangent(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    values, vectors = unpack_eigen(y)
    change = adjoint(vectors) @ _hermitian_from_lower(da) @ vectors
    turn = _over_gaps(change, real(values))
    return concat([real(diagonal_of(change))[..., None, :], vectors @ turn], -2)


def _eigvalsh_tangent(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    _, vectors = unpack_eigen(eigh_p(a))
    return real(sum(conj(vectors) * (_hermitian_from_lower(da) @ vectors), -2))


def _eig_tangent(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    values, vectors = unpack_eigen(y)
    change = solve_p(vectors, da @ vectors)
    moved = vectors @ _over_gaps(change, values)
    lengthening = real(sum(conj(vectors) * moved, -2, keepdims=True))
    return concat([diagonal_of(change)[..., None, :], moved - vectors * lengthening], -2)


def _complex_dtype(dtype: Any) -> Any:
    return np.promote_types(dtype, complex64)


eigh_p: Factorisation = Factorisation(
    "eigh",
    lambda m, n: (1 + n, n),
    lambda a: _pack_values_and_vectors(*np.linalg.eigh(a)),
    _eigh_tangent,
)
eigvalsh_p = Factorisation(
    "eigvalsh", lambda m, n: (n,), np.linalg.eigvalsh, _eigvalsh_tangent, real_dtype
)
eig_p = Factorisation(
    "eig",
    lambda m, n: (1 + n, n),
    lambda a: _pack_values_and_vectors(*np.linalg.eig(a)).astype(_complex_dtype(a.dtype)),
    _eig_tangent,
    _complex_dtype,
)


def _qr(a: Array) -> Array:
    q, r = np.linalg.qr(a)
    return np.concatenate([q, r.mT], -2)


def unpack_qr(packed: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
    q, transposed = _rows(packed, *a.shape[-2:])
    return q, transposed.mT


def _qr_tangent(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    (q, r), k = unpack_qr(y, a), y.shape[-1]
    square, leading = (apply_window(slice_p, x, x.ndim - 1, 0, k) for x in (r, da))
    moved = solve_p(square.mT, leading.mT).mT
    inside = adjoint(q) @ moved
    turn = _half_lower(inside) - adjoint(_half_lower(inside))
    dq = moved - q @ (inside - turn)
    return concat([dq, (adjoint(q) @ da - turn @ r).mT], -2)


qr_p = Factorisation("qr", lambda m, n: (m + n, min(m, n)), _qr, _qr_tangent, raises=False)


def _svd(a: Array) -> Array:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([u, s[..., None, :], vh.mT.conj()], -2)


def unpack_svd(packed: Tensor, a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """U, the singular values, and V."""
    u, s, v = _rows(packed, a.shape[-2], 1, a.shape[-1])
    return u, real(s[..., 0, :]), v


def _svd_tangent(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    u, s, v = unpack_svd(y, a)
    change, row = adjoint(u) @ da @ v, s[..., None, :]
    hermitian, skew = (change + adjoint(change)) / 2, (change - adjoint(change)) / 2
    together = _over_gaps(hermitian, s)
    apart = scale(
        skew if y.dtype.kind == "c" else where(_off_diagonal(skew), skew, 0), 1 / (row + row.mT)
    )
    du, dv = u @ (together + apart), v @ (together - apart)
    # Where a factor is not square, its vectors also turn out of the space that they span.
    du += where(a.shape[-2] > a.shape[-1], scale(da @ v - u @ change, 1 / row), 0)
    dv += where(a.shape[-2] < a.shape[-1], scale(adjoint(da) @ u - v @ adjoint(change), 1 / row), 0)
    return concat([du, real(diagonal_of(change))[..., None, :], dv], -2)


def _svdvals_tangent(y: Tensor, a: Tensor, da: Tensor) -> Tensor:
    u, _, v = unpack_svd(svd_p(a), a)
    return real(sum(conj(u) * (da @ v), -2))


svd_p: Factorisation = Factorisation("svd", lambda m, n: (m + 1 + n, min(m, n)), _svd, _svd_tangent)
svdvals_p = Factorisation(
    "svdvals", lambda m, n: (min(m, n),), np.linalg.svdvals, _svdvals_tangent, real_dtype
)


def _complete(basis: Array) -> Array:
    rest = np.linalg.qr(basis, "complete").Q[..., basis.shape[-1] :]
    return np.concatenate([basis, rest], -1)


def _complete_tangent(full: Tensor, basis: Tensor, change: Tensor) -> Tensor:
    count = basis.shape[-1]
    rest = apply_window(slice_p, full, full.ndim - 1, count, full.shape[-1] - count)
    return concat([change, -(basis @ (adjoint(change) @ rest))], -1)


# Adds orthonormal columns until the matrix is square. They turn only as far as they must.
complete_p = Factorisation("complete_basis", lambda m, n: (m, m), _complete, _complete_tangent)


def _pinv_tangent(p: Tensor, a: Tensor, rtol: Tensor, da: Tensor | None, _: Any) -> Tensor:
    """Golub and Pereyra (1973). Unlike the singular vectors', it holds where values repeat."""
    if da is None:
        return zeros_like(p)
    left, right = p @ adjoint(p) @ adjoint(da), adjoint(da) @ adjoint(p) @ p
    return left - left @ a @ p + right - p @ (a @ right) - p @ da @ p


pinv_p = Factorisation(
    "pinv",
    lambda m, n, *_: (n, m),
    lambda a, rtol: np.linalg.pinv(a, rtol=rtol[..., 0, 0]),
    _pinv_tangent,
)
