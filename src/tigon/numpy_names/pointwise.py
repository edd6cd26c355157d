"""Functions of each element that are no ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NoReturn

import numpy as np

from tigon.core.dispatch import is_staging
from tigon.core.dtypes import DType, bool_, int64, python_type
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.type_rules import may_agree
from tigon.core.typing import ArrayLike
from tigon.numpy_names import ufuncs
from tigon.numpy_names.common import real_operand, require, smaller
from tigon.ops.base import conversion
from tigon.ops.base.conversion import as_operand, asarray, inexact, is_weak
from tigon.ops.base.elementwise import where
from tigon.ops.math import arithmetic
from tigon.ops.math.arithmetic import equal, isfinite, isinf, isnan, less_equal, subtract, trunc
from tigon.ops.math.complex_numbers import from_parts, imag, real
from tigon.ops.math.transcendental import atan2, sin

_UNSET: Any = object()


def clip(
    a: ArrayLike, a_min: Any = _UNSET, a_max: Any = _UNSET, *, min: Any = _UNSET, max: Any = _UNSET
) -> Tensor:
    if (a_min is _UNSET) != (a_max is _UNSET):
        raise TypeError("clip: give both `a_min` and `a_max`, of which one may be None")
    if a_min is not _UNSET and (min is not _UNSET or max is not _UNSET):
        raise ValueError("clip: give `min` and `max`, or `a_min` and `a_max`, but not both")
    bounds = (min, max) if a_min is _UNSET else (a_min, a_max)
    return arithmetic.clip(real_operand("clip", a), *[None if x is _UNSET else x for x in bounds])


def round(a: ArrayLike, decimals: int = 0) -> Tensor:
    x, places = asarray(a), operator.index(decimals)
    require(x.dtype != bool_, "rounding booleans")
    if x.dtype.kind == "c":
        return from_parts(round(real(x), places), round(imag(x), places))
    if not places or (places > 0 and x.dtype.kind != "f"):
        return arithmetic.round(x)
    unit = 10.0 ** abs(places)
    if places > 0:
        return arithmetic.round(x * unit) / unit
    return asarray(arithmetic.round(x / unit) * unit, x.dtype)


around = round


def fix(x: ArrayLike) -> Tensor:
    return ufuncs.call(np.trunc, trunc, x)  # type: ignore[no-any-return]


def angle(z: ArrayLike, deg: bool = False) -> Tensor:
    x = asarray(z, int64) if asarray(z).dtype == bool_ else asarray(z)
    radians = atan2(imag(x), real(x))
    return radians * (180 / math.pi) if deg else radians


def iscomplex(x: ArrayLike) -> Tensor:
    return imag(x) != 0


def isreal(x: ArrayLike) -> Tensor:
    return imag(x) == 0


def iscomplexobj(x: ArrayLike) -> bool:
    return asarray(x).dtype.kind == "c"


def isrealobj(x: ArrayLike) -> bool:
    return not iscomplexobj(x)


def isposinf(x: ArrayLike) -> Tensor:
    return asarray(x) == math.inf if isrealobj(x) else _no_sign()


def isneginf(x: ArrayLike) -> Tensor:
    return asarray(x) == -math.inf if isrealobj(x) else _no_sign()


def _no_sign() -> NoReturn:
    raise TypeError("a complex infinity has no sign")


def nan_to_num(
    x: ArrayLike,
    *,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Tensor:
    """Replace NaN and the infinities, by default with zero and the largest floats."""
    y = asarray(x)
    if y.dtype.kind == "c":
        parts = (
            nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf) for part in (real(y), imag(y))
        )
        return from_parts(*parts)
    if y.dtype.kind != "f":
        return y
    largest = np.finfo(y.dtype).max
    high = asarray(largest if posinf is None else posinf, y.dtype)
    low = asarray(-largest if neginf is None else neginf, y.dtype)
    return where(isnan(y), asarray(nan, y.dtype), where(isinf(y), where(y > 0, high, low), y))


def sinc(x: ArrayLike) -> Tensor:
    turn = math.pi * inexact(x)
    safe = where(turn == 0, 1, turn)
    return where(turn == 0, 1 - turn * turn / 6, sin(safe) / safe)  # The series, for its slopes.


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or both are the same infinity."""
    x, y = as_operand(a), as_operand(b)
    y = y * 1.0 if is_weak(y) else inexact(y)
    tolerance = as_operand(atol) + as_operand(rtol) * abs(y)
    close = (less_equal(abs(subtract(x, y)), tolerance) & isfinite(y)) | equal(x, y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def _as_bool(x: Tensor) -> Any:
    """NumPy gives Python's own `bool` here."""
    return x._with_weak(True) if is_staging() else bool(x)


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> Any:
    return _as_bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Any:
    a, b = asarray(a1), asarray(a2)
    if not may_agree(a.type.shape, b.type.shape):
        return False
    sizes = list(zip(a._shape, b._shape, strict=True))
    a, b = (x[tuple(slice(smaller(*pair)) for pair in sizes)] for x in (a, b))
    same = ((a == b) | (isnan(a) & isnan(b)) if equal_nan else a == b).all()
    return _as_bool(functools.reduce(operator.and_, [m == n for m, n in sizes], same))


def astype(x: ArrayLike, dtype: Any, /, *, copy: bool = True) -> Tensor:
    return conversion.astype(x, dtype)


def result_type(*arrays_and_dtypes: Any) -> DType:
    examples = [x if not isinstance(x, ArrayMethods) else _example(x) for x in arrays_and_dtypes]
    return np.result_type(*examples)


def _example(x: ArrayMethods) -> Any:
    return python_type(x.dtype)() if is_weak(x) else x.dtype
