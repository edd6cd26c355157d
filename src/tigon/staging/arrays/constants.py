"""The real NumPy arrays that a trace holds as constants, until one turns out to be written."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from tigon.core.dtypes import SUPPORTED, Array
from tigon.core.errors import user_location
from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import broadcast_to
from tigon.staging.arrays.staged_array import StagedArray, View
from tigon.staging.arrays.storage import Copies, Storage, stage
from tigon.staging.trace.regions import active_region, current_region

ARRAY_TYPES = (np.ndarray, np.memmap)
"""Other subclasses, such as masked arrays, have their own rules."""

MAX_CONSTANT_SIZE = 32  # Such an array is likely to hold shapes or coefficients.
_MAX_FILLED_CONSTANT = 256


class _Tag(NamedTuple):
    """The state of an array that the trace has made: the line that made it."""

    tag: Hashable


def can_be_staged(value: Any) -> bool:
    return type(value) in ARRAY_TYPES and value.dtype in SUPPORTED


def base_of(array: Array) -> Array:
    """The array that a write to this one changes, as far as the trace has to know."""
    region = active_region()
    while isinstance(array.base, np.ndarray):
        if region is not None and region.heap.source(array) is not None:
            break  # Each call finds the view itself.
        array = array.base
    return array


def tag_of(array: Array) -> Hashable:
    """None if the trace has neither made it nor read it."""
    trace, base = current_region().trace, base_of(array)
    if (source := trace.heap.source(base)) is not None:
        return trace.sources.name(source)
    return getattr(trace.heap.state(base, _Tag), "tag", None)


def allocated(array: Array, is_only_view: bool) -> Array | StagedArray:
    """A new array, as converted code gets it."""
    region, tag = current_region(), user_location()
    region.heap.attach(base_of(array), _Tag(tag))
    if not (is_only_view and can_be_staged(array)):
        return array
    strategy = region.trace.strategy
    is_guessed = strategy.stages_blanks and array.size > MAX_CONSTANT_SIZE and _is_blank(array)
    if not (is_guessed or tag in strategy.staged):
        return array
    storage = Storage(as_tensor(array), array.flags.c_contiguous, tag)
    storage.is_writeable = array.flags.writeable
    return StagedArray([View(storage)])


def as_tensor(array: Array) -> Tensor:
    """A large array of one number, as `np.zeros` gives, is no constant of that size."""
    if array.size > _MAX_FILLED_CONSTANT and _is_blank(array):
        return broadcast_to(asarray(array.flat[0]), array.shape)
    return asarray(array)


def _is_blank(array: Array) -> bool:
    if not array.flags.c_contiguous:
        return False
    octets = array.reshape(-1).view(np.uint8)
    return np.array_equal(octets[array.itemsize :], octets[: -array.itemsize])


def stage_instead(array: Array) -> None:
    """Before a write that only a staged array can take. Returns if it cannot be one."""
    if can_be_staged(array) and active_region() is not None:
        stage([tag_of(array)])


def note_copied(array: Array) -> None:
    """A write to it would not reach the copy that compiled code now has."""
    heap = current_region().heap
    heap[array].may_alias = heap[base_of(array)].may_alias = True


def as_staged(array: Array | StagedArray) -> StagedArray:
    """For a view that only compiled code can make. A write to either starts another trace."""
    if isinstance(array, StagedArray):
        return array
    storage = Storage(asarray(array), array.flags.c_contiguous)
    if active_region() is not None:
        storage.copies = Copies(of_constants={tag_of(array)})
        note_copied(array)
    return StagedArray([View(storage)])
