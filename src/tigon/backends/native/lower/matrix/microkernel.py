"""The innermost kernel: a few rows and vectors of the result, summed in registers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tigon.backends.native.emit.access import load, prefetch, store
from tigon.backends.native.emit.arrays import Size, ceil_div, offset_of, plus, smaller, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, nest
from tigon.backends.native.emit.tiles import first_lanes
from tigon.backends.native.toolchain.ir_builder import BOOL, DType, Type, Val
from tigon.backends.native.toolchain.target import Target

FMAS_PER_CYCLE = 2
_IN_FLIGHT = 10  # Independent sums that hide a latency of four cycles, with some to spare.
_LOAD_PENALTY = 1 / 8  # Breaks ties in favour of the tile that loads less.
_MAX_VECTORS = 8
_MAX_ROWS = 12


def tile_shape(target: Target, rows: int, columns: int, dtype: DType) -> tuple[int, int]:
    """The rows and columns of the tile that covers a matrix of this size soonest."""
    lanes = target.lanes(dtype)
    vectors = ceil_div(columns, lanes)

    def fits(height: int, width: int) -> bool:
        # The operands need registers too: a row of the right one, and an element of the left.
        operands = (width if height > 1 else 1) + 1
        is_regular = width.bit_count() == 1 or width == vectors
        return is_regular and height * width + operands <= target.vector_registers

    def step_cost(height: int, width: int) -> float:
        """Of one step of depth, which multiply-adds, loads or latency may bound."""
        loads = height + width
        return max(height * width, loads, _IN_FLIGHT) + loads * _LOAD_PENALTY

    def cost(shape: tuple[int, int]) -> float:
        return sum(
            across * down * step_cost(height, width)
            for height, down in _cover_evenly(rows, shape[0])
            for width, across in _cover(vectors, shape[1])
        )

    heights = range(1, min(rows, _MAX_ROWS) + 1)
    widths = range(1, min(vectors, _MAX_VECTORS) + 1)
    shapes = [shape for shape in itertools.product(heights, widths) if fits(*shape)]
    height, width = min(shapes, key=cost)
    return height, width * lanes


def _cover(size: int, piece: int) -> list[tuple[int, int]]:
    """Lengths, and how many of each: 14 by 6 is 6 + 6 + 2."""
    return [(piece, size // piece), (size % piece, int(size % piece > 0))]


def _cover_evenly(size: int, piece: int) -> list[tuple[int, int]]:
    """Lengths, and how many of each: 14 by 6 is 5 + 5 + 4."""
    count = ceil_div(size, piece)
    return [(size // count + 1, size % count), (size // count, count - size % count)]


def multiply_tile(
    frame: Frame,
    shape: tuple[int, int],
    active: tuple[Size, Size],
    depth: Sequence[Size],
    a: Strided,
    b: Strided,
    c: Strided,
    adds: Val,
    ahead: Strided | None,
) -> None:
    """Set `c` to `a @ b`, or add that if `adds`. Only the `active` rows and columns are touched.

    The axes of `a` are its rows and the depth; of `b`, the depth; of `c`, its rows. Columns are
    consecutive. `ahead` has the depth too, and is fetched on the way for later use.
    """
    code, lanes = frame.code, frame.target.lanes(a.dtype)
    height, width = (
        n if isinstance(n, int) else most for n, most in zip(active, shape, strict=True)
    )
    # A row past the end repeats the last one, which is cheaper than skipping it.
    rows = [smaller(row, active[0] - 1) if row else 0 for row in range(height)]
    vector, starts = Type(a.dtype, lanes), range(0, width, lanes)
    masks = [_mask(frame, active[1] - start, lanes) for start in starts]
    totals = [[code.local(code.constant(0, vector)) for _ in starts] for _ in rows]
    left_rows = [a.at([row]).data for row in rows]
    if isinstance(a.strides[0], Val):  # A register for each row keeps additions out of the loop.
        left_rows = [row.opaque() for row in left_rows]
    with nest(code, depth) as position:
        left, right = offset_of(position, a.strides[1:]), offset_of(position, b.strides)
        if ahead is not None:
            prefetch(ahead.data, times(offset_of(position, ahead.strides), ahead.dtype.itemsize))
        factors = [
            load(b.data, vector, plus(right, start), mask)
            for start, mask in zip(starts, masks, strict=True)
        ]
        for left_row, row_totals in zip(left_rows, totals, strict=True):
            element = load(left_row, Type(a.dtype), left)
            for total, factor in zip(row_totals, factors, strict=True):
                total.set(factor.intrinsic("fmuladd", element, total.get()))
    places = [
        (total, plus(times(row, c.strides[0]), start), active[1] - start, mask)
        for row, row_totals in zip(rows, totals, strict=True)
        for total, start, mask in zip(row_totals, starts, masks, strict=True)
    ]
    with code.when(adds.ne(0)):
        for total, offset, _, mask in places:
            total.set(total.get() + load(c.data, vector, offset, mask))
    for total, offset, count, mask in places:
        if isinstance(count, int):  # Some CPUs take long over a masked store.
            store(c.data, total.get().shuffle(range(min(count, lanes))), offset)
        else:
            store(c.data, total.get(), offset, mask)


def _mask(frame: Frame, count: Size, lanes: int) -> Val | None:
    if isinstance(count, Val):
        return first_lanes(count, lanes)
    if count >= lanes:
        return None
    return frame.code.constant([lane < count for lane in range(lanes)], Type(BOOL, lanes))
