"""Linear algebra, as in the Array API standard. A matrix is the last two axes of a tensor.

Integers are taken as float64. A singular or indefinite matrix raises `LinAlgError`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from tigon.autodiff.functional import stop_gradient
from tigon.core.dispatch import is_staging
from tigon.core.dtypes import DType, real_dtype
from tigon.core.spellings import no_such_name
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.ops.array.creation import eye, tril, triu
from tigon.ops.array.manipulation import broadcast_shapes, flip
from tigon.ops.base.arguments import check_choice, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import (
    apply_window,
    broadcast_to,
    expand_dims,
    moveaxis,
    pad_p,
    stack,
)
from tigon.ops.linalg import factorisations
from tigon.ops.linalg.factorisations import adjoint
from tigon.ops.linalg.products import matmul, matrix_transpose, outer, tensordot, vecdot
from tigon.ops.linalg.screening import screened
from tigon.ops.math import reductions
from tigon.ops.math.arithmetic import ceil, isfinite, log, maximum, minimum, root_of_powers, sqrt
from tigon.ops.math.complex_numbers import conj, real
from tigon.ops.math.reductions import Axis
from tigon.staging.control.written_loops import repeat_while

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_solve",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "polar",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "sqrtm",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
"""The numerator of the Padé approximant of degree 13 to `exp`, from its constant term up."""
_PADE_RADIUS = 4.25  # Up to this norm, it and its derivative are exact in float64.
# Newton's iteration doubles its digits, and the orders to which its derivatives are right, in
# each step. It takes so many more once its residual is small.
_SMALL_RESIDUAL, _LAST_STEPS, _MAX_STEPS = 0.1, 5, 100

if not TYPE_CHECKING:

    def __getattr__(name):
        raise no_such_name(__name__, name)


class Eigen(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class Polar(NamedTuple):
    U: Tensor
    P: Tensor


class SignAndLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _matrices(name: str, x: ArrayLike) -> Tensor:
    tensor = asarray(x)
    if tensor.ndim < 2:
        raise LinAlgError(f"{name}: expected a matrix or a stack of them, got {tensor.type}")
    return tensor


def _square(name: str, x: ArrayLike) -> Tensor:
    a = _matrices(name, x)
    error = LinAlgError(f"{name}: expected square matrices, got {a.type}")
    raise_if(a._shape[-2] != a._shape[-1], error)
    return a


def _identities(a: Tensor) -> Tensor:
    return broadcast_to(eye(a._shape[-1], dtype=a.dtype), a._shape)


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` with `L @ conj(L).mT == x`, or with `upper` its conjugate transpose.

    Only that triangle of `x` is read, so only it gets a gradient.
    """
    a = inexact(_square("cholesky", x))
    return adjoint(cholesky(adjoint(a))) if upper else screened(factorisations.cholesky_p, a)


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The `y` with `x1 @ y == x2`. `x2` is one vector, or matrices whose columns are solved for."""
    a, b = promoted(inexact(_square("solve", x1)), inexact(x2))
    error = ValueError(f"solve: the shapes of {a.type} and {b.type} do not match")
    raise_if(not b.ndim or a._shape[-1] != b._shape[-min(b.ndim, 2)], error)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    stacks = broadcast_shapes(a._shape[:-2], b._shape[:-2])
    return screened(
        factorisations.solve_p, *[broadcast_to(x, (*stacks, *x._shape[-2:])) for x in (a, b)]
    )


def solve_triangular(x1: ArrayLike, x2: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """`solve`, reading only the lower triangle of `x1`, or with `upper` the upper one."""
    a = _square("solve_triangular", x1)
    if upper:
        return solve(triu(a), x2)
    # Reversed, the matrix is upper triangular, so that LAPACK exchanges no rows.
    rows = -min(asarray(x2).ndim, 2)
    return flip(solve(flip(tril(a), (-2, -1)), flip(x2, rows)), rows)


def cholesky_solve(x1: ArrayLike, x2: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """`solve`, for the matrix whose factor by `cholesky` is `x1`."""
    factor = _square("cholesky_solve", x1)
    lower, b = adjoint(factor) if upper else factor, asarray(x2)
    columns = solve_triangular(lower, b[:, None] if b.ndim == 1 else b)
    solution = solve_triangular(adjoint(lower), columns, upper=True)
    return solution[..., 0] if b.ndim == 1 else solution


def inv(x: ArrayLike, /) -> Tensor:
    """The inverse."""
    a = inexact(_square("inv", x))
    return screened(factorisations.solve_p, a, _identities(a))


def det(x: ArrayLike, /) -> Tensor:
    """The determinant."""
    return factorisations.det_p(inexact(_square("det", x)))


def slogdet(x: ArrayLike, /) -> SignAndLog:
    """The sign of the determinant, and the logarithm of its absolute value."""
    return SignAndLog(*factorisations.slogdet_p.factors(inexact(_square("slogdet", x))))


def eigh(x: ArrayLike, /) -> Eigen:
    """The eigenvalues of a Hermitian matrix in ascending order, and its eigenvectors as columns.

    Only the lower triangle of `x` is read, so only it gets a gradient.
    """
    return Eigen(*factorisations.eigh_p.factors(inexact(_square("eigh", x))))


def eigvalsh(x: ArrayLike, /) -> Tensor:
    """The eigenvalues that `eigh` gives."""
    return factorisations.eigvalsh_p(inexact(_square("eigvalsh", x)))


def eig(x: ArrayLike, /) -> Eigen:
    """The eigenvalues, and the eigenvectors as columns of length one. Both are always complex."""
    return Eigen(*factorisations.eig_p.factors(inexact(_square("eig", x))))


def eigvals(x: ArrayLike, /) -> Tensor:
    """The eigenvalues that `eig` gives."""
    return eig(_square("eigvals", x)).eigenvalues


def _completed(op: factorisations.Factorisation, basis: Tensor, *source: Tensor) -> Tensor:
    rows, columns = basis.type.shape[-2:]
    return basis if rows is not None and rows == columns else op(basis, *source)


def qr(x: ArrayLike, /, mode: str = "reduced") -> QR:
    """Orthonormal columns `Q` and an upper triangular `R`. In mode "complete", `Q` is square."""
    check_choice("qr", "mode", mode, ("reduced", "complete"))
    a = inexact(_matrices("qr", x))
    q, r = factorisations.qr_p.factors(a)
    if mode == "reduced":
        return QR(q, r)
    return QR(
        _completed(factorisations.complete_p, q),
        apply_window(pad_p, r, r.ndim - 2, 0, a._shape[-2]),
    )


def svd(x: ArrayLike, /, full_matrices: bool = True) -> SVD:
    """The singular value decomposition. With `full_matrices`, `U` and `Vh` are square."""
    a = inexact(_matrices("svd", x))
    u, s, vh = factorisations.svd_p.factors(a)
    if not full_matrices:
        return SVD(u, s, vh)
    u, v = (_completed(factorisations.complete_singular_p, x, a) for x in (u, adjoint(vh)))
    return SVD(u, s, adjoint(v))


def svdvals(x: ArrayLike, /) -> Tensor:
    """The singular values, in descending order."""
    return factorisations.svdvals_p(inexact(_matrices("svdvals", x)))


def _tolerance(a: Tensor, rtol: Any) -> Tensor:
    dtype = real_dtype(a.dtype)
    default = maximum(*a._shape[-2:]) * float(np.finfo(dtype).eps)
    return asarray(default if rtol is None else rtol, dtype)


def pinv(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as zero."""
    a = inexact(_matrices("pinv", x))
    return factorisations.pinv_p(
        a, broadcast_to(_tolerance(a, rtol), a._shape[:-2])[..., None, None]
    )


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Tensor:
    """The number of singular values above `rtol` times the largest."""
    a = inexact(_matrices("matrix_rank", x))
    values = svdvals(a)
    return reductions.sum(values > values[..., :1] * _tolerance(a, rtol)[..., None], -1)


