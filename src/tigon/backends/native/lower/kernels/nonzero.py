"""The positions of the true elements: one pass to count them, and one to write them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import NativeArray, Size, plus
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import first_lanes
from tigon.backends.native.toolchain.ir_builder import BOOL, I64, U8, WORD, WORD_BYTES, Type, Val
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.array.nonzero import nonzero_p

_LANES = 8  # So many flags make a byte, which picks a row of the table.
_TABLE = "set_bits"


def _each_byte(frame: Frame, flags: Val, size: Size, action: Callable[[Val, Val], None]) -> None:
    """Call `action` with the position of each eight flags, and their bits as a word."""
    code = frame.code
    whole = code.word(size) & -_LANES

    def act(start: Val, mask: Val | None) -> None:
        some = load(flags, Type(BOOL, _LANES), start, mask)
        action(start, code.pure(Type(U8), f"bitcast {some} to i8").to(I64))

    with code.for_range(0, whole, _LANES) as start:
        act(start, None)
    act(whole, first_lanes(size - whole, _LANES))
    frame.spend_fuel(size)


def _count(frame: Frame, flags: Val, size: Size, reply: Val) -> None:
    count = frame.code.local(frame.code.word(0))
    _each_byte(frame, flags, size, lambda _, bits: count.set(count.get() + bits.intrinsic("ctpop")))
    store(reply, count.get())


def _write(frame: Frame, flags: Val, size: Size, positions: Val) -> None:
    """Each step writes a whole vector, and the next overwrites what was too much."""
    code, count = frame.code, frame.code.local(frame.code.word(0))
    if _TABLE not in code.module:
        is_set = (np.arange(1 << _LANES)[:, None] >> np.arange(_LANES)) & 1
        code.module.table(_TABLE, np.argsort(1 - is_set, stable=True).astype(U8))

    def append(start: Val, bits: Val) -> None:
        lanes = load(code.address_of(_TABLE), Type(U8, _LANES), bits * _LANES)
        store(positions, lanes.to(I64) + start, count.get())
        count.set(count.get() + bits.intrinsic("ctpop"))

    _each_byte(frame, flags, size, append)


def _nonzero(frame: Frame, node: Node, mask: NativeArray) -> NativeArray:
    flags, size = frame.address(mask), outlining.RunTimeScalar(mask.dims[0])
    reply = frame.code.scratch(WORD_BYTES)
    outlining.call(frame, _count, flags, size, reply)
    count = load(reply, WORD)
    positions = frame.allocate([plus(count, _LANES)], I64)
    outlining.call(frame, _write, flags, size, positions.data)
    return positions._replace(dims=(count,))


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {nonzero_p: _nonzero}
