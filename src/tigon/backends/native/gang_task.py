"""What each task of a `gangs` node does: find its arrays, and read and write a gang's rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Registers,
    in_registers,
    product,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.records import RecordCursor, new_record
from tigon.backends.native.emit.tiles import first_lanes
from tigon.backends.native.indexed_arrays import is_indexed
from tigon.backends.native.toolchain.ir_builder import PTR, Local, Type, Val
from tigon.core.types import TensorType
from tigon.graph.ir import Node


def task_data(frame: Frame, size: Val, rows: Val, arrays: Sequence[NativeArray]) -> Val:
    """The record that all tasks get. The arrays are the node's inputs and then its outputs."""
    code = frame.code
    words = [size, rows, new_record(code, [0])]
    for array in arrays:
        words += [frame.address(array), *map(code.word, array.dims)]
    return new_record(code, words)


class GangTask:
    """The start of a task, whose parameters are a context, the `task_data` and a chunk's number."""

    def __init__(self, frame: Frame, node: Node) -> None:
        self.frame, self.node, self.width = frame, node, node.attrs["width"]
        _, data, self.chunk = frame.code.parameters
        fields = RecordCursor(data)
        self.size = fields.read()
        self.rows = fields.read()
        """The members in a chunk."""
        self.claimed = fields.read(PTR)
        """The address of a count of members, for tasks that claim chunks by themselves."""
        # Borrowed, so that no two threads count references to one block.
        arrays = []
        for value in [*node.inputs, *node.outputs]:
            address, dims = fields.read(PTR), fields.read_dims(value.type.shape)
            arrays.append(frame.borrowed(dims, value.type.dtype, address))
        self.inputs, self.outputs = arrays[: len(node.inputs)], arrays[len(node.inputs) :]
        self._types = node.functions[0].param_types
        params = zip(self.inputs, self._types, node.attrs["mapped"], strict=False)
        self._shared = [
            None if mapped else x if is_indexed(node.functions[0], n) else frame.coerce(x, type)
            for n, (x, type, mapped) in enumerate(params)
        ]

    def arguments(self, start: Val, count: Val) -> list[NativeArray]:
        """Those for a gang of `count` members from `start` on."""
        return [
            _read_rows(self.frame, array, type, start, count) if arg is None else arg
            for arg, array, type in zip(self._shared, self.inputs, self._types, strict=False)
        ]

    def active(self, count: Val) -> Registers:
        return Registers((self.width,), first_lanes(count, self.width))


def row_of(array: Memory, index: Val) -> Val:
    return array.data.offset(times(index, product(array.dims[1:])), array.dtype)


def _under_mask(width: int, lanes: int, count: Val, access: Callable[[Val | None], None]) -> None:
    """Access the first `count` rows. A mask is slow unless it has a register of its own."""

    def masked() -> None:
        access(first_lanes(count * (lanes // width), lanes))

    if width == 1:
        access(None)
    elif count.code.target.has_mask_registers:
        masked()
    else:
        count.code.switch(count.eq(width), [masked, lambda: access(None)])


def _read_rows(
    frame: Frame, array: Memory, type: TensorType, start: Val, count: Val
) -> NativeArray:
    """A gang's rows. Those past the end of the batch are zeros."""
    width, source = type.shape[0] or 0, row_of(array, start)
    dims = (width, *array.dims[1:])
    if in_registers(type):
        rows = Local(frame.code, Type(type.dtype, type.size or 0))
        _under_mask(
            width, rows.type.lanes, count, lambda m: rows.set(load(source, rows.type, 0, m))
        )
        return Registers(type.static_shape, rows.get())
    if width == 1:
        return frame.borrowed(dims, type.dtype, source)
    padded = frame.allocate(dims, type.dtype)
    frame.clear(padded.data, product(dims), type.dtype)
    frame.copy(padded.data, source, product((count, *dims[1:])), type.dtype)
    return padded


def write_rows(frame: Frame, output: Memory, start: Val, count: Val, rows: NativeArray) -> None:
    target = row_of(output, start)
    if isinstance(rows, Registers):
        value = rows.value
        _under_mask(rows.dims[0], value.lanes, count, lambda mask: store(target, value, 0, mask))
    else:
        frame.copy(target, rows.data, product((count, *rows.dims[1:])), rows.dtype)
