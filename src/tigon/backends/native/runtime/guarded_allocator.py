"""`TIGON_CHECK_MEMORY`: each buffer gets pages of its own, between two that cannot be touched.

Its data lies against one of the two, so a step past that side faults at once. The slack on the
other side is checked when the buffer is freed. A block is mapped as:

    | header, in two pages | no access | data and slack | no access |
"""

from __future__ import annotations

import ctypes
import mmap
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.backends.native.emit.abi import (
    CHECKED_SIDE,
    HEADER_BYTES,
    INT,
    Block,
    Context,
    Failure,
    fail,
)
from tigon.backends.native.emit.access import atomic, load, store
from tigon.backends.native.toolchain.ir_builder import U8, WORD, Module, Type, Val
from tigon.backends.native.toolchain.libc import NO_ACCESS, address_of, new_pages, protect
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor

_PAGE = mmap.PAGESIZE
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_POISON = 0xFF  # NaN, as a float of either size.
_SIZE = len(Block)  # One more word of the header.
_QUARANTINED = 1024
_COUNT_BITS = 28  # A mapping in quarantine is one word: its first page, and how many it has.
_MAX_SCRATCH = 512  # A process may have only some 65,000 mappings, and a recursion may be deep.
_COMPLAINT = b"Tigon: compiled code wrote outside a buffer\n"


def _whole_pages(size: Any) -> Any:
    return (size + (_PAGE - 1)) & -_PAGE


def _offset(size: Any) -> Any:
    """Where the data begins in its pages."""
    return _whole_pages(size) - size if CHECKED_SIDE == "end" else 0


def define(module: Module) -> None:
    """What `memory` needs of an allocator, and the services for scratch buffers."""
    _define_new_block(module)
    _define_recycle(module)
    with module.function("give_back", None, [WORD] * 2) as code:
        code.call("recycle", None, code.parameters[1])
        code.ret()
    _define_scratch(module)


def _protect(address: Val, size: int | Val, access: int) -> Val:
    code = address.code
    return code.call("mprotect", INT, address, size, code.constant(access, INT)).eq(0)


def _define_new_block(module: Module) -> None:
    with module.function("new_block", WORD, [WORD] * 2) as code:
        context, size = code.parameters
        room = _whole_pages(size)
        length = room + (HEADER_BYTES + _PAGE)
        options = (code.constant(number, INT) for number in (NO_ACCESS, _PRIVATE, -1))
        start = code.call("mmap", WORD, 0, length, *options, 0)
        with code.when(start.eq(-1)):
            fail(context, Failure.OUT_OF_MEMORY)
        access = mmap.PROT_READ | mmap.PROT_WRITE
        has_header = _protect(start, HEADER_BYTES - _PAGE, access)
        with code.when(~(has_header & _protect(start + HEADER_BYTES, room, access))):
            code.call("munmap", INT, start, length)
            fail(context, Failure.OUT_OF_MEMORY)
        code.call("memset", WORD, start + HEADER_BYTES, code.constant(_POISON, INT), room)
        block = start + _offset(size)
        store(block, block, Block.ALLOCATION)
        store(block, size, _SIZE)
        code.ret(block)


