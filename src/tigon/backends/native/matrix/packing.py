"""Copies a block of an operand into panels, which a register tile then reads in order."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.access import load, store
from tigon.backends.native.arrays import (
    Size,
    is_number,
    offset_of,
    pieces,
    plus,
    smaller,
    times,
)
from tigon.backends.native.frame import Frame
from tigon.backends.native.llvm import Type, Val
from tigon.backends.native.matrix.register_tiles import vector_lanes
from tigon.backends.native.strided import Strided, nest, steps
from tigon.backends.native.tiles import first_lanes

_UNIT_BYTES = 16  # Shuffles are quick within each such part of a register.


def pack(
    frame: Frame, count: Size, depth: Sequence[Size], source: Strided, width: int, target: Strided
) -> None:
    """`source` has an axis of `count` elements, then the depth. `target` has an axis of panels,
    then the depth; at each position lie `width` consecutive elements. The last panel is padded."""
    code = frame.code
    if is_number(source.strides[0], 1):
        whole, type = count - count % width, Type(source.dtype, width)
        with nest(code, depth) as position:
            row, panels = source.at([0, *position]), target.at([0, *position])
            with steps(code, whole // width) as panel:
                store(panels.at([panel]).data, load(row.data, type, times(panel, width)))
            if not is_number(count % width, 0):
                with code.when(code.word(whole) < count):
                    rest = load(row.data, type, whole, first_lanes(code.word(count - whole), width))
                    store(panels.at([whole // width]).data, rest)
        return
    lanes = vector_lanes(source.dtype)
    *outer, length = depth or [1]
    step, gap = (source.strides[-1], target.strides[-1]) if depth else (0, 0)
    is_whole = isinstance(count, int) and count % width == 0
    with nest(code, [pieces(count, width), width // lanes, *outer]) as (panel, part, *position):
        start = offset_of([panel, part], [width, lanes])
        picks = [plus(start, lane) for lane in range(lanes)]
        # Lanes past the end repeat the last element.
        rows = [source.at([n if is_whole else smaller(n, count - 1), *position]) for n in picks]
        into = target.at([panel, *position]).moved(times(part, lanes))
        transpose_rows(frame, rows, step, length, into._replace(strides=[gap]))


def transpose_rows(
    frame: Frame, rows: Sequence[Strided], step: Size, length: Size, target: Strided
) -> None:
    """Write element `i` of every row, side by side, at position `i` of the target."""
    code, dtype = frame.code, target.dtype
    unit = _UNIT_BYTES // dtype.itemsize
    done: Size = 0
    if is_number(step, 1):
        done = length - length % unit
        with steps(code, done, unit) as start:
            parts = [load(row.data, Type(dtype, unit), start) for row in rows]
            vectors = _transposed([_joined(parts[first::unit]) for first in range(unit)])
            for offset, vector in enumerate(vectors):
                store(target.at([plus(start, offset)]).data, vector)
    if not (isinstance(length, int) and is_number(done, length)):
        with code.count(done, length) as index:
            elements = [load(row.data, Type(dtype), times(index, step)) for row in rows]
            store(target.at([index]).data, _joined(elements))


def _joined(parts: Sequence[Val]) -> Val:
    if len(parts) == 1:
        return parts[0]
    low, high = _joined(parts[: len(parts) // 2]), _joined(parts[len(parts) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)


def _transposed(vectors: Sequence[Val]) -> Sequence[Val]:
    """Transpose each square that lies in the same unit of every vector."""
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
