"""Gather, scatter, and the stacks that are built on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from tigon.backends.native.access import store
from tigon.backends.native.arrays import (
    Array,
    Memory,
    Registers,
    Size,
    in_registers,
    is_number,
    plus,
    product,
    strides_of,
    times,
)
from tigon.backends.native.frame import Frame
from tigon.backends.native.kernels.lanewise import add
from tigon.backends.native.kernels.movement import sizes_of
from tigon.backends.native.llvm import I64, U64, Val
from tigon.backends.native.ordering import lower_rough_order, rough_order_p
from tigon.backends.native.outlining import call
from tigon.backends.native.strided import Strided, strided
from tigon.backends.native.tiles import (
    Tile,
    View,
    both,
    broadcast,
    broadcast_dims,
    last_real_axis,
    loop_lanes,
    pointwise,
    visit,
    whole,
)
from tigon.core.primitive import Primitive
from tigon.graph import stacks
from tigon.graph.ir import Node
from tigon.ops.gathering import OUT_OF_BOUNDS, Axes, gather_p, scatter_p

_LONG_ROW = 16
_UNROLL = 8


class _Selection:
    """Which element of `x` each position of the index space stands for."""

    def __init__(self, frame: Frame, node: Node, x: Array, selectors: Sequence[Array]) -> None:
        self._frame, self._x = frame, x
        self._axes: Axes = node.attrs["axes"]
        self._trusted, rank = not node.may_raise, node.attrs["rank"]
        kept = [x.dims[self._axes.index(a)] if a in self._axes else 1 for a in range(rank)]
        self.dims = broadcast_dims(frame, [kept, *[selector.dims for selector in selectors]])
        for axis in [a for a in self._axes if a is not None]:
            frame.same_size(kept[axis], self.dims[axis], "indexing: sizes {} and {} differ")
        self._mask, *self._indices = (broadcast(selector, rank) for selector in selectors)
        constant = node.inputs[-len(selectors)].constant
        self.unmasked = constant is not None and constant.all()
        self._strides = strides_of(x.dims)
        if node.inputs[0].type.linear:
            # The members come last, but each one's row of a stack is kept in one piece.
            self._strides[1:] = strides_of(x.dims[:0:-1])[::-1]

    def row_axis(self) -> int | None:
        """An axis of the index space along which it takes a long run of consecutive elements."""
        for axis, stride in zip(self._axes, self._strides, strict=True):
            if axis is not None and is_number(stride, 1) and isinstance(self._x, Memory):
                size, selectors = self.dims[axis], (self._mask, *self._indices)
                is_long = isinstance(size, Val) or size >= _LONG_ROW
                if is_long and all(is_number(view.strides[axis], 0) for view in selectors):
                    return axis
        return None

    def each_row(self, axis: int, other: View, move: Callable[[Strided, Strided], None]) -> None:
        """Call `move` on each row that the mask lets through, in `x` and then in `other`."""
        frame, rank = self._frame, len(self.dims)
        outer = [a for a in range(rank) if a != axis]
        with Tile.point(frame, rank).loops(self.dims, outer, None, 1) as tile:
            view, mask = self.at(tile)
            with nullcontext() if mask is None else frame.code.when(mask):
                move(*[strided(frame, v).at(tile.origin).along([axis]) for v in (view, other)])
        frame.spend(product(self.dims))

    def at(self, tile: Tile) -> tuple[View, Val | None]:
        """Where the tile's elements are, and which lanes to use."""
        mask = None if self.unmasked else tile.read(self._mask)
        strides: list[Size] = [0] * len(self.dims)
        offset: Size = 0
        indices = iter(self._indices)
        for axis, size, stride in zip(self._axes, self._x.dims, self._strides, strict=True):
            if axis is not None:
                strides[axis] = stride
                continue
            index = tile.read(next(indices))
            if not self._trusted:
                index = self._checked(index, size, both(tile.mask, mask))
            offset = plus(offset, times(index, stride))
        return View(self._x, strides, offset), mask

    def _checked(self, index: Val, size: Size, mask: Val | None) -> Val:
        code = self._frame.code
        wrapped = (index < 0).select(index + size, index)
        outside = both(wrapped.to(U64) >= code.word(size).to(U64), mask)
        assert outside is not None
        with code.when(outside.any(), rarely=True):
            culprit = outside.select(index, -(2**63))
            if culprit.lanes > 1:
                culprit = code.call(
                    f"llvm.vector.reduce.smax.{culprit.type.suffix}",
                    culprit.type._replace(lanes=1),
                    culprit,
                )
            self._frame.raise_(IndexError(OUT_OF_BOUNDS), culprit, size)
        return wrapped


