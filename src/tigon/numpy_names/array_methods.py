"""The methods of an array that are not simply NumPy's function of that name."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.dtypes import bool_, complex128, float64, int64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names import arranging, pointwise, selecting
from tigon.numpy_names.common import require
from tigon.ops.base import conversion
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.followed_numbers import python_number
from tigon.ops.base.shaping import flatten
from tigon.ops.math import complex_numbers


def astype(
    a: Tensor,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Tensor:
    require(casting != "same_value", "casting by value")
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError(f"Cannot cast {a.dtype} to {np.dtype(dtype)} by the rule {casting!r}")
    return conversion.astype(a, dtype)


def clip(a: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return pointwise.clip(a, min, max)


def compress(a: Tensor, condition: ArrayLike, axis: int | None = None) -> Tensor:
    return selecting.compress(condition, a, axis)


def reshape(a: Tensor, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    return arranging.reshape(a, shape[0] if len(shape) == 1 else shape, order)


def transpose(a: Tensor, *axes: Any) -> Tensor:
    return asarray(a).transpose(*axes)


def item(a: Tensor, *index: Any) -> Any:
    x, key = asarray(a), index[0] if len(index) == 1 else index
    if not index:
        raise_if(x.size != 1, ValueError("can only convert an array of size 1 to a Python scalar"))
    element = x[key] if index and isinstance(key, tuple) else flatten(x)[key if index else 0]
    wide = {"b": bool_, "f": float64, "c": complex128}.get(x.dtype.kind, int64)
    return python_number(asarray(element, wide))


def tolist(a: Tensor) -> Any:
    return [tolist(a[i]) for i in range(a._shape[0])] if a.ndim else item(a)


def conj(a: Tensor) -> Tensor:
    return complex_numbers.conj(a)


conjugate = conj
