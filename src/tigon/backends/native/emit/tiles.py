"""Index spaces, visited one vector at a time.

A kernel is written once, against a `Tile`. A small index space is a single tile, and its reads
become shuffles of registers. A large one is a nest of loops, and its reads become loads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import (
    MIN_LANE_BYTES,
    NativeArray,
    Registers,
    Size,
    in_registers,
    is_number,
    known_equal,
    plus,
    product,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.toolchain.ir_builder import I32, I64, DType, Type, Val
from tigon.backends.native.toolchain.target import Target
from tigon.core.dtypes import Array
from tigon.core.types import TensorType


class View(NamedTuple):
    """An array, seen from an index space: a stride for each axis of that space."""

    array: NativeArray
    strides: Sequence[Size]
    offset: Size = 0


def whole(array: NativeArray) -> View:
    return View(array, strides_of(array.dims))


def broadcast(array: NativeArray, rank: int) -> View:
    """As seen from a space of this rank. An axis of size one repeats, even if found at run time."""
    strides: list[Size] = [0] * (rank - len(array.dims))
    for dim, stride in zip(array.dims, strides_of(array.dims), strict=True):
        if isinstance(dim, Val):
            strides.append(dim.eq(1).select(dim.like(0), stride))
        else:
            strides.append(0 if dim == 1 else stride)
    return View(array, strides)


def broadcast_dims(frame: Frame, shapes: Sequence[Sequence[Size]]) -> list[Size]:
    """NumPy's broadcasting, with the checks that had to wait until run time."""
    dims: list[Size] = []
    for axis in range(-max(map(len, shapes)), 0):
        size: Size = 1
        for dim in (shape[axis] for shape in shapes if len(shape) >= -axis):
            if isinstance(size, int) and size == 1:
                size = dim
            elif is_number(dim, 1) or known_equal(size, dim):
                continue
            elif isinstance(size, Val) or isinstance(dim, Val):
                a, b = frame.code.word(size), frame.code.word(dim)
                error = ValueError("cannot broadcast dimensions of {} and {} to one size")
                frame.raise_if(a.ne(b) & a.ne(1) & b.ne(1), error, a, b)
                static = [n for n in (size, dim) if isinstance(n, int) and n != 1]
                size = static[0] if static else a.eq(1).select(b, a)
        dims.append(size)
    return dims


def both(a: Val | None, b: Val | None) -> Val | None:
    """The lanes that are in two masks. None stands for all lanes."""
    return b if a is None else a if b is None else a & b


