"""The loops of a product: over tasks, blocks of depth, bands of rows, and register tiles."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tigon.backends.native import outlining
from tigon.backends.native.arrays import (
    Size,
    at_least_one,
    extent,
    is_number,
    pieces,
    plus,
    presumed,
    product,
    smaller,
    strides_of,
    times,
    unravel,
)
from tigon.backends.native.frame import Frame
from tigon.backends.native.llvm import F32, F64, Code, Val
from tigon.backends.native.matrix.blocking import Blocking, Shape, choose_blocking
from tigon.backends.native.matrix.packing import pack
from tigon.backends.native.matrix.register_tiles import multiply_tile, vector_lanes
from tigon.backends.native.strided import Strided, coalesced, nest, steps
from tigon.backends.native.tiles import Tile

_MIN_PRODUCTS = 512  # Fewer are not worth a call.
_MIN_PACKED_ROWS = 3


class Store(NamedTuple):
    """The product goes straight to a dense array, or is added to it."""

    target: Strided
    adds: bool = False

    @property
    def views(self) -> Sequence[Strided]:
        return [self.target]


class Finish(NamedTuple):
    """Each part of the product, while it is in the cache, goes to
    `body(frame, (rows, columns), granule, [part, *views], *args)`. The granule is a number that
    divides the columns, and the views are of the result's space."""

    body: Callable[..., None]
    views: Sequence[Strided]
    args: Sequence[Any]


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


def suits(dims: Sequence[Size], kept: int, a: Strided, b: Strided) -> bool:
    """Whether register tiles beat a plain loop. The first `kept` axes are those of the result."""
    if a.dtype not in (F32, F64) or math.prod(map(presumed, dims)) < _MIN_PRODUCTS:
        return False
    if (arranged := _arranged(dims, kept, a, b, [])) is None:
        return False
    shape, _, b, _ = arranged
    rows = math.prod(map(presumed, [*shape.outer_rows, shape.rows]))
    return is_number(b.strides[len(shape.kept) - 1], 1) or rows >= _MIN_PACKED_ROWS


def multiply(
    frame: Frame, dims: Sequence[Size], a: Strided, b: Strided, end: Store | Finish
) -> None:
    """Compute a product that `suits`."""
    arranged = _arranged(dims, len(end.views[0].strides), a, b, end.views)
    assert arranged is not None
    shape, a, b, views = arranged
    end = end._replace(target=views[0]) if isinstance(end, Store) else end._replace(views=views)
    blocking = choose_blocking(shape, a, b)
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
    rows = smaller(product([*shape.outer_rows, shape.rows]), blocking.bands * blocking.band)
    vectors = pieces(smaller(shape.columns, blocking.columns), vector_lanes(a.dtype))
    cycles = times(times(rows, vectors), pieces(product(shape.depth), 2 * blocking.splits) + 2)
    count = product(blocking.tasks(shape))
    outlining.share(frame, count, cycles, _task, shape, blocking, a, b, end, gap)


def _add_up(
    frame: Frame, shape: Shape, splits: int, sums: Strided, gap: int, end: Store | Finish
) -> None:
    """Combine the partial sums in order, and hand them on."""
    code, (*outer, rows, columns) = frame.code, shape.kept
    with nest(code, outer) as origin:
        first, lanes = sums.at(origin), 2 * vector_lanes(sums.dtype)
        views = [_matrix(view.at(origin)) for view in end.views]
        with Tile.point(frame, 2).loops([rows, columns], (0, 1), 1, lanes) as tile:
            terms = [_matrix(first.moved(split * gap)) for split in range(splits)]
            terms += views if isinstance(end, Store) and end.adds else []
            total = functools.reduce(operator.add, [tile.read(term.view()) for term in terms])
            tile.write((views[0] if isinstance(end, Store) else terms[0]).view(), total)
        if isinstance(end, Finish):
            end.body(frame, (rows, columns), 1, [terms[0], *views], *end.args)


def _matrix(view: Strided) -> Strided:
    return view._replace(strides=view.strides[-2:])


def _buffer(code: Code, like: Strided, dims: Sequence[int]) -> Strided:
    data = code.scratch(math.prod(dims) * like.dtype.itemsize, align=64)
    return Strided(data, like.dtype, strides_of(dims))


