"""A cache's items as bytes. Reading them runs no code.

A record is three numbers, a description of the item in JSON, and the bytes of its tensors:

    (float32[2], b"ab")    =>    ["nest", "tuple", [], [["array", "<f4", [2]], ["bytes", 2]]]
"""

from __future__ import annotations

import functools
import io
import json
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from tigon.core import tree
from tigon.core.dtypes import as_dtype
from tigon.core.tensor import Tensor, wrap
from tigon.staging.dispatch.signatures import is_spec
from tigon.tf._data.elements import may_be_ragged, noted_row
from tigon.tf._host.ragged_tensors import RaggedTensor
from tigon.tf._host.sparse_tensors import SparseTensor
from tigon.tf._ops.string_tensors import StringTensor, string_tensor
from tigon.tf.errors import DataLossError

_HEADER = struct.Struct("<QQI")  # The length of the description and of the bytes, and a checksum.
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError
_PLAIN_KINDS = {kind.__name__: kind for kind in (tuple, list, dict)}

END_OF_RECORDS = bytes(_HEADER.size)


def _described(x: Any, parts: list[bytes]) -> Any:
    """The description of a value, whose bytes are added to `parts`."""
    if isinstance(x, int | float | str | np.integer | None):
        return x.item() if isinstance(x, np.integer) else x
    if isinstance(x, bytes):
        parts.append(x)
        return ["bytes", len(x)]
    if (split := tree.split(x)) is not None:
        return ["nest", type(x).__name__, *[[_described(y, parts) for y in ys] for ys in split]]
    tensor = _described_tensor(x, parts)
    return ["row", tensor] if may_be_ragged(x) else tensor


def _described_tensor(x: Any, parts: list[bytes]) -> Any:
    if isinstance(x, RaggedTensor):
        return ["ragged", *[_described(y, parts) for y in (x._values, wrap(x._splits), x._width)]]
    if isinstance(x, SparseTensor):
        return ["sparse", *[_described(y, parts) for y in (x.indices, x.values, x.dense_shape)]]
    if not isinstance(x, Tensor):
        raise TypeError(f"cannot save a cache whose elements hold a {type(x).__name__}")
    array = x._numpy()
    if isinstance(x, StringTensor):
        parts.extend(array.flat)
        return ["strings", list(map(len, array.flat)), array.shape]
    parts.append(array.tobytes())
    return ["array", array.dtype.str, array.shape]


def record_of(item: Any) -> bytes:
    parts: list[bytes] = []
    description = json.dumps(_described(item, parts)).encode()
    body = b"".join([description, *parts])
    return _HEADER.pack(len(description), len(body) - len(description), zlib.crc32(body)) + body


def _kinds_in(structure: tree.Structure) -> dict[str, type]:
    found = {name: kind for child in structure.children for name, kind in _kinds_in(child).items()}
    return found if structure.kind is None else found | {structure.kind.__name__: structure.kind}


def _built(description: Any, data: io.BytesIO, kinds: Callable[[], dict[str, type]]) -> Any:
    inner = functools.partial(_built, data=data, kinds=kinds)
    match description:
        case int() | float() | str() | None:
            return description
        case ["bytes", length]:
            return data.read(length)
        case ["nest", name, keys, children]:
            kind = _PLAIN_KINDS.get(name) or kinds()[name]
            return tree.assemble(kind, list(map(inner, keys)), list(map(inner, children)))
        case ["row", tensor]:
            return noted_row(inner(tensor))
        case ["ragged", values, splits, width]:
            return RaggedTensor(inner(values), inner(splits)._numpy(), width)
        case ["sparse", *members]:
            return SparseTensor(*map(inner, members))
        case ["strings", lengths, shape]:
            return string_tensor(np.array(list(map(data.read, lengths)), object).reshape(shape))
        case ["array", str(code), shape] if all(type(size) is int for size in shape):
            dtype = as_dtype(code)
            return wrap(
                np.frombuffer(data.read(math.prod(shape) * dtype.itemsize), dtype)
                .reshape(shape)
                .copy()
            )
    raise ValueError("it holds something that is no element")


def read_items(file: IO[bytes], name: str, spec: Callable[[], Any]) -> Iterator[Any]:
    """The items of each record. The classes of named tuples are looked up in the `spec`."""
    kinds = functools.cache(lambda: _kinds_in(tree.flatten(spec(), is_spec)[1]))
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    while (header := file.read(_HEADER.size)) != END_OF_RECORDS:
        try:
            described, length, checksum = _HEADER.unpack(header)
            if (
                described + length > size
                or zlib.crc32(body := file.read(described + length)) != checksum
            ):
                raise ValueError("a record is cut short, or fails its checksum")
            data = io.BytesIO(body)
            item = _built(json.loads(data.read(described)), data, kinds)
        except (*_MALFORMED, struct.error) as error:
            raise DataLossError(f"{name} is damaged, or is another dataset's: {error}") from None
        yield item
