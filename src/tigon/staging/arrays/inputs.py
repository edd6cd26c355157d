"""The caller's arrays as inputs, and the guards that writing to them needs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.staging.arrays.staged_array import StagedArray, View
from tigon.staging.arrays.storage import CallersArray, Storage, retrace_with
from tigon.staging.arrays.windows import window_within
from tigon.staging.trace.recipes import Getter, from_sources
from tigon.staging.trace.regions import Trace

_MAX_WORK = 1000  # For `shares_memory`, whose exact answer can take exponential time.


@dataclass
class Inputs:
    """The state of a trace's root region."""

    storages: list[Storage] = field(default_factory=list)
    shared: dict[Hashable, Storage] = field(default_factory=dict)
    """Those of which several inputs are views, by their memory."""
    parameters: list[tuple[Tensor, Getter]] = field(default_factory=list)
    """Those that were added for them."""


def inputs_of(trace: Trace) -> Inputs:
    heap = trace.heap
    return heap.state(trace.root, Inputs) or heap.attach(trace.root, Inputs())


def written_inputs(trace: Trace) -> list[Storage]:
    return [storage for storage in inputs_of(trace).storages if storage.is_written]


def input_array(trace: Trace, tag: Hashable, parameter: Tensor, array: CallersArray) -> StagedArray:
    """`parameter` is what compiled code gets for it."""
    if tag not in trace.strategy.overlapping:
        return StagedArray([View(_storage(trace, tag, parameter, array))])
    inputs, get = inputs_of(trace), array.get
    base = _base(array.value)
    window = None if base is array.value else window_within(base, array.value)
    if window is not None:
        array = array._replace(get=lambda *known: _base(get(*known)), value=base)
    if (key := _memory(array.value)) not in inputs.shared:
        if window is not None:
            parameter = trace.root.parameter(TensorType(base.dtype, base.shape))
            inputs.parameters.append((parameter, array.get))
        inputs.shared[key] = _storage(trace, tag, parameter, array)
    storage = inputs.shared[key]
    assert storage.callers is not None
    whole = storage.callers.get

    def placement(*known: Any) -> object:
        (start, *form), (origin, *base_form) = _memory(get(*known)), _memory(whole(*known))
        return start - origin, form, base_form

    trace.sources.keep("which arrays overlap", placement)
    return StagedArray([View(storage, window)])


def _storage(trace: Trace, tag: Hashable, parameter: Tensor, array: CallersArray) -> Storage:
    storage = Storage(parameter, tag=tag, region=trace.root)
    storage.callers, storage.is_writeable = array, array.value.flags.writeable
    storage.is_row_major = array.value.flags.c_contiguous
    inputs_of(trace).storages.append(storage)
    return storage


def _base(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _memory(array: Array) -> tuple[Any, ...]:
    address = array.__array_interface__["data"][0]
    return address, array.dtype, array.shape, array.strides, array.flags.writeable


def overlap(a: Array, b: Array) -> bool:
    """False only if they share no element."""
    try:
        return np.may_share_memory(a, b) and np.shares_memory(a, b, _MAX_WORK)
    except np.exceptions.TooHardError:
        return True


def guard_layouts(trace: Trace) -> None:
    """A trace that writes arrays holds only for inputs that lie in memory as these do."""
    storages, sources = inputs_of(trace).storages, trace.sources
    tags, arrays = [s.tag for s in storages], [s.callers for s in storages if s.callers]
    count, written = (
        len(arrays),
        [n for n, storage in enumerate(storages) if storage.is_written or storage.is_compared],
    )
    for source in sources.exact(np.ndarray) if written else ():
        tags.append(sources.name(source))
        arrays.append(CallersArray(from_sources(source), sources.values[source]))
    getters, values = [array.get for array in arrays], [array.value for array in arrays]
    pairs = [(m, n) for m in written for n in range(len(tags)) if n not in written or n > m]
    shared = {k for m, n in pairs if overlap(values[m], values[n]) for k in (m, n)}
    if shared := shared | {n for n in written if 0 in _steps(values[n])}:
        constants = [tags[n] for n in shared if n >= count]
        choice = "staged" if constants else "overlapping"
        chosen = constants or [tags[n] for n in shared]
        retrace_with(choice, chosen, "an array is updated that overlaps another", "pass a copy")

    def layouts(leaves: Sequence[Any], seen: Sequence[Any]) -> object:
        now = [get(leaves, seen) for get in getters]
        flags = [(x.flags.c_contiguous, x.flags.writeable) for x in now[:count]]
        is_apart = not any(overlap(now[m], now[n]) for m, n in pairs)
        return flags, is_apart and not any(0 in _steps(now[n]) for n in written)

    if arrays:
        sources.keep("how arrays lie in memory", layouts)


def _steps(array: Array) -> Sequence[int]:
    if array.flags.c_contiguous:
        return ()
    return [stride for size, stride in zip(array.shape, array.strides, strict=True) if size > 1]
