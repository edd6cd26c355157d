"""`scipy.linalg`, for single matrices. `overwrite_a` and its kin allow a write, and need none."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from tigon import linalg
from tigon.core.dtypes import bool_, float64
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names import matrices, releases
from tigon.numpy_names.common import assume, require, with_rank
from tigon.ops.array.creation import eye, tril, triu, zeros
from tigon.ops.array.manipulation import flip
from tigon.ops.base.arguments import check_choice
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import apply_window, concat, pad_p
from tigon.ops.linalg.factorisations import adjoint
from tigon.ops.math.arithmetic import isfinite
from tigon.ops.math.complex_numbers import conj


def _finite(a: ArrayLike, check_finite: bool) -> Tensor:
    x = asarray(a)
    # For narrow integers, SciPy picks LAPACK's routines in single precision.
    require(x.dtype.kind in "fc" or x.dtype.itemsize >= 4, f"SciPy's linear algebra of {x.type}")
    if check_finite:
        raise_if(~isfinite(x), ValueError("array must not contain infs or NaNs"))
    return inexact(x)


def _matrix(a: ArrayLike, check_finite: bool) -> Tensor:
    x = _finite(a, check_finite)
    require(x.ndim == 2, "a stack of matrices")
    return x


def _square(a: ArrayLike, check_finite: bool) -> Tensor:
    x = _matrix(a, check_finite)
    raise_if(x._shape[0] != x._shape[1], ValueError(f"expected a square matrix, got {x.type}"))
    return x


def _right_side(b: ArrayLike, check_finite: bool) -> Tensor:
    x = _finite(b, check_finite)
    require(x.ndim in (1, 2), "a stack of right-hand sides")
    return x


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    check_choice("solve_triangular", "trans", trans, (0, 1, 2, "N", "T", "C"))
    matrix = _square(a, check_finite)
    if trans not in (0, "N"):
        matrix, lower = matrix.T if trans in (1, "T") else adjoint(matrix), not lower
    if unit_diagonal:
        matrix = where(eye(matrix._shape[0], dtype=bool_), 1, matrix)
    return linalg.solve_triangular(matrix, _right_side(b, check_finite), upper=not lower)


def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Tensor:
    return linalg.cholesky(_square(a, check_finite), upper=not lower)


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """LAPACK leaves the other triangle as it was."""
    x = _square(a, check_finite)
    rest = triu(x, 1) if lower else tril(x, -1)
    return linalg.cholesky(x, upper=not lower) + rest, lower


def cho_solve(
    c_and_lower: Any, b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    factor, lower = c_and_lower
    return linalg.cholesky_solve(
        _square(factor, check_finite), _right_side(b, check_finite), upper=not lower
    )


def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
) -> Tensor:
    matrix, target = _square(a, check_finite), _right_side(b, check_finite)
    if assume_a in ("pos", "positive definite"):
        return linalg.cholesky_solve(
            linalg.cholesky(matrix, upper=not lower), target, upper=not lower
        )
    require(assume_a in (None, "gen", "general"), f"assume_a={assume_a!r}")
    return linalg.solve(matrix, target)


def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    return linalg.inv(_square(a, check_finite))


def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    x = _square(a, check_finite)
    return asarray(linalg.det(x), np.promote_types(x.dtype, float64))


def norm(
    a: ArrayLike,
    ord: Any = None,
    axis: Any = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Tensor:
    x = _finite(a, check_finite)
    size = matrices.norm(x, ord, axis, keepdims)
    # BLAS and LAPACK compute these, and give a Python float.
    orders = {1: (None, 2), 2: (None, "fro", 1, math.inf)}.get(x.ndim, ())
    is_wide = axis is None and not keepdims and ord in orders and x.type.size != 0
    return asarray(size, float64)._with_weak(True) if is_wide else size


def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The residual of a vector `b` is a scalar, or an empty vector where it has no meaning."""
    matrix, target = promoted(_matrix(a, check_finite), _right_side(b, check_finite))
    rows, columns = matrix._shape
    marks_with_nan = releases.lstsq_marks_residuals_with_nan()
    require(matrix.type.size != 0 or not marks_with_nan, "`lstsq` of an empty matrix")
    raise_if(
        rows != target._shape[0],
        ValueError("Shape mismatch: a and b should have the same number of rows"),
    )
    rcond = float(np.finfo(matrix.dtype).eps) if cond is None else cond
    solution, residuals, rank, values = matrices.least_squares(matrix, target, rcond)
    if marks_with_nan:
        residuals = asarray(where(rank == columns, residuals, math.nan), solution.dtype)
        has_residuals = asarray(rows > columns)
    else:
        has_residuals = (rank == columns) & (rows > columns)
    if target.ndim == 2:
        residuals = residuals[: where(has_residuals, residuals.size, 0)]
    elif (rows > columns) is False or not assume(has_residuals, _deficient()):
        residuals = zeros(0, solution.dtype)
    return solution, residuals, rank._with_weak(not marks_with_nan), values


def _deficient() -> StagingError:
    return staging_error(
        "`scipy.linalg.lstsq` is given a matrix that is not tall, or lacks full rank",
        cause="the rank of its residual then differs, and a staged rank cannot depend on values",
        fix="call `numpy.linalg.lstsq`",
    )


def pinv(a: ArrayLike, *, rtol: Any = None, check_finite: bool = True) -> Tensor:
    return linalg.pinv(_matrix(a, check_finite), rtol=rtol)


def eigvalsh(
    a: ArrayLike, *, lower: bool = True, overwrite_a: bool = False, check_finite: bool = True
) -> Tensor:
    return matrices.eigvalsh(_square(a, check_finite), "L" if lower else "U")


def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    x = _matrix(a, check_finite)
    return tuple(linalg.svd(x, full_matrices)) if compute_uv else linalg.svdvals(x)


def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    return linalg.svdvals(_matrix(a, check_finite))


def qr(
    a: ArrayLike, overwrite_a: bool = False, *, mode: str = "full", check_finite: bool = True
) -> Any:
    require(mode in ("full", "economic"), f"the mode {mode!r}")
    return tuple(linalg.qr(_matrix(a, check_finite), "complete" if mode == "full" else "reduced"))


def expm(A: ArrayLike) -> Tensor:
    x = _finite(A, check_finite=False)
    require(x.ndim > 1, "`expm` of a number")
    return linalg.expm(x)


def block_diag(*arrs: ArrayLike) -> Tensor:
    blocks = promoted(*[with_rank(x, 2) for x in arrs])
    require(all(x.ndim == 2 for x in blocks), "a stack of matrices")
    starts = list(itertools.accumulate([x._shape[1] for x in blocks], initial=0))
    return concat(
        [
            apply_window(pad_p, x, 1, start, starts[-1])
            for x, start in zip(blocks, starts, strict=False)
        ]
    )


def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Tensor:
    column = asarray(c)
    row = conj(column) if r is None else asarray(r)
    require(column.ndim == row.ndim == 1, "a stack of matrices")
    return concat([flip(column), row[1:]])[
        column.size - 1 - iota(column.size)[:, None] + iota(row.size)
    ]


def circulant(c: ArrayLike) -> Tensor:
    require((column := asarray(c)).ndim == 1, "a stack of matrices")
    return column[iota(column.size)[:, None] - iota(column.size)]
