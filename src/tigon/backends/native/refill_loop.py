"""The task for gangs that park their slow members, as `refilling.py` builds them.

It runs a gang of parked members whenever it has enough, and otherwise one of fresh members. It
claims chunk after chunk by itself, so each thread runs a short gang only at the very end. No lane
reads another, so no result shows who ran with whom.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tigon.backends.native.emit.access import atomic, load, store
from tigon.backends.native.emit.arrays import Memory, NativeArray, Registers, scalar
from tigon.backends.native.emit.frame import EmitBody, Frame
from tigon.backends.native.gang_task import GangTask, row_of, write_rows
from tigon.backends.native.refilling import park_p
from tigon.backends.native.toolchain.ir_builder import BOOL, I64, WORD, Type, Val
from tigon.core.types import TensorType
from tigon.graph.ir import Function

_LAST_PATIENCE = 1024  # How much more a gang has if no member is left to fill it.


class _Queue:
    """The parked members, oldest first. Each element of their state has a row of two gangs."""

    def __init__(self, frame: Frame, types: Sequence[TensorType], width: int) -> None:
        self._frame, self._types, self._width = frame, types, width
        self.length = frame.code.local(frame.code.word(0))
        self._data = []
        for type in types:
            elements = 2 * (type.size or 0)
            self._data.append(frame.code.scratch(elements * type.dtype.itemsize))
            frame.clear(self._data[-1], elements, type.dtype)

    def _rows(self) -> Iterator[tuple[int, int, Val]]:
        """The number of a tensor, that of an element in it, and the address of its row."""
        for number, (type, data) in enumerate(zip(self._types, self._data, strict=True)):
            for element in range(math.prod(type.static_shape[:-1])):
                yield number, element, data.offset(2 * self._width * element, type.dtype)

    def front(self) -> list[Registers]:
        """The state of the first gang."""
        state, width = [], self._width
        for type, data in zip(self._types, self._data, strict=True):
            size = type.size or 0
            rows = load(data, Type(type.dtype, 2 * size - width))
            lanes = [n + n // width * width for n in range(size)]
            state.append(Registers(type.static_shape, rows.shuffle(lanes)))
        return state

    def pop(self, count: Val) -> None:
        """Drop a whole gang, or else all that are left."""
        self.length.set(self.length.get() - count)
        for number, _, row in self._rows():
            store(row, load(row, Type(self._types[number].dtype, self._width), self._width))

    def push(self, mask: Val, state: Sequence[NativeArray]) -> None:
        sources = list(map(self._frame.address, state))
        with _each_lane(mask) as lane:
            end = self.length.get()
            for number, element, row in self._rows():
                type = Type(self._types[number].dtype)
                store(row, load(sources[number], type, lane + element * self._width), end)
            self.length.set(end + 1)


@contextmanager
def _each_lane(mask: Val) -> Iterator[Val]:
    """Repeat the block for the number of each lane that is true."""
    code = mask.code
    remaining = code.local(mask.as_bits())
    with code.loop() as continue_if:
        bits = remaining.get()
        continue_if(bits.ne(0))
        yield code.call("llvm.cttz.i64", WORD, bits, code.constant(True, Type(BOOL)))
        remaining.set(bits & (bits - 1))


def _giving_state(gang: Function) -> Function:
    """The gang's function, with the operands of its `park` as further results."""
    (park,) = [node for node in gang.nodes if node.primitive is park_p]
    function = Function(gang.name, (), ())
    nodes = [node for node in gang.nodes if node is not park]
    function.define(gang.params, nodes, [*gang.results, *park.inputs])
    return function


def run_refilled(task: GangTask, emit: EmitBody) -> None:
    frame, code, width, size = task.frame, task.frame.code, task.width, task.size
    gang, patience = _giving_state(task.node.functions[0]), task.node.attrs["patience"]
    state_types = gang.result_types[len(task.outputs) + 1 :]
    queue = _Queue(frame, [TensorType(I64, (width,)), *state_types], width)
    next_member, chunk_end = code.local(code.word(0)), code.local(code.word(0))
    with code.loop() as continue_if:
        with code.when((next_member.get() >= chunk_end.get()) & (chunk_end.get() < size)):
            claimed = atomic("add", task.claimed, 0, task.rows).intrinsic("smin", size)
            next_member.set(claimed)
            chunk_end.set((claimed + task.rows).intrinsic("smin", size))
        start, waiting = next_member.get(), queue.length.get()
        left = chunk_end.get() - start
        continue_if(left + waiting > 0)
        is_fresh = (left > 0) & (waiting < width)
        count = is_fresh.select(left, waiting).intrinsic("smin", width)
        taken = is_fresh.select(count, 0)
        next_member.set(start + taken)

        is_last = left.eq(0) & (waiting <= width)
        allowed = is_last.select(code.word(_LAST_PATIENCE * patience), patience)
        numbers, *parked = queue.front()
        active, controls = task.active(count), [Registers((), is_fresh), Registers((), allowed)]
        args = [*task.arguments(start, taken), active, *controls, *parked]
        given = emit(frame, gang, args, [True] * len(args))
        results, (mask, *state) = given[: len(task.outputs)], given[len(task.outputs) :]

        def after_fresh() -> None:
            """The rows of the members that it has parked are written again later."""
            for output, result in zip(task.outputs, results, strict=True):
                write_rows(frame, output, start, count, result)

        def after_parked() -> None:
            queue.pop(count)
            _scatter_rows(frame, task.outputs, numbers, active.value & ~scalar(mask), results)

        code.switch(is_fresh, [after_parked, after_fresh])
        with code.when(scalar(mask).any()):
            fresh_numbers = code.constant(range(width), Type(I64, width)) + start
            own = Registers((width,), is_fresh.select(fresh_numbers, numbers.value))
            queue.push(scalar(mask), [own, *state])
        frame.spend_fuel(len(gang.nodes) + 1)


def _scatter_rows(
    frame: Frame,
    outputs: Sequence[Memory],
    numbers: Registers,
    mask: Val,
    results: Sequence[NativeArray],
) -> None:
    """Write the results of the lanes in the mask to the rows with their members' numbers."""
    addresses, sources = frame.address(numbers), list(map(frame.address, results))
    with _each_lane(mask) as lane:
        number = load(addresses, WORD, lane)
        for output, source, result in zip(outputs, sources, results, strict=True):
            row = Type(output.dtype, scalar(result).lanes // mask.lanes)
            store(row_of(output, number), load(source, row, lane * row.lanes))
