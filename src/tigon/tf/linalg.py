"""`tf.linalg`."""

from __future__ import annotations

from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.tf.arrays import eye
from tigon.tf.tensors import axes, convert_to_tensor, op, operands


@op
def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """The product of matrices, or of stacks of them."""
    left, right = operands(a, b)
    if min(left.ndim, right.ndim) < 2:
        raise ValueError(f"matmul: expected matrices, got {left.type} and {right.type}")
    return (left.mT if transpose_a else left) @ (right.mT if transpose_b else right)


@op
def matvec(a: Any, b: Any, transpose_a: bool = False) -> Any:
    """Matrices times vectors."""
    matrix, vector = operands(a, b)
    return matmul(matrix, vector[..., None], transpose_a)[..., 0]


@op
def tensordot(a: Any, b: Any, axes: Any) -> Tensor:
    """Contract these axes of `a` with those of `b`."""
    left, right = operands(a, b)
    return tg.tensordot(left, right, axes)


@op
def einsum(equation: str, *inputs: Any) -> Tensor:
    """A sum of products, in Einstein's notation."""
    return tg.einsum(equation, *operands(*inputs))


@op
def norm(tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: Any = None) -> Tensor:
    """The norm of vectors along one axis, of matrices along two, or else of all elements."""
    x, axis = convert_to_tensor(tensor), axes(axis)
    if isinstance(axis, tuple) and len(axis) == 2 and ord not in ("euclidean", "fro"):
        norms = tg.linalg.matrix_norm(tg.moveaxis(x, axis, (-2, -1)), ord=ord)
        return tg.expand_dims(norms, axis) if keepdims else norms
    power = 2 if ord in ("euclidean", "fro") else ord
    return tg.linalg.vector_norm(x, axis=axis, keepdims=bool(keepdims), ord=power)


@op
def matrix_transpose(a: Any) -> Tensor:
    """Swap the last two axes."""
    return convert_to_tensor(a).mT


@op
def diag(diagonal: Any) -> Tensor:
    """Matrices with these diagonals."""
    x = convert_to_tensor(diagonal)
    return tg.where(tg.eye(x.shape[-1], dtype=tg.bool), x[..., None], 0)


@op
def diag_part(input: Any) -> Tensor:
    """The main diagonals."""
    return tg.linalg.diagonal(convert_to_tensor(input))


@op
def band_part(input: Any, num_lower: int, num_upper: int) -> Tensor:
    """Keep so many diagonals below and above the main one. A negative number keeps all."""
    x = convert_to_tensor(input)
    x = x if num_lower < 0 else tg.triu(x, k=-num_lower)
    return x if num_upper < 0 else tg.tril(x, k=num_upper)


@op
def trace(x: Any) -> Tensor:
    """The sum of the main diagonal."""
    x = convert_to_tensor(x)
    return tg.linalg.trace(x, dtype=x.dtype)


@op
def det(input: Any) -> Tensor:
    """The determinant."""
    return tg.linalg.det(convert_to_tensor(input))


@op
def inv(input: Any) -> Tensor:
    """The inverse."""
    return tg.linalg.inv(convert_to_tensor(input))


@op
def cholesky(input: Any) -> Tensor:
    """The lower triangular `L` for which `L @ L.T` is the input."""
    return tg.linalg.cholesky(convert_to_tensor(input))


@op
def solve(matrix: Any, rhs: Any) -> Tensor:
    """The `x` for which `matrix @ x` is `rhs`."""
    return tg.linalg.solve(*operands(matrix, rhs))


@op
def eigh(tensor: Any) -> tuple[Tensor, ...]:
    """The eigenvalues and eigenvectors of symmetric matrices."""
    return tuple(tg.linalg.eigh(convert_to_tensor(tensor)))


@op
def qr(input: Any, full_matrices: bool = False) -> tuple[Tensor, ...]:
    """An orthonormal and an upper triangular factor."""
    return tuple(tg.linalg.qr(convert_to_tensor(input), "complete" if full_matrices else "reduced"))


@op
def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """The singular values, then the left and the right singular vectors."""
    if not compute_uv:
        return tg.linalg.svdvals(convert_to_tensor(tensor))
    u, s, vh = tg.linalg.svd(convert_to_tensor(tensor), full_matrices)
    return s, u, tg.conj(vh.mT)


__all__ = [
    "band_part",
    "cholesky",
    "det",
    "diag",
    "diag_part",
    "eigh",
    "einsum",
    "eye",
    "inv",
    "matmul",
    "matrix_transpose",
    "matvec",
    "norm",
    "qr",
    "solve",
    "svd",
    "tensordot",
    "trace",
]
