"""The C library, for the Python side of the runtime."""

from __future__ import annotations

import ctypes
import os

NO_ACCESS = 0

libc = ctypes.CDLL(None, use_errno=True)
libc.malloc.argtypes, libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def protect(address: int, size: int, access: int) -> None:
    if libc.mprotect(address, size, access):
        raise MemoryError(f"could not protect memory: {os.strerror(ctypes.get_errno())}")
