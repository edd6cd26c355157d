"""How a product is cut up, for caches and threads. Only its shape decides the order of a sum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tigon.backends.native.arrays import Size, is_number, pieces, presumed, product
from tigon.backends.native.matrix.register_tiles import tile_shape, vector_lanes
from tigon.backends.native.outlining import CHUNK_CYCLES
from tigon.backends.native.strided import Strided

FIRST_CACHE = 32 << 10
SECOND_CACHE = 512 << 10  # Both are the least that is common.
_DEPTH = 256
_BAND_TILES = 8
_TASK_ROWS = 1024
_TASKS = 8


class Shape(NamedTuple):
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
    packs_left: bool
    packs_right: bool
    streams_right: bool
    """Whether each block of the right operand follows the last in memory, and is fetched early."""
    splits: int
    """How many tasks share the depth. Each gives a partial sum."""

    def depth_blocks(self, shape: Shape) -> list[Size]:
        return list(map(pieces, shape.depth, self.depth))

    def row_bands(self, shape: Shape) -> list[Size]:
        return [*shape.outer_rows, pieces(shape.rows, self.band)]

    def tasks(self, shape: Shape, bands: Size) -> list[Size]:
        groups = pieces(product(self.row_bands(shape)), bands)
        return [self.splits, *shape.stack, groups, pieces(shape.columns, self.columns)]


def _even(size: Size, most: int, multiple: int = 1) -> int:
    """A piece of at most about `most`, such that the last piece is not much shorter."""
    most = max(most // multiple, 1) * multiple
    if not isinstance(size, int):
        return most
    count = -(-size // most)
    return -(-size // (count * multiple)) * multiple


def _depth_block(depth: Sequence[Size], most: int) -> list[int]:
    block: list[int] = []
    for size in reversed(depth):
        block.insert(0, _even(size, most))
        most = most // block[0] if is_number(size, block[0]) else 1
    return block


def choose_blocking(shape: Shape, a: Strided, b: Strided, end_cycles: int) -> Blocking:
    itemsize, row_axis = a.dtype.itemsize, len(shape.kept) - 2
    rows, columns = presumed(shape.rows), presumed(shape.columns)
    all_rows = rows * math.prod(map(presumed, shape.outer_rows))
    stack, deep = (math.prod(map(presumed, sizes)) for sizes in (shape.stack, shape.depth))
    tile = tile_shape(rows, columns, a.dtype)
    depth = _depth_block(shape.depth, _DEPTH)
    length = math.prod(depth)
    width = _even(shape.columns, min(SECOND_CACHE // 2 // (length * itemsize), 1024), tile[1])
    band = _even(shape.rows, _BAND_TILES * tile[0], tile[0])
    band_count = all_rows // rows * -(-rows // band)
    bands = _even(band_count, _TASK_ROWS // band)

    # Cut further until there are enough tasks, wherever that repeats the least work.
    cycles = (
        stack * all_rows * max(columns, tile[1]) * (deep // 2 + end_cycles) // vector_lanes(a.dtype)
    )
    wanted, splits = min(_TASKS, cycles // (2 * CHUNK_CYCLES)), 1
    blocks = math.prod(-(-presumed(size) // n) for size, n in zip(shape.depth, depth, strict=True))
    is_static = all(isinstance(size, int) for size in shape.kept)
    while stack * splits * -(-band_count // bands) * -(-columns // width) < wanted:
        options = {
            "depth": deep // splits // 4 * (is_static and blocks >= 2 * splits),
            "rows": bands * band * (bands > 1),
            "columns": width * (width > tile[1]),
        }
        if not options[cut := max(options, key=options.__getitem__)]:
            break
        if cut == "depth":
            splits *= 2
        elif cut == "rows":
            bands = -(-bands // 2)
        else:
            width = -(-width // (2 * tile[1])) * tile[1]

    def is_scattered(view: Strided) -> bool:
        """Whether a panel, read where it lies, would be spread over more than the first cache."""
        return bool(depth) and abs(presumed(view.strides[-1])) * length * itemsize > FIRST_CACHE

    packs_left = is_number(a.strides[row_axis], 1) and is_scattered(a) and width > 4 * tile[1]
    task_rows = min(all_rows, bands * band)
    span = sum(
        abs(presumed(stride)) * (size - 1)
        for stride, size in zip(
            b.strides[row_axis + 1 :], [min(width, columns), *depth], strict=True
        )
    )
    streams_right = (
        span < width * length
        and task_rows <= band
        and stack * columns * deep * itemsize > SECOND_CACHE // 2
    )
    packs_right = not is_number(b.strides[row_axis + 1], 1) or (
        is_scattered(b) and task_rows > 4 * tile[0] and columns > tile[1]
    )
    return Blocking(tile, band, bands, width, depth, packs_left, packs_right, streams_right, splits)
