"""Covers a band of rows with register tiles, and fetches on the way what is needed next."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.access import prefetch
from tigon.backends.native.emit.arrays import (
    Size,
    ceil_div,
    is_number,
    plus,
    smaller,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.outlining import RunTimeScalar
from tigon.backends.native.emit.strided import Strided, nest, steps
from tigon.backends.native.lower.matrix.blocking import Blocking, ProductShape
from tigon.backends.native.lower.matrix.microkernel import multiply_tile
from tigon.backends.native.toolchain.ir_builder import Code, Val
from tigon.backends.native.toolchain.target import CACHE_LINE

_MAX_SHARED_ROWS = 6  # With more, run-time strides would take more registers than there are.


class Band(NamedTuple):
    """The first axis of each operand leads from one of its panels to the next."""

    size: tuple[Size, Size]
    depth: Sequence[Size]
    left: Strided
    right: Strided
    dest: Strided
    adds: Size
    """Not zero if the destination holds a sum already."""


class _Side(NamedTuple):
    """Where a tile starts along one axis, and its length there, unless it is at the edge."""

    start: Size
    length: int
    edge: tuple[Val, Size] | None = None
    """Whether it is, and its length then."""


def multiply_band(
    frame: Frame,
    shape: ProductShape,
    blocking: Blocking,
    band: Band,
    following: Strided | None,
    prefetched: Sequence[Strided],
    prefetches_now: Val,
) -> None:
    """Call the microkernel on each tile of a band.

    On the way it prefetches the `following` block of the right operand and, if `prefetches_now`,
    each tile's part of the `prefetched` views of the result.
    """
    code, (height, width) = frame.code, blocking.tile
    with nest(code, list(map(ceil_div, band.size, blocking.tile))) as (down, across):
        rows = _even_rows(code, down, shape, blocking)
        left = band.left.at([down] if rows is None else [0, rows.start])
        rows = rows or _side(code, down, height, band.size[0], shape.rows)
        columns = _side(code, across, width, band.size[1], shape.columns)
        corner = rows.start, columns.start
        if prefetched:
            with code.when(prefetches_now), steps(code, height) as row:
                for view in prefetched:
                    for start in range(0, width * view.dtype.itemsize, CACHE_LINE):
                        prefetch(view.at(corner).at([row]).data, start)
        a, b = (x._replace(strides=x.strides[1:]) for x in (left, band.right.at([across])))
        c, depth = band.dest.at(corner), list[Any](band.depth)
        if len(depth) == 1 and height <= _MAX_SHARED_ROWS:
            depth, c = [RunTimeScalar(depth[0])], _with_any_rows(c)
            a = a if is_number(a.strides[0], 1) else _with_any_rows(a)
        ahead = None if following is None else _prefetch_share(following, down, across, blocking)

        def tile(*active: Size) -> None:
            adds = RunTimeScalar(band.adds)
            outlining.call(frame, multiply_tile, blocking.tile, active, depth, a, b, c, adds, ahead)

        _with_length(code, rows, lambda count: _with_length(code, columns, partial(tile, count)))


def _side(code: Code, number: Size, length: int, size: Size, whole: Size) -> _Side:
    """For a block of some size, in a product whose axis is `whole` long."""
    start = times(number, length)
    if isinstance(whole, int) and (whole < length or whole % length == 0):
        return _Side(start, min(whole, length))
    rest = size - start
    edge = whole % length if isinstance(whole, int) else rest
    return _Side(start, length, (code.word(rest) < length, edge))


def _even_rows(code: Code, number: Size, shape: ProductShape, blocking: Blocking) -> _Side | None:
    """In a short product, a few tiles that lack a row are quicker than one that lacks many."""
    rows, height = shape.rows, blocking.tile[0]
    if not isinstance(rows, int) or rows > blocking.band or rows % height == 0:
        return None
    tall = rows - ceil_div(rows, height) * (height - 1)  # How many tiles have all their rows.
    if tall <= 0 or blocking.packs_left:
        return None
    start = plus(times(number, height - 1), smaller(number, tall))
    return _Side(start, height, (code.word(number) >= tall, height - 1))


def _with_length(code: Code, side: _Side, run: Callable[[Size], None]) -> None:
    """Emit `run` for a whole tile and, if there is an edge, for the short one there."""
    if side.edge is None:
        run(side.length)
    else:
        code.switch(side.edge[0], [partial(run, side.length), partial(run, side.edge[1])])


def _with_any_rows(view: Strided) -> Strided:
    """The view with its row stride as a parameter, so that more products share a microkernel."""
    strides: Sequence[Any] = [RunTimeScalar(view.strides[0]), *view.strides[1:]]
    return view._replace(strides=strides)


def _prefetch_share(block: Strided, down: Size, across: Size, blocking: Blocking) -> Strided:
    """The part of a dense block that one tile of a band fetches, as it runs through its depth."""
    height, width = blocking.tile
    step = ceil_div(width, blocking.band // height)
    number = plus(times(down, blocking.columns // width), across)
    share = block.moved(times(number, step * math.prod(blocking.depth)))
    return share._replace(strides=[times(stride, step) for stride in strides_of(blocking.depth)])
