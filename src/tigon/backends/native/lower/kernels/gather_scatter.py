"""Gather, scatter, and the stacks that are built on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from tigon.backends.native.emit.access import store
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Registers,
    Size,
    ceil_div,
    estimated,
    extent,
    in_registers,
    is_number,
    plus,
    product,
    scalar,
    smaller,
    times,
    unravel,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.outlining import call, parallel_for
from tigon.backends.native.emit.strided import Strided, coalesced, dense, strided
from tigon.backends.native.emit.tiles import (
    Tile,
    View,
    broadcast,
    broadcast_dims,
    last_non_unit_axis,
    loop_lanes,
    pointwise,
    visit,
    whole,
)
from tigon.backends.native.lower.kernels import blending, short_rows
from tigon.backends.native.lower.kernels.bucket_sort import lower_rough_order, rough_order_p
from tigon.backends.native.lower.kernels.lanewise import add
from tigon.backends.native.lower.kernels.loans import writable
from tigon.backends.native.lower.kernels.private import check_indices_p
from tigon.backends.native.lower.kernels.selection import Selection, select
from tigon.backends.native.lower.kernels.views import sizes_of
from tigon.backends.native.toolchain.ir_builder import I64
from tigon.core.primitive import Primitive
from tigon.graph import stacks
from tigon.graph.ir import Node
from tigon.ops.array.gather_scatter import gather_p, scatter_p

_LONG_ROW = 16  # From here on, a run of consecutive elements is moved as a row.
_UNROLL = 8
_PIECE = 4096  # The elements of a line that a thread gathers at a time.
_CYCLES_PER_ELEMENT = 2
_STACK_GROWTH = 16  # A full stack doubles, and gains this many more rows.
# Past this many bytes, a stack gets room for a gradient's whole budget at once. Pages cost nothing
# until they are used, whereas each smaller copy would have been filled.
_LARGE_STACK, _ROOMY_STACK = 8 << 20, stacks.DEFAULT_BUDGET * 9 // 8


def _row_axis(dims: Sequence[Size], selection: Selection) -> int | None:
    """An axis of the index space along which it takes a long run of consecutive elements."""
    for axis, (size, stride) in enumerate(zip(dims, selection.x.strides, strict=True)):
        is_run = is_number(stride, 1) and selection.is_fixed_along(axis)
        if is_run and estimated(size) >= _LONG_ROW and isinstance(selection.x.array, Memory):
            return axis
    return None


def _each_row(
    frame: Frame,
    dims: Sequence[Size],
    selection: Selection,
    axis: int,
    other: View,
    move: Callable[[Strided, Strided], None],
) -> None:
    """Call `move` on each row that the mask lets through, in `x` and then in `other`."""
    outer = [a for a in range(len(dims)) if a != axis]
    with Tile.point(frame, len(dims)).loops(dims, outer, None, 1) as tile:
        view, mask = selection.at(tile)
        with nullcontext() if mask is None else frame.code.when(mask):
            move(*[strided(frame, v).at(tile.origin).along([axis]) for v in (view, other)])
    frame.spend_fuel(product(dims))


def _gather(frame: Frame, node: Node, x: NativeArray, *selectors: NativeArray) -> NativeArray:
    """By blends if all is in registers; else by whole rows if there are any; else by elements."""
    if node.notes.get("is_view"):
        assert isinstance(x, Memory)
        start = times(scalar(selectors[1]), product(x.dims[1:]))
        view = Memory(x.dims[1:], x.dtype, x.data.offset(start, x.dtype), x.block)
        return frame.coerce(frame.retain(view), node.outputs[0].type)
    dims, selection = select(frame, node, x, selectors)
    if any(is_number(dim, 0) for dim in dims):
        _check_indices(frame, dims, selection)
    type = node.outputs[0].type
    if in_registers(type) and blending.suits(dims, selection):
        return blending.gather(frame, dims, selection)
    if (
        in_registers(type)
        and (row := short_rows.row_axis(type.static_shape, selection)) is not None
    ):
        return short_rows.gather(frame, type.static_shape, selection, row)
    axis = _row_axis(dims, selection)
    if in_registers(type) or (axis is None and selection.mask is not None):
        return pointwise(frame, type, dims, lambda tile: tile.read(*selection.at(tile)), [I64])
    result = frame.allocate(dims, type.dtype)
    if selection.mask is None and axis in (None, len(dims) - 1):
        _gather_on_threads(frame, dims, selection, dense(result))
    else:
        assert axis is not None
        if selection.mask is not None:
            frame.clear(result.data, product(dims), type.dtype)

        def move(row: Strided, to: Strided) -> None:
            call(frame, _move, to, row, dims[axis])

        _each_row(frame, dims, selection, axis, whole(result), move)
    return frame.coerce(result, type)


def _only_check(frame: Frame, node: Node, x: NativeArray, *selectors: NativeArray) -> None:
    _check_indices(frame, *select(frame, node, x, selectors))


def _check_indices(frame: Frame, dims: Sequence[Size], selection: Selection) -> None:
    varying = [1 if selection.is_fixed_along(axis) else dim for axis, dim in enumerate(dims)]
    axes, lanes = range(len(dims)), loop_lanes(frame.target, [I64])
    last = last_non_unit_axis(varying, axes)
    with Tile.point(frame, len(dims)).loops(varying, axes, last, lanes) as tile:
        selection.at(tile)


def _gather_on_threads(
    frame: Frame, dims: Sequence[Size], selection: Selection, dest: Strided
) -> None:
    """Merge the axes that can be, and share pieces of the last among the threads."""
    views = [dest, *[strided(frame, each.view) for each in selection.indices]]
    views.append(strided(frame, selection.x))
    sizes, axes = coalesced(dims, range(len(dims)), views)
    *outer, length = sizes or [1]
    dest, *indices, x = (view.along(axes or [None]) for view in views)
    pairs = zip(selection.indices, indices, strict=True)
    selection = selection._replace(
        x=x.view(), indices=[index._replace(view=view.view()) for index, view in pairs]
    )
    count, cycles = (
        product([*outer, ceil_div(length, _PIECE)]),
        times(smaller(length, _PIECE), _CYCLES_PER_ELEMENT),
    )
    parallel_for(frame, count, cycles, _gather_piece, outer, length, selection, dest)


def _gather_piece(
    frame: Frame,
    number: Size,
    outer: Sequence[Size],
    length: Size,
    selection: Selection,
    dest: Strided,
) -> None:
    """Part of one line of the space. A plain loop beats the processor's own gathers."""
    *position, piece = unravel(number, [*outer, ceil_div(length, _PIECE)])
    start, axis = times(piece, _PIECE), len(outer)
    point = replace(Tile.point(frame, axis + 1), origin=(*position, start))
    count = extent(length, start, _PIECE)
    if selection.is_fixed_along(axis):
        source = strided(frame, selection.at(point)[0])
        to, row = (view.at(point.origin).along([axis]) for view in (dest, source))
        _move(frame, to, row, count)
        return
    with frame.code.for_range(start, plus(start, count)) as last:
        tile = replace(point, origin=(*position, last))
        tile.write(dest.view(), tile.read(*selection.at(tile)))


