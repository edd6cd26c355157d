"""NumPy's own arrays under an eager `grad`, once a value with a derivative is stored in one.

From then on converted code gets a mutable array over tensors in its place: its *shadow*. The real
one holds NaNs until the call ends, so that code which escapes conversion cannot read old values.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.tensor import ArrayMethods
from tigon.ops.base.conversion import asarray
from tigon.ops.surface.numpy_values import is_watched, would_drop_gradient
from tigon.staging.arrays.computing import leaves
from tigon.staging.arrays.constants import base_of, can_be_staged
from tigon.staging.arrays.staged_array import StagedArray, View
from tigon.staging.arrays.storage import Storage
from tigon.staging.arrays.windows import Window, window_within

shadows: ContextVar[dict[int, tuple[Array, Storage]] | None] = ContextVar(
    "tigon.shadows", default=None
)
"""By the `id` of each base: its memory in row-major order, and the shadow. None outside `grad`."""


@contextmanager
def shadowing() -> Iterator[None]:
    made: dict[int, tuple[Array, Storage]] = {}
    token = shadows.set(made) if shadows.get() is None else None
    try:
        yield
    finally:
        if token is not None:
            shadows.reset(token)
        for memory, storage in made.values():
            memory[...] = storage.get()._numpy()


def has_derivative(value: Any) -> bool:
    return any(isinstance(x, ArrayMethods) and is_watched(asarray(x)) for x in leaves(value))


def shadowed(array: Any, will_get: Any = None) -> Any:
    """What eager code gets for a value. `will_get` is what is about to be stored in it."""
    known = shadows.get()
    if known is None or (not known and will_get is None) or not can_be_staged(array):
        return array
    base = base_of(array)
    if id(base) not in known:
        if (
            array.dtype.kind not in "fc"
            or not array.flags.writeable
            or not has_derivative(will_get)
        ):
            return array
        memory = base.transpose(np.argsort(base.strides, kind="stable")[::-1])
        memory = base if base.flags.c_contiguous else memory
        _window(memory, array)
        known[id(base)] = memory, Storage(asarray(memory), is_row_major=True)
        memory[...] = np.nan
    memory, storage = known[id(base)]
    return StagedArray([View(storage, None if array is memory else _window(memory, array))])


def _window(memory: Array, array: Array) -> Window:
    if (window := window_within(memory, array)) is not None:
        return window
    is_flat = memory.flags.c_contiguous and memory.dtype == array.dtype
    if is_flat and array.flags.c_contiguous:  # Reshaped.
        start = (array.ctypes.data - memory.ctypes.data) // memory.itemsize
        flat = Window.whole(memory.shape).reshaped([memory.size])
        return flat.indexed([slice(start, start + array.size)]).reshaped(array.shape)
    raise would_drop_gradient("a store into this view of an array")
