"""The element types. They are NumPy's own dtype objects."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]
DTypeLike: TypeAlias = (
    np.dtype[Any] | type[np.generic] | type[complex] | type[float] | type[int] | str
)
"""A dtype, its name, or a scalar type of NumPy's or Python's."""

bool_ = np.dtype("bool")
int8, int16, int32, int64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
float32, float64 = np.dtype("float32"), np.dtype("float64")
complex64, complex128 = np.dtype("complex64"), np.dtype("complex128")

SUPPORTED: frozenset[DType] = frozenset(
    {bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64}
    | {float32, float64, complex64, complex128}
)

# Exact types: np.float64 is a subclass of float, but is not weak.
PYTHON_NUMBERS: dict[type, DType] = {bool: bool_, int: int64, float: float64}
_PYTHON_TYPES = {"b": bool, "i": int, "f": float, "c": complex}


class UnsupportedDType(TypeError):
    """NumPy has such arrays, but no tensor can hold their elements."""


def as_dtype(dtype: Any) -> DType:
    """The supported dtype that `dtype` names, in this machine's byte order."""
    found: DType = np.dtype(dtype)
    if found in SUPPORTED:
        return found
    if (native := found.newbyteorder("=")) in SUPPORTED:
        return native
    raise UnsupportedDType(
        f"dtype {found} is not supported; "
        "use bool, an integer type, float32, float64, complex64 or complex128"
    )


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts. Any other dtype is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def python_type(dtype: DType) -> type:
    """The Python number that a weak value of this dtype stands for."""
    return _PYTHON_TYPES[dtype.kind]
