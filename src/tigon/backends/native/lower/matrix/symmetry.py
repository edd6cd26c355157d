"""Products such as `x.T @ x`, of which half is computed and the other half copied."""

from __future__ import annotations

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import (
    Size,
    ceil_div,
    estimated,
    known_equal,
    product,
    smaller,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided
from tigon.backends.native.lower.matrix.blocking import Blocking, ProductShape
from tigon.backends.native.toolchain.ir_builder import Type

_MIN_DEPTH = 256  # With less, copying an element costs about as much as computing it.
_MIN_COLUMN_BLOCKS = 3  # Blocks that the diagonal crosses are computed whole.
_STRIP = 16  # Rows that are filled together, so that each line that is read serves them all.


def is_worth_halving(shape: ProductShape, blocking: Blocking, a: Strided, b: Strided) -> bool:
    if shape.stack or shape.outer_rows or blocking.splits > 1 or str(a.data) != str(b.data):
        return False
    rows, columns = shape.rows, shape.columns
    is_wide = isinstance(rows, int) and isinstance(columns, int) and rows < columns
    return (
        (is_wide or known_equal(rows, columns))
        and all(map(known_equal, [a.strides[0], *a.strides[2:]], b.strides[1:]))
        and estimated(product(shape.depth)) >= _MIN_DEPTH
        and estimated(rows) >= _MIN_COLUMN_BLOCKS * blocking.columns
    )


def mirror(frame: Frame, size: Size, matrix: Strided) -> None:
    """Fill the lower triangle from the upper one."""
    cycles = times(size, _STRIP)
    outlining.parallel_for(frame, ceil_div(size, _STRIP), cycles, _mirror_strip, size, matrix)


def _mirror_strip(frame: Frame, strip: Size, size: Size, matrix: Strided) -> None:
    code, first = frame.code, frame.code.word(times(strip, _STRIP))
    stop = smaller(first + _STRIP, size)
    with code.for_range(0, stop) as j, code.for_range(first.intrinsic("smax", j + 1), stop) as i:
        store(matrix.at([i, j]).data, load(matrix.at([j, i]).data, Type(matrix.dtype)))
