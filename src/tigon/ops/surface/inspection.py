"""Questions about dtypes, and about what this library can do."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tigon.core.devices import CPU, find_device
from tigon.core.dtypes import SUPPORTED, DType, as_dtype, complex128, float64, int64
from tigon.core.tensor import ArrayMethods
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.ops.base.conversion import as_operand, common_dtype, is_weak, promotion_key

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _dtype_of(x: Any) -> DType:
    return as_dtype(x.dtype if isinstance(x, ArrayMethods | np.ndarray | np.generic) else x)


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
    """The dtype that these tensors, dtypes and Python numbers promote to."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: need at least one tensor or dtype")
    return common_dtype(
        [promotion_key(as_operand(x)) if is_weak(x) else _dtype_of(x) for x in arrays_and_dtypes]
    )


def can_cast(from_: ArrayLike | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether promotion allows a tensor or a dtype to become the dtype `to`."""
    return bool(np.can_cast(_dtype_of(from_), as_dtype(to)))


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is a given dtype, is of a kind such as "integral", or fits one in a tuple."""
    return bool(np.isdtype(as_dtype(dtype), kind))


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: ArrayLike | DTypeLike, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of a tensor's."""
    if (dtype := _dtype_of(type)).kind not in "fc":
        raise ValueError(f"finfo: expected a floating-point dtype, got {dtype}")
    info = np.finfo(dtype)
    eps, largest, smallest = float(info.eps), float(info.max), float(info.smallest_normal)
    return FloatInfo(info.bits, eps, largest, -largest, smallest, info.dtype)


def iinfo(type: ArrayLike | DTypeLike, /) -> IntegerInfo:
    """The limits of an integer dtype, or of a tensor's."""
    if (dtype := _dtype_of(type)).kind not in "iu":
        raise ValueError(f"iinfo: expected an integer dtype, got {dtype}")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


class NamespaceInfo:
    """The Array API's inspection namespace."""

    def capabilities(self) -> dict[str, Any]:
        """Which optional features there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        """Where tensors live."""
        return CPU

    def devices(self) -> tuple[str, ...]:
        """Every place where tensors may live."""
        return (CPU,)

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        """The dtype that each kind of Python number gets, and that of indices."""
        find_device("default_dtypes", device)
        return {
            "real floating": float64,
            "complex floating": complex128,
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The dtypes by name: all of them, or those for which `isdtype(dtype, kind)` holds."""
        find_device("dtypes", device)
        ordered = sorted(SUPPORTED, key=lambda dtype: ("biufc".index(dtype.kind), dtype.itemsize))
        return {dtype.name: dtype for dtype in ordered if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """What the Array API lets a caller ask about this library's devices, dtypes and features."""
    return NamespaceInfo()