def _define_recycle(module: Module) -> None:
    module.variable("quarantine", 1 + _QUARANTINED)
    module.table("complaint", np.frombuffer(_COMPLAINT, U8))
    with module.function("recycle", None, [WORD]) as code:
        (block,) = code.parameters
        size, start = load(block, WORD, _SIZE), block & -_PAGE
        room = _whole_pages(size)
        slack = start + HEADER_BYTES + (0 if CHECKED_SIDE == "end" else size)
        with code.count(0, room - size) as at, code.when(load(slack, Type(U8), at).ne(_POISON)):
            text = code.address_of("complaint")
            code.call("write", WORD, code.constant(2, INT), text, len(_COMPLAINT))
            code.call("abort", None)
        # Its addresses stay out of use for a while, so that a use after this faults too.
        length, quarantine = room + (HEADER_BYTES + _PAGE), code.address_of("quarantine")
        _protect(start, length, NO_ACCESS)
        code.call("madvise", INT, start, length, code.constant(mmap.MADV_DONTNEED, INT))
        place = quarantine + 8 * (atomic("add", quarantine, 0, 1) % _QUARANTINED)
        oldest = atomic("xchg", place, 1, (start // _PAGE) << _COUNT_BITS | length // _PAGE)
        with code.when(oldest.ne(0)):
            first = oldest.binary("lshr", code.word(_COUNT_BITS))
            code.call("munmap", INT, first * _PAGE, (oldest & (2**_COUNT_BITS - 1)) * _PAGE)
        code.ret()


def _define_scratch(module: Module) -> None:
    with module.function("tigon_take_scratch", WORD, [WORD] * 3, exported=True) as code:
        context, in_frame, size = code.parameters
        taken = load(context, WORD, Context.SCRATCH)
        with code.when(taken >= _MAX_SCRATCH):
            code.ret(in_frame)
        store(context, taken + 1, Context.SCRATCH)
        code.ret(code.call("tigon_allocate", WORD, context, size) + HEADER_BYTES)

    with module.function("tigon_drop_scratch", None, [WORD] * 3, exported=True) as code:
        context, in_frame, data = code.parameters
        with code.when(data.ne(in_frame)):
            store(context, load(context, WORD, Context.SCRATCH) - 1, Context.SCRATCH)
            code.call("free_block", None, context, data - HEADER_BYTES)
        code.ret()


# The functions that take a context. The elementary functions do not, and index no buffer.
_FUNCTION = re.compile(r"^define [^@]*@(entry|function|kernel|task)\d*\(.*?^}", re.M | re.S)
_SCRATCH = re.compile(r"^(%\w+) = (alloca \[(\d+) x i8\].*)", re.M)
_TAKE = r"\1.frame = \2\n\1 = call ptr @tigon_take_scratch(i64 %p0, ptr \1.frame, i64 \3)"


class WithGuardedScratch(Module):
    """A finished module, in which each scratch buffer is a block while its function runs."""

    def __init__(self, plain: Module) -> None:
        super().__init__()
        self._plain = plain
        self._plain.declare("tigon_take_scratch", "ptr", [WORD, "ptr", WORD])
        self._plain.declare("tigon_drop_scratch", None, [WORD, "ptr", "ptr"])

    def __str__(self) -> str:
        return _FUNCTION.sub(lambda match: _with_blocks(match[0]), str(self._plain))


def _with_blocks(function: str) -> str:
    drops = "".join(
        f"\ncall void @tigon_drop_scratch(i64 %p0, ptr {name}.frame, ptr {name})"
        for name, _, _ in _SCRATCH.findall(function)
    )
    return _SCRATCH.sub(_TAKE, function).replace("\nret ", f"{drops}\nret ")


def guarded_copy(array: Array) -> Array:
    """A contiguous copy that compiled code can only read."""
    room = _whole_pages(array.nbytes)
    pages = new_pages(room + 2 * _PAGE)
    start = address_of(pages)
    ctypes.memset(start + _PAGE, _POISON, room)
    copy: Array = np.ndarray(array.shape, array.dtype, pages, _PAGE + _offset(array.nbytes))
    copy[...] = array
    copy.flags.writeable = False
    protect(start, len(pages), NO_ACCESS)
    protect(start + _PAGE, room, mmap.PROT_READ)
    return copy


def with_guarded_arguments(call: Callable[[int, Any], Any]) -> Callable[[int, Any], Any]:
    """Wrap the function of a `Bridge`."""

    def guarded(arg: Any) -> Any:
        array = arg._buffer if type(arg) is Tensor else arg
        is_plain = type(array) is np.ndarray and not array.dtype.hasobject
        return guarded_copy(array) if is_plain else arg

    return lambda context, args: call(context, tuple(map(guarded, args)))
