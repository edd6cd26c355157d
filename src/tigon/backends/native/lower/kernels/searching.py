"""Binary search. Every lane takes the same number of steps, so there is no branch to mispredict."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Size,
    ceil_div,
    extent,
    in_registers,
    plus,
    product,
    smaller,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.outlining import parallel_for
from tigon.backends.native.emit.tiles import Tile, View, first_lanes, loop_lanes, pointwise, whole
from tigon.backends.native.toolchain.ir_builder import F64, I64, Type, Val
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.array.sorting import searchsorted_p

_PIECE, _MAX_MISSES = 4096, 32
_CYCLES_PER_VALUE = 10


def sorts_before(a: Val, b: Val) -> Val:
    """NaN comes last."""
    return (a < b) | (b.ne(b) & a.eq(a)) if a.dtype.kind == "f" else a < b


def _is_past(side: str, entry: Val, value: Val) -> Val:
    return sorts_before(entry, value) if side == "left" else ~sorts_before(value, entry)


def _bisect(side: str, entry: Callable[[Val], Val], length: Size, value: Val) -> Val:
    code = value.code
    low = code.local(code.constant(0, Type(I64, value.lanes)))
    candidates = code.local(code.word(plus(length, 1)))
    with code.loop() as continue_if:
        continue_if(candidates.get() > 1)
        half = candidates.get() >> 1
        middle = low.get() + half
        low.set(_is_past(side, entry(middle - 1), value).select(middle, low.get()))
        candidates.set(candidates.get() - half)
    return low.get()


def _search_piece(
    frame: Frame, piece: Size, side: str, table: Memory, values: Val, count: Size, places: Val
) -> None:
    """Guess each place as if the table were evenly spaced, as a histogram's or a grid's is.

    After a few wrong guesses, the rest of the piece is bisected.
    """
    code, (length,), type = frame.code, table.dims, Type(table.dtype)
    start = code.word(times(piece, _PIECE))
    stop, last = start + extent(count, start, _PIECE), code.word(length - 1)
    position, misses = code.local(start), code.local(code.word(0))

    def entry(index: Val) -> Val:
        return load(table.data, type._replace(lanes=index.lanes), index)

    with code.when(last > 0):
        origin = entry(code.word(0)).to(F64)
        density = last.to(F64) / (entry(last).to(F64) - origin)
        with code.loop() as continue_if:
            continue_if((position.get() < stop) & (misses.get() < _MAX_MISSES))
            value = load(values, type, position.get())
            steps = (value.to(F64) - origin) * density
            below = (steps > 0).select(steps, 0)  # This drops a NaN too.
            below = (below < (last - 1).to(F64)).select(below, (last - 1).to(F64)).to(I64)
            passes = [_is_past(side, entry(below + n), value) for n in (0, 1)]
            place = code.local(below + passes[0].to(I64) + passes[1].to(I64))
            with code.when(~(passes[0] | below.eq(0)) | (passes[1] & (below + 1 < last))):
                place.set(_bisect(side, entry, length, value))
                misses.set(misses.get() + 1)
            store(places, place.get(), position.get())
            position.set(position.get() + 1)
    lanes = loop_lanes(frame.target, [I64])
    with code.for_range(position.get(), stop, lanes) as first:
        mask = first_lanes(stop - first, lanes)
        some = load(values, type._replace(lanes=lanes), first, mask)
        store(places, _bisect(side, entry, length, some), first, mask)


def _search(frame: Frame, node: Node, table: NativeArray, values: NativeArray) -> Any:
    """The table's axes after its first are those of enclosing batches, and end `values` too."""
    if table.dtype.kind == "c":
        return NotImplemented
    (length, *members), (step, *strides) = table.dims, strides_of(table.dims)
    side, type = node.attrs["side"], node.outputs[0].type
    if not members and not in_registers(type):
        places, count = frame.allocate(values.dims, I64), product(values.dims)
        entries = frame.borrowed(table.dims, table.dtype, frame.address(table))
        args = side, entries, frame.address(values), count, places.data
        cycles = times(smaller(count, _PIECE), _CYCLES_PER_VALUE)
        parallel_for(frame, ceil_div(count, _PIECE), cycles, _search_piece, *args)
        return frame.coerce(places, type)
    shared = len(values.dims) - len(members)
    for own, size in zip(members, values.dims[shared:], strict=True):
        frame.same_size(own, size, "searchsorted: sizes {} and {} differ")

    def place(tile: Tile) -> Val:
        def entry(index: Val) -> Val:
            return tile.read(View(table, [*[0] * shared, *strides], times(index, step)))

        return _bisect(side, entry, length, tile.read(whole(values)).splat(tile.lanes))

    return pointwise(frame, type, values.dims, place)


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {searchsorted_p: _search}
