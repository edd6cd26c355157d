"""One vector of positions in a loop nest, and how it reads and writes strided views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tigon.backends.native import jit
from tigon.backends.native.access import load, prefetch, store, stream
from tigon.backends.native.arrays import Size, is_number, offset_of, plus, times
from tigon.backends.native.llvm import BOOL, I64, Code, Slot, Type, Val
from tigon.backends.native.strided import Strided, steps
from tigon.backends.native.tiles import first_lanes


class Cursor(NamedTuple):
    """The lanes run along `axis` from the origin. Only the first `real` are in the space."""

    origin: Sequence[Size]
    axis: int = 0
    lanes: int = 1
    real: Size = 1

    def mask(self, code: Code) -> Val | None:
        if isinstance(self.real, Val):
            return first_lanes(self.real, self.lanes)
        flags = [lane < self.real for lane in range(self.lanes)]
        return None if all(flags) else code.constant(flags, Type(BOOL, self.lanes))

    def read(self, view: Strided) -> Val:
        """A scalar, if all lanes have the same element. Lanes outside the space hold anything."""
        code, offset = view.data.code, offset_of(self.origin, view.strides)
        stride = view.strides[self.axis] if self.lanes > 1 else 0
        type, mask = Type(view.dtype, self.lanes), self.mask(code)

        def same() -> Val:
            return load(view.data, Type(view.dtype), offset)

        def consecutive() -> Val:
            if isinstance(self.real, Val):
                return load(view.data, type, offset, mask)
            part = load(view.data, Type(view.dtype, self.real), offset)
            return part.shuffle([min(lane, self.real - 1) for lane in range(self.lanes)])

        def gathered() -> Val:
            return load(view.data, type, self._offsets(code, stride) + offset, mask)

        ways = [same, consecutive, gathered]
        if isinstance(stride, int):
            return ways[stride if stride in (0, 1) else 2]()
        result = Slot(code, type)

        def take(way: Callable[[], Val]) -> None:
            result.set(way().splat(self.lanes))

        code.switch(stride, [partial(take, way) for way in ways])
        return result.get()

    def write(self, view: Strided, value: Val) -> None:
        code, offset = view.data.code, offset_of(self.origin, view.strides)
        value = value.splat(self.lanes)
        if self.lanes > 1 and not is_number(stride := view.strides[self.axis], 1):
            store(view.data, value, self._offsets(code, stride) + offset, self.mask(code))
        elif isinstance(self.real, Val):
            store(view.data, value, offset, self.mask(code))
        elif view.bypasses_cache and self.real * view.dtype.itemsize % 64 == 0:
            stream(view.data, value, offset, jit.vector_bytes())
        else:  # Some CPUs take long over a masked store.
            store(view.data, value.shuffle(range(self.real)), offset)

    def prefetch(self, view: Strided) -> None:
        """Ask for the cache lines of consecutive elements, which need not exist."""
        for start in range(0, self.lanes * view.dtype.itemsize, 64):
            prefetch(
                view.data,
                plus(times(offset_of(self.origin, view.strides), view.dtype.itemsize), start),
            )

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
        lanes: int,
        is_ragged: bool,
        visit: Callable[[Cursor], None],
    ) -> None:
        """Visit the whole vectors along an axis in a loop, and then what is left."""

        def at(start: Size, real: Size) -> Cursor:
            return self.placed([axis], [plus(self.origin[axis], start)])._replace(
                axis=axis, lanes=lanes, real=real
            )

        rest = size % lanes if is_ragged else 0
        whole = size - rest
        if not is_number(whole, 0):
            with steps(code, whole, lanes) as start:
                visit(at(start, lanes))
        if isinstance(rest, Val):
            with code.when(rest > 0):
                visit(at(whole, rest))
        elif rest:
            visit(at(whole, rest))
