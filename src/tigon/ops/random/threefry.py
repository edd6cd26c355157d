"""Threefry-2x32-20, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011)."""

from __future__ import annotations

from typing import Any

from tigon.core.dtypes import Array, uint32, uint64
from tigon.ops.base.elementwise import Elementwise

_ROUNDS = 20
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def encrypt(key: tuple[Any, Any], counter: tuple[Any, Any]) -> tuple[Any, Any]:
    """The cipher, on pairs of anything that behaves as uint32: arrays, or LLVM values."""
    keys = (*key, key[0] ^ key[1] ^ _PARITY)
    low, high = counter[0] + keys[0], counter[1] + keys[1]
    for step in range(_ROUNDS):
        rotation = _ROTATIONS[step % 8]
        low = low + high
        high = ((high << rotation) | (high >> (32 - rotation))) ^ low
        if step % 4 == 3:
            injection = step // 4 + 1
            low, high = low + keys[injection % 3], high + keys[(injection + 1) % 3] + injection
    return low, high


def _threefry(key: Array, counter: Array) -> Array:
    low, high = encrypt(*[(x.astype(uint32), (x >> 32).astype(uint32)) for x in (key, counter)])
    bits: Array = low.astype(uint64) | (high.astype(uint64) << 32)
    return bits


threefry = Elementwise("threefry", "u", numpy=_threefry, only=uint64)
"""64 random bits from a uint64 key and a uint64 counter."""
