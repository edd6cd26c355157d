"""Interleaves a few columns into short rows, in one pass.

Copying one column at a time would take a scalar store for each element.
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.arrays import (
    MIN_LANE_BYTES,
    Size,
    ceil_div,
    extent,
    product,
    smaller,
    times,
    unravel,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, coalesced
from tigon.backends.native.lower.loops.cursor import Cursor
from tigon.backends.native.lower.loops.strided_access import interleaved

_ROWS = 4096


def join_columns(
    frame: Frame, dims: Sequence[Size], columns: Sequence[Strided], dest: Strided
) -> None:
    """The destination is dense. It has the axes of the columns, then one that runs across them."""
    sizes, axes = coalesced(dims, range(len(dims)), [*columns, dest])
    *outer, rows = sizes or [1]
    *columns, dest = (view.along(axes or [None]) for view in (*columns, dest))
    count, cycles = product([*outer, ceil_div(rows, _ROWS)]), smaller(rows, _ROWS)
    outlining.parallel_for(frame, count, cycles, _join_rows, outer, rows, columns, dest)


def _join_rows(
    frame: Frame,
    index: Size,
    outer: Sequence[Size],
    rows: Size,
    columns: Sequence[Strided],
    dest: Strided,
) -> None:
    """One thread's piece: read a vector of each column, shuffle them, and write whole rows."""
    *position, piece = unravel(index, [*outer, ceil_div(rows, _ROWS)])
    start, lanes = (
        times(piece, _ROWS),
        frame.target.vector_bytes // max(dest.dtype.itemsize, MIN_LANE_BYTES),
    )

    def join(cursor: Cursor) -> None:
        values = [cursor.read(column).splat(lanes) for column in columns]
        cursor._replace(width=len(columns)).write(dest, interleaved(values))

    is_ragged = not isinstance(rows, int) or rows % lanes != 0
    size = extent(rows, start, _ROWS)
    Cursor([*position, start]).each_vector(frame.code, len(outer), size, lanes, is_ragged, join)