def _move(frame: Frame, dest: Strided, source: Strided, length: Size, adds: bool = False) -> None:
    """Copy or add one row. Unless both are in one piece, scalars beat gathers and scatters."""
    is_packed = is_number(dest.strides[0], 1) and is_number(source.strides[0], 1)

    def move(tile: Tile) -> None:
        value = tile.read(source.view())
        tile.write(dest.view(), add(tile.read(dest.view()), value) if adds else value)

    if is_packed:
        # Only the tail has a mask: without AVX-512, masked moves are several times slower.
        lanes = loop_lanes(frame.target, [dest.dtype])
        end = length // lanes * lanes
        if not is_number(end, 0):
            with (
                Tile.point(frame, 1).loops([lanes], [0], 0, lanes) as tile,  # One whole vector.
                frame.code.for_range(0, end, lanes) as start,
            ):
                move(replace(tile, origin=(start,)))
            frame.spend_fuel(end)
        if not is_number(rest := length - end, 0):
            visit(
                frame, [rest], lanes, lambda t: move(replace(t, origin=(plus(end, t.origin[0]),)))
            )
        return
    if not isinstance(length, int):
        visit(frame, [length], 1, move)
        return
    point, unrolled = Tile.point(frame, 1), length - length % _UNROLL
    with frame.code.for_range(0, unrolled, _UNROLL) as start:
        for step in range(_UNROLL):
            move(replace(point, origin=(start + step,)))
    for position in range(unrolled, length):
        move(replace(point, origin=(position,)))