def matrix_power(x: ArrayLike, n: int, /) -> Tensor:
    """A matrix to an integer power, which may be negative."""
    a, n = _square("matrix_power", x), operator.index(n)
    if n <= 0:
        return matrix_power(inv(a), -n) if n else _identities(a)
    if n == 1:
        return a
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """The elements of a diagonal: above the main one if `offset` is positive."""
    a = _matrices("diagonal", x)
    row, column = max(-offset, 0), max(offset, 0)
    ends = a._shape[-2] - row, a._shape[-1] - column
    is_static = None not in a.type.shape[-2:]
    index = iota(max(min(ends), 0) if is_static else maximum(minimum(*ends), 0))
    return a[..., index + row, index + column]


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of a diagonal."""
    return reductions.sum(diagonal(_matrices("trace", x), offset=offset), -1, dtype=dtype)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The cross product of vectors of three elements, which lie along an axis."""
    a, b = (moveaxis(x, one_axis("cross", axis, x.ndim), 0) for x in promoted(x1, x2))
    for x in (a, b):
        error = ValueError(f"cross: expected vectors of 3 elements, got {x.type.shape[0]}")
        raise_if(x._shape[0] != 3, error)
    return stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


def _largest(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The largest of values that are not negative, and zero if there are none."""
    for axis in axes:
        if not x.type.shape[axis]:
            x = apply_window(pad_p, x, axis, 0, x._shape[axis] + 1)
    return reductions.max(x, axes)


def _plain_norm(x: Tensor, axes: tuple[int, ...], order: float) -> Tensor:
    if order == 2:
        return root_of_powers(reductions.sum(real(x * conj(x)), axes), order)
    return root_of_powers(reductions.sum(abs(x) ** order, axes), order)


@functools.lru_cache(maxsize=64)
def _least_safe(dtype: DType, order: float) -> float:
    """Between this and its reciprocal, a number's power is far from overflow and underflow."""
    return math.pow(np.finfo(dtype).tiny, 0.5 / max(abs(order), 1))


def _rescaled_norm(x: Tensor, axes: tuple[int, ...], order: float) -> Tensor:
    """Where the powers could leave the range of the dtype, the dominant element is the unit."""
    least = _least_safe(x.dtype, order)
    if not is_staging():  # Eagerly, one pass is enough nearly always.
        norm = _plain_norm(x, axes, order)
        found = norm._buffer
        low, high = (
            (found.min(initial=1), found.max(initial=1)) if found.ndim else [found.item()] * 2
        )
        if least < low and high < 1 / least:
            return norm
    sizes = abs(stop_gradient(x))
    unit = _largest(sizes, axes) if order > 0 else 1 / _largest(1 / sizes, axes)
    is_extreme = ((unit > 0) & (unit < least)) | ((unit > 1 / least) & (unit < math.inf))
    unit = where(is_extreme, unit, 1)
    return unit * _plain_norm(x / expand_dims(unit, axes), axes, order)


def vector_norm(
    x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The norm of order `ord` over some axes, or over all. Its gradient at zero is zero."""
    x = inexact(x)
    axes = some_axes("vector_norm", axis, x.ndim)
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: `ord` must be a number, got {ord!r}")
    if ord == math.inf:
        norm = _largest(abs(x), axes)
    elif ord == -math.inf:
        norm = reductions.min(abs(x), axes)
    elif ord == 0:
        norm = reductions.sum(x != 0, axes, dtype=real_dtype(x.dtype))
    elif 0 < ord <= 1:
        norm = _plain_norm(x, axes, float(ord))
    else:
        norm = _rescaled_norm(x, axes, float(ord))
    return expand_dims(norm, axes) if keepdims else norm


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """The Frobenius ("fro") or nuclear ("nuc") norm, or that of order 1, 2 or infinity.

    A negative order takes the smallest where the positive one takes the largest.
    """
    check_choice("matrix_norm", "ord", ord, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    a = inexact(_matrices("matrix_norm", x))
    if ord == "fro":
        norm = vector_norm(a, axis=(-2, -1))
    elif isinstance(ord, str):
        norm = reductions.sum(svdvals(a), -1)
    else:
        sizes = svdvals(a) if abs(ord) == 2 else reductions.sum(abs(a), -2 if abs(ord) == 1 else -1)
        norm = vector_norm(sizes, axis=-1, ord=math.copysign(math.inf, ord))
    return norm[..., None, None] if keepdims else norm


def expm(x: ArrayLike, /) -> Tensor:
    """The matrix exponential, by scaling and squaring (Higham, 2005)."""
    a = inexact(_square("expm", x))
    size = matrix_norm(stop_gradient(a), keepdims=True, ord=1)
    halvings = where(isfinite(size), maximum(ceil(log(size / _PADE_RADIUS) / math.log(2)), 0), 0)
    a = a * 0.5**halvings
    powers = [_identities(a), a @ a]
    while len(powers) < len(_PADE) // 2:
        powers.append(powers[-1] @ powers[1])
    even, odd = (sum(map(operator.mul, _PADE[first::2], powers)) for first in (0, 1))
    odd = a @ odd

    def square(y: Tensor, left: Tensor) -> tuple[Tensor, Tensor]:
        return where(left > 0, y @ y, y), left - 1

    root = solve(even - odd, even + odd)
    return repeat_while(lambda y, left: (left > 0).any(), square, root, halvings)[0]


def _balance(x: Tensor, inverse: Tensor) -> Tensor:
    """The factor that gives a matrix and its inverse one norm. It only speeds an iteration up."""
    own, other = (sqrt(matrix_norm(y, keepdims=True)) for y in stop_gradient((x, inverse)))
    return other / own


def _newton(
    name: str,
    step: Callable[..., Sequence[Tensor]],
    product: Callable[..., Tensor],
    *start: Tensor,
) -> Tensor:
    """Iterate until the `product` of the matrices is the identity, and give the first of them."""

    def counted(steps: Tensor, left: Tensor, *matrices: Tensor) -> list[Tensor]:
        raise_if(steps >= _MAX_STEPS, LinAlgError(f"{name}: the iteration does not converge"))
        new = step(*matrices)
        residual = matrix_norm(product(*stop_gradient(tuple(new))) - _identities(new[0]))
        return [steps + 1, where((residual > _SMALL_RESIDUAL).any(), _LAST_STEPS, left - 1), *new]

    counters = asarray(0), asarray(_LAST_STEPS)
    return repeat_while(lambda steps, left, *_: left > 0, counted, *counters, *start)[2]


def sqrtm(x: ArrayLike, /) -> Tensor:
    """The principal square root. No eigenvalue may be zero, or real and negative.

    It is found by Denman and Beavers's iteration, whose derivatives hold where eigenvalues repeat.
    """

    def step(y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        y_inverse, z_inverse = inv(y), inv(z)
        factor = sqrt(_balance(y @ z, z_inverse @ y_inverse))
        return (factor * y + z_inverse / factor) / 2, (factor * z + y_inverse / factor) / 2

    a = inexact(_square("sqrtm", x))
    return _newton("sqrtm", step, operator.matmul, a, _identities(a))


def polar(x: ArrayLike, /) -> Polar:
    """`U` with orthonormal columns or rows, and a Hermitian `P`, such that `U @ P == x`.

    `x` must have full rank. The derivatives hold where singular values repeat.
    """

    def step(u: Tensor) -> list[Tensor]:
        inverse = inv(u)
        factor = _balance(u, inverse)
        return [(factor * u + adjoint(inverse) / factor) / 2]

    a = inexact(_matrices("polar", x))
    rows, columns = a.type.shape[-2:]
    is_wide = rows is not None and columns is not None and rows < columns
    q, r = qr(adjoint(a) if is_wide else a)
    u = q @ _newton("polar", step, lambda u: adjoint(u) @ u, _square("polar", r))
    u = adjoint(u) if is_wide else u
    p = adjoint(u) @ a
    return Polar(u, (p + adjoint(p)) / 2)
