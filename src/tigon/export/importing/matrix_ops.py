"""Factorisations, solves and Fourier transforms."""

from __future__ import annotations

from tigon import fft, linalg
from tigon.core.tensor import Tensor
from tigon.export.importing.table import op
from tigon.ops.base.conversion import astype
from tigon.ops.linalg import factorisations
from tigon.tf_semantics import matrices

op("Cholesky")(lambda x: matrices.cholesky(x))
op("MatrixDeterminant")(lambda x: linalg.det(x))
op("FFT")(lambda z: fft.fft(z))
op("IFFT")(lambda z: fft.ifft(z))


def _oriented(x: Tensor, adjoint: bool) -> Tensor:
    return factorisations.adjoint(x) if adjoint else x


@op("LogMatrixDeterminant")
def _slogdet(x: Tensor) -> list[Tensor]:
    return list(matrices.slogdet(x))


@op("MatrixInverse")
def _inverse(x: Tensor, *, adjoint: bool = False) -> Tensor:
    return linalg.inv(_oriented(x, adjoint))


@op("MatrixSolve")
def _solve(a: Tensor, b: Tensor, *, adjoint: bool = False) -> Tensor:
    return linalg.solve(_oriented(a, adjoint), b)


@op("MatrixTriangularSolve")
def _triangular_solve(a: Tensor, b: Tensor, *, lower: bool = True, adjoint: bool = False) -> Tensor:
    return matrices.triangular_solve(a, b, lower, adjoint)


@op("Qr")
def _qr(x: Tensor, *, full_matrices: bool = False) -> list[Tensor]:
    return list(linalg.qr(x, "complete" if full_matrices else "reduced"))


@op("SelfAdjointEigV2")
def _eigh(x: Tensor, *, compute_v: bool = True) -> list[Tensor]:
    if not compute_v:
        return [astype(linalg.eigvalsh(x), x.dtype)]
    values, vectors = matrices.eigh(x)
    return [values, vectors, vectors]  # The reader takes the name `v` for a third, as in `Svd`.


@op("Svd")
def _svd(x: Tensor, *, compute_uv: bool = True, full_matrices: bool = False) -> list[Tensor]:
    values, *vectors = matrices.svd(x, full_matrices) if compute_uv else [linalg.svdvals(x)]
    return [astype(values, x.dtype), *vectors]
