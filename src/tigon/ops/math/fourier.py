"""The discrete Fourier transform along one axis, without normalisation."""

from __future__ import annotations

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_attribute,
    check_axis,
    check_dtypes,
)
from tigon.core.types import TensorType
from tigon.ops.base.linear import Linear
from tigon.ops.base.structural_zeros import is_live, restore_live


def _infer_fourier(z: TensorType, /, *, axis: int, inverse: bool) -> TensorType:
    check_dtypes("fourier", "c", z)
    check_axis("fourier", axis, z)
    check_attribute("fourier", "inverse", type(inverse) is bool)
    return z


def _transform(z: Array, *, axis: int, inverse: bool) -> Array:
    if not z.size:
        return z
    return np.fft.ifft(z, axis=axis, norm="forward") if inverse else np.fft.fft(z, axis=axis)


def _of_derivative(derivative: Tensor, *, axis: int, inverse: bool) -> Tensor:
    live = is_live(derivative).any(axis=axis, keepdims=True)
    return restore_live(live, fourier(derivative, axis, inverse))


fourier_p: Linear = Linear(
    "fourier",
    infer=_infer_fourier,
    numpy=_transform,
    transpose=lambda cotangent, z, **attrs: _of_derivative(cotangent, **attrs),  # It is symmetric.
    tangent=_of_derivative,
    batch=lambda members, batched, z, **attrs: fourier(z, **attrs),
)


def fourier(z: Tensor, axis: int, inverse: bool) -> Tensor:
    return apply_one(fourier_p, z, axis=axis, inverse=inverse)
