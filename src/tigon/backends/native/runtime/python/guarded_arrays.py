"""`TIGON_CHECK_MEMORY` for arguments and constants, which are copied to guarded pages."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tigon.backends.native.emit.abi import PAGE
from tigon.backends.native.runtime.guarded_allocator import POISON, data_offset, whole_pages
from tigon.backends.native.toolchain.system import host
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor


def guarded_copy(array: Array, is_written: bool = False) -> Array:
    """A contiguous copy that compiled code can only read, unless it is meant to write."""
    room = whole_pages(array.nbytes)
    pages = host.new_pages(room + 2 * PAGE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    ctypes.memset(start + PAGE, POISON, room)
    copy: Array = np.ndarray(array.shape, array.dtype, pages, PAGE + data_offset(array.nbytes))
    copy[...] = array
    copy.flags.writeable = False
    host.protect(start, len(pages), host.NO_ACCESS)
    host.protect(start + PAGE, room, host.READ_AND_WRITE if is_written else host.READ)
    return copy


def with_guarded_arguments(
    call: Callable[[int, Any], Any], lent: Collection[int]
) -> Callable[[int, Any], Any]:
    """Wrap the function of a `Bridge`. Lent arrays, and the undo logs at the end, are written."""

    def guarded(arg: Any, is_written: bool) -> Any:
        array = arg._buffer if type(arg) is Tensor else arg
        is_plain = type(array) is np.ndarray and not array.dtype.hasobject
        return guarded_copy(array, is_written) if is_plain else arg

    def guarded_call(context: int, args: Sequence[Any]) -> Any:
        written = {*lent, *range(len(args) - len(lent), len(args))}
        # No generator: CPython 3.12 crashes if it has no memory for one's function.
        copies = tuple(map(guarded, args, map(written.__contains__, range(len(args)))))
        try:
            return call(context, copies)
        finally:
            for n in written:
                if args[n].flags.writeable:
                    args[n][...] = copies[n]

    return guarded_call
