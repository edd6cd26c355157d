"""The CRC-32C checksum of TensorFlow's files. The standard library has only the other CRC-32.

A CRC is linear, so NumPy can fold a long message in halves: the CRC of `a + b` is that of `a`,
advanced over as many zeros as `b` has bytes, XOR that of `b`.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tigon.core.dtypes import Array

_POLYNOMIAL = 0x82F63B78
_ONES = 0xFFFFFFFF
_MASK_DELTA = 0xA282EAD8
_SHORT = 1024  # Below this many bytes, a Python loop is faster.
_CHUNK = 2**18  # Of bytes folded at a time, so that the temporaries stay in the cache.


@functools.cache
def _byte_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [(x >> 1) ^ (_POLYNOMIAL if x & 1 else 0) for x in table]
    return table


def _bytewise(state: int, data: Any) -> int:
    table = _byte_table()
    for byte in data:
        state = table[(state ^ byte) & 0xFF] ^ (state >> 8)
    return state


def _advanced(states: Array, tables: Array) -> Array:
    parts = [tables[n].take((states >> 8 * n) & 0xFF) for n in range(4)]
    advanced: Array = functools.reduce(np.bitwise_xor, parts)
    return advanced


@functools.cache
def _tables(level: int) -> Array:
    """For each value of each byte of a state, what it becomes over `2**level` words of zeros."""
    if level:
        return _advanced(_tables(level - 1), _tables(level - 1))
    rows = [[_bytewise(byte << 8 * n, bytes(4)) for byte in range(256)] for n in range(4)]
    return np.array(rows, np.uint32)


def _folded(state: int, data: memoryview) -> int:
    """The state after some whole words."""
    count = len(data) // 4
    levels = (count - 1).bit_length()
    words: Any = np.zeros(1 << levels, np.uint32)  # Leading zeros change nothing.
    words[-count:] = np.frombuffer(data, "<u4")
    words[-count] ^= state
    for level in range(levels):
        words = _advanced(words[::2], _tables(level)) ^ words[1::2]
    return int(_advanced(words, _tables(0))[0])


def crc32c(data: bytes | bytearray | memoryview) -> int:
    view, state = memoryview(data), _ONES
    whole = 0 if len(view) < _SHORT else len(view) // 4 * 4
    for start in range(0, whole, _CHUNK):
        state = _folded(state, view[start : min(start + _CHUNK, whole)])
    return _bytewise(state, view[whole:]) ^ _ONES


def masked(crc: int) -> int:
    """As it is stored: rotated and offset, so that data that hold checksums check well too."""
    return (((crc >> 15) | (crc << 17)) + _MASK_DELTA) & _ONES


def masked_crc32c(data: bytes | bytearray | memoryview) -> int:
    return masked(crc32c(data))
