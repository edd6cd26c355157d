"""Calls to the system for whole pages of memory."""

from __future__ import annotations

import mmap

from tigon.backends.native.toolchain.ir_builder import INT, PTR, Code, Val

PAGE = mmap.PAGESIZE
READ_AND_WRITE = mmap.PROT_READ | mmap.PROT_WRITE


def map_pages(code: Code, size: int | Val, access: int) -> tuple[Val, Val]:
    """The address of new pages of zeros, and whether the system refused them."""
    flags, no_file = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1
    options = (code.constant(number, INT) for number in (access, flags, no_file))
    start = code.call("mmap", PTR, code.null, size, *options, 0)
    return start, start.address_bits().eq(-1)


def unmap_pages(start: Val, size: int | Val) -> None:
    start.code.call("munmap", INT, start, size)


def protect_pages(start: Val, size: int | Val, access: int) -> Val:
    """Gives whether it succeeded."""
    code = start.code
    return code.call("mprotect", INT, start, size, code.constant(access, INT)).eq(0)


def advise(start: Val, size: int | Val, advice: int) -> None:
    start.code.call("madvise", INT, start, size, start.code.constant(advice, INT))
