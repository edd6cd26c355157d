"""`tf.dtypes`. The dtypes are NumPy's."""

import numpy as np

from tigon import (
    bool,
    complex64,
    complex128,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from tigon.core import dtypes
from tigon.core.typing import DTypeLike
from tigon.tf._ops.arrays import cast, saturate_cast
from tigon.tf._ops.conversion import named_dtype
from tigon.tf._ops.string_tensors import string
from tigon.tf.math import complex

DType = np.dtype
double = float64


def as_dtype(type_value: DTypeLike) -> dtypes.DType:
    """The dtype that a name or a type stands for. Python's `float` is float32, and `int` int32."""
    dtype = named_dtype(type_value)
    return dtype if dtype is string else dtypes.as_dtype(dtype)


__all__ = [
    "DType",
    "as_dtype",
    "bool",
    "cast",
    "complex",
    "complex64",
    "complex128",
    "double",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "saturate_cast",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
