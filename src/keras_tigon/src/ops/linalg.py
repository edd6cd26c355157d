"""Linear algebra."""

from __future__ import annotations

from typing import Any

import tigon as tg
from keras_tigon.src.tensors import Op, convert_to_tensor, floats, inexact, missing, promote
from tigon import Tensor, tf
from tigon.tf._ops.conversion import axes

det = inexact(tg.linalg.det)
eig = inexact(lambda a: tuple(tg.linalg.eig(a)))
eigh = inexact(tf.linalg.eigh)
inv = inexact(tg.linalg.inv)
lu_factor = missing("lu_factor")


def cholesky(a: Any, upper: bool = False) -> Tensor:
    return tg.linalg.cholesky(floats(a), upper=upper)


def cholesky_inverse(a: Any, upper: bool = False) -> Tensor:
    inverse = tg.linalg.inv(tg.triu(floats(a)).mT if upper else tg.tril(floats(a)))
    return inverse.mT @ inverse


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    tensor, over = floats(x), axes(axis)
    if over is None and ord is not None:
        over = tuple(range(tensor.ndim))
    if isinstance(over, tuple) and len(over) == 2 and ord is not None:
        norms = tg.linalg.matrix_norm(tg.moveaxis(tensor, over, (-2, -1)), ord=ord)
        return tg.expand_dims(norms, over) if keepdims else norms
    return tg.linalg.vector_norm(
        tensor, axis=over, keepdims=keepdims, ord=2 if ord is None else ord
    )


def qr(x: Any, mode: str = "reduced") -> tuple[Tensor, ...]:
    return tuple(tg.linalg.qr(floats(x), mode))


def solve(a: Any, b: Any) -> Tensor:
    matrix, rhs = promote(a, b, at_least=float)
    if rhs.ndim == matrix.ndim - 1:
        return tg.linalg.solve(matrix, rhs[..., None])[..., 0]
    return tg.linalg.solve(matrix, rhs)


def solve_triangular(a: Any, b: Any, lower: bool = False) -> Tensor:
    return solve((tg.tril if lower else tg.triu)(floats(a)), b)


def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return (
        tuple(tg.linalg.svd(floats(x), full_matrices))
        if compute_uv
        else tg.linalg.svdvals(floats(x))
    )


def pinv(x: Any, rcond: Any = None) -> Tensor:
    return tg.linalg.pinv(floats(x), rtol=rcond)


def lstsq(a: Any, b: Any, rcond: Any = None) -> Tensor:
    matrix, rhs = promote(a, b, at_least=float)
    return pinv(matrix, rcond) @ rhs


def matrix_rank(x: Any, tol: Any = None) -> Any:
    return tf.linalg.matrix_rank(floats(x), tol)


def matrix_power(a: Any, n: int) -> Tensor:
    return tg.linalg.matrix_power(convert_to_tensor(a), n)


def jvp(fun: Op, primals: Any, tangents: Any, has_aux: bool = False) -> tuple[Any, ...]:
    inputs = tuple(tf.nest.map_structure(convert_to_tensor, part) for part in (primals, tangents))
    with tg.ForwardAccumulator(*inputs) as accumulator:
        result = fun(*inputs[0])
    value, *aux = result if has_aux else (result,)
    return value, accumulator.jvp(value, unconnected_gradients="zero"), *aux
