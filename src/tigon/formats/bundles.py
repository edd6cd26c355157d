"""TensorFlow's tensor bundle: `PREFIX.index` says where each named tensor is in `PREFIX.data-*`."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError

from tigon.core.dtypes import Array, DType
from tigon.formats import tensors
from tigon.formats.crc32c import masked_crc32c
from tigon.formats.messages import DATA_TYPES, message_class
from tigon.formats.sorted_tables import read_table, read_varint, varint, write_table

MAX_INDEX_BYTES = 2**28
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
"""The name of the string that holds a checkpoint's `TrackableObjectGraph`."""

_VERSION = 1
_STRING = DATA_TYPES["DT_STRING"]


def shard_path(prefix: str, number: int = 0, count: int = 1) -> str:
    return f"{prefix}.data-{number:05}-of-{count:05}"


def _text_checksums(text: bytes) -> tuple[bytes, int]:
    """That of a scalar string's length, which is stored before it; and that of the whole."""
    length = struct.pack("<I", len(text))
    of_length = struct.pack("<I", masked_crc32c(length))
    return of_length, masked_crc32c(length + of_length + text)


def write_bundle(values: Mapping[str, Array | bytes], shard: BinaryIO) -> bytes:
    """Write the only shard, and give the index. Bytes are a scalar string."""
    header = message_class("BundleHeaderProto")(num_shards=1)
    header.version.producer = _VERSION
    table = {b"": header.SerializeToString()}
    for name, value in values.items():
        entry = message_class("BundleEntryProto")(offset=shard.tell())
        if isinstance(value, bytes):
            of_length, entry.crc32c = _text_checksums(value)
            entry.dtype, data = _STRING, varint(len(value)) + of_length + value
            tensors.write_shape(entry.shape, ())
        else:
            data = tensors.little_endian(value).tobytes()
            entry.dtype, entry.crc32c = tensors.DTYPE_NUMBERS[value.dtype], masked_crc32c(data)
            tensors.write_shape(entry.shape, value.shape)
        entry.size = shard.write(data)
        table[name.encode()] = entry.SerializeToString()
    return write_table(table)


class Bundle:
    """Reads tensors by name. Damage raises ValueError, and a missing file OSError."""

    def __init__(self, prefix: str) -> None:
        if os.path.getsize(path := f"{prefix}.index") > MAX_INDEX_BYTES:
            raise ValueError(f"its index has over {MAX_INDEX_BYTES} bytes")
        table = read_table(Path(path).read_bytes())
        try:
            header = message_class("BundleHeaderProto").FromString(table.pop(b""))
            parse = message_class("BundleEntryProto").FromString
            self._entries: dict[str, Any] = {key.decode(): parse(x) for key, x in table.items()}
        except (DecodeError, KeyError):
            raise ValueError("its index is not that of a checkpoint") from None
        if header.version.min_consumer > _VERSION or header.endianness:
            raise ValueError("it is in a newer format, or big-endian")
        self._prefix, self._shard_count = prefix, header.num_shards
        self._check_extents()

    def _shard(self, entry: Any) -> str:
        return shard_path(self._prefix, entry.shard_id, self._shard_count)

    def _check_extents(self) -> None:
        """No two tensors overlap, so reading all takes no more memory than the files have bytes."""
        ends: dict[str, int] = {}
        for name, entry in sorted(self._entries.items(), key=lambda pair: pair[1].offset):
            if entry.size < 0 or (entry.size and entry.offset < ends.get(self._shard(entry), 0)):
                raise ValueError(f"`{name}` overlaps another tensor")
            if entry.size:
                ends[self._shard(entry)] = entry.offset + entry.size
        for shard, end in ends.items():
            if os.path.getsize(shard) < end:
                raise ValueError(f"{shard} is truncated")

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def shape(self, name: str) -> tuple[Any, ...]:
        return tensors.read_shape(self._entries[name].shape)

    def dtype(self, name: str) -> DType | None:
        """None for strings, and for the other dtypes that Tigon lacks."""
        number = self._entries[name].dtype
        return tensors.read_dtype(number) if number in tensors.DTYPE_NUMBERS.values() else None

    def _data(self, entry: Any) -> bytes:
        if not entry.size:
            return b""
        with open(self._shard(entry), "rb") as shard:
            shard.seek(entry.offset)
            return shard.read(entry.size)

    def array(self, name: str) -> Array:
        entry, shape = self._entries[name], self.shape(name)
        dtype, data = tensors.read_dtype(entry.dtype), self._data(entry)
        if None in shape or masked_crc32c(data) != entry.crc32c:
            raise ValueError(f"`{name}` has a wrong checksum, or is in several parts")
        return tensors.array_from_bytes(data, dtype, shape)

    def text(self, name: str) -> bytes:
        """A scalar string."""
        entry = self._entries[name]
        if entry.dtype != _STRING or self.shape(name):
            raise ValueError(f"`{name}` has a dtype that is not supported")
        stream = io.BytesIO(self._data(entry))
        length, of_length, text = read_varint(stream), stream.read(4), stream.read()
        if len(text) != length or _text_checksums(text) != (of_length, entry.crc32c):
            raise ValueError(f"`{name}` has a wrong checksum")
        return text