def _gather(frame: Frame, node: Node, x: Array, *selectors: Array) -> Array:
    selection, type = _Selection(frame, node, x, selectors), node.outputs[0].type
    if in_registers(type) or (axis := selection.row_axis()) is None:
        return pointwise(frame, type, selection.dims, lambda t: t.read(*selection.at(t)), [I64])
    result, length = frame.allocate(selection.dims, type.dtype), selection.dims[axis]
    if not selection.unmasked:
        frame.clear(result.data, product(result.dims), type.dtype)
    selection.each_row(axis, whole(result), lambda row, to: call(frame, _move, to, row, length))
    return frame.settle(result, type)


def _move(frame: Frame, target: Strided, source: Strided, length: Size, adds: bool = False) -> None:
    """Copy or add one row. Unless both are in one piece, scalars beat gathers and scatters."""
    is_packed = is_number(target.strides[0], 1) and is_number(source.strides[0], 1)

    def move(tile: Tile) -> None:
        value = tile.read(source.view())
        tile.write(target.view(), add(tile.read(target.view()), value) if adds else value)

    if is_packed or not isinstance(length, int):
        visit(frame, [length], loop_lanes([target.dtype]) if is_packed else 1, move)
        return
    point, unrolled = Tile.point(frame, 1), length - length % _UNROLL
    with frame.code.count(0, unrolled, _UNROLL) as start:
        for step in range(_UNROLL):
            move(replace(point, origin=(start + step,)))
    for position in range(unrolled, length):
        move(replace(point, origin=(position,)))


def _scatter(frame: Frame, node: Node, x: Array, updates: Array, *selectors: Array) -> Array:
    type, adds = node.outputs[0].type, node.attrs["add"]
    if isinstance(x, Registers):
        target = frame.workspace(type, x.dims)
        store(target.data, x.value)
    else:
        target = x if type.linear else frame.unshared(x)
    selection = _Selection(frame, node, target, selectors)
    dims = broadcast_dims(frame, [selection.dims, updates.dims])
    for a, b in zip(selection.dims, dims, strict=True):
        frame.same_size(a, b, "indexing: sizes {} and {} differ")

    def update(tile: Tile) -> None:
        view, mask = selection.at(tile)
        value = tile.read(broadcast(updates, len(dims)))
        tile.write(view, add(tile.read(view, mask), value) if adds else value, mask)

    # Lanes that add to one element would lose updates. They cannot, along an axis of `x` itself.
    clashing = [a for a in range(len(dims)) if a not in node.attrs["axes"]] if adds else []
    if not in_registers(node.inputs[1].type) and (axis := selection.row_axis()) is not None:
        rows, length = broadcast(updates, len(dims)), dims[axis]
        selection.each_row(axis, rows, lambda row, new: call(frame, _move, row, new, length, adds))
    elif in_registers(node.inputs[1].type) and last_real_axis(dims, clashing) is None:
        update(Tile.covering(frame, [dim or 0 for dim in node.inputs[1].type.shape]))
    else:
        clashes = last_real_axis(dims, range(len(dims))) in clashing
        visit(frame, dims, 1 if clashes else loop_lanes([I64]), update)
    return frame.settle(target, type)


def _new_stack(frame: Frame, node: Node, *operands: Array) -> Array:
    return frame.borrowed((0, *sizes_of(node, operands)), node.attrs["dtype"], frame.code.word(0))


def _reserve(frame: Frame, node: Node, words: Memory, needed: Array) -> Array:
    code, (capacity, *members) = frame.code, words.dims
    slots = [code.slot(code.word(part)) for part in (words.data, words.block, capacity)]

    def grow(tile: Tile) -> None:
        with code.loop() as go_on_if:
            data, block, capacity = (slot.get() for slot in slots)
            go_on_if((tile.read(whole(needed)) > capacity).any())
            grown = frame.allocate((2 * capacity + 16, *members), words.dtype)
            frame.copy(grown.data, data, product((capacity, *members)), words.dtype)
            frame.release(words._replace(block=block))
            for slot, part in zip(slots, (grown.data, grown.block, grown.dims[0]), strict=True):
                slot.set(part)

    if isinstance(needed, Registers):
        with code.when((needed.value > capacity).any(), rarely=True):
            grow(Tile.covering(frame, needed.dims))
    else:
        visit(frame, needed.dims, loop_lanes([I64]), grow)
    data, block, capacity = (slot.get() for slot in slots)
    return Memory((capacity, *members), words.dtype, data, block)


LOWERINGS: dict[Primitive, Callable[..., Array | None]] = {
    gather_p: _gather,
    rough_order_p: lower_rough_order,
    scatter_p: _scatter,
    stacks.new_stack_p: _new_stack,
    stacks.reserve_p: _reserve,
}
CONSUMERS = {scatter_p, stacks.reserve_p}
