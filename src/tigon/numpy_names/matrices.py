"""`numpy.linalg`, where its arguments or results are not those of `tigon.linalg`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError, _linalg

from tigon import linalg
from tigon.autodiff.functional import stop_gradient
from tigon.core.dtypes import int32, int64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names import releases
from tigon.numpy_names.common import larger, real_if_exact, require, with_rank
from tigon.ops.array.creation import eye
from tigon.ops.base.arguments import check_choice, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import expand_dims, moveaxis
from tigon.ops.linalg.factorisations import adjoint
from tigon.ops.math.arithmetic import isnan
from tigon.ops.math.complex_numbers import conj, real
from tigon.ops.math.reductions import Axis

_RESULTS: Any = _linalg  # It has the named tuples.


def norm(x: ArrayLike, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Tensor:
    a = inexact(x)
    axes = some_axes("norm", axis, a.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return linalg.vector_norm(a, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    size = linalg.matrix_norm(moveaxis(a, axes, (-2, -1)), ord="fro" if ord in (None, "f") else ord)
    return expand_dims(size, axes) if keepdims else size


def slogdet(a: ArrayLike) -> Any:
    return _RESULTS.SlogdetResult(*linalg.slogdet(a))


def _from_triangle(a: ArrayLike, UPLO: str) -> Tensor:
    check_choice("eigh", "UPLO", UPLO.upper(), ("L", "U"))
    x = asarray(a)
    return adjoint(x) if UPLO.upper() == "U" and x.ndim > 1 else x


def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    # LAPACK gives the vectors other signs when it reads the upper triangle.
    require(UPLO.upper() != "U", "`eigh` of the upper triangle")
    return _RESULTS.EighResult(*linalg.eigh(_from_triangle(a, UPLO)))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    return linalg.eigvalsh(_from_triangle(a, UPLO))


def _stays_complex(a: ArrayLike) -> bool:
    return asarray(a).dtype.kind == "c" or releases.eigenvalues_are_always_complex()


def eig(a: ArrayLike) -> Any:
    parts: Sequence[Tensor] = linalg.eig(a)
    return _RESULTS.EigResult(*(parts if _stays_complex(a) else real_if_exact("eig", *parts)))


def eigvals(a: ArrayLike) -> Tensor:
    values = linalg.eigvals(a)
    return values if _stays_complex(a) else real_if_exact("eigvals", values)[0]


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    require(mode in ("reduced", "complete", "r"), f"the mode {mode!r}")
    return linalg.qr(a).R if mode == "r" else _RESULTS.QRResult(*linalg.qr(a, mode))


def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return _RESULTS.SVDResult(*linalg.svd(a, full_matrices)) if compute_uv else linalg.svdvals(a)


def pinv(a: ArrayLike, rcond: Any = None, *, rtol: Any = 1e-15) -> Tensor:
    return linalg.pinv(a, rtol=rtol if rcond is None else rcond)


def matrix_rank(A: ArrayLike, tol: Any = None, *, rtol: Any = None) -> Tensor:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if (a := asarray(A)).ndim < 2:
        return asarray(a.any(), int64)
    if tol is None:
        return linalg.matrix_rank(a, rtol=rtol)
    return (linalg.svdvals(a) > asarray(tol)[..., None]).sum(-1)


def cond(x: ArrayLike, p: Any = None) -> Tensor:
    a = inexact(x)
    raise_if(a.size == 0, LinAlgError("cond is not defined on empty arrays"))
    if p in (None, 2, -2):
        has_nan = isnan(a).any((-2, -1))[..., None] & releases.cond_takes_nan()
        values = where(has_nan, math.nan, linalg.svdvals(where(has_nan[..., None], 0, a)))
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        is_singular = linalg.slogdet(stop_gradient(a)).sign == 0
        regular = where(is_singular[..., None, None], eye(a._shape[-1], dtype=a.dtype), a)
        ratio = linalg.matrix_norm(regular, ord=p) * linalg.matrix_norm(linalg.inv(regular), ord=p)
        ratio = where(is_singular, math.inf, ratio)
    return where(isnan(ratio) & ~isnan(a).any((-2, -1)), math.inf, ratio)


def least_squares(a: ArrayLike, b: ArrayLike, rcond: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The solution, each column's squared residual, the rank and the singular values."""
    matrix, target = promoted(inexact(a), inexact(b))
    if matrix.ndim != 2 or target.ndim not in (1, 2):
        raise LinAlgError(f"lstsq: expected matrices, got {matrix.type} and {target.type}")
    raise_if(matrix._shape[0] != target._shape[0], LinAlgError("Incompatible dimensions"))
    values = linalg.svdvals(matrix)
    rank = (values > values[:1] * asarray(rcond, values.dtype)).sum()
    solution = linalg.pinv(matrix, rtol=rcond) @ target
    misfit = matrix @ solution - target
    return solution, real(misfit * conj(misfit)).sum(0), rank, values


def lstsq(a: ArrayLike, b: ArrayLike, rcond: Any = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    matrix, _ = promoted(inexact(a), inexact(b))
    rows, columns = with_rank(matrix, 2)._shape[-2:]
    eps = float(np.finfo(matrix.dtype).eps)
    rcond = eps * larger(rows, columns) if rcond is None else where(rcond < 0, eps / 2, rcond)
    solution, residuals, rank, values = least_squares(a, b, rcond)
    residuals = with_rank(residuals, 1)
    count = where((rank == columns) & (rows > columns), residuals.size, 0)
    return solution, residuals[:count], asarray(rank, int32), values
