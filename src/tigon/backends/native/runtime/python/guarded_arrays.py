"""`TIGON_CHECK_MEMORY` for arguments and constants, which are copied to guarded pages."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.backends.native.runtime.guarded_allocator import POISON, data_offset, whole_pages
from tigon.backends.native.runtime.pages import PAGE
from tigon.backends.native.toolchain.libc import NO_ACCESS, address_of, new_pages, protect
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor


def guarded_copy(array: Array) -> Array:
    """A contiguous copy that compiled code can only read."""
    room = whole_pages(array.nbytes)
    pages = new_pages(room + 2 * PAGE)
    start = address_of(pages)
    ctypes.memset(start + PAGE, POISON, room)
    copy: Array = np.ndarray(array.shape, array.dtype, pages, PAGE + data_offset(array.nbytes))
    copy[...] = array
    copy.flags.writeable = False
    protect(start, len(pages), NO_ACCESS)
    protect(start + PAGE, room, mmap.PROT_READ)
    return copy


def with_guarded_arguments(call: Callable[[int, Any], Any]) -> Callable[[int, Any], Any]:
    """Wrap the function of a `Bridge`."""

    def guarded(arg: Any) -> Any:
        array = arg._buffer if type(arg) is Tensor else arg
        is_plain = type(array) is np.ndarray and not array.dtype.hasobject
        return guarded_copy(array) if is_plain else arg

    return lambda context, args: call(context, tuple(map(guarded, args)))
