"""Factorisations: in double precision, as NumPy's are, and across lanes if the matrices are small.

    x = solve(a, b)    ->    lu, pivots, doubt = small_lu(a)
                             x = small_substitute(lu, pivots, b)
                             if doubt.any():
                                 x[doubt] = solve(a[doubt], b[doubt])

The steps are separate ops, so solves with one matrix share its factors, and a loop hoists them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tigon.backends.native.lower.expansion.stacks import stack_first, stack_last
from tigon.backends.native.lower.kernels import small_eigh, small_matrices
from tigon.core.dtypes import DType, bool_, float64
from tigon.core.tensor import Tensor
from tigon.core.types import Shape
from tigon.graph import control
from tigon.graph.ir import Node
from tigon.ops.array.creation import eye
from tigon.ops.array.nonzero import nonzero
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import conform, expand_dims, moveaxis
from tigon.ops.linalg import factorisations as ops
from tigon.ops.linalg.factorisations import Factorisation, adjoint
from tigon.ops.math import reductions
from tigon.ops.math.arithmetic import isfinite, log, sign
from tigon.ops.math.complex_numbers import conj
from tigon.transforms.replay import reapply


def _solve(a: Tensor, b: Tensor) -> Sequence[Tensor]:
    """The columns of `b` go across lanes too."""
    *factors, doubt = small_matrices.lu_p(a)
    return *small_matrices.substitute_p(*[expand_dims(x, -2) for x in factors], b), doubt


def _det(a: Tensor) -> Sequence[Tensor]:
    *factors, doubt = small_matrices.lu_p(a)
    det, is_extreme = small_matrices.determinant_p(*factors)
    return det, doubt | is_extreme


def _slogdet(a: Tensor) -> Sequence[Tensor]:
    det, doubt = _det(a)
    return sign(det), log(abs(det)), doubt


_ACROSS_LANES: dict[Factorisation, tuple[Callable[..., Sequence[Tensor]], int]] = {
    ops.solve_p: (_solve, 12),
    ops.det_p: (_det, 12),
    ops.slogdet_p: (_slogdet, 12),
    ops.cholesky_p: (small_matrices.cholesky_p, 12),
    ops.qr_p: (small_matrices.qr_p, 8),
    ops.eigh_p: (small_eigh.eigh_p, 6),
    ops.eigvalsh_p: (small_eigh.eigvalsh_p, 6),
}
"""What gives the results and the doubt, and the most rows for which it is quick to compile."""


def _suits_lanes(op: Factorisation, dtype: DType, shape: Shape) -> bool:
    limit = _ACROSS_LANES[op][1] if op in _ACROSS_LANES and dtype.kind == "f" else 0
    return all(size is not None and 1 < size <= limit for size in shape)


def _across_lanes(op: Factorisation, matrices: Sequence[Tensor]) -> Sequence[Tensor]:
    """The stack is the last axis of the operands and the results."""
    *results, doubt = _ACROSS_LANES[op][0](*matrices)

    def by_lapack(*some: Tensor) -> list[Tensor]:
        return [moveaxis(y, 0, -1) for y in op.factors(*[moveaxis(x, -1, 0) for x in some])]

    def settled(*guesses: Tensor) -> Sequence[Tensor]:
        if doubt.type.size == 1:
            return by_lapack(*matrices)
        (places,) = nonzero(doubt)
        pairs = zip(guesses, by_lapack(*[x[..., places] for x in matrices]), strict=True)
        return [guess.at[..., places].set(y) for guess, y in pairs]

    return control.cond(doubt.any(), [lambda *guesses: guesses, settled], results)


def _in_double(x: Tensor) -> Tensor:
    return asarray(x, np.promote_types(x.dtype, float64))


def _factors(op: Factorisation, *matrices: Tensor) -> Sequence[Tensor]:
    a = matrices[0]
    if op is ops.eig_p:
        raise_if(~isfinite(a), np.linalg.LinAlgError("Array must not contain infs or NaNs"))
    if not _suits_lanes(op, a.dtype, a.type.shape[-2:]):
        return op.factors(*map(_in_double, matrices))
    results = _across_lanes(op, [_in_double(stack_last(x, 2)) for x in matrices])
    return [stack_first(y, a._shape[:-2]) for y in results]


def _cofactors(a: Tensor) -> Tensor:
    """As its NumPy kernel does. So does `_pinv`."""
    is_finite = reductions.all(isfinite(a), (-2, -1), keepdims=True)
    u, s, vh = _factors(ops.svd_p, where(is_finite, a, 0))
    others = reductions.prod(where(eye(s._shape[-1], dtype=bool_), 1, s[..., None, :]), -1)
    signs = _factors(ops.det_p, u @ vh)[0][..., None, None]
    return where(is_finite, signs * conj(u * others[..., None, :] @ vh), np.nan)


def _pinv(a: Tensor, rtol: Tensor) -> Tensor:
    u, s, vh = _factors(ops.svd_p, a)
    inverses = where(s > rtol[..., 0] * s[..., :1], 1 / s, 0)
    product: Tensor = adjoint(vh) @ (inverses[..., None] * adjoint(u))
    return product


_COMPOSITE: dict[Factorisation, Callable[..., Tensor]] = {
    ops.cofactors_p: _cofactors,
    ops.pinv_p: _pinv,
}


def expand(node: Node, *matrices: Tensor) -> Sequence[Tensor]:
    op = node.primitive
    assert isinstance(op, Factorisation)
    results = [_COMPOSITE[op](*matrices)] if op in _COMPOSITE else _factors(op, *matrices)
    pairs = zip(results, node.outputs, strict=True)
    return [conform(asarray(y, old.type.dtype), old.type.shape) for y, old in pairs]


def screen(node: Node, *inputs: Tensor) -> Sequence[Tensor]:
    """`can_factorise`, alone or for each member in a mask. Only doubt calls Python."""
    (*mask, a), stack = inputs, node.outputs[0].type.shape
    is_cholesky = dict(node.attrs.get("options", node.attrs))["name"] == "cholesky"
    op = ops.cholesky_p if is_cholesky else ops.solve_p
    is_one_each = a.ndim == 2 + len(stack) and all(map(all, node.attrs.get("axes", ())))
    if not (is_one_each and _suits_lanes(op, a.dtype, a.type.shape[:2])):
        return reapply(node, inputs)
    factorise = small_matrices.cholesky_p if is_cholesky else small_matrices.lu_p
    doubt = factorise(_in_double(a if stack else expand_dims(a, -1)))[-1]
    doubt = doubt & mask[0] if mask else doubt[0]
    return control.cond(
        doubt.any(), [lambda: [conform(~doubt, stack)], lambda: reapply(node, inputs)]
    )
