"""The loops of a product: over tasks, blocks of depth, bands of rows, and register tiles."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tigon.backends.native import outlining
from tigon.backends.native.access import prefetch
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
from tigon.backends.native.matrix.blocking import SECOND_CACHE, Blocking, Shape, choose_blocking
from tigon.backends.native.matrix.packing import pack
from tigon.backends.native.matrix.register_tiles import multiply_tile, vector_lanes
from tigon.backends.native.outlining import Parameter
from tigon.backends.native.strided import Strided, coalesced, nest, steps
from tigon.backends.native.tiles import Tile

_MIN_PRODUCTS = 512  # Fewer are not worth a call.
_MIN_PACKED_ROWS = 3
_TASKS_PER_THREAD = 4
_MAX_SHARED_ROWS = 6  # With more, run-time strides would take more registers than there are.


class Store(NamedTuple):
    """The product goes straight to a dense array, or is added to it."""

    target: Strided
    adds: bool = False

    @property
    def views(self) -> Sequence[Strided]:
        return [self.target]

    @property
    def cycles(self) -> int:
        return 2


class Finish(NamedTuple):
    """Each part of the product, while it is in the cache, goes to
    `body(frame, (rows, columns), granule, [part, *views], *args)`. The granule is a number that
    divides the columns, and the views are of the result's space."""

    body: Callable[..., None]
    views: Sequence[Strided]
    args: Sequence[Any]
    cycles: int
    """Roughly, for each vector."""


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
    outlining.share(frame, count, cycles, _task, shape, blocking, bands, a, b, end, gap)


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
    own_bands: Size,
    a: Strided,
    b: Strided,
    end: Store | Finish,
    gap: Size,
) -> None:
    code, (height, width), kept = frame.code, blocking.tile, len(shape.kept)
    split, *stack, group, column = unravel(index, blocking.tasks(shape, own_bands))
    column = times(column, blocking.columns)
    columns = extent(shape.columns, column, blocking.columns)
    blocks, bands = blocking.depth_blocks(shape), blocking.row_bands(shape)
    total = at_least_one(product(blocks))  # No depth at all still has to give zeros.
    first_block = times(split, total) // blocking.splits
    share = times(split + 1, total) // blocking.splits - first_block
    block_count = at_least_one(share)
    first_band = times(group, own_bands)
    is_large = (
        math.prod(map(presumed, shape.kept)) * a.dtype.itemsize * len(end.views) > SECOND_CACHE
    )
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
        area = smaller(shape.columns, blocking.columns) * math.prod(blocking.depth)
        following = right.moved(area) if blocking.streams_right else None
        if blocking.packs_right:
            right = _panels(frame, columns, blocking.columns, depth, blocking.depth, right, width)
        else:
            right = right._replace(strides=[width, *right.strides[1:]])
        adds = plus(block, int(isinstance(end, Store) and end.adds))

        with steps(code, extent(product(bands), first_band, own_bands)) as band:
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
            is_last = code.word(block).eq(block_count - 1)
            views = [target]
            if isinstance(end, Finish):
                views += [_matrix(view.at(origin)) for view in end.views]
            soon = views[1:] or views
            with nest(code, [pieces(rows, height), pieces(columns, width)]) as place:
                if is_large:
                    with code.when(is_last | isinstance(end, Store)):
                        _fetch_tile(code, soon, place, blocking.tile)
                ahead = following and _share_of(following, place, shape, blocking)
                _tile(
                    frame,
                    shape,
                    blocking,
                    (rows, columns),
                    place,
                    depth,
                    left,
                    right,
                    target,
                    adds,
                    ahead,
                )
            if isinstance(end, Finish):
                with code.when(is_last):
                    outlining.call(frame, end.body, (rows, columns), granule, views, *end.args)
        if not is_number(total, 1):
            frame.spend(blocking.columns * blocking.band * blocking.bands)


def _fetch_tile(
    code: Code, views: Sequence[Strided], place: Sequence[Size], tile: tuple[int, int]
) -> None:
    """Ask for what will be read or written at a tile's place, while the tile is computed."""
    rows = [view for view in views if is_number(view.strides[1], 1) and not view.bypasses_cache]
    corners = [x.at(list(map(times, place, tile))) for x in rows if not is_number(x.strides[0], 0)]
    with steps(code, tile[0]) as row:
        for corner in corners:
            for start in range(0, tile[1] * corner.dtype.itemsize, 64):
                prefetch(corner.at([row]).data, start)


def _share_of(block: Strided, place: Sequence[Size], shape: Shape, blocking: Blocking) -> Strided:
    """The part of a dense block that one tile of a band fetches, as it runs through its depth."""
    down, across = blocking.band // blocking.tile[0], blocking.columns // blocking.tile[1]
    step = -(-blocking.tile[1] // down)
    share = block.moved(
        times(plus(times(place[0], across), place[1]), step * math.prod(blocking.depth))
    )
    return share._replace(strides=[times(stride, step) for stride in strides_of(blocking.depth)])


def _tile(
    frame: Frame,
    shape: Shape,
    blocking: Blocking,
    size: tuple[Size, Size],
    place: Sequence[Size],
    depth: Sequence[Size],
    left: Strided,
    right: Strided,
    target: Strided,
    adds: Size,
    ahead: Strided | None,
) -> None:
    """The first axis of each operand leads from one panel to the next."""
    code, tile, whole = frame.code, blocking.tile, (shape.rows, shape.columns)
    corner = list(map(times, place, tile))
    a, b = left.at(place[:1]), right.at(place[1:])
    edges = [n % full if isinstance(n, int) else None for n, full in zip(whole, tile, strict=True)]
    is_edge = [
        code.word(n - start) < full for n, start, full in zip(size, corner, tile, strict=True)
    ]
    rows = shape.rows
    if isinstance(rows, int) and rows <= blocking.band and edges[0] and not blocking.packs_left:
        # A few tiles that are one row short are quicker than one that is very short.
        tall = rows - -(-rows // tile[0]) * (tile[0] - 1)
        if tall > 0:
            corner[0] = plus(times(place[0], tile[0] - 1), smaller(place[0], tall))
            edges[0], is_edge[0] = tile[0] - 1, code.word(place[0]) >= tall
            a = left.at([0, corner[0]])
    views = [*[x._replace(strides=x.strides[1:]) for x in (a, b)], target.at(corner)]
    lengths: Sequence[Any] = depth
    if len(depth) == 1 and tile[0] <= _MAX_SHARED_ROWS:
        lengths = [Parameter(depth[0])]
        for position in (2,) if is_number(views[0].strides[0], 1) else (0, 2):
            first, *others = views[position].strides
            strides: Sequence[Any] = [Parameter(first), *others]
            views[position] = views[position]._replace(strides=strides)

    def run(*real: Size) -> None:
        if len(real) == 2:
            outlining.call(
                frame, multiply_tile, tile, real, lengths, *views, Parameter(adds), ahead
            )
            return
        axis = len(real)
        full, length, edge = tile[axis], whole[axis], edges[axis]
        if isinstance(length, int) and (length < full or not edge):
            run(*real, min(length, full))
        else:
            sizes = full, edge or size[axis] - corner[axis]
            code.switch(is_edge[axis], [partial(run, *real, n) for n in sizes])

    run()
