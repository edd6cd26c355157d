"""LevelDB's sorted table, without compression, which is the index of a TensorFlow checkpoint.

A table is blocks of keys and values, then an index block that points to those, then a footer that
points to the index. Within a block, a key may leave out the prefix that it shares with the last.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from tigon.formats.crc32c import masked_crc32c

MAX_KEY_BYTES = 2**12

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
_TRAILER_BYTES = 5  # The kind of compression, and a checksum.


def varint(number: int) -> bytes:
    """Seven bits to a byte, the lowest first. The top bit says that more follow."""
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def _take(stream: BinaryIO, count: int) -> bytes:
    if count >= 2**31 or len(data := stream.read(count)) != count:
        raise ValueError("it is truncated")
    return data


def read_varint(stream: BinaryIO) -> int:
    number = 0
    for shift in range(0, 64, 7):
        (byte,) = _take(stream, 1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a number is too long")


def _append_block(file: bytearray, entries: Mapping[bytes, bytes]) -> bytes:
    """Gives the block's handle: its offset and its size. No key shares a prefix."""
    block, starts = bytearray(), []
    for key, value in entries.items():
        starts.append(len(block))
        block += varint(0) + varint(len(key)) + varint(len(value)) + key + value
    starts = starts or [0]
    block += struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
    handle = varint(len(file)) + varint(len(block))
    block.append(0)
    file += block + struct.pack("<I", masked_crc32c(block))
    return handle


def write_table(entries: Mapping[bytes, bytes]) -> bytes:
    if (longest := max(map(len, entries))) > MAX_KEY_BYTES:
        raise ValueError(f"a name has {longest} bytes, and the limit is {MAX_KEY_BYTES}")
    file = bytearray()
    data = _append_block(file, dict(sorted(entries.items())))
    handles = _append_block(file, {}) + _append_block(file, {max(entries): data})
    return bytes(file + handles.ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC)


def _entries(file: bytes, handle: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Those of the block that the next handle in a stream points to."""
    offset, size = read_varint(handle), read_varint(handle)
    block = file[offset : offset + size + _TRAILER_BYTES]
    if size < 4 or len(block) != size + _TRAILER_BYTES:
        raise ValueError("it is truncated")
    if masked_crc32c(block[:-4]) != int.from_bytes(block[-4:], "little"):
        raise ValueError("the checksum of a block is wrong")
    if block[size]:
        raise ValueError("it is compressed, which is not supported")
    end = size - 4 - 4 * int.from_bytes(block[size - 4 : size], "little")
    stream, key = io.BytesIO(block[: max(end, 0)]), b""
    while stream.tell() < end:
        shared, own, length = (read_varint(stream) for _ in range(3))
        if shared > len(key) or shared + own > MAX_KEY_BYTES:
            raise ValueError(f"a name is broken, or has over {MAX_KEY_BYTES} bytes")
        key = key[:shared] + _take(stream, own)
        yield key, _take(stream, length)


def read_table(file: bytes) -> dict[bytes, bytes]:
    """Raises ValueError for any damage."""
    if len(file) < _FOOTER_BYTES or not file.endswith(_MAGIC):
        raise ValueError("it is truncated, or is not the index of a checkpoint")
    footer = io.BytesIO(file[-_FOOTER_BYTES:])
    read_varint(footer), read_varint(footer)  # The handle of a block of metadata, which is empty.
    table: dict[bytes, bytes] = {}
    for _, handle in _entries(file, footer):
        before = len(table)
        for key, value in _entries(file, io.BytesIO(handle)):
            if table and key <= next(reversed(table)):
                raise ValueError("its names are out of order")
            table[key] = value
        if len(table) == before:
            raise ValueError("it has an empty block")
    return table
