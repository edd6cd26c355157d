"""What the Python side of the native back end asks of a POSIX system."""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager

NO_ACCESS, READ, READ_AND_WRITE = 0, mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE

HAS_JITLINK = True
"""Whether llvmlite offers LLVM's newer linker."""

_libc = ctypes.CDLL(None, use_errno=True)


def library_symbols() -> dict[str, int]:
    """The C library's functions that the linker would not rightly find by itself."""
    return {}


def nanoseconds() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def new_pages(size: int) -> mmap.mmap:
    try:
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        raise MemoryError(f"the system refused {size:,} bytes of address space") from error


def _refusal_to_protect(address: int, size: int, access: int) -> int:
    # Converted here, since ctypes would turn a RecursionError into an error of its own.
    failed = _libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), access)
    return ctypes.get_errno() if failed else 0


def protect(address: int, size: int, access: int) -> None:
    if refusal := _refusal_to_protect(address, size, access):
        raise MemoryError(f"could not protect memory: {os.strerror(refusal)}")


def may_execute_memory() -> bool:
    page, access = new_pages(mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_EXEC
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    return _refusal_to_protect(address, len(page), access) not in (errno.EACCES, errno.EPERM)


def changed_at(status: os.stat_result) -> float:
    """When a file was last written or replaced."""
    return status.st_ctime


def is_private(status: os.stat_result) -> bool:
    """Whether only this user and the administrator can write to a file or a folder."""
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


PLAIN_OPEN = os.O_NOFOLLOW | os.O_NONBLOCK
"""Flags with which `os.open` follows no link, and waits for no pipe."""


@contextmanager
def opened_folder(path: str) -> Iterator[int | None]:
    """A `dir_fd`, or None if the system has none."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
