"""The code for a `gangs` node: a task that runs one chunk of gangs, and a call to the pool."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.abi import RUN_PARALLEL, TASK_PARAMETERS
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Registers,
    Size,
    ceil_div,
    in_registers,
    product,
    times,
)
from tigon.backends.native.emit.carrying import CarriedArrays
from tigon.backends.native.emit.frame import EmitBody, Frame
from tigon.backends.native.emit.records import RecordCursor, new_record
from tigon.backends.native.emit.tiles import Tile, first_lanes, loop_lanes, visit, whole
from tigon.backends.native.lower.kernels.lanewise import add, structural_zero
from tigon.backends.native.toolchain.ir_builder import PTR, Type, Val
from tigon.core.types import TensorType
from tigon.graph.ir import Node
from tigon.transforms.replay import chosen


def lower_gangs(
    frame: Frame, node: Node, inputs: Sequence[NativeArray], emit: EmitBody
) -> list[NativeArray]:
    """Cut the members into chunks of whole gangs, and have the pool run a task on each."""
    code, width, summed = frame.code, node.attrs["width"], node.attrs["summed"]
    first, *others = chosen(inputs, node.attrs["mapped"])
    size = first.dims[0]
    for other in others:
        size = frame.same_size(size, other.dims[0], "batch: sizes {} and {} differ")
    # The chunks depend on the size alone, so partial sums do not change with the thread count.
    gangs = code.word(ceil_div(code.word(size), node.attrs["max_chunks"] * width))
    rows = gangs.intrinsic("smax", node.attrs["min_gangs"]) * width  # In each chunk.
    chunks = (rows + size - 1) // rows
    shapes: list[Sequence[Size]] = [start.dims for start in inputs[: node.attrs.get("totals", 0)]]
    shapes += [[n or 0 for n in y.type.shape[1:]] for y in node.outputs[len(shapes) :]]
    outputs = [
        frame.workspace(y.type, (chunks if flag else size, *shape))
        for y, flag, shape in zip(node.outputs, summed, shapes, strict=True)
    ]
    words = [code.word(size), rows]
    for array in [*inputs, *outputs]:
        words += [frame.address(array), *map(code.word, array.dims)]
    data = new_record(code, words)
    task = code.address_of(_define_task(frame, node, emit))
    RUN_PARALLEL(code, frame.context, task, data, chunks, 0)
    return [frame.coerce(array, y.type) for array, y in zip(outputs, node.outputs, strict=True)]


def _define_task(caller: Frame, node: Node, emit: EmitBody) -> str:
    """An LLVM function that runs one chunk, a gang at a time. Gives its name."""
    unit, (gang,), width = caller.unit, node.functions, node.attrs["width"]
    name = unit.names[gang] = f"task{len(unit.names)}"
    with unit.module.function(name, None, TASK_PARAMETERS) as code:
        frame, (_, data, chunk) = Frame(unit, code), code.parameters
        fields = RecordCursor(data)
        size, rows = fields.read(), fields.read()
        # Borrowed, so that no two threads count references to one block.
        arrays = []
        for value in [*node.inputs, *node.outputs]:
            address, dims = fields.read(PTR), fields.read_dims(value.type.shape)
            arrays.append(frame.borrowed(dims, value.type.dtype, address))
        inputs, outputs = arrays[: len(node.inputs)], arrays[len(node.inputs) :]
        params = zip(inputs, gang.param_types, node.attrs["mapped"], strict=False)
        shared = [None if mapped else frame.coerce(array, type) for array, type, mapped in params]
        held = node.attrs.get("totals", 0)
        totals = CarriedArrays(frame, gang.param_types[:held], {})
        totals.set(inputs[:held])  # These are borrowed, so the first update copies them.
        others, sums = outputs[held:], node.attrs["summed"][held:]
        for output in chosen(others, sums):
            _start_row(frame, output, chunk)
        stop = (chunk * rows + rows).intrinsic("smin", size)
        with code.for_range(chunk * rows, stop, width) as start:
            count = (stop - start).intrinsic("smin", width)
            args = [
                _read_rows(frame, array, type, start, count) if arg is None else arg
                for arg, array, type in zip(shared, inputs, gang.param_types, strict=False)
            ]
            args.append(Registers((width,), first_lanes(count, width)))
            args += totals.get()
            results = emit(frame, gang, args, [True] * len(args))
            totals.set(results[:held])
            for output, result, summed in zip(others, results[held:], sums, strict=True):
                if summed:
                    _add_to_row(frame, output, chunk, result)
                else:
                    _write_rows(frame, output, start, count, result)
                frame.release(result)
            frame.spend_fuel(len(gang.nodes) + 1)
        for output, total in zip(outputs, totals.get(), strict=False):
            frame.copy(_row(output, chunk), frame.address(total), product(total.dims), total.dtype)
            frame.release(total)
        code.ret()
    return name


def _row(array: Memory, index: Val) -> Val:
    return array.data.offset(times(index, product(array.dims[1:])), array.dtype)


def _active_lanes(rows: int, lanes: int, count: Val) -> Val | None:
    return None if rows == 1 else first_lanes(count * (lanes // rows), lanes)


def _read_rows(
    frame: Frame, array: Memory, type: TensorType, start: Val, count: Val
) -> NativeArray:
    """A gang's rows. Those past the end of the batch are zeros."""
    width, source = type.shape[0] or 0, _row(array, start)
    dims = (width, *array.dims[1:])
    if in_registers(type):
        lanes = type.size or 0
        value = load(source, Type(type.dtype, lanes), 0, _active_lanes(width, lanes, count))
        return Registers(tuple(dim or 0 for dim in type.shape), value)
    if width == 1:
        return frame.borrowed(dims, type.dtype, source)
    padded = frame.allocate(dims, type.dtype)
    frame.clear(padded.data, product(dims), type.dtype)
    frame.copy(padded.data, source, product((count, *dims[1:])), type.dtype)
    return padded


def _write_rows(frame: Frame, output: Memory, start: Val, count: Val, rows: NativeArray) -> None:
    if isinstance(rows, Registers):
        mask = _active_lanes(rows.dims[0], rows.value.lanes, count)
        store(_row(output, start), rows.value, 0, mask)
    else:
        frame.copy(_row(output, start), rows.data, product((count, *rows.dims[1:])), rows.dtype)


def _start_row(frame: Frame, output: Memory, index: Val) -> None:
    """A sum of derivatives starts from structural zeros."""
    dims = output.dims[1:]
    total = whole(frame.borrowed(dims, output.dtype, _row(output, index)))
    lanes = loop_lanes(frame.target, [output.dtype])
    visit(frame, dims, lanes, lambda tile: tile.write(total, structural_zero(tile.read(total))))


def _add_to_row(frame: Frame, output: Memory, index: Val, term: NativeArray) -> None:
    total = whole(frame.borrowed(term.dims, term.dtype, _row(output, index)))

    def accumulate(tile: Tile) -> None:
        tile.write(total, add(tile.read(total), tile.read(whole(term))))

    if isinstance(term, Registers):
        accumulate(Tile.covering(frame, term.dims))
    else:
        visit(frame, term.dims, loop_lanes(frame.target, [term.dtype]), accumulate)
