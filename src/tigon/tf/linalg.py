"""`tf.linalg`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, ShapeLike
from tigon.tf._ops.arrays import eye, global_norm
from tigon.tf._ops.conversion import axes, convert_to_tensor, op, operands
from tigon.tf.math import l2_normalize
from tigon.tf_semantics import arithmetic, arrays, matrices, reductions


def _oriented(x: Tensor, transpose: bool, adjoint: bool) -> Tensor:
    if transpose and adjoint:
        raise ValueError("a matrix cannot be both transposed and adjoint")
    return tg.conj(x.mT) if adjoint else x.mT if transpose else x


@op
def matmul(
    a: ArrayLike,
    b: ArrayLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The product of matrices, or of stacks of them."""
    left, right = operands(a, b)
    if min(left.ndim, right.ndim) < 2:
        raise ValueError(f"matmul: expected matrices, got {left.type} and {right.type}")
    return _oriented(left, transpose_a, adjoint_a) @ _oriented(right, transpose_b, adjoint_b)


@op
def matvec(
    a: ArrayLike,
    b: ArrayLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """Matrices times vectors."""
    matrix, vector = operands(a, b)
    return matmul(matrix, vector[..., None], transpose_a, adjoint_a=adjoint_a)[..., 0]


@op
def cross(a: ArrayLike, b: ArrayLike, *, name: str | None = None) -> Tensor:
    """The cross product along the last axis."""
    return tg.linalg.cross(*operands(a, b))


@op
def tensordot(
    a: ArrayLike, b: ArrayLike, axes: int | Sequence[Any], *, name: str | None = None
) -> Tensor:
    """Contract these axes of `a` with those of `b`."""
    left, right = operands(a, b)
    return tg.tensordot(left, right, axes)


@op
def einsum(equation: str, *inputs: ArrayLike, name: str | None = None) -> Tensor:
    """A sum of products, in Einstein's notation."""
    return tg.einsum(equation, *operands(*inputs))


@op
def norm(
    tensor: ArrayLike,
    ord: float | str = "euclidean",
    axis: ShapeLike | None = None,
    keepdims: bool | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """The norm of vectors along one axis, of matrices along two, or else of all elements."""
    x, over = convert_to_tensor(tensor), axes(axis)
    is_matrix = isinstance(over, tuple) and len(over) == 2
    if ord in ("euclidean", "fro") or (ord == 2 and not is_matrix):
        return reductions.length(x, over, bool(keepdims))
    if is_matrix and ord in (1, tg.inf):
        summed, searched = over if ord == 1 else over[::-1]
        norms = tg.max(_sum_of_magnitudes(x, summed, True), searched, keepdims=True)
        return norms if keepdims else tg.squeeze(norms, over)
    if ord == 1:
        return _sum_of_magnitudes(x, over, bool(keepdims))
    if is_matrix:
        norms = tg.linalg.matrix_norm(tg.moveaxis(x, over, (-2, -1)), ord=ord)
        norms = tg.expand_dims(norms, over) if keepdims else norms
    else:
        norms = tg.linalg.vector_norm(x, axis=over, keepdims=bool(keepdims), ord=float(ord))
    return norms if x.dtype.kind == "c" else tg.astype(norms, x.dtype)


def _sum_of_magnitudes(x: Tensor, over: Any, keepdims: bool) -> Tensor:
    magnitudes = abs(x)
    return tg.sum(magnitudes, over, dtype=magnitudes.dtype, keepdims=keepdims)


@op
def normalize(
    tensor: ArrayLike,
    ord: float | str = "euclidean",
    axis: ShapeLike | None = None,
    *,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The tensor over its `norm`, and that norm with the tensor's rank."""
    x = convert_to_tensor(tensor)
    norms = tg.astype(norm(x, ord, axis, keepdims=True), x.dtype)
    return arithmetic.true_divide(x, norms), norms


@op
def matrix_transpose(a: ArrayLike, *, conjugate: bool = False, name: str | None = None) -> Tensor:
    """Swap the last two axes."""
    return _oriented(convert_to_tensor(a), not conjugate, conjugate)


@op
def adjoint(matrix: ArrayLike, *, name: str | None = None) -> Tensor:
    """The conjugate transpose."""
    return matrix_transpose(matrix, conjugate=True)


@op
def diag(diagonal: ArrayLike, *, k: int = 0, name: str | None = None) -> Tensor:
    """Square matrices with these values on the `k`th diagonal."""
    x = convert_to_tensor(diagonal)
    squares = tg.where(tg.eye(x._shape[-1], dtype=tg.bool), x[..., None], tg.asarray(0, x.dtype))
    above, below = max(k, 0), max(-k, 0)
    return tg.pad(squares, [*[(0, 0)] * (x.ndim - 1), (below, above), (above, below)])


@op
def diag_part(input: ArrayLike, *, k: int = 0, name: str | None = None) -> Tensor:
    """The `k`th diagonals."""
    return tg.linalg.diagonal(convert_to_tensor(input), offset=k)


@op
def set_diag(input: ArrayLike, diagonal: ArrayLike, *, name: str | None = None) -> Tensor:
    """The matrices with these main diagonals."""
    x, values = operands(input, diagonal)
    places = tg.arange(values._shape[-1])
    result: Tensor = x.at[..., places, places].set(values)
    return result


@op
def band_part(
    input: ArrayLike, num_lower: int, num_upper: int, *, name: str | None = None
) -> Tensor:
    """Keep so many diagonals below and above the main one. A negative number keeps all."""
    return arrays.band_part(convert_to_tensor(input), num_lower, num_upper)


@op
def trace(x: ArrayLike, *, name: str | None = None) -> Tensor:
    """The sum of the main diagonal."""
    x = convert_to_tensor(x)
    return tg.linalg.trace(x, dtype=x.dtype)


@op
def det(input: ArrayLike, *, name: str | None = None) -> Tensor:
    """The determinant."""
    return tg.linalg.det(convert_to_tensor(input))


@op
def slogdet(input: ArrayLike, *, name: str | None = None) -> tuple[Tensor, ...]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return matrices.slogdet(convert_to_tensor(input))


@op
def logdet(matrix: ArrayLike, *, name: str | None = None) -> Tensor:
    """The logarithm of the determinant's magnitude."""
    return slogdet(matrix)[1]


@op
def inv(input: ArrayLike, adjoint: bool = False, *, name: str | None = None) -> Tensor:
    """The inverse."""
    return tg.linalg.inv(_oriented(convert_to_tensor(input), False, adjoint))


def _tolerance(x: Tensor, factor: int) -> Any:
    return factor * tg.finfo(x.dtype).eps * tg.asarray(tg.maximum(*x._shape[-2:]), x.dtype)


@op
def pinv(a: ArrayLike, rcond: ArrayLike | None = None, *, name: str | None = None) -> Tensor:
    """The Moore-Penrose inverse."""
    x = convert_to_tensor(a)
    return tg.linalg.pinv(x, rtol=_tolerance(x, 10) if rcond is None else rcond)


@op
def matrix_rank(a: ArrayLike, tol: ArrayLike | None = None, *, name: str | None = None) -> Tensor:
    """How many singular values are above `tol`."""
    values = tg.linalg.svdvals(x := convert_to_tensor(a))
    least = _tolerance(x, 1) * values[..., :1] if tol is None else tol
    return tg.sum(values > least, -1, dtype=tg.int32)


@op
def cholesky(input: ArrayLike, *, name: str | None = None) -> Tensor:
    """The lower triangular `L` for which `L @ L.T` is the input."""
    return matrices.cholesky(convert_to_tensor(input))


@op
def solve(
    matrix: ArrayLike, rhs: ArrayLike, adjoint: bool = False, *, name: str | None = None
) -> Tensor:
    """The `x` for which `matrix @ x` is `rhs`."""
    a, b = operands(matrix, rhs)
    return tg.linalg.solve(_oriented(a, False, adjoint), b)


@op
def triangular_solve(
    matrix: ArrayLike,
    rhs: ArrayLike,
    lower: bool = True,
    adjoint: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """`solve`, which reads one triangle of the matrix."""
    a, b = operands(matrix, rhs)
    return matrices.triangular_solve(a, b, lower, adjoint)


@op
def cholesky_solve(chol: ArrayLike, rhs: ArrayLike, *, name: str | None = None) -> Tensor:
    """`solve`, given the matrix's `cholesky` factor."""
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


@op
def lstsq(
    matrix: ArrayLike,
    rhs: ArrayLike,
    l2_regularizer: float = 0.0,
    fast: bool = True,
    *,
    name: str | None = None,
) -> Tensor:
    """The least-squares solution of least norm. As in TensorFlow, only `fast` regularises."""
    a, b = operands(matrix, rhs)
    if not fast:
        return tg.linalg.pinv(a) @ b
    if not l2_regularizer:
        # TensorFlow factorises the Gram matrix of the shorter side, and fails if one is all zeros.
        is_tall = a._shape[-2] >= a._shape[-1]
        columns, rows = (tg.any(tg.all(a == 0, axis), -1) for axis in (-2, -1))
        fails = tg.where(is_tall, columns, rows)[..., None, None]
        return tg.where(fails, tg.nan, tg.linalg.pinv(a) @ b)
    gram = adjoint(a) @ a + l2_regularizer * tg.eye(a._shape[-1], dtype=a.dtype)
    return solve(gram, adjoint(a) @ b)


@op
def eigvalsh(tensor: ArrayLike, *, name: str | None = None) -> Tensor:
    """The eigenvalues of symmetric matrices."""
    x = convert_to_tensor(tensor)
    return tg.astype(tg.linalg.eigvalsh(x), x.dtype)


@op
def eigh(tensor: ArrayLike, *, name: str | None = None) -> tuple[Tensor, ...]:
    """The eigenvalues and eigenvectors of symmetric matrices."""
    return matrices.eigh(convert_to_tensor(tensor))


@op
def qr(
    input: ArrayLike, full_matrices: bool = False, *, name: str | None = None
) -> tuple[Tensor, ...]:
    """An orthonormal and an upper triangular factor."""
    return tuple(tg.linalg.qr(convert_to_tensor(input), "complete" if full_matrices else "reduced"))


@op
def svd(
    tensor: ArrayLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    *,
    name: str | None = None,
) -> Any:
    """The singular values, then the left and the right singular vectors."""
    if not compute_uv:
        return tg.linalg.svdvals(convert_to_tensor(tensor))
    return matrices.svd(convert_to_tensor(tensor), full_matrices)


__all__ = [
    "adjoint",
    "band_part",
    "cholesky",
    "cholesky_solve",
    "cross",
    "det",
    "diag",
    "diag_part",
    "eigh",
    "eigvalsh",
    "einsum",
    "eye",
    "global_norm",
    "inv",
    "l2_normalize",
    "logdet",
    "lstsq",
    "matmul",
    "matrix_rank",
    "matrix_transpose",
    "matvec",
    "norm",
    "normalize",
    "pinv",
    "qr",
    "set_diag",
    "slogdet",
    "solve",
    "svd",
    "tensordot",
    "trace",
    "triangular_solve",
]
