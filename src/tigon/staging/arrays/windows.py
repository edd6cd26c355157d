"""The part of an array that a view shows, and how to read and write it without mutation.

Basic indexing of a view gives one window on the same array, so a write is always one scatter:

    a[1:][i, ::2].T = v      becomes      a = scatter(a, v, 1 + i, 2 * iota(n))

Only a reshape starts a new window, on the reshaped one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, int64
from tigon.core.tensor import Dim, Tensor
from tigon.graph.builder import Symbol, derived_from
from tigon.ops.array.gather_scatter import OUT_OF_BOUNDS, gather_p, scatter_p
from tigon.ops.array.indexing import slice_range
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import (
    apply_window,
    broadcast_to,
    conform,
    expand_dims,
    permute_dims,
    reshape,
    slice_p,
)
from tigon.staging.trace.regions import active_region


class Range(NamedTuple):
    """The positions along an axis that a window keeps."""

    start: Dim
    size: Dim
    step: Dim
    is_whole: bool = False

    def position(self, index: Dim) -> Dim:
        """In the frame, of an index that is not negative."""
        return _plus(self.start, _times(self.step, index))


class Reshaped(NamedTuple):
    window: Window
    dims: tuple[Dim, ...]


class Window(NamedTuple):
    entries: tuple[Range | Dim, ...]
    """For each axis of its frame, the positions that it keeps, or the one that it picks."""
    axes: tuple[int, ...]
    """For each of its own axes, that of the frame."""
    frame: Reshaped | None = None
    """What it looks at, unless that is the array itself."""

    @staticmethod
    def whole(shape: Sequence[Dim], frame: Reshaped | None = None) -> Window:
        entries = tuple(Range(0, as_dim(size), 1, True) for size in shape)
        return Window(entries, tuple(range(len(shape))), frame)

    @property
    def ranges(self) -> list[Range]:
        return [self.entries[axis] for axis in self.axes]  # type: ignore[misc]

    @property
    def shape(self) -> tuple[Dim, ...]:
        return tuple(each.size for each in self.ranges)

    @property
    def static_shape(self) -> tuple[int | None, ...]:
        return tuple(size if isinstance(size, int) else None for size in self.shape)

    @property
    def is_transposed(self) -> bool:
        return list(self.axes) != sorted(self.axes)

    @property
    def keeps_all(self) -> bool:
        return all(isinstance(entry, Range) and entry.is_whole for entry in self.entries)

    @property
    def is_contiguous(self) -> bool:
        """Whether its elements are sure to lie in order without gaps, if the array's do."""
        entries = list(self.entries)
        while entries and not isinstance(entries[0], Range):
            del entries[0]
        if entries and _is_number(entries[0].step, 1):  # type: ignore[union-attr]
            del entries[0]
        is_block = all(isinstance(entry, Range) and entry.is_whole for entry in entries)
        is_in_block = self.frame is None or self.frame.window.is_contiguous
        return is_block and is_in_block and not self.is_transposed

    # Other windows on the same array.

    def indexed(self, items: Sequence[Any], active: Tensor | None = None) -> Window:
        """Apply a slice or an integer to each axis. An index out of range raises if `active`."""
        entries, axes = list(self.entries), []
        for axis, old, item in zip(self.axes, self.ranges, items, strict=True):
            if isinstance(item, slice):
                entries[axis] = _sliced(old, item)
                axes.append(axis)
            else:
                entries[axis] = old.position(_checked(item, old.size, active))
        return Window(tuple(entries), tuple(axes), self.frame)

    def element(self, indices: Sequence[Dim]) -> Window:
        """`indexed`, to be read or written at once. Gather and scatter check a whole axis."""
        entries = list(self.entries)
        for axis, old, index in zip(self.axes, self.ranges, indices, strict=True):
            is_left = old.is_whole and isinstance(index, Tensor)
            entries[axis] = index if is_left else old.position(_checked(index, old.size, None))
        return Window(tuple(entries), (), self.frame)

    def transposed(self, order: Sequence[int]) -> Window:
        return self._replace(axes=tuple(self.axes[axis] for axis in order))

    def reshaped(self, shape: Sequence[Dim]) -> Window:
        is_frame = self.frame is not None and self.keeps_all and not self.is_transposed
        inner = self.frame.window if self.frame is not None and is_frame else self
        return Window.whole(shape, Reshaped(inner, tuple(map(as_dim, shape))))

    # Reading and writing.

    def get(self, array: Tensor) -> Tensor:
        """What it shows of an array with this value."""
        x = self._framed(array)
        has_staged_step = any(isinstance(each.step, Tensor) for each in self.ranges)
        if has_staged_step or (self.entries and not self.axes):
            indices, where_from = self._selection()
            return conform(apply_one(gather_p, x, *indices, **where_from), self.static_shape)
        for axis, entry in enumerate(self.entries):
            if not isinstance(entry, Range):
                x = apply_window(slice_p, x, axis, entry, 1)
            elif not entry.is_whole:
                with _where_computed(entry.size):
                    x = apply_window(slice_p, x, axis, entry.start, entry.size, int(entry.step))
        kept = sorted(self.axes)
        if len(kept) < len(self.entries):
            dims = x._shape
            x = reshape(x, [dims[axis] for axis in kept])
        return permute_dims(x, [*map(kept.index, self.axes)]) if self.is_transposed else x

    def set(self, array: Tensor, value: Tensor) -> Tensor:
        """The array's next value, when `value` is broadcast to the window."""
        new = broadcast_to(value, self.shape)
        if not self.keeps_all:
            indices, where_to = self._selection()
            new = apply_one(scatter_p, self._framed(array), new, *indices, **where_to, add=False)
        elif self.is_transposed:
            new = permute_dims(new, [*map(self.axes.index, range(len(self.axes)))])
        if self.frame is None:
            return conform(new, array.type.shape)
        return self.frame.window.set(array, reshape(new, self.frame.window.shape))

    def _framed(self, array: Tensor) -> Tensor:
        if self.frame is None:
            return array
        return reshape(self.frame.window.get(array), self.frame.dims)

    def _selection(self) -> tuple[list[Tensor], dict[str, Any]]:
        """The mask and the indices, and the attributes, of a gather or a scatter."""
        rank, operands = len(self.axes), [asarray(True)]
        axes: list[int | None] = []
        for axis, entry in enumerate(self.entries):
            is_whole = isinstance(entry, Range) and entry.is_whole
            axes.append(self.axes.index(axis) if is_whole else None)
            if not isinstance(entry, Range):
                operands.append(asarray(entry, int64))
            elif not is_whole:
                trailing = range(1, rank - self.axes.index(axis))
                operands.append(expand_dims(entry.position(iota(entry.size)), trailing))
        return operands, {"axes": tuple(axes), "rank": rank}

    def on(self, array: Array) -> Array:
        """The same view of a NumPy array. All its numbers must be Python's."""
        if self.frame is not None:
            array = self.frame.window.on(array).reshape(self.frame.dims)
        key = [_as_slice(entry) if isinstance(entry, Range) else entry for entry in self.entries]
        return array[(*key, ...)].transpose([*map(sorted(self.axes).index, self.axes)])

    # As a structure and its numbers.

    def numbers(self) -> list[Dim]:
        own: list[Any] = []
        for entry in self.entries:
            own += entry[:3] if isinstance(entry, Range) else [entry]
        return own if self.frame is None else [*own, *self.frame.dims, *self.frame.window.numbers()]

    def structure(self) -> tuple[Any, ...]:
        """Equal for windows that differ only in their numbers."""
        kinds = tuple(entry.is_whole if type(entry) is Range else None for entry in self.entries)
        return kinds, self.axes, self.frame and self.frame.window.structure()

    def with_numbers(self, numbers: Iterator[Any]) -> Window:
        def renumbered(entry: Range | Dim) -> Range | Dim:
            if type(entry) is Range:
                return Range(next(numbers), next(numbers), next(numbers), entry.is_whole)
            return next(numbers)  # type: ignore[no-any-return]

        entries = tuple(map(renumbered, self.entries))
        if self.frame is None:
            return Window(entries, self.axes)
        dims = tuple(next(numbers) for _ in self.frame.dims)
        return Window(entries, self.axes, Reshaped(self.frame.window.with_numbers(numbers), dims))


