"""How a product is cut up, for caches and threads. Only its shape decides the order of a sum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tigon.backends.native.emit.arrays import Size, ceil_div, estimated, is_number, product
from tigon.backends.native.emit.outlining import CHUNK_CYCLES
from tigon.backends.native.emit.strided import Strided
from tigon.backends.native.lower.matrix.microkernel import FMAS_PER_CYCLE, tile_shape
from tigon.backends.native.toolchain.target import Target

_DEPTH = 256  # In one block.
_STREAMS = 8  # The same, where each position is a stream for the prefetcher to follow.
_LONG_ROW_BYTES = 2048
_MAX_COLUMNS = 1024
_BAND_TILES = 8
_TASK_ROWS = 1024
_SPLIT_COST = 4  # Of a partial sum, against that of packing an operand again.
_MIN_REUSES = 4  # A panel is worth packing if more tiles than this read it.
_TASKS = 8  # Not the thread count, since a split of the depth changes the order of a sum.


class ProductShape(NamedTuple):
    """The axes of a product, in the order that its views have them."""

    stack: Sequence[Size]
    """The right operand differs along these."""
    outer_rows: Sequence[Size]
    rows: Size
    columns: Size
    depth: Sequence[Size]

    @property
    def kept(self) -> list[Size]:
        return [*self.stack, *self.outer_rows, self.rows, self.columns]


class Blocking(NamedTuple):
    """A task takes some *bands* of rows, and one block of columns, through its blocks of depth."""

    tile: tuple[int, int]
    band: int
    bands: int
    """At most. The order of no sum depends on it, so more threads get fewer each."""
    columns: int
    depth: Sequence[int]
    """How much of each depth axis is in a block."""
    packs_left: bool = False
    packs_right: bool = False
    streams_right: bool = False
    """Whether each block of the right operand follows the last in memory, and is fetched early."""
    splits: int = 1
    """How many tasks share the depth. Each gives a partial sum."""
    is_upper: bool = False
    """Whether to leave out the bands that lie below the diagonal in their block of columns."""

    def depth_blocks(self, shape: ProductShape) -> list[Size]:
        return list(map(ceil_div, shape.depth, self.depth))

    def row_bands(self, shape: ProductShape) -> list[Size]:
        return [*shape.outer_rows, ceil_div(shape.rows, self.band)]

    def tasks(self, shape: ProductShape, bands: Size) -> list[Size]:
        groups = ceil_div(product(self.row_bands(shape)), bands)
        return [self.splits, *shape.stack, groups, ceil_div(shape.columns, self.columns)]


def _even(size: Size, most: int, multiple: int = 1) -> int:
    """A piece of at most about `most`, such that the last piece is not much shorter."""
    most = max(most // multiple, 1) * multiple
    if not isinstance(size, int):
        return most
    count = ceil_div(size, most)
    return ceil_div(size, count * multiple) * multiple


def _depth_block(depth: Sequence[Size], most: int) -> list[int]:
    """At most about `most` positions, taken from the last axes first."""
    block: list[int] = []
    for size in reversed(depth):
        block.insert(0, _even(size, most))
        most = most // block[0] if is_number(size, block[0]) else 1
    return block


def choose_blocking(
    target: Target, shape: ProductShape, a: Strided, b: Strided, output_cycles: int
) -> Blocking:
    """`output_cycles` is the cost of finishing one vector of the result."""
    tile = tile_shape(target, estimated(shape.rows), estimated(shape.columns), a.dtype)
    is_streamed = _is_streamed(target, shape, tile[0], b)
    depth = _depth_block(shape.depth, _STREAMS if is_streamed else _DEPTH)
    # A block of the right operand takes at most half of the L2 cache.
    widest = target.l2_bytes // 2 // (math.prod(depth) * a.dtype.itemsize)
    widest = widest if is_streamed else min(widest, _MAX_COLUMNS)
    band = _even(shape.rows, _BAND_TILES * tile[0], tile[0])
    all_bands = _count(shape.outer_rows) * ceil_div(estimated(shape.rows), band)
    bands = _even(all_bands, _TASK_ROWS // band)
    blocking = Blocking(tile, band, bands, _even(shape.columns, widest, tile[1]), depth)
    elements = _count(shape.kept[:-1]) * max(estimated(shape.columns), tile[1])
    cycles = (
        elements * (_count(shape.depth) // FMAS_PER_CYCLE + output_cycles) // target.lanes(a.dtype)
    )
    blocking = _with_tasks(shape, blocking, min(_TASKS, cycles // (2 * CHUNK_CYCLES)))
    return _with_packing(target, shape, blocking, a, b)


def _is_streamed(target: Target, shape: ProductShape, height: int, b: Strided) -> bool:
    """Whether the right operand is read only once, from memory and in long rows, as in `y @ A`."""
    row_bytes = shape.columns * b.dtype.itemsize if isinstance(shape.columns, int) else 0
    rows = _count([*shape.outer_rows, shape.rows])
    # With several tiles to each panel, short blocks pay only if no cache holds the operand.
    cached_bytes = target.l2_bytes if rows <= height else target.l3_bytes
    return (
        rows <= _MIN_REUSES * height
        and is_number(b.strides[len(shape.kept) - 1], 1)
        and row_bytes >= _LONG_ROW_BYTES
        and row_bytes * _count(shape.depth) > cached_bytes
    )


def _count(sizes: Sequence[Size]) -> int:
    return math.prod(map(estimated, sizes))


def _with_tasks(shape: ProductShape, blocking: Blocking, wanted: int) -> Blocking:
    """Halve the longest side of a task, of depth, rows and columns, until there are enough."""
    may_split = all(isinstance(size, int) for size in shape.kept)
    likely = ProductShape(
        [_count(shape.stack)],
        [_count(shape.outer_rows)],
        estimated(shape.rows),
        estimated(shape.columns),
        [estimated(size) for size in shape.depth],
    )
    while _count(blocking.tasks(likely, blocking.bands)) < wanted:
        (_, width), band, bands, columns, *_ = blocking
        splits = blocking.splits
        options = []
        if may_split and _count(blocking.depth_blocks(likely)) >= 2 * splits:
            length = _count(shape.depth) // splits // _SPLIT_COST
            options.append((length, blocking._replace(splits=2 * splits)))
        if bands > 1:
            options.append((bands * band, blocking._replace(bands=ceil_div(bands, 2))))
        if columns > width:
            half = ceil_div(columns, 2 * width) * width
            options.append((columns, blocking._replace(columns=half)))
        if not options:
            break
        blocking = max(options, key=lambda option: option[0])[1]
    return blocking


def _with_packing(
    target: Target, shape: ProductShape, blocking: Blocking, a: Strided, b: Strided
) -> Blocking:
    """Pack an operand if the microkernel cannot read it in place, or if it is reused enough."""
    (height, width), band, bands, columns, depth, *_ = blocking
    itemsize, length, column_axis = a.dtype.itemsize, math.prod(depth), len(shape.kept) - 1
    rows = min(_count([*shape.outer_rows, shape.rows]), bands * band)

    def is_scattered(view: Strided) -> bool:
        """Whether a panel, read where it lies, would be spread over more than the L1 cache."""
        span = abs(estimated(view.strides[-1])) * length * itemsize
        return bool(depth) and span > target.l1_bytes

    block_dims = [min(columns, estimated(shape.columns)), *depth]
    block = zip(b.strides[column_axis:], block_dims, strict=True)
    is_dense = sum(abs(estimated(stride)) * (size - 1) for stride, size in block) < columns * length
    is_large = _count([*shape.stack, shape.columns, *shape.depth]) * itemsize > target.l2_bytes // 2
    is_reused = rows > _MIN_REUSES * height and estimated(shape.columns) > width
    is_transposed = is_number(a.strides[column_axis - 1], 1)
    return blocking._replace(
        packs_left=is_transposed and is_scattered(a) and columns > _MIN_REUSES * width,
        packs_right=not is_number(b.strides[column_axis], 1) or (is_scattered(b) and is_reused),
        streams_right=is_dense and is_large and rows <= band,
    )