def _panels(
    frame: Frame,
    count: Size,
    most: int,
    depth: Sequence[Size],
    block: Sequence[int],
    source: Strided,
    width: int,
) -> Strided:
    """Pack up to `most` rows or columns. The axes of the result are the panel, then the depth."""
    panels = _buffer(frame.code, source, [most // width, *block, width])
    panels = panels._replace(strides=panels.strides[:-1])
    outlining.call(frame, pack, count, depth, source, width, panels)
    return panels


def _task(
    frame: Frame,
    index: Size,
    shape: Shape,
    blocking: Blocking,
    a: Strided,
    b: Strided,
    end: Store | Finish,
    gap: Size,
) -> None:
    code, (height, width), kept = frame.code, blocking.tile, len(shape.kept)
    split, *stack, group, column = unravel(index, blocking.tasks(shape))
    column = times(column, blocking.columns)
    columns = extent(shape.columns, column, blocking.columns)
    blocks, bands = blocking.depth_blocks(shape), blocking.row_bands(shape)
    total = at_least_one(product(blocks))  # No depth at all still has to give zeros.
    first_block = times(split, total) // blocking.splits
    share = times(split + 1, total) // blocking.splits - first_block
    block_count = at_least_one(share)
    first_band = times(group, blocking.bands)
    depth_axes = range(kept, kept + len(blocks))
    if isinstance(end, Finish):
        granule = math.gcd(shape.columns, blocking.columns) if isinstance(shape.columns, int) else 1
        held = 1 if is_number(total, 1) else blocking.bands
        parts = _buffer(code, a, [held, blocking.band, blocking.columns])

    with steps(code, block_count) as block:
        starts = list(map(times, unravel(plus(first_block, block), blocks), blocking.depth))
        depth = list(map(extent, shape.depth, starts, blocking.depth))
        if blocking.splits > 1 and isinstance(total, Val):  # There may be too few to go round.
            depth[0] = code.word(share).eq(0).select(code.word(0), depth[0])
        corner = [*stack, *[0] * len(bands), column, *starts]
        right = b.at(corner).along([kept - 1, *depth_axes])
        if blocking.packs_right:
            right = _panels(frame, columns, blocking.columns, depth, blocking.depth, right, width)
        else:
            right = right._replace(strides=[width, *right.strides[1:]])
        adds = code.word(block) > (-1 if isinstance(end, Store) and end.adds else 0)

        with steps(code, extent(product(bands), first_band, blocking.bands)) as band:
            *outer, row = unravel(plus(first_band, band), bands)
            row = times(row, blocking.band)
            rows, origin = extent(shape.rows, row, blocking.band), [*stack, *outer, row, column]
            left = a.at([*origin, *starts]).along([kept - 2, *depth_axes])
            if blocking.packs_left:
                left = _panels(frame, rows, blocking.band, depth, blocking.depth, left, height)
                left = left._replace(strides=[left.strides[0], 1, *left.strides[1:]])
            else:
                left = left._replace(strides=[times(left.strides[0], height), *left.strides])
            if isinstance(end, Store):
                target = _matrix(end.target.moved(times(split, gap)).at(origin))
            else:
                target = _matrix(parts.at([band if held > 1 else 0]))
            _band(frame, shape, blocking, (rows, columns), depth, left, right, target, adds)
            if isinstance(end, Finish):
                with code.when(code.word(block).eq(block_count - 1)):
                    views = [target, *[_matrix(view.at(origin)) for view in end.views]]
                    outlining.call(frame, end.body, (rows, columns), granule, views, *end.args)
        if not is_number(total, 1):
            frame.spend(blocking.columns * blocking.band * blocking.bands)


def _band(
    frame: Frame,
    shape: Shape,
    blocking: Blocking,
    size: tuple[Size, Size],
    depth: Sequence[Size],
    left: Strided,
    right: Strided,
    target: Strided,
    adds: Val,
) -> None:
    """The first axis of each operand leads from one panel to the next."""
    code, tile, whole = frame.code, blocking.tile, (shape.rows, shape.columns)
    with nest(code, list(map(pieces, size, tile))) as (down, across):
        corner = times(down, tile[0]), times(across, tile[1])
        a, b = left.at([down]), right.at([across])
        views = [x._replace(strides=x.strides[1:]) for x in (a, b)]

        def run(*real: Size) -> None:
            if len(real) == 2:
                outlining.call(
                    frame, multiply_tile, tile, real, depth, *views, target.at(corner), adds
                )
                return
            axis = len(real)
            full, length, rest = tile[axis], whole[axis], size[axis] - corner[axis]
            if isinstance(length, int) and (length < full or length % full == 0):
                run(*real, min(length, full))
            else:
                edge = length % full if isinstance(length, int) else rest
                code.switch(code.word(rest) < full, [partial(run, *real, n) for n in (full, edge)])

        run()
