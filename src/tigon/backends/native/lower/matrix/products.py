"""Finds the rows, columns and depth of a product, and hands its tasks to the threads."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.arrays import (
    Size,
    at_least_one,
    is_number,
    pieces,
    presumed,
    product,
    smaller,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, coalesced, nest
from tigon.backends.native.emit.tiles import Tile
from tigon.backends.native.lower.matrix.blocking import Blocking, Shape, choose_blocking
from tigon.backends.native.lower.matrix.epilogues import Finish, Store
from tigon.backends.native.lower.matrix.microkernel import vector_lanes
from tigon.backends.native.lower.matrix.tasks import Job, as_matrix, run_task
from tigon.backends.native.toolchain.ir_builder import F32, F64

_MIN_PRODUCTS = 512  # Fewer are not worth a call.
_MIN_PACKED_ROWS = 3
_TASKS_PER_THREAD = 4


def _arranged(
    dims: Sequence[Size], kept: int, a: Strided, b: Strided, others: Sequence[Strided]
) -> tuple[Shape, Strided, Strided, list[Strided]] | None:
    """The product with its axes merged and sorted, and with the columns in `b`."""
    sizes, axes = coalesced(dims, range(kept), [a, b, *others])
    depth, depth_axes = coalesced(dims, range(kept, len(dims)), [a, b])
    if not axes:
        return None
    size, column = dict(zip(axes, sizes, strict=True)), axes.pop()
    if not is_number(a.strides[column], 0):
        a, b = b, a
    if not is_number(a.strides[column], 0):
        return None
    rows = [axis for axis in axes if is_number(b.strides[axis], 0)]
    stack = [axis for axis in axes if axis not in rows]
    row = max(rows[::-1], key=lambda axis: min(presumed(size[axis]), 24), default=None)
    outer = [axis for axis in rows if axis != row]
    height = 1 if row is None else size[row]
    shape = Shape([size[n] for n in stack], [size[n] for n in outer], height, size[column], depth)
    order = [*stack, *outer, row, column]
    a, b = (view.along([*order, *depth_axes]) for view in (a, b))
    return shape, a, b, [view.along(order) for view in others]


def suits_microkernel(dims: Sequence[Size], kept: int, a: Strided, b: Strided) -> bool:
    """Whether register tiles beat a plain loop. The first `kept` axes are those of the result."""
    if a.dtype not in (F32, F64) or math.prod(map(presumed, dims)) < _MIN_PRODUCTS:
        return False
    if (arranged := _arranged(dims, kept, a, b, [])) is None:
        return False
    shape, _, b, _ = arranged
    rows = math.prod(map(presumed, [*shape.outer_rows, shape.rows]))
    return is_number(b.strides[len(shape.kept) - 1], 1) or rows >= _MIN_PACKED_ROWS


def multiply_matrices(
    frame: Frame, dims: Sequence[Size], a: Strided, b: Strided, end: Store | Finish
) -> None:
    """Compute a product that `suits_microkernel`."""
    arranged = _arranged(dims, len(end.views[0].strides), a, b, end.views)
    assert arranged is not None
    shape, a, b, views = arranged
    end = end._replace(target=views[0]) if isinstance(end, Store) else end._replace(views=views)
    blocking = choose_blocking(shape, a, b, end.cycles)
    if blocking.splits == 1:
        _share_tasks(frame, shape, blocking, a, b, end, 0)
        return
    sums = frame.allocate([blocking.splits, *shape.kept], a.dtype)
    gap, *strides = strides_of(sums.dims)
    first = Strided(sums.data, a.dtype, strides)
    _share_tasks(frame, shape, blocking, a, b, Store(first), gap)
    outlining.call(frame, _add_up, shape, blocking.splits, first, gap, end)
    frame.release(sums)


def _share_tasks(
    frame: Frame,
    shape: Shape,
    blocking: Blocking,
    a: Strided,
    b: Strided,
    end: Store | Finish,
    gap: Size,
) -> None:
    vectors = pieces(smaller(shape.columns, blocking.columns), vector_lanes(a.dtype))
    row_cycles = times(vectors, pieces(product(shape.depth), 2 * blocking.splits) + end.cycles)
    bands: Size = blocking.bands
    if blocking.bands > 1 and presumed(row_cycles) * blocking.band > outlining.CHUNK_CYCLES:
        wanted = _TASKS_PER_THREAD * outlining.threads(frame)
        fewer = times(product(blocking.tasks(shape, bands)), bands)
        bands = at_least_one(smaller(pieces(fewer, wanted), bands))
    rows = smaller(product([*shape.outer_rows, shape.rows]), times(bands, blocking.band))
    count, cycles = product(blocking.tasks(shape, bands)), times(rows, row_cycles)
    outlining.share(frame, count, cycles, run_task, Job(shape, blocking, bands, a, b, end, gap))


def _add_up(
    frame: Frame, shape: Shape, splits: int, sums: Strided, gap: int, end: Store | Finish
) -> None:
    """Combine the partial sums in order, and hand them on."""
    code, (*outer, rows, columns) = frame.code, shape.kept
    with nest(code, outer) as origin:
        first, lanes = sums.at(origin), 2 * vector_lanes(sums.dtype)
        views = [as_matrix(view.at(origin)) for view in end.views]
        with Tile.point(frame, 2).loops([rows, columns], (0, 1), 1, lanes) as tile:
            terms = [as_matrix(first.moved(split * gap)) for split in range(splits)]
            terms += views if isinstance(end, Store) and end.adds else []
            total = functools.reduce(operator.add, [tile.read(term.view()) for term in terms])
            tile.write((views[0] if isinstance(end, Store) else terms[0]).view(), total)
        if isinstance(end, Finish):
            end.body(frame, (rows, columns), 1, [terms[0], *views], *end.args)
