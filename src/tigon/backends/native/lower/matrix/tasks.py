"""The loops of one task: over its blocks of depth, and its bands of rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.arrays import (
    Size,
    at_least_one,
    ceil_div,
    estimated,
    extent,
    is_number,
    plus,
    product,
    smaller,
    strides_of,
    times,
    unravel,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, steps
from tigon.backends.native.lower.matrix.bands import Band, multiply_band
from tigon.backends.native.lower.matrix.blocking import Blocking, ProductShape
from tigon.backends.native.lower.matrix.epilogues import Epilogue, PlainOutput
from tigon.backends.native.lower.matrix.packing import pack
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.backends.native.toolchain.target import CACHE_LINE


class ProductPlan(NamedTuple):
    """What the tasks of a product share. The views have the axes of the shape."""

    shape: ProductShape
    blocking: Blocking
    bands: Size
    """How many a task takes."""
    a: Strided
    b: Strided
    output: PlainOutput | Epilogue
    gap: Size
    """From one partial sum to the next."""


def as_matrix(view: Strided) -> Strided:
    return view._replace(strides=view.strides[-2:])


def run_task(frame: Frame, index: Size, plan: ProductPlan) -> None:
    task = _Task(frame, index, plan)
    with frame.code.when(task.has_work()) if plan.blocking.is_upper else nullcontext():
        task.run()


class _Task:
    """The part of a product that has one index among `Blocking.tasks`."""

    def __init__(self, frame: Frame, index: Size, plan: ProductPlan) -> None:
        self._frame, self._plan = frame, plan
        shape, blocking = self._shape, self._blocking = plan.shape, plan.blocking
        self._split, *self._stack, group, column = unravel(index, blocking.tasks(shape, plan.bands))
        self._first_band, self._column = times(group, plan.bands), times(column, blocking.columns)
        self._columns = extent(shape.columns, self._column, blocking.columns)
        self._kept = len(shape.kept)
        self._depth_axes = range(self._kept, self._kept + len(shape.depth))
        # No depth at all still has to give zeros.
        self._depth_blocks = at_least_one(product(blocking.depth_blocks(shape)))

    def _band_count(self) -> Size:
        shape, blocking = self._shape, self._blocking
        count = extent(product(blocking.row_bands(shape)), self._first_band, self._plan.bands)
        if not blocking.is_upper:
            return count
        above = ceil_div(plus(self._column, self._columns), blocking.band)
        return smaller(count, above - self._first_band)

    def has_work(self) -> Val:
        return self._frame.code.word(self._band_count()) > 0

    def run(self) -> None:
        """Loop over this task's share of the blocks of depth."""
        code, shape, blocking = self._frame.code, self._shape, self._blocking
        first, stop = (
            times(self._split + n, self._depth_blocks) // blocking.splits for n in (0, 1)
        )
        count = at_least_one(stop - first)
        with steps(code, count) as block:
            place = unravel(plus(first, block), blocking.depth_blocks(shape))
            starts = list(map(times, place, blocking.depth))
            depth = list(map(extent, shape.depth, starts, blocking.depth))
            if blocking.splits > 1 and isinstance(self._depth_blocks, Val):
                # There may be fewer blocks than splits. A task without any gives zeros.
                depth[0] = code.word(first).eq(stop).select(code.word(0), depth[0])
            self._block(starts, depth, block, code.word(block).eq(count - 1))
            if not is_number(self._depth_blocks, 1):
                self._frame.spend_fuel(blocking.columns * blocking.band * blocking.bands)

    def _block(
        self, starts: Sequence[Size], depth: Sequence[Size], number: Size, is_last: Val
    ) -> None:
        """Multiply each band through one block of depth. After the last, run the epilogue."""
        frame, (shape, blocking, _, _, _, output, _) = self._frame, self._plan
        right, following = self._right(starts, depth)
        adds = plus(number, int(isinstance(output, PlainOutput) and output.adds))
        bands = blocking.row_bands(shape)
        with steps(frame.code, self._band_count()) as band:
            *outer, row = unravel(plus(self._first_band, band), bands)
            row = times(row, blocking.band)
            origin = [*self._stack, *outer, row, self._column]
            size = extent(shape.rows, row, blocking.band), self._columns
            left = self._left([*origin, *starts], size[0], depth)
            views = [as_matrix(view.at(origin)) for view in output.views]
            if isinstance(output, PlainOutput):
                dest = views[0] = views[0].moved(times(self._split, self._plan.gap))
            else:
                dest = self._part(band)
            operands = Band(size, depth, left, right, dest, adds)
            prefetches_now = is_last | isinstance(output, PlainOutput)
            multiply_band(
                frame,
                shape,
                blocking,
                operands,
                following,
                self._worth_prefetching(views),
                prefetches_now,
            )
            if isinstance(output, Epilogue):
                columns = shape.columns if isinstance(shape.columns, int) else 1
                granule = math.gcd(columns, blocking.columns)
                with frame.code.when(is_last):
                    outlining.call(frame, output.body, size, granule, [dest, *views], *output.args)

    def _right(
        self, starts: Sequence[Size], depth: Sequence[Size]
    ) -> tuple[Strided, Strided | None]:
        """Its panels for a block of depth, and the next block if that is to be fetched."""
        shape, blocking, width = self._shape, self._blocking, self._blocking.tile[1]
        corner = [*self._stack, *[0] * len(shape.outer_rows), 0, self._column, *starts]
        block = self._plan.b.at(corner).along([self._kept - 1, *self._depth_axes])
        area = smaller(shape.columns, blocking.columns) * math.prod(blocking.depth)
        following = block.moved(area) if blocking.streams_right else None
        if blocking.packs_right:
            return self._packed(block, self._columns, blocking.columns, depth, width), following
        return block._replace(strides=[width, *block.strides[1:]]), following

    def _left(self, corner: Sequence[Size], rows: Size, depth: Sequence[Size]) -> Strided:
        """Its panels for one band and one block of depth."""
        band = self._plan.a.at(corner).along([self._kept - 2, *self._depth_axes])
        height = self._blocking.tile[0]
        if not self._blocking.packs_left:
            return band._replace(strides=[times(band.strides[0], height), *band.strides])
        panels = self._packed(band, rows, self._blocking.band, depth, height)
        return panels._replace(strides=[panels.strides[0], 1, *panels.strides[1:]])

    def _packed(
        self, source: Strided, count: Size, most: int, depth: Sequence[Size], width: int
    ) -> Strided:
        """Up to `most` rows or columns. The axes of the result are the panel, then the depth."""
        panels = self._buffer([most // width, *self._blocking.depth, width])
        panels = panels._replace(strides=panels.strides[:-1])
        outlining.call(self._frame, pack, count, depth, source, width, panels)
        return panels

    def _part(self, band: Size) -> Strided:
        """Where a band of the product is until it is finished."""
        held = 1 if is_number(self._depth_blocks, 1) else self._blocking.bands
        parts = self._buffer([held, self._blocking.band, self._blocking.columns])
        return as_matrix(parts.at([band if held > 1 else 0]))

    def _buffer(self, dims: Sequence[int]) -> Strided:
        dtype = self._plan.a.dtype
        data = self._frame.code.scratch(math.prod(dims) * dtype.itemsize, align=CACHE_LINE)
        return Strided(data, dtype, strides_of(dims))

    def _worth_prefetching(self, views: Sequence[Strided]) -> Sequence[Strided]:
        """Those of the result's views that are worth fetching early."""
        size = math.prod(map(estimated, self._shape.kept)) * self._plan.a.dtype.itemsize
        return [
            view
            for view in views
            if size * len(views) > self._frame.target.l2_bytes and not view.bypasses_cache
            if is_number(view.strides[1], 1) and not is_number(view.strides[0], 0)
        ]
