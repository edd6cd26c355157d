"""Memory as kernels see it: an address, and a stride for each axis of an index space."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from tigon.backends.native.emit.arrays import (
    Memory,
    Size,
    is_number,
    known_equal,
    offset_of,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import View
from tigon.backends.native.toolchain.ir_builder import Code, DType, Val


class Strided(NamedTuple):
    """Elements in memory, seen from an index space. A stride of 0 repeats them along that axis."""

    data: Val
    dtype: DType
    strides: Sequence[Size]
    """In elements."""
    bypasses_cache: bool = False
    """Whether it is only written, in aligned rows, and is too large to be read from a cache."""

    def along(self, axes: Sequence[int | None]) -> Strided:
        """As seen from a space with these of its axes. None is an axis that it does not have."""
        return self._replace(strides=[0 if a is None else self.strides[a] for a in axes])

    def moved(self, elements: Size) -> Strided:
        if is_number(elements, 0):
            return self
        return self._replace(data=self.data.offset(elements, self.dtype))

    def at(self, origin: Sequence[Size]) -> Strided:
        """The same, starting from these coordinates on its leading axes."""
        return self.moved(offset_of(origin, self.strides))

    def view(self) -> View:
        """For a `Tile` to read or write."""
        return View(Memory((), self.dtype, self.data, self.data.code.null), self.strides)


def strided(frame: Frame, view: View) -> Strided:
    return Strided(frame.address(view.array), view.array.dtype, view.strides).moved(view.offset)


def dense(array: Memory) -> Strided:
    return Strided(array.data, array.dtype, strides_of(array.dims))


def coalesced(
    dims: Sequence[Size], axes: Sequence[int], views: Sequence[Strided]
) -> tuple[list[Size], list[int]]:
    """Fewer axes that cover the same elements in the same order.

    Gives their sizes, and for each the old axis whose strides it has. Two axes merge if they do in
    every view:

        dims [4, 1, 5, 6], strides [60, 0, 6, 1]    ->    sizes [4, 30], axes [0, 3]
    """
    sizes: list[Size] = []
    inner: list[int] = []
    for axis in axes:
        if is_number(dims[axis], 1):
            continue
        if inner and all(
            known_equal(view.strides[inner[-1]], times(view.strides[axis], dims[axis]))
            for view in views
        ):
            sizes[-1], inner[-1] = times(sizes[-1], dims[axis]), axis
        else:
            sizes.append(dims[axis])
            inner.append(axis)
    return sizes, inner


@contextmanager
def steps(code: Code, size: Size, step: int = 1) -> Iterator[Size]:
    """Repeat the block for each index in `range(0, size, step)`, with no loop for a single one."""
    if isinstance(size, int) and 0 < size <= step:
        yield 0
    else:
        with code.for_range(0, size, step) as index:
            yield index


@contextmanager
def nest(code: Code, dims: Sequence[Size]) -> Iterator[list[Size]]:
    """Repeat the block for each position of a space."""
    with ExitStack() as loops:
        yield [loops.enter_context(steps(code, dim)) for dim in dims]
