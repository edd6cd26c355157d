"""The caller's side of `lending.py`: it makes the undo logs, and plays them back after an error."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Collection, Sequence

import numpy as np

from tigon.backends.native.emit.abi import UndoLog
from tigon.backends.native.toolchain.ir_builder import WORD_BYTES
from tigon.core.dtypes import Array

_ELEMENTS_PER_ENTRY = 32  # A full log has then cost less than a copy does.


def call_with_loans(
    call: Callable[[Sequence[Array]], Sequence[Array]], args: Sequence[Array], lent: Collection[int]
) -> Sequence[Array]:
    logs = [_new_log(args[param]) for param in lent]
    try:
        return call([*args, *logs])
    except BaseException:
        for param, log in zip(lent, logs, strict=True):
            _undo(args[param], log)
        raise


def _new_log(array: Array) -> Array:
    # Any other array reaches compiled code as a copy, to which it must not write.
    capacity = array.size // _ELEMENTS_PER_ENTRY if array.flags.carray else 0
    size = (UndoLog.ENTRIES + capacity * UndoLog.ENTRY_WORDS) * WORD_BYTES
    # These pages are zero, and take no memory until they are written.
    log = np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.int64)
    log[UndoLog.CAPACITY] = capacity
    return log


def _undo(array: Array, log: Array) -> None:
    entries = log[UndoLog.ENTRIES :].reshape(-1, UndoLog.ENTRY_WORDS)[: log[UndoLog.LENGTH]]
    if len(entries):
        addresses, oldest = np.unique(entries[:, 0], return_index=True)
        values = entries[oldest, 1:].view(array.dtype)[:, 0]
        array.put((addresses - log[UndoLog.ARRAY]) // array.itemsize, values)
