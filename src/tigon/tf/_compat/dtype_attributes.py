"""Gives NumPy's dtypes the attributes of TensorFlow's, such as `is_floating` and `max`."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.dtypes import DType


def _limits(dtype: DType) -> Any:
    if dtype.kind not in "iuf":
        raise AttributeError(f"{dtype} has no smallest or largest value")
    return np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)


_ATTRIBUTES: dict[str, Callable[[DType], Any]] = {
    "as_numpy_dtype": lambda dtype: dtype.type,
    "base_dtype": lambda dtype: dtype,
    "is_bool": lambda dtype: dtype.kind == "b",
    "is_complex": lambda dtype: dtype.kind == "c",
    "is_floating": lambda dtype: dtype.kind == "f",
    "is_integer": lambda dtype: dtype.kind in "iu",
    "is_unsigned": lambda dtype: dtype.kind == "u",
    "max": lambda dtype: _limits(dtype).max,
    "min": lambda dtype: _limits(dtype).min,
    "real_dtype": lambda dtype: np.finfo(dtype).dtype if dtype.kind == "c" else dtype,
}


def patch_dtypes() -> None:
    """`np.dtype` allows neither subclasses nor `setattr`, so this writes to its namespace."""
    (namespace,) = gc.get_referents(vars(np.dtype))
    for name, getter in _ATTRIBUTES.items():
        namespace.setdefault(name, property(getter))
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(np.dtype))  # Drops Python's cached lookups.
