"""Copies a block of an operand into panels, which a register tile then reads in order."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.access import load, prefetch, store
from tigon.backends.native.emit.arrays import (
    Size,
    ceil_div,
    is_number,
    offset_of,
    plus,
    smaller,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, nest, steps
from tigon.backends.native.emit.tiles import first_lanes
from tigon.backends.native.lower.loops.transposition import transpose_rows
from tigon.backends.native.toolchain.ir_builder import Type

_AHEAD = 8  # Rows. Each is too short and too far from the last for a processor to foresee.


def pack(
    frame: Frame, count: Size, depth: Sequence[Size], source: Strided, width: int, dest: Strided
) -> None:
    """`source` has an axis of `count` elements, then the depth. `dest` has an axis of panels,
    then the depth; at each position lie `width` consecutive elements. The last panel is padded."""
    code = frame.code
    if is_number(source.strides[0], 1):
        whole, type = count - count % width, Type(source.dtype, width)
        with nest(code, depth) as position:
            row, panels = source.at([0, *position]), dest.at([0, *position])
            with steps(code, whole // width) as panel:
                piece = row.moved(times(panel, width))
                if depth:
                    prefetch(piece.moved(times(source.strides[-1], _AHEAD)).data)
                store(panels.at([panel]).data, load(piece.data, type))
            if not is_number(count % width, 0):
                with code.when(code.word(whole) < count):
                    rest = load(row.data, type, whole, first_lanes(code.word(count - whole), width))
                    store(panels.at([whole // width]).data, rest)
        return
    lanes = frame.target.lanes(source.dtype)
    *outer, length = depth or [1]
    step, gap = (source.strides[-1], dest.strides[-1]) if depth else (0, 0)
    is_whole = isinstance(count, int) and count % width == 0
    with nest(code, [ceil_div(count, width), width // lanes, *outer]) as (panel, part, *position):
        start = offset_of([panel, part], [width, lanes])
        picks = [plus(start, lane) for lane in range(lanes)]
        # Lanes past the end repeat the last element.
        rows = [source.at([n if is_whole else smaller(n, count - 1), *position]) for n in picks]
        into = dest.at([panel, *position]).moved(times(part, lanes))
        transpose_rows(frame, rows, step, length, into._replace(strides=[gap]))
