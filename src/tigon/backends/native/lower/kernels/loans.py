"""Scatters into an array that the caller has lent. `native/lending.py` has the whole scheme."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from tigon.backends.native.emit.abi import BlockHeader, UndoLog
from tigon.backends.native.emit.access import store
from tigon.backends.native.emit.arrays import Memory, NativeArray, Size, product
from tigon.backends.native.emit.frame import Frame, is_unshared
from tigon.backends.native.emit.outlining import call
from tigon.backends.native.emit.strided import strided
from tigon.backends.native.emit.tiles import Tile, visit
from tigon.backends.native.lower.kernels.private import PrivatePrimitive
from tigon.backends.native.lower.kernels.selection import Selection
from tigon.backends.native.toolchain.ir_builder import I64, Val
from tigon.core.primitive import Primitive
from tigon.core.types import TensorType
from tigon.graph.ir import Node

borrow_p = PrivatePrimitive("borrow", infer=lambda array, log: (array,))
"""A parameter, with its undo log for a block. Nothing else may read that parameter's elements."""

give_back_p = PrivatePrimitive("give_back", infer=lambda new, lent: (new.with_shape([None]),))
"""The elements of a lent array's last value, or none if they are in its memory already."""


def _borrow(frame: Frame, node: Node, array: Memory, log: Memory) -> Memory:
    frame.unit.lent.append(node.outputs[0].type)
    # A log with no room stands for memory that must not be written, and so counts as shared.
    is_read_only = UndoLog.CAPACITY.get(log.data).eq(0).to(I64)
    BlockHeader.REFERENCES.set(log.data, is_read_only + UndoLog.ONE_REFERENCE)
    UndoLog.ARRAY.set(log.data, array.data)
    return array._replace(block=log.data)


def _give_back(frame: Frame, node: Node, new: NativeArray, lent: Memory) -> NativeArray:
    size = frame.code.word(product(new.dims))
    size = frame.address(new).eq(lent.data).select(size.like(0), size)
    return frame.coerce(frame.retain(new), node.outputs[0].type, [size])


def may_be_lent(frame: Frame, type: TensorType) -> bool:
    """Whether a write to such an array may have to be logged."""
    sizes = [lent.size for lent in frame.unit.lent if lent.dtype == type.dtype]
    return not frame.will_finish and any(
        None in (size, type.size) or size == type.size for size in sizes
    )


def writable(
    frame: Frame,
    x: Memory,
    type: TensorType,
    written: Callable[[], tuple[Sequence[Size], Selection]],
) -> Memory:
    """Memory with the elements of `x`, in which those that are to be `written` may be."""
    if x.is_own or type.linear:
        return x
    if not may_be_lent(frame, type):
        return frame.unshared(x)
    code = frame.code
    data, block = code.local(x.data), code.local(x.block)
    with code.when(~is_unshared(frame.context, x.block), unlikely=True):
        space, selection = written()

        def copy() -> None:
            own = frame.unshared(x)
            data.set(own.data)
            block.set(own.block)

        can_save = code.local(x.block.ne(0))
        with code.when(can_save.get()):
            can_save.set(BlockHeader.REFERENCES.get(x.block).eq(UndoLog.ONE_REFERENCE))
        with code.when(can_save.get()):
            room = UndoLog.CAPACITY.get(x.block) - UndoLog.LENGTH.get(x.block)
            can_save.set(room >= product(space))
        code.switch(can_save.get(), [copy, lambda: call(frame, _save, space, selection, x.block)])
    return x._replace(data=data.get(), block=block.get())


def _save(frame: Frame, space: Sequence[Size], selection: Selection, log: Val) -> None:
    """Append the address and the value of each selected element to the log."""

    def save(tile: Tile) -> None:
        view, mask = selection.at(tile)
        with nullcontext() if mask is None else frame.code.when(mask):
            element, length = strided(frame, view).at(tile.origin), UndoLog.LENGTH.get(log)
            entry = UndoLog.ENTRIES.address(log).offset(length * UndoLog.ENTRY_WORDS, I64)
            store(entry, element.data)
            frame.copy(entry.offset(1, I64), element.data, 1, element.dtype)
            UndoLog.LENGTH.set(log, length + 1)

    visit(frame, space, 1, save)


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {
    borrow_p: _borrow,
    give_back_p: _give_back,
}
