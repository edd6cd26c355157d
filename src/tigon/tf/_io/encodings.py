"""Tensors as strings of bytes, and back: raw, in base64, or as `TensorProto`s."""

from __future__ import annotations

import base64
import binascii
import math
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tigon.core.dtypes import Array, as_dtype
from tigon.core.tensor import Tensor, wrap
from tigon.formats import tensors
from tigon.formats.messages import DATA_TYPES, message_class
from tigon.tf._io.files import MAX_RECORD_BYTES
from tigon.tf._ops.conversion import convert_to_tensor, named_dtype, sizes
from tigon.tf._ops.host import host_op, trial_size
from tigon.tf._ops.string_tensors import (
    bytes_array,
    from_array,
    naming,
    one_string,
    string,
    string_tensor,
)
from tigon.tf.errors import InvalidArgumentError

_TensorProto, _DT_STRING = message_class("TensorProto"), DATA_TYPES["DT_STRING"]


@host_op
def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: int | None = None,
    name: str | None = None,
) -> Tensor:
    """The numbers that each string holds, along a new axis. `fixed_length` cuts or pads it."""
    strings, dtype = bytes_array(input_bytes), as_dtype(named_dtype(out_type))
    rows, length = list(strings.flat), sizes(fixed_length)
    if length is None and (size := trial_size.get()):
        length = size * dtype.itemsize
    if length is not None:
        rows = [row[:length].ljust(length, b"\0") for row in rows]
    length, *others = set(map(len, rows)) or {0}
    if others or length % dtype.itemsize:
        with naming(input_bytes):
            raise InvalidArgumentError(
                f"decode_raw: {[length, *others]} bytes are no row of {dtype}"
            )
    values = tensors.array_from_bytes(
        b"".join(rows), dtype, (*strings.shape, length // dtype.itemsize)
    )
    return wrap(values if little_endian else values.byteswap())


@host_op
def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Tensor:
    """In the base64 that is safe in URLs."""

    def encode(data: bytes) -> bytes:
        return base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"=")

    return string_tensor(np.frompyfunc(encode, 1, 1)(bytes_array(input)))


@host_op
def decode_base64(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `encode_base64`."""

    def decode(text: bytes) -> bytes:
        try:
            return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)
        except binascii.Error as error:
            raise InvalidArgumentError(f"{text!r:.40} is not base64: {error}") from None

    return string_tensor(np.frompyfunc(decode, 1, 1)(bytes_array(input)))


def write_tensor(message: Any, array: Array) -> None:
    if array.dtype.kind == "O":
        message.dtype = _DT_STRING
        tensors.write_shape(message.tensor_shape, array.shape)
        message.string_val.extend(array.flat)
    else:
        tensors.write_array(message, array)


@host_op
def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    """A tensor of any shape and dtype, as one string."""
    write_tensor(message := _TensorProto(), convert_to_tensor(tensor)._numpy())
    return string_tensor(message.SerializeToString())


def _stored_array(message: Any) -> Array:
    if message.dtype != _DT_STRING:
        return tensors.read_array(message, MAX_RECORD_BYTES)
    shape: Any = tensors.read_shape(message.tensor_shape)
    if None in shape or len(message.string_val) != math.prod(shape):
        raise ValueError(f"it lists {len(message.string_val)} strings for the shape {shape}")
    return np.array(message.string_val[:], object).reshape(shape)


@host_op
def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    """The inverse of `serialize_tensor`."""
    data, dtype = one_string(serialized, "serialized"), named_dtype(out_type)
    with naming(serialized):
        try:
            result = from_array(_stored_array(_TensorProto.FromString(data)))
        except (DecodeError, ValueError) as error:
            raise InvalidArgumentError(f"{data!r:.40} is no serialised tensor: {error}") from None
        if result.dtype != (dtype if dtype is string else np.dtype(dtype)):
            raise InvalidArgumentError(f"parse_tensor: expected {dtype}, got {result.dtype}")
    return result
