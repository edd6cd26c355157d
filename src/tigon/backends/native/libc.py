"""The C library, for the Python side of the runtime."""

from __future__ import annotations

import ctypes
import os

NO_ACCESS = 0

libc = ctypes.CDLL(None, use_errno=True)


def protect(address: int, size: int, access: int) -> None:
    # Converted here, since ctypes would turn a RecursionError into an error of its own.
    if libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), access):
        raise MemoryError(f"could not protect memory: {os.strerror(ctypes.get_errno())}")
