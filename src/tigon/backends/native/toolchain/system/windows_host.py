"""What the Python side of the native back end asks of Windows. `posix_host` explains each name."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_void_p

from tigon.backends.native.toolchain.system.windows_calls import COMMIT_AND_RESERVE, RELEASE

assert sys.platform == "win32"

if sysconfig.get_platform() != "win-amd64":
    raise ImportError(
        "on Windows, Tigon's native back end needs a Python for x86-64; install that, or pass "
        'backend="numpy"'
    )

NO_ACCESS, READ, READ_AND_WRITE, _READ_AND_EXECUTE = 0x1, 0x2, 0x4, 0x20
HAS_JITLINK = False
PLAIN_OPEN = 0
_DYNAMIC_CODE_BLOCKED = 1655

# What the runtime calls, and what LLVM calls in place of an instruction that the CPU lacks.
_C_FUNCTIONS = """
    __intrinsic_setjmp _write abort calloc feclearexcept fetestexcept free longjmp malloc memcpy
    memmove memset ceil ceilf floor floorf fma fmaf fmod fmodf rint rintf trunc truncf
"""

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.VirtualAlloc.restype = c_void_p


@functools.cache
def library_symbols() -> dict[str, int]:
    """A process has several C libraries, which do not mix. This is the one that NumPy uses."""
    library = ctypes.CDLL("ucrtbase")
    return {name: ctypes.cast(library[name], c_void_p).value or 0 for name in _C_FUNCTIONS.split()}


def nanoseconds() -> int:
    return time.perf_counter_ns()


def new_pages(size: int) -> mmap.mmap:
    try:
        return mmap.mmap(-1, size)
    except OSError as error:
        raise MemoryError(f"the system refused {size:,} bytes of address space") from error


def protect(address: int, size: int, access: int) -> None:
    previous = ctypes.byref(ctypes.c_uint32())
    if size and not _kernel.VirtualProtect(c_void_p(address), c_size_t(size), access, previous):
        reason = ctypes.FormatError(ctypes.get_last_error())
        raise MemoryError(f"could not protect memory: {reason}")


def may_execute_memory() -> bool:
    size = c_size_t(mmap.PAGESIZE)
    if not (page := _kernel.VirtualAlloc(None, size, COMMIT_AND_RESERVE, _READ_AND_EXECUTE)):
        return ctypes.get_last_error() != _DYNAMIC_CODE_BLOCKED
    _kernel.VirtualFree(c_void_p(page), c_size_t(0), RELEASE)
    return True


def changed_at(status: os.stat_result) -> float:
    return max(status.st_ctime, status.st_mtime)  # The first is when it was made.


def is_private(status: os.stat_result) -> bool:
    """The status does not say. The default cache inherits the privacy of the user's profile."""
    return True


@contextmanager
def opened_folder(path: str) -> Iterator[int | None]:
    yield None