def _scatter(
    frame: Frame, node: Node, x: NativeArray, updates: NativeArray, *selectors: NativeArray
) -> NativeArray:
    """Update `x` in place, or a copy if it is shared. It goes by blends, rows or elements."""
    type, adds = node.outputs[0].type, node.attrs["add"]
    if isinstance(x, Registers):
        space, selection = select(frame, node, x, selectors)
        if blending.suits(space, selection) and in_registers(node.inputs[1].type):
            return blending.scatter(frame, space, selection, updates, adds)
        dest = frame.workspace(type, x.dims)
        store(dest.data, x.value)
    else:
        dest = writable(frame, x, type, lambda: select(frame, node, x, selectors))
    space, selection = select(frame, node, dest, selectors)
    dims = broadcast_dims(frame, [space, updates.dims])
    for a, b in zip(space, dims, strict=True):
        frame.same_size(a, b, "indexing: sizes {} and {} differ")

    def update(tile: Tile) -> None:
        view, mask = selection.at(tile)
        value = tile.read(broadcast(updates, len(dims)))
        tile.write(view, add(tile.read(view, mask), value) if adds else value, mask)

    # Lanes that add to one element would lose updates. They cannot, along an axis of `x` itself.
    may_collide = [a for a in range(len(dims)) if a not in node.attrs["axes"]] if adds else []
    if not in_registers(node.inputs[1].type) and (axis := _row_axis(space, selection)) is not None:

        def move(row: Strided, new: Strided) -> None:
            call(frame, _move, row, new, dims[axis], adds)

        _each_row(frame, space, selection, axis, broadcast(updates, len(dims)), move)
    elif in_registers(node.inputs[1].type) and last_non_unit_axis(dims, may_collide) is None:
        update(Tile.covering(frame, [dim or 0 for dim in node.inputs[1].type.shape]))
    else:
        last = last_non_unit_axis(dims, range(len(dims)))
        is_scattered = last is not None and not selection.is_fixed_along(last)
        is_scalar = last in may_collide or (is_scattered and selection.mask is None)
        visit(frame, dims, 1 if is_scalar else loop_lanes(frame.target, [I64]), update)
    return dest if dest.is_own else frame.coerce(dest, type)


def _new_stack(frame: Frame, node: Node, *operands: NativeArray) -> NativeArray:
    return frame.borrowed((0, *sizes_of(node, operands)), node.attrs["dtype"], frame.code.null)


def _reserve(frame: Frame, node: Node, words: Memory, needed: NativeArray) -> NativeArray:
    """Grow a stack until it has the rows that every member needs."""
    code, (capacity, *members) = frame.code, words.dims
    state = [code.local(code.word(part)) for part in (words.data, words.block, capacity)]

    def grow(tile: Tile) -> None:
        with code.loop() as continue_if:
            data, block, capacity = (local.get() for local in state)
            continue_if((tile.read(whole(needed)) > capacity).any())
            row = (code.word(product(members)) * words.dtype.itemsize).intrinsic("smax", 1)
            if "limit" in node.attrs:
                is_over = tile.read(whole(needed)) > code.word(node.attrs["limit"]) // row
                frame.raise_if(is_over, MemoryError(stacks.OVER_LIMIT))
            rows = 2 * capacity + _STACK_GROWTH
            roomy = (rows * row > _LARGE_STACK).select(code.word(_ROOMY_STACK) // row, 0)
            grown = frame.allocate((rows.intrinsic("smax", roomy), *members), words.dtype)
            frame.copy(grown.data, data, product((capacity, *members)), words.dtype)
            frame.release(words._replace(block=block))
            for local, part in zip(state, (grown.data, grown.block, grown.dims[0]), strict=True):
                local.set(part)

    if isinstance(needed, Registers):
        with code.when((needed.value > capacity).any(), unlikely=True):
            grow(Tile.covering(frame, needed.dims))
    else:
        visit(frame, needed.dims, loop_lanes(frame.target, [I64]), grow)
    data, block, capacity = (local.get() for local in state)
    return Memory((capacity, *members), words.dtype, data, block)


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {
    gather_p: _gather,
    check_indices_p: _only_check,
    rough_order_p: lower_rough_order,
    scatter_p: _scatter,
    stacks.new_stack_p: _new_stack,
    stacks.reserve_p: _reserve,
}
CONSUMERS = {scatter_p, stacks.reserve_p}
