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
    ceil_div,
    estimated,
    is_number,
    product,
    smaller,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, coalesced, nest
from tigon.backends.native.emit.tiles import Tile
from tigon.backends.native.lower.matrix.blocking import Blocking, ProductShape, choose_blocking
from tigon.backends.native.lower.matrix.epilogues import Epilogue, PlainOutput
from tigon.backends.native.lower.matrix.microkernel import FMAS_PER_CYCLE
from tigon.backends.native.lower.matrix.symmetry import is_worth_halving, mirror
from tigon.backends.native.lower.matrix.tasks import ProductPlan, as_matrix, run_task
from tigon.backends.native.toolchain.ir_builder import F32, F64

_MIN_PRODUCTS = 512  # Fewer are not worth a call.
_MIN_PACKED_ROWS = 3
_TASKS_PER_THREAD = 4
_ENOUGH_ROWS = 24  # Of the axes that are this long, the last gives the tiles their rows.


def _arranged(
    dims: Sequence[Size], kept: int, a: Strided, b: Strided, others: Sequence[Strided]
) -> tuple[ProductShape, Strided, Strided, list[Strided]] | None:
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
    row = max(rows[::-1], key=lambda axis: min(estimated(size[axis]), _ENOUGH_ROWS), default=None)
    outer = [axis for axis in rows if axis != row]
    height = 1 if row is None else size[row]
    shape = ProductShape(
        [size[n] for n in stack], [size[n] for n in outer], height, size[column], depth
    )
    order = [*stack, *outer, row, column]
    a, b = (view.along([*order, *depth_axes]) for view in (a, b))
    return shape, a, b, [view.along(order) for view in others]


def suits_microkernel(dims: Sequence[Size], kept: int, a: Strided, b: Strided) -> bool:
    """Whether register tiles beat a plain loop. The first `kept` axes are those of the result."""
    if a.dtype not in (F32, F64) or math.prod(map(estimated, dims)) < _MIN_PRODUCTS:
        return False
    if (arranged := _arranged(dims, kept, a, b, [])) is None:
        return False
    shape, _, b, _ = arranged
    rows = math.prod(map(estimated, [*shape.outer_rows, shape.rows]))
    return is_number(b.strides[len(shape.kept) - 1], 1) or rows >= _MIN_PACKED_ROWS


def multiply_matrices(
    frame: Frame, dims: Sequence[Size], a: Strided, b: Strided, output: PlainOutput | Epilogue
) -> None:
    """Compute a product that `suits_microkernel`."""
    arranged = _arranged(dims, len(output.views[0].strides), a, b, output.views)
    assert arranged is not None
    shape, a, b, views = arranged
    if isinstance(output, PlainOutput):
        output = output._replace(dest=views[0])
    else:
        output = output._replace(views=views)
    blocking = choose_blocking(frame.target, shape, a, b, output.cycles)
    blocking = blocking._replace(is_upper=is_worth_halving(shape, blocking, a, b))
    is_plain = isinstance(output, PlainOutput) and not output.adds
    if blocking.splits == 1 and (is_plain or not blocking.is_upper):
        _run_tasks(frame, shape, blocking, a, b, output, 0)
        return
    sums = frame.allocate([blocking.splits, *shape.kept], a.dtype)
    gap, *strides = strides_of(sums.dims)
    first = Strided(sums.data, a.dtype, strides)
    _run_tasks(frame, shape, blocking, a, b, PlainOutput(first), gap)
    outlining.call(frame, _add_up, shape, blocking.splits, first, gap, output)
    frame.release(sums)


def _run_tasks(
    frame: Frame,
    shape: ProductShape,
    blocking: Blocking,
    a: Strided,
    b: Strided,
    output: PlainOutput | Epilogue,
    gap: Size,
) -> None:
    """Hand the tasks to the threads. With many threads, each task takes fewer bands."""
    vectors = ceil_div(smaller(shape.columns, blocking.columns), frame.target.lanes(a.dtype))
    row_cycles = times(
        vectors, ceil_div(product(shape.depth), FMAS_PER_CYCLE * blocking.splits) + output.cycles
    )
    bands: Size = blocking.bands
    if blocking.bands > 1 and estimated(row_cycles) * blocking.band > outlining.CHUNK_CYCLES:
        wanted = _TASKS_PER_THREAD * outlining.thread_count(frame)
        all_bands = times(product(blocking.tasks(shape, bands)), bands)
        bands = at_least_one(smaller(ceil_div(all_bands, wanted), bands))
    rows = smaller(product([*shape.outer_rows, shape.rows]), times(bands, blocking.band))
    count, cycles = product(blocking.tasks(shape, bands)), times(rows, row_cycles)
    outlining.parallel_for(
        frame, count, cycles, run_task, ProductPlan(shape, blocking, bands, a, b, output, gap)
    )
    if blocking.is_upper:
        mirror(frame, shape.rows, output.views[0])


def _add_up(
    frame: Frame,
    shape: ProductShape,
    splits: int,
    sums: Strided,
    gap: Size,
    output: PlainOutput | Epilogue,
) -> None:
    """Combine the partial sums in order, and hand them on."""
    code, (*outer, rows, columns) = frame.code, shape.kept
    with nest(code, outer) as origin:
        first, lanes = sums.at(origin), 2 * frame.target.lanes(sums.dtype)
        views = [as_matrix(view.at(origin)) for view in output.views]
        with Tile.point(frame, 2).loops([rows, columns], (0, 1), 1, lanes) as tile:
            terms = [as_matrix(first.moved(times(split, gap))) for split in range(splits)]
            terms += views if isinstance(output, PlainOutput) and output.adds else []
            total = functools.reduce(operator.add, [tile.read(term.view()) for term in terms])
            tile.write((views[0] if isinstance(output, PlainOutput) else terms[0]).view(), total)
        if isinstance(output, Epilogue):
            output.body(frame, (rows, columns), 1, [terms[0], *views], *output.args)
