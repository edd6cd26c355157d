"""Complex numbers and their parts.

Derivatives treat them as pairs of reals. As in JAX, a cotangent `c` weighs a tangent `t` as the
real part of `c * t`, so the rule for an analytic function needs no conjugate.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, complex64, real_dtype
from tigon.core.primitive import Derivatives, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_dtypes,
)
from tigon.core.types import TensorType, broadcast_shapes
from tigon.core.typing import ArrayLike
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import align
from tigon.ops.base.linear import Linear
from tigon.ops.base.shaping import structural_zeros_like, unbroadcast, zeros_like
from tigon.ops.base.structural_zeros import is_live, restore_live


def _infer_join(re: TensorType, im: TensorType, /) -> TensorType:
    check_dtypes("complex", "f", re, im)
    return TensorType(np.promote_types(re.dtype, complex64), broadcast_shapes("complex", [re, im]))


def _infer_imag(z: TensorType, /) -> TensorType:
    check_dtypes("imag", "c", z)
    return z._replace(dtype=real_dtype(z.dtype))


def _join(re: Array, im: Array) -> Array:
    # `re + 1j * im` would turn an infinite part into NaN.
    shape = np.broadcast_shapes(re.shape, im.shape)
    result = np.empty(shape, np.promote_types(re.dtype, complex64))
    result.real, result.imag = re, im
    return result


def _like(derivative: Tensor, x: Tensor) -> Tensor:
    """`x`, which is made of the derivative's parts, and so is live where that is."""
    return restore_live(is_live(derivative), x)


class _Complex(Primitive):
    def passes_derivative(self, index: int) -> bool:
        return True

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        pairs = zip(op.inputs, tangents, strict=True)
        re, im = (structural_zeros_like(x) if t is None else t for x, t in pairs)
        return [restore_live(is_live(re) | is_live(im), from_parts(re, im))]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        (cotangent,), (re, im) = cotangents, op.inputs
        assert cotangent is not None
        return [
            unbroadcast(real(cotangent), re) if wanted[0] else None,
            unbroadcast(_like(cotangent, -imag(cotangent)), im) if wanted[1] else None,
        ]


complex_p: Primitive = _Complex(
    "complex",
    infer=_infer_join,
    numpy=_join,
    batch=lambda members, batched, *parts: from_parts(*map(align, parts, batched)),
)
imag_p: Linear = Linear(
    "imag",
    infer=_infer_imag,
    numpy=np.imag,
    transpose=lambda cotangent, z: _like(
        cotangent, from_parts(asarray(0, cotangent.dtype), -cotangent)
    ),
    tangent=lambda tangent: _like(tangent, imag(tangent)),
    batch=lambda members, batched, z: imag(z),
)


def from_parts(re: Tensor, im: Tensor) -> Tensor:
    """The complex numbers with these parts, which are floats of one dtype."""
    return apply_one(complex_p, re, im)


def real(x: ArrayLike, /) -> Tensor:
    """The real part."""
    z = asarray(x)
    return asarray(z, real_dtype(z.dtype))


def imag(x: ArrayLike, /) -> Tensor:
    """The imaginary part; zero for real numbers."""
    z = asarray(x)
    return apply_one(imag_p, z) if z.dtype.kind == "c" else zeros_like(z)


def conj(x: ArrayLike, /) -> Tensor:
    """The complex conjugate."""
    z = asarray(x)
    return from_parts(real(z), -imag(z)) if z.dtype.kind == "c" else z
