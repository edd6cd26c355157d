"""Transposes in registers, which is several times as fast as gathering."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import Size, is_number, plus, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, steps
from tigon.backends.native.toolchain.ir_builder import Type, Val

SQUARE = 64
"""The side of a block that stays in the L1 cache while it is read across."""

_UNIT_BYTES = 16  # Shuffles are quick within each such part of a register.


def transpose_block(frame: Frame, dims: tuple[Size, Size], source: Strided, dest: Strided) -> None:
    """Copy a matrix whose columns are consecutive to one whose rows are."""
    code, (length, count), lanes = frame.code, dims, frame.target.lanes(source.dtype)

    def copy(first: Size, columns: int) -> None:
        lines = [source.at([0, plus(first, lane)]) for lane in range(columns)]
        transpose_rows(frame, lines, 1, length, dest.at([0, first]))

    whole = count - count % lanes
    with steps(code, whole, lanes) as first:
        copy(first, lanes)
    if not is_number(count % lanes, 0):
        with code.for_range(whole, count) as column:
            copy(column, 1)


def transpose_rows(
    frame: Frame, rows: Sequence[Strided], step: Size, length: Size, dest: Strided
) -> None:
    """Write element `i` of every row, side by side, at position `i` of the destination."""
    code, dtype = frame.code, dest.dtype
    unit = _UNIT_BYTES // dtype.itemsize
    done: Size = 0
    if is_number(step, 1) and len(rows) >= unit:
        done = length - length % unit
        with steps(code, done, unit) as start:
            parts = [load(row.data, Type(dtype, unit), start) for row in rows]
            vectors = _transposed([_joined(parts[first::unit]) for first in range(unit)])
            for offset, vector in enumerate(vectors):
                store(dest.at([plus(start, offset)]).data, vector)
    if not (isinstance(length, int) and is_number(done, length)):
        with code.for_range(done, length) as index:
            elements = [load(row.data, Type(dtype), times(index, step)) for row in rows]
            store(dest.at([index]).data, _joined(elements))


def _joined(parts: Sequence[Val]) -> Val:
    if len(parts) == 1:
        return parts[0]
    low, high = _joined(parts[: len(parts) // 2]), _joined(parts[len(parts) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)


def _transposed(vectors: Sequence[Val]) -> Sequence[Val]:
    """Transpose each square that lies in the same unit of every vector, by interleaving.

    a0 a1 a2 a3        a0 c0 a1 c1        a0 b0 c0 d0
    b0 b1 b2 b3   ->   a2 c2 a3 c3   ->   a1 b1 c1 d1
    c0 c1 c2 c3        b0 d0 b1 d1        a2 b2 c2 d2
    d0 d1 d2 d3        b2 d2 b3 d3        a3 b3 c3 d3
    """
    unit, lanes = len(vectors), vectors[0].lanes
    half = unit // 2
    low = [
        first + lane + side
        for first in range(0, lanes, unit)
        for lane in range(half)
        for side in (0, lanes)
    ]
    for _ in range(unit.bit_length() - 1):
        vectors = [
            vectors[i].shuffle([lane + shift for lane in low], vectors[i + half])
            for i in range(half)
            for shift in (0, half)
        ]
    return vectors