def window_within(base: Array, view: Array) -> Window | None:
    """The window of which NumPy has made this view of a row-major array, if there is one."""
    offset = view.__array_interface__["data"][0] - base.__array_interface__["data"][0]
    if view.dtype != base.dtype or not base.flags.c_contiguous or offset % base.itemsize:
        return None
    entries: list[Any] = []
    for stride in base.strides:
        position, offset = divmod(offset, stride)
        entries.append(position)
    axes = []
    for size, stride in zip(view.shape, view.strides, strict=True):
        free = [a for a, entry in enumerate(entries) if type(entry) is int]
        fitting = [a for a in free if size == 1 or (stride and not stride % base.strides[a])]
        if not fitting:
            return None
        axis = fitting[0]
        start, step = entries[axis], stride // base.strides[axis] if size > 1 else 1
        if not 0 <= start + (size - 1) * step < base.shape[axis]:
            return None
        entries[axis] = Range(start, size, step, (start, size, step) == (0, base.shape[axis], 1))
        axes.append(axis)
    return Window(tuple(entries), tuple(axes))


def as_dim(number: Any) -> Dim:
    """Without Python's checks for overflow, which no position in an array needs."""
    return asarray(number, int64) if isinstance(number, Tensor) else int(number)


def _is_number(dim: Dim, number: int) -> bool:
    return isinstance(dim, int) and dim == number


