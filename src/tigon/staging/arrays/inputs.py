"""The caller's arrays as inputs, and the guards that writing to them needs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.constants import base_of
from tigon.staging.arrays.staged_array import StagedArray, View, is_staged
from tigon.staging.arrays.storage import STRUCTURED, CallersArray, Storage, retrace_with
from tigon.staging.arrays.windows import window_within
from tigon.staging.trace.recipes import Getter, from_sources
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Retrace, Trace, current_region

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


def is_callers(value: Any) -> bool:
    """Whether it may be a view of one of the caller's arrays."""
    if isinstance(value, StagedArray):
        related = (each for storage in value.storages for each in (storage, *storage.twins))
        return any(each.callers or each.may_be_outer_row for each in related)
    return isinstance(value, np.ndarray) and current_region().heap.site(base_of(value)) is None


def guardable_arrays(trace: Trace) -> set[Hashable]:
    """The tags of the outer arrays that are inputs, and could be constants instead."""
    storages = [each for each in inputs_of(trace).storages if not each.is_written]
    outer = {each.tag for each in storages if each.callers and not each.callers.is_argument}
    if trace.has_structured_arrays:
        outer.add(STRUCTURED)
    return outer - trace.strategy.staged - trace.strategy.exact


def guard_outer_arrays_behind(values: Iterable[Any]) -> None:
    """Trace again, if any of these values is computed from such an array."""
    trace = current_region().trace
    if guardable := guardable_arrays(trace):
        symbols = [asarray(value) for value in values if is_staged(value)]
        behind = {name for x in symbols for name in x.builder.inputs_behind(x.value)}  # type: ignore[attr-defined]
        if needed := guardable & behind:
            raise Retrace(trace.strategy._replace(exact=trace.strategy.exact | needed))


def inputs_among(trace: Trace, values: Iterable[Any]) -> list[Storage]:
    """The inputs that share memory with any of these objects."""
    arrays = [value for value in values if issubclass(type(value), np.ndarray)]
    return [
        storage
        for storage in inputs_of(trace).storages
        if storage.callers and any(overlap(storage.callers.value, array) for array in arrays)
    ]


def input_array(trace: Trace, tag: Hashable, parameter: Tensor, array: CallersArray) -> StagedArray:
    """`parameter` is what compiled code gets for it."""
    if tag not in trace.strategy.overlapping:
        return StagedArray([View(_storage(trace, tag, parameter, array))])
    if isinstance(array.value, StagedArray):
        raise run_eagerly("an array is updated that overlaps another", "pass a copy")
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
    storage.callers = array
    storage.is_row_major, storage.is_writeable, _ = _layout(array.value)
    inputs_of(trace).storages.append(storage)
    return storage


def _base(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _memory(array: Array) -> tuple[Any, ...]:
    address = array.__array_interface__["data"][0]
    return address, array.dtype, array.shape, array.strides, array.flags.writeable


def _layout(array: Any) -> tuple[bool, bool, bool]:
    """Whether it is contiguous, may be written to, and has several elements in one place."""
    if isinstance(array, StagedArray):  # One of an eager `grad`.
        return array.views[0].is_contiguous, True, False
    if (flags := array.flags).c_contiguous:
        return True, flags.writeable, False
    pairs = zip(array.shape, array.strides, strict=True)
    return False, flags.writeable, any(size > 1 and not stride for size, stride in pairs)


def overlap(a: Any, b: Any) -> bool:
    """False only if they share no element."""
    if isinstance(a, StagedArray) or isinstance(b, StagedArray):
        return getattr(a, "storages", None) == getattr(b, "storages", None)
    try:
        return np.may_share_memory(a, b) and np.shares_memory(a, b, _MAX_WORK)  # type: ignore[arg-type]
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
    for source in (*sources.exact(np.ndarray), *sources.exact(np.void)) if written else ():
        tags.append(sources.name(source))
        arrays.append(CallersArray(from_sources(source), sources.values[source]))
    getters, values = [array.get for array in arrays], [array.value for array in arrays]
    pairs = [(m, n) for m in written for n in range(len(tags)) if n not in written or n > m]
    shared = {k for m, n in pairs if overlap(values[m], values[n]) for k in (m, n)}
    if shared := shared | {n for n in written if _layout(values[n])[2]}:
        constants = [tags[n] for n in shared if n >= count]
        choice = "staged" if constants else "overlapping"
        chosen = constants or [tags[n] for n in shared]
        retrace_with(choice, chosen, "an array is updated that overlaps another", "pass a copy")

    def layouts(leaves: Sequence[Any], seen: Sequence[Any]) -> object:
        if len(getters) == count == 1:
            return _layout(getters[0](leaves, seen))
        now = [get(leaves, seen) for get in getters]
        owners = {id(x) for x in now if type(x) is np.ndarray and x.flags.owndata}
        overlaps = len(owners) < len(now) and any(overlap(now[m], now[n]) for m, n in pairs)
        return [*map(_layout, now[:count])], overlaps

    if arrays:
        sources.keep("how arrays lie in memory", layouts)
