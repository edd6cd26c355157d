"""The linear algebra whose results do not depend on a choice of basis."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tigon.backends.tensorflow.elementwise import part
from tigon.backends.tensorflow.errors import raise_if
from tigon.backends.tensorflow.graph_writer import Edge, GraphBody
from tigon.core.dtypes import bool_
from tigon.graph.ir import Node


def _real(x: Edge) -> Edge:
    return part(x, "Real") if x.dtype.kind == "c" else x


def _conj(x: Edge) -> Edge:
    return x.then("Conj") if x.dtype.kind == "c" else x


def _everywhere(flags: Edge) -> Edge:
    """For each matrix, with its axes kept."""
    return flags.then("All", [-2, -1], keep_dims=True, result=bool_)


def _times_adjoint(a: Edge, weights: Edge, b: Edge) -> Edge:
    return (a * weights.then("ExpandDims", -2)).then("BatchMatMulV2", b, adj_y=True)


def _svd(scope: GraphBody, a: Edge, compute_uv: bool = True) -> list[Edge]:
    return scope.ops("Svd", a, results=dict.fromkeys("suv", a.dtype), compute_uv=compute_uv)


def _refusing_nan(scope: GraphBody, a: Edge) -> Edge:
    raise_if(a.ne(a), np.linalg.LinAlgError("SVD did not converge"))
    return scope.after_effects(a)


def _cholesky(scope: GraphBody, node: Node, a: Edge) -> Edge:
    lower = a.then("Cholesky")  # Where that fails, it gives NaN.
    failed = _everywhere(a.eq(a)) & lower.ne(lower)
    raise_if(failed, np.linalg.LinAlgError("Matrix is not positive definite"))
    return lower


def _slogdet(scope: GraphBody, node: Node, a: Edge) -> list[Edge]:
    results = {"sign": a.dtype, "log_abs_determinant": a.dtype}
    sign, log = scope.ops("LogMatrixDeterminant", a, results=results)
    return [sign, _real(log)]


def _cofactors(scope: GraphBody, node: Node, a: Edge) -> Edge:
    is_finite = _everywhere((a - a).eq(0))
    s, u, v = _svd(scope, is_finite.select(a, 0))
    before, after = (s.then("Cumprod", -1, exclusive=True, reverse=way) for way in (False, True))
    signs = u.then("BatchMatMulV2", v, adj_y=True).then("MatrixDeterminant")
    weights = signs.then("ExpandDims", -1)
    cofactors = weights.then("ExpandDims", -1) * _conj(_times_adjoint(u, before * after, v))
    return is_finite.select(cofactors, math.nan)


def _pinv(scope: GraphBody, node: Node, a: Edge, rtol: Edge) -> Edge:
    s, u, v = _svd(scope, _refusing_nan(scope, a))
    cutoff = rtol.take(0, -1) * _real(s).then("Max", -1, keep_dims=True)
    return _times_adjoint(v, (_real(s) > cutoff).select(1 / s, 0), u)


def _eigvalsh(scope: GraphBody, node: Node, a: Edge) -> Edge:
    results = dict.fromkeys("ev", a.dtype)
    return _real(scope.ops("SelfAdjointEigV2", a, results=results, compute_v=False)[0])


LOWERINGS: dict[str, Callable[..., Edge | list[Edge]]] = {
    "solve": lambda scope, node, a, b: a.then("MatrixSolve", b, ordered=True),
    "cholesky": _cholesky,
    "det": lambda scope, node, a: a.then("MatrixDeterminant"),
    "slogdet": _slogdet,
    "cofactors": _cofactors,
    "pinv": _pinv,
    "eigvalsh": _eigvalsh,
    "svdvals": lambda scope, node, a: _real(_svd(scope, _refusing_nan(scope, a), False)[0]),
}
