"""Dtypes, shapes and arrays, as TensorFlow writes them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tigon.core.dtypes import SUPPORTED, Array, DType, real_dtype
from tigon.core.types import Shape
from tigon.formats.messages import DATA_TYPES

MAX_RANK = 32
MAX_ELEMENTS = 2**40
"""Of a static shape. Far more than memory holds, and far from overflow."""

_RENAMED = {"float32": "float", "float64": "double"}
DTYPE_NUMBERS = {d: DATA_TYPES[f"DT_{_RENAMED.get(d.name, d.name).upper()}"] for d in SUPPORTED}
_DTYPES = {number: dtype for dtype, number in DTYPE_NUMBERS.items()}
_NAMES = {number: name for name, number in DATA_TYPES.items()}

# The field in which a tensor lists its values, where that is not `int_val`.
_LISTS = {name: f"{name}_val" for name in ("bool", "int64", "uint32", "uint64")} | {
    "float32": "float_val",
    "float64": "double_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
}


def read_dtype(number: int) -> DType:
    if number not in _DTYPES:
        raise ValueError(f"the dtype {_NAMES.get(number, number)} is not supported")
    return _DTYPES[number]


def write_shape(message: Any, shape: Shape | None) -> None:
    """None stands for any rank."""
    message.SetInParent()
    message.unknown_rank = shape is None
    for dim in shape or ():
        message.dim.add(size=-1 if dim is None else dim)


def check_shape(shape: Shape) -> Shape:
    if len(shape) > MAX_RANK:
        raise ValueError(f"a tensor has {len(shape)} axes, and the limit is {MAX_RANK}")
    if any(dim is not None and dim < 0 for dim in shape):
        raise ValueError(f"the shape {shape} has a negative dimension")
    if math.prod(dim or 1 for dim in shape) > MAX_ELEMENTS:
        raise ValueError(f"the shape {shape} is over the limit of 2**40 elements")
    return shape


def read_shape(message: Any) -> Shape:
    if message.unknown_rank:
        raise ValueError("the rank of a tensor is unknown")
    return check_shape(tuple(None if dim.size == -1 else dim.size for dim in message.dim))


def write_array_type(message: Any, array: Array) -> None:
    message.dtype = DTYPE_NUMBERS[array.dtype]
    write_shape(message.tensor_shape, array.shape)


def read_array_type(message: Any) -> tuple[DType, tuple[int, ...]]:
    shape = read_shape(message.tensor_shape)
    if None in shape:
        raise ValueError(f"a constant has the incomplete shape {shape}")
    return read_dtype(message.dtype), tuple(dim or 0 for dim in shape)


def little_endian(array: Array) -> Array:
    """The array as it is laid out in every file."""
    return np.asarray(array, array.dtype.newbyteorder("<"), order="C")


def array_from_bytes(data: Any, dtype: DType, shape: tuple[int, ...]) -> Array:
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"a constant of {dtype}{list(shape)} has {len(data)} bytes")
    if dtype.kind == "b":  # Compiled code takes a boolean to be 0 or 1.
        flags: Array = np.frombuffer(data, np.uint8) != 0
        return flags.reshape(shape)
    return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype).reshape(shape)


def write_array(message: Any, array: Array) -> None:
    write_array_type(message, array)
    message.tensor_content = little_endian(array).tobytes()


def read_array(message: Any, max_filled_bytes: int = 0) -> Array:
    """A tensor may list only its first values. The last then fills the rest, up to a limit."""
    dtype, shape = read_array_type(message)
    size = math.prod(shape)
    if message.tensor_content or not size:
        return array_from_bytes(message.tensor_content, dtype, shape)
    listed = getattr(message, _LISTS.get(dtype.name, "int_val"))
    values = np.array(listed, real_dtype(dtype)).view(dtype)
    if len(values) > size:
        raise ValueError(f"a constant of {dtype}{list(shape)} lists {len(values)} values")
    if (size - len(values)) * dtype.itemsize > max_filled_bytes:
        limit = f"{max_filled_bytes} bytes"
        raise ValueError(f"a constant of {dtype}{list(shape)} leaves out more than {limit}")
    filled = np.full(size, values[-1] if len(values) else 0, dtype)
    filled[: len(values)] = values
    return filled.reshape(shape)
