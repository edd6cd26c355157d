"""The ufuncs that Tigon has under no name. Their operands come in the dtypes of NumPy's loop."""

from __future__ import annotations

import math

from tigon.autodiff.functional import stop_gradient
from tigon.core.dtypes import uint8
from tigon.core.tensor import Tensor
from tigon.numpy_names.common import require
from tigon.ops.array.manipulation import broadcast_arrays
from tigon.ops.base.conversion import asarray, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.linalg.products import matmul
from tigon.ops.math.arithmetic import (
    floor_divide,
    isnan,
    maximum,
    minimum,
    nextafter,
    remainder,
    sign,
)
from tigon.ops.math.complex_numbers import conj
from tigon.ops.math.transcendental import logaddexp
from tigon.staging.control.written_loops import repeat_while

_LOG_2 = math.log(2)


def fmax(x1: Tensor, x2: Tensor) -> Tensor:
    return where(isnan(x2), x1, where(isnan(x1), x2, maximum(x1, x2)))


def fmin(x1: Tensor, x2: Tensor) -> Tensor:
    return where(isnan(x2), x1, where(isnan(x1), x2, minimum(x1, x2)))


def divmod(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    return floor_divide(x1, x2), remainder(x1, x2)


def reciprocal(x: Tensor) -> Tensor:
    require(x.dtype.kind in "fc", "`reciprocal` of integers")
    return 1 / x


def logaddexp2(x1: Tensor, x2: Tensor) -> Tensor:
    return logaddexp(x1 * _LOG_2, x2 * _LOG_2) / _LOG_2


def deg2rad(x: Tensor) -> Tensor:
    return x * (math.pi / 180)


def rad2deg(x: Tensor) -> Tensor:
    return x * (180 / math.pi)


radians, degrees = deg2rad, rad2deg


def heaviside(x1: Tensor, x2: Tensor) -> Tensor:
    x, at_zero = promoted(x1, x2)
    return where(x == 0, at_zero, maximum(sign(x), 0))


def spacing(x: Tensor) -> Tensor:
    away = where(x < 0, -math.inf, asarray(math.inf, x.dtype))
    return stop_gradient(nextafter(x, away) - x)  # type: ignore[no-any-return]


def gcd(x1: Tensor, x2: Tensor) -> Tensor:
    def step(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return where(b == 0, a, b), a % b

    pair = broadcast_arrays(*promoted(x1, x2))
    return abs(repeat_while(lambda a, b: (b != 0).any(), step, *pair)[0])


def lcm(x1: Tensor, x2: Tensor) -> Tensor:
    return abs(floor_divide(x1, gcd(x1, x2)) * x2)


def bitwise_count(x: Tensor) -> Tensor:
    bits = asarray(iota(8 * x.dtype.itemsize), x.dtype)
    return ((abs(x)[..., None] >> bits) & 1).sum(-1, dtype=uint8)


def matvec(x1: Tensor, x2: Tensor) -> Tensor:
    return matmul(x1, x2[..., None])[..., 0]


def vecmat(x1: Tensor, x2: Tensor) -> Tensor:
    return matmul(conj(x1)[..., None, :], x2)[..., 0, :]
