"""`round` of a staged number."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.dtypes import float32, float64
from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.math import arithmetic
from tigon.staging.arrays.numpy_calls import call_numpy
from tigon.staging.arrays.staged_array import NumpyScalar
from tigon.staging.python.math_functions import to_integer
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.values.tensors import as_number

_MAX_DIGITS = 10  # 10**10 has 24 significant bits.
_WHOLE_FROM = 2.0**53


def staged_round(number: Any, ndigits: Any = None) -> Tensor:
    if ndigits is None:
        return to_integer(arithmetic.round)(number)
    if type(ndigits) is not int or not 0 <= ndigits <= _MAX_DIGITS:
        problem = "`round` of a tensor is asked for a varying, negative or large number of digits"
        raise run_eagerly(problem, f"ask for 0 to {_MAX_DIGITS}, or round outside the function")
    if type(number) is NumpyScalar:  # NumPy rounds in its own way, and keeps the type.
        return call_numpy(np.round, (number, ndigits), {})  # type: ignore[no-any-return]
    x = as_number(number)
    if x.dtype.kind != "f":
        return to_integer(arithmetic.round)(x)
    return _to_decimals(x, 10.0**ndigits)._with_weak(True)


def _to_decimals(x: Tensor, scale: float) -> Tensor:
    """Python rounds the exact product, so that 2.675, which is a little less, gives 2.67.

    Here `x` is split into 24 and 29 bits, each of which has an exact product with `scale`.
    """
    high = asarray(asarray(x, float32), float64)
    below = arithmetic.floor(x * scale)
    past_half = (high * scale - below - 0.5) + (x - high) * scale
    goes_up = (past_half > 0) | ((past_half == 0) & (below % 2 == 1))
    rounded = arithmetic.copysign(where(goes_up, below + 1, below) / scale, x)
    return where(abs(below) < _WHOLE_FROM, rounded, x)
