"""One vector of positions in a loop nest, and how it reads and writes strided views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tigon.backends.native.emit.access import load, prefetch, store, stream
from tigon.backends.native.emit.arrays import Size, estimated, is_number, offset_of, plus, times
from tigon.backends.native.emit.strided import Strided, steps
from tigon.backends.native.emit.tiles import first_lanes
from tigon.backends.native.lower.loops.strided_access import (
    MAX_INTERLEAVED,
    interleaved,
    load_spaced,
    store_spaced,
)
from tigon.backends.native.toolchain.ir_builder import BOOL, I64, Code, Local, Type, Val
from tigon.backends.native.toolchain.target import CACHE_LINE


def packs_rows(view: Strided, axis: int, inner: int, width: int, is_written: bool) -> bool:
    """Whether a cursor can take several rows of a view at once, and gains by that."""
    strides = view.strides[axis], view.strides[inner]
    if not all(isinstance(stride, int) for stride in strides):
        return False
    scalar, one_row, one_column, whole_rows = (0, 0), (0, 1), (1, 0), (width, 1)
    if strides in (scalar, one_row, one_column, whole_rows):
        return True
    # Else each column is read by itself, and they are interleaved.
    return not is_written and width <= MAX_INTERLEAVED and abs(estimated(strides[0])) <= width


class Cursor(NamedTuple):
    """`length` positions along `axis`, from the origin. Only the first `active` are in the space.

    With a `width`, each position is a whole short row, along one more axis that views have last.
    """

    origin: Sequence[Size]
    width: int = 1
    axis: int = 0
    length: int = 1
    active: Size = 1

    @property
    def lanes(self) -> int:
        return self.length * self.width

    def mask(self, code: Code) -> Val | None:
        active = times(self.active, self.width)
        if isinstance(active, Val):
            return first_lanes(active, self.lanes)
        flags = [lane < active for lane in range(self.lanes)]
        return None if all(flags) else code.constant(flags, Type(BOOL, self.lanes))

    def spread(self, row: Val) -> Val:
        """A scalar stays as it is, and one row is repeated at every position."""
        if row.lanes == 1:
            return row
        return row.shuffle([*range(row.lanes)] * (self.lanes // row.lanes))

    def _flat(self, view: Strided, count: int, active: Size) -> tuple[Cursor, Strided]:
        """A cursor without width over the consecutive elements of a view from here."""
        return Cursor([0], 1, 0, count, active), view.at(self.origin)._replace(strides=[1])

    def read(self, view: Strided) -> Val:
        """A scalar, if all lanes have the same element. Lanes outside the space hold anything."""
        stride = view.strides[self.axis] if self.length > 1 else 0
        if self.width == 1:
            return self._read_line(view, stride)
        if is_number(view.strides[-1], 0):
            column = self._replace(width=1)._read_line(view, stride)
            repeated = [lane // self.width for lane in range(self.lanes)]
            return column if column.lanes == 1 else column.shuffle(repeated)
        if is_number(view.strides[-1], 1) and is_number(stride, 0):
            return self.spread(Cursor.read(*self._flat(view, self.width, self.width)))
        if is_number(view.strides[-1], 1) and is_number(stride, self.width):
            return Cursor.read(*self._flat(view, self.lanes, times(self.active, self.width)))
        columns = [view.moved(times(n, view.strides[-1])) for n in range(self.width)]
        line = self._replace(width=1)
        return interleaved([line._read_line(each, stride).splat(self.length) for each in columns])

    def _read_line(self, view: Strided, stride: Size) -> Val:
        """A vector along the axis. A stride that is not static picks the load at run time."""
        code, offset = view.data.code, offset_of(self.origin, view.strides)
        type, mask = Type(view.dtype, self.lanes), self.mask(code)

        def same() -> Val:
            return load(view.data, Type(view.dtype), offset)

        def consecutive() -> Val:
            if isinstance(active := self.active, Val):
                return load(view.data, type, offset, mask)
            return padded(load(view.data, Type(view.dtype, active), offset))

        def spaced() -> Val:
            if isinstance(active := self.active, Val):
                return load(view.data, type, self._offsets(code, stride) + offset, mask)
            return padded(load_spaced(view.data, Type(view.dtype, active), offset, stride))

        def padded(part: Val) -> Val:
            return part.shuffle([min(lane, part.lanes - 1) for lane in range(self.lanes)])

        if isinstance(stride, int):
            return {0: same, 1: consecutive}.get(stride, spaced)()
        result = Local(code, type)

        def take(reader: Callable[[], Val]) -> None:
            result.set(reader().splat(self.lanes))

        code.switch(stride, [partial(take, reader) for reader in (same, consecutive, spaced)])
        return result.get()

    def write(self, view: Strided, value: Val) -> None:
        """Store the active lanes, and touch nothing else."""
        if self.width > 1:
            Cursor.write(*self._flat(view, self.lanes, times(self.active, self.width)), value)
            return
        code, offset = view.data.code, offset_of(self.origin, view.strides)
        value = value.splat(self.lanes)
        if self.lanes > 1 and not is_number(stride := view.strides[self.axis], 1):
            if isinstance(self.active, Val):
                store(view.data, value, self._offsets(code, stride) + offset, self.mask(code))
            else:
                store_spaced(view.data, value.shuffle(range(self.active)), offset, stride)
        elif isinstance(self.active, Val):
            store(view.data, value, offset, self.mask(code))
        elif view.bypasses_cache and self.active * view.dtype.itemsize % CACHE_LINE == 0:
            stream(view.data, value.shuffle(range(self.active)), offset)
        else:  # Some CPUs take long over a masked store.
            store(view.data, value.shuffle(range(self.active)), offset)

    def prefetch(self, view: Strided) -> None:
        """Ask for the cache lines of consecutive elements, which need not exist."""
        offset = times(offset_of(self.origin, view.strides), view.dtype.itemsize)
        for start in range(0, self.lanes * view.dtype.itemsize, CACHE_LINE):
            prefetch(view.data, plus(offset, start))

    def _offsets(self, code: Code, stride: Size) -> Val:
        return code.constant(range(self.lanes), Type(I64, self.lanes)) * stride

    def placed(self, axes: Sequence[int], position: Sequence[Size]) -> Cursor:
        moved = dict(zip(axes, position, strict=True))
        return self._replace(origin=[moved.get(a, start) for a, start in enumerate(self.origin)])

    def each_vector(
        self,
        code: Code,
        axis: int,
        size: Size,
        count: int,
        is_ragged: bool,
        visit: Callable[[Cursor], None],
    ) -> None:
        """From here, visit the whole vectors along an axis in a loop, and then what is left."""

        def at(start: Size, active: Size) -> Cursor:
            moved = self.placed([axis], [plus(self.origin[axis], start)])
            return moved._replace(axis=axis, length=count, active=active)

        rest = size % count if is_ragged else 0
        whole = size - rest
        if not is_number(whole, 0):
            with steps(code, whole, count) as start:
                visit(at(start, count))
        if isinstance(rest, Val):
            with code.when(rest > 0):
                visit(at(whole, rest))
        elif rest:
            visit(at(whole, rest))
