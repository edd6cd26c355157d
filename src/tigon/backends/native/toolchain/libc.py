"""The C library, for the Python side of the runtime."""

from __future__ import annotations

import ctypes
import errno
import mmap
import os

NO_ACCESS = 0

libc = ctypes.CDLL(None, use_errno=True)


def address_of(pages: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(pages))


def new_pages(size: int) -> mmap.mmap:
    try:
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        raise MemoryError(f"the system refused {size:,} bytes of address space") from error


def _refusal_to_protect(address: int, size: int, access: int) -> int:
    # Converted here, since ctypes would turn a RecursionError into an error of its own.
    failed = libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), access)
    return ctypes.get_errno() if failed else 0


def protect(address: int, size: int, access: int) -> None:
    if refusal := _refusal_to_protect(address, size, access):
        raise MemoryError(f"could not protect memory: {os.strerror(refusal)}")


def may_execute_memory() -> bool:
    page, access = new_pages(mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_EXEC
    refusal = _refusal_to_protect(address_of(page), len(page), access)
    return refusal not in (errno.EACCES, errno.EPERM)
