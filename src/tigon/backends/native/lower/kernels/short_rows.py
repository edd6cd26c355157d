"""Gathers short rows into registers, as `points[i]` does for each member of a gang.

An index is checked and made an address once for its row, and not for each element.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tigon.backends.native.emit.access import load
from tigon.backends.native.emit.arrays import Memory, Registers, is_number
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import Tile
from tigon.backends.native.lower.kernels.selection import Selection
from tigon.backends.native.toolchain.ir_builder import I64, Type


def row_axis(dims: Sequence[int], selection: Selection) -> int | None:
    """The axis along which elements are consecutive, if there are several such rows."""
    if not isinstance(selection.x.array, Memory) or selection.x.array.dtype.kind in "bc":
        return None
    if all(map(selection.is_fixed_along, range(len(dims)))):
        return None
    for axis, (size, stride) in enumerate(zip(dims, selection.x.strides, strict=True)):
        if 1 < size < math.prod(dims) and is_number(stride, 1) and selection.is_fixed_along(axis):
            return axis
    return None


def gather(frame: Frame, dims: Sequence[int], selection: Selection, axis: int) -> Registers:
    code, x, length = frame.code, selection.x.array, dims[axis]
    starts = [1 if n == axis else size for n, size in enumerate(dims)]
    tile = Tile.covering(frame, starts)
    view, mask = selection.at(tile)
    pointers = frame.address(x).offset(tile.offsets(view), x.dtype)
    if mask is not None:  # The others read a spare row.
        spare = code.scratch(length * x.dtype.itemsize)
        pointers = mask.select(pointers, spare.offset(code.constant(0, Type(I64, tile.lanes))))
    rows = np.broadcast_to(np.arange(tile.lanes).reshape(starts), dims).ravel().tolist()
    columns = np.indices(dims)[axis].ravel().tolist()
    result = code.constant(0, Type(x.dtype, len(rows)))
    for lane, (row, column) in enumerate(zip(rows, columns, strict=True)):
        result = result.with_lane(lane, load(pointers.lane(row), Type(x.dtype), column))
    if mask is not None:
        result = mask.splat(tile.lanes).shuffle(rows).select(result, 0)
    return Registers(tuple(dims), result)