def _plus(a: Dim, b: Dim) -> Dim:
    return b if _is_number(a, 0) else a if _is_number(b, 0) else a + b


def _times(a: Dim, b: Dim) -> Dim:
    return b if _is_number(a, 1) else a if _is_number(b, 1) else a * b


def _sliced(old: Range, item: slice) -> Range:
    if item.start is None and item.stop is None and item.step is None:
        return old
    start, size, step = slice_range(item, old.size)
    if isinstance(size, int) and _is_number(old.size, size) and _is_number(step, 1):
        return old
    return Range(old.position(start), size, _times(old.step, step))


def _where_computed(size: Dim) -> AbstractContextManager[None]:
    """A view may be read far from where it is made, which an error about its size must name."""
    maker = size.value.producer if isinstance(size, Symbol) else None
    return nullcontext() if maker is None else derived_from(maker)


def _checked(index: Dim, size: Dim, active: Tensor | None) -> Dim:
    """An index that counts from the start."""
    if isinstance(index, int) and isinstance(size, int) and active is None:
        if not -size <= index < size:
            raise IndexError(OUT_OF_BOUNDS.format(index, size))
        return index % size
    if isinstance(index, int):
        position = index + size if index < 0 else index
    else:
        position = where(index < 0, index + size, index)
    outside = asarray((position < 0) | (position >= size))
    shown = [number if isinstance(number, int) else "?" for number in (index, size)]
    error = IndexError(OUT_OF_BOUNDS.format(*shown))
    if (region := active_region()) is not None:
        region.trace.bails_out_on.add(IndexError)  # NumPy's own message has the numbers.
    raise_if(outside if active is None else outside & active, error)
    return position


def _as_slice(entry: Any) -> slice:
    if not entry.size:
        return slice(0, 0)
    stop = entry.start + entry.size * entry.step
    return slice(entry.start, None if stop < 0 else stop, entry.step)
