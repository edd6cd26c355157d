"""Shares the trips of a parallel loop among the threads."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.abi import FUEL
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Registers,
    Size,
    ceil_div,
    is_own,
    product,
    scalar,
)
from tigon.backends.native.emit.frame import EmitBody, Frame
from tigon.backends.native.loop_planning.tallies import CYCLES_PER_ELEMENT
from tigon.backends.native.lower.kernels.lanewise import OPERATIONS
from tigon.backends.native.toolchain.ir_builder import DType, Type, Val
from tigon.backends.native.while_loops.ownership import (
    in_memory,
)
from tigon.backends.native.while_loops.trips import run_in_turn
from tigon.core.dtypes import real_dtype
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.math.arithmetic import add
from tigon.transforms.ranges.loops import Counter

_MAX_CHUNKS = 64
_MIN_CHUNKS, _TALLIED_ELEMENTS = 8, 1 << 18  # Large tallies get fewer chunks, to save memory.


def run_on_threads(
    frame: Frame,
    node: Node,
    args: Sequence[NativeArray],
    counter: Counter,
    stop: Val,
    emit: EmitBody,
) -> list[NativeArray]:
    """Cut the trips into chunks, each with partial results of its own, and combine those in order.

    The chunks depend on the number of trips alone, so no sum changes with the number of threads.
    """
    code, work = frame.code, node.notes["plan"].trip_work.usual
    results, start = list(args[: len(node.outputs)]), scalar(args[counter.position])
    sizes = {n: node.outputs[n].type.size or 0 for n in node.notes["plan"].tallies}
    tallied = max(sum(sizes.values()), 1)
    least = max(outlining.CHUNK_CYCLES, tallied * CYCLES_PER_ELEMENT)
    most = min(max(_TALLIED_ELEMENTS // tallied, _MIN_CHUNKS), _MAX_CHUNKS)
    trips = ((stop - start - 1) // most + 1).intrinsic("smax", ceil_div(least, work))
    chunks = (stop - start - 1) // trips + 1
    counts = {n: frame.allocate((chunks, size), args[n].dtype) for n, size in sizes.items()}
    partials = [
        (position, combiner, code.scratch(_MAX_CHUNKS * results[position].dtype.itemsize))
        for position, combiner in node.notes["plan"].combiners
    ]
    # Borrowed, so that no two threads count references to one block.
    shared = [
        in_memory(frame, x)._replace(block=code.null) if x.dims or isinstance(x, Memory) else x
        for x in args
    ]
    cycles = trips.intrinsic("smin", FUEL) * min(work, FUEL)
    tallies = [(n, own.data) for n, own in counts.items()]
    operands = node, shared, counter, stop, trips, partials, tallies, emit
    outlining.parallel_for(frame, chunks, cycles, _run_chunk, *operands)
    results[counter.position] = Registers((), stop)
    for position, combiner, data in partials:
        combine = OPERATIONS[combiner.name]
        type = Type(results[position].dtype)
        total = code.local(load(data, type))
        with code.for_range(1, chunks) as chunk:
            total.set(combine(total.get(), load(data, type, chunk)))
        results[position] = Registers((), total.get())
    for position, own in counts.items():
        array = in_memory(frame, results[position])
        results[position] = array = array if array.is_own else frame.unshared(array)
        _add_rows(frame, own, array.data)
        frame.release(own)
    return results


def _add_rows(frame: Frame, rows: Memory, total: Val) -> None:
    code, (count, length) = frame.code, rows.dims
    size, type = _as_reals(length, rows.dtype)
    with code.for_range(0, count) as row, code.for_range(0, size) as n:
        store(total, load(total, type, n) + load(rows.data, type, row * size + n), n)


def _as_reals(size: Size, dtype: DType) -> tuple[Size, Type]:
    return (size * 2, Type(real_dtype(dtype))) if dtype.kind == "c" else (size, Type(dtype))


def _new_tally(frame: Frame, like: NativeArray, data: Val) -> Memory:
    """Of -0.0, which alone leaves the sign of every zero that it is added to."""
    size, type = _as_reals(product(like.dims), like.dtype)
    with frame.code.for_range(0, size) as n:
        store(data, -frame.code.constant(0, type), n)
    return frame.borrowed(like.dims, like.dtype, data)._replace(is_own=is_own(like))


def _run_chunk(
    frame: Frame,
    chunk: Size,
    node: Node,
    shared: Sequence[NativeArray],
    counter: Counter,
    stop: Val,
    trips: Val,
    partials: Sequence[tuple[int, Primitive, Val]],
    tallies: Sequence[tuple[int, Val]],
    emit: EmitBody,
) -> None:
    frame.is_shared, args, chunk = True, list(shared), frame.code.word(chunk)
    start = scalar(args[counter.position]) + chunk * trips
    args[counter.position] = Registers((), start)
    for position, combiner, _ in partials:
        # A sum has its first term once. For the other reductions, repeating that does no harm.
        if combiner is add:
            first = scalar(args[position])
            args[position] = Registers((), chunk.eq(0).select(first, -first.like(0)))
    own = {}
    for position, rows in tallies:
        data = rows.offset(chunk * product(args[position].dims), args[position].dtype)
        args[position] = own[position] = _new_tally(frame, args[position], data)
    results = run_in_turn(frame, node, args, start + (stop - start).intrinsic("smin", trips), emit)
    for position, _, data in partials:
        store(data, scalar(results[position]), chunk)
    for position, tally in own.items():
        frame.fill(tally, frame.address(results[position]))
        frame.release(results[position])