@dataclass(frozen=True)
class Tile:
    """Some positions of an index space, one to a lane."""

    frame: Frame
    origin: tuple[Size, ...]
    deltas: Array
    """For each axis and lane, the distance from the origin."""
    mask: Val | None = None

    @staticmethod
    def point(frame: Frame, rank: int) -> Tile:
        return Tile(frame, (0,) * rank, np.zeros((rank, 1), int))

    @staticmethod
    def covering(frame: Frame, dims: Sequence[int], order: Sequence[int] | None = None) -> Tile:
        """All of a small space. The lanes run through the axes in this order."""
        order = range(len(dims)) if order is None else order
        deltas = np.indices([dims[axis] for axis in order]).reshape(len(dims), math.prod(dims))
        return Tile(frame, (0,) * len(dims), deltas[np.argsort(order).astype(int)])

    @property
    def lanes(self) -> int:
        return int(self.deltas.shape[1])

    def coordinate(self, axis: int) -> Val:
        return self._vector(self.deltas[axis]) + self.origin[axis]

    def read(self, view: View, mask: Val | None = None) -> Val:
        """The element at each position; a scalar if that is the same one for all.

        `mask` picks the positions that may be read. The others give zero.
        """
        array, (base, steps) = view.array, self._locate(view)
        if isinstance(steps, np.ndarray) and not (isinstance(base, Val) and base.lanes > 1):
            steps = steps if steps.any() else steps[:1]
            if isinstance(array, Registers) and isinstance(base, int):
                value = array.value.shuffle(
                    np.clip(base + steps, 0, array.value.lanes - 1).tolist()
                )
                return value if mask is None else mask.select(value, 0)
            if len(steps) == 1:
                guard = None if mask is None else mask.any()
                value = load(self.frame.address(array), Type(array.dtype), base, guard)
                return value if mask is None else mask.select(value, 0)
        type, address = Type(array.dtype, self.lanes), self.frame.address(array)
        result = self.frame.code.local(self.frame.code.constant(0, type))
        mask = both(self.mask, mask)
        self._access(view, lambda offset: result.set(load(address, type, offset, mask)))
        return result.get()

    def write(self, view: View, value: Val, mask: Val | None = None) -> None:
        assert not isinstance(view.array, Registers)
        address, mask = view.array.data, both(self.mask, mask)
        self._access(view, lambda offset: store(address, value.splat(self.lanes), offset, mask))

    def offsets(self, view: View) -> Val:
        """Where the element at each position is."""
        base, steps = self._locate(view)
        return (self._vector(steps) if isinstance(steps, np.ndarray) else steps) + base

    def _vector(self, numbers: Array) -> Val:
        return self.frame.code.constant(numbers.tolist(), Type(I64, len(numbers)))

    def _locate(self, view: View) -> tuple[Size, Array | Val]:
        """The offset of the origin, and each lane's distance from there."""
        base, static, dynamic = view.offset, np.zeros(self.lanes, int), []
        for start, deltas, stride in zip(self.origin, self.deltas, view.strides, strict=True):
            base = plus(base, times(start, stride))
            if isinstance(stride, int):
                static = static + deltas * stride
            elif deltas.any():
                dynamic.append(self._vector(deltas) * stride)
        return base, sum(dynamic, self._vector(static)) if dynamic else static

    def _access(self, view: View, access: Callable[[Size], None]) -> None:
        """Call `access` with a scalar offset if the lanes are consecutive, else with a vector."""
        base, steps = self._locate(view)
        consecutive, is_scalar = np.arange(self.lanes), isinstance(base, int) or base.lanes == 1
        if isinstance(steps, np.ndarray):
            is_run = is_scalar and np.array_equal(steps, consecutive)
            access(base if is_run else self._vector(steps) + base)
        elif is_scalar:
            cases = [lambda: access(base), lambda: access(steps + base)]
            self.frame.code.switch(steps.ne(self._vector(consecutive)).any(), cases)
        else:
            access(steps + base)

    @contextmanager
    def loops(
        self, dims: Sequence[Size], axes: Sequence[int], vector_axis: int | None, lanes: int
    ) -> Iterator[Tile]:
        """Visit the given axes. The vector axis, if it is among them, is the innermost."""
        code, origin, tile = self.frame.code, list(self.origin), self
        with ExitStack() as nest:
            for axis in axes:
                if axis != vector_axis and not (isinstance(dims[axis], int) and dims[axis] == 1):
                    origin[axis] = nest.enter_context(code.for_range(0, dims[axis]))
            if vector_axis is not None and vector_axis in axes:
                size = dims[vector_axis]
                lanes = lanes_along(size, lanes)
                deltas = np.zeros((len(dims), lanes), int)
                deltas[vector_axis] = np.arange(lanes)
                tile = replace(tile, deltas=deltas)
                if isinstance(size, Val) or size != lanes:
                    start = origin[vector_axis] = nest.enter_context(code.for_range(0, size, lanes))
                    if isinstance(size, Val) or size % lanes:
                        tile = replace(tile, mask=first_lanes(size - start, lanes))
            yield replace(tile, origin=tuple(origin))


def lanes_along(size: Size, lanes: int) -> int:
    return size if isinstance(size, int) and 0 < size < lanes else lanes


def first_lanes(count: Val, lanes: int) -> Val:
    """A mask of the first `count` lanes."""
    numbers = count.code.constant(range(lanes), Type(I32, lanes))
    return numbers < count.intrinsic("smin", lanes).to(I32)


def loop_lanes(target: Target, dtypes: Sequence[DType]) -> int:
    """Two registers of the widest type: enough to hide some latency, and quick to compile."""
    return 2 * target.vector_bytes // max(MIN_LANE_BYTES, *[dtype.itemsize for dtype in dtypes])


def last_non_unit_axis(dims: Sequence[Size], axes: Sequence[int]) -> int | None:
    return next((a for a in axes[::-1] if isinstance(dims[a], Val) or dims[a] != 1), None)


def visit(frame: Frame, dims: Sequence[Size], lanes: int, action: Callable[[Tile], None]) -> None:
    """Call `action` on tiles of at most `lanes` positions, which cover the space in order."""
    axes = range(len(dims))
    vector_axis = last_non_unit_axis(dims, axes) if lanes > 1 else None
    with Tile.point(frame, len(dims)).loops(dims, axes, vector_axis, lanes) as tile:
        action(tile)
    frame.spend_fuel(product(dims))


def pointwise(
    frame: Frame,
    type: TensorType,
    dims: Sequence[Size],
    element: Callable[[Tile], Val],
    dtypes: Sequence[DType] = (),
) -> NativeArray:
    """The array of this type whose elements `element` gives, from operands of these dtypes."""
    if in_registers(type):
        static = tuple(dim or 0 for dim in type.shape)
        tile = Tile.covering(frame, static)
        return Registers(static, element(tile).splat(tile.lanes))
    result = frame.allocate(dims, type.dtype)
    lanes = loop_lanes(frame.target, [type.dtype, *dtypes])
    visit(frame, dims, lanes, lambda tile: tile.write(whole(result), element(tile)))
    return frame.coerce(result, type)
