"""The code for a `gangs` node: a task that runs one chunk of gangs, and a call to the pool."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tigon.backends.native.emit.abi import RUN_PARALLEL, TASK_PARAMETERS
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Registers,
    Size,
    ceil_div,
    product,
)
from tigon.backends.native.emit.carrying import CarriedArrays
from tigon.backends.native.emit.frame import EmitBody, Frame
from tigon.backends.native.emit.tiles import Tile, loop_lanes, visit, whole
from tigon.backends.native.gang_task import GangTask, row_of, task_data, write_rows
from tigon.backends.native.in_place import updated_result
from tigon.backends.native.lower.kernels.lanewise import add, structural_zero
from tigon.backends.native.refill_loop import run_refilled
from tigon.backends.native.toolchain.ir_builder import Type, Val
from tigon.backends.native.trial_loop import run_with_trials
from tigon.graph.ir import Node
from tigon.transforms.replay import chosen

# Without a frame pointer LLVM cannot align the stack, and spilled vectors straddle cache lines.
_ALIGNED_SPILLS = '"frame-pointer"="all"'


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
    data = task_data(frame, code.word(size), rows, [*inputs, *outputs])
    task = code.address_of(_define_task(frame, node, emit))
    RUN_PARALLEL(code, frame.context, task, data, chunks, 0)
    return [frame.coerce(array, y.type) for array, y in zip(outputs, node.outputs, strict=True)]


def _define_task(caller: Frame, node: Node, emit: EmitBody) -> str:
    """An LLVM function that runs one chunk. Gives its name."""
    unit, (gang,), schedule = caller.unit, node.functions, node.attrs.get("schedule")
    name = unit.names[gang] = f"task{len(unit.names)}"
    with unit.module.function(name, None, TASK_PARAMETERS, attributes=_ALIGNED_SPILLS) as code:
        if "lane_bytes" in node.attrs and not code.target.has_mask_registers:
            code.mask_type = Type(np.dtype(f"i{node.attrs['lane_bytes']}"), node.attrs["width"])
        code.interleaves = node.attrs.get("interleaved", False)
        task = GangTask(Frame(unit, code), node)
        if schedule == "refilled":
            run_refilled(task, emit)
        else:
            _run_chunk(task, emit, has_trials=schedule == "trial")
        code.ret()
    return name


def _run_chunk(task: GangTask, emit: EmitBody, has_trials: bool) -> None:
    """One gang after another."""
    frame, (gang,), held = task.frame, task.node.functions, task.node.attrs.get("totals", 0)
    in_rows = _totals_in_rows(task)
    totals = CarriedArrays(frame, gang.param_types[:held], in_rows)
    totals.set(task.inputs[:held])  # These are borrowed, so the first update copies them.
    others, summed = task.outputs[held:], task.node.attrs["summed"][held:]
    for output in chosen(others, summed):
        _start_row(frame, output, task.chunk)

    def run_gang(start: Val, *extra: NativeArray) -> None:
        count = (stop - start).intrinsic("smin", task.width)
        args = [*task.arguments(start, count), task.active(count), *totals.get(), *extra]
        results = emit(frame, gang, args, [True] * len(args))
        totals.set(results[:held])
        for output, result, is_summed in zip(others, results[held:], summed, strict=True):
            if is_summed:
                _add_to_row(frame, output, task.chunk, result)
            else:
                write_rows(frame, output, start, count, result)
            frame.release(result)
        frame.spend_fuel(len(gang.nodes) + 1)

    first = task.chunk * task.rows
    stop = (first + task.rows).intrinsic("smin", task.size)
    if has_trials:
        run_with_trials(task, first, stop, run_gang)
        return
    with frame.code.for_range(first, stop, task.width) as start:
        run_gang(start)
    for position, total in enumerate(totals.get()):
        if position not in in_rows:
            row = row_of(task.outputs[position], task.chunk)
            frame.copy(row, frame.address(total), product(total.dims), total.dtype)
            frame.release(total)


def _totals_in_rows(task: GangTask) -> dict[int, Memory]:
    """The running totals that a gang updates in place. Each lies in its output's row."""
    frame, (gang,), found = task.frame, task.node.functions, {}
    for position, start in enumerate(task.inputs[: task.node.attrs.get("totals", 0)]):
        if updated_result(gang, len(task.inputs) + 1 + position) == position:
            row = row_of(task.outputs[position], task.chunk)
            frame.copy(row, start.data, product(start.dims), start.dtype)
            found[position] = frame.borrowed(start.dims, start.dtype, row)._replace(is_own=True)
    return found


def _start_row(frame: Frame, output: Memory, index: Val) -> None:
    """A sum of derivatives starts from structural zeros."""
    dims = output.dims[1:]
    total = whole(frame.borrowed(dims, output.dtype, row_of(output, index)))
    lanes = loop_lanes(frame.target, [output.dtype])
    visit(frame, dims, lanes, lambda tile: tile.write(total, structural_zero(tile.read(total))))


def _add_to_row(frame: Frame, output: Memory, index: Val, term: NativeArray) -> None:
    total = whole(frame.borrowed(term.dims, term.dtype, row_of(output, index)))

    def accumulate(tile: Tile) -> None:
        tile.write(total, add(tile.read(total), tile.read(whole(term))))

    if isinstance(term, Registers):
        accumulate(Tile.covering(frame, term.dims))
    else:
        visit(frame, term.dims, loop_lanes(frame.target, [term.dtype]), accumulate)
