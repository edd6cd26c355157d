"""Kernels as LLVM functions: equal ones are compiled once, and threads share long ones.

A kernel's body is a module-level Python function of a frame and some arguments. The arguments are
hashable, and may nest in tuples and lists. Each `Val` among them becomes a parameter; all else is
compiled in, and decides which kernels are equal. These two calls share one function:

    call(frame, body, %a, (64, %n))    ->    call @kernel0(%context, %a, %n)
    call(frame, body, %b, (64, %m))    ->    call @kernel0(%context, %b, %m)
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tigon.backends.native.emit.abi import RUN_PARALLEL, TASK_PARAMETERS, Context, Pool
from tigon.backends.native.emit.access import load
from tigon.backends.native.emit.arrays import (
    Size,
    at_least_one,
    ceil_div,
    is_number,
    smaller,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.records import RecordCursor, new_record
from tigon.backends.native.toolchain.ir_builder import PTR, WORD, Code, Type, Val

CHUNK_CYCLES = 25_000
"""The least work that is worth handing to another thread."""
PARALLEL_CYCLES = 3 * CHUNK_CYCLES

Body = Callable[..., None]


class _Hole(NamedTuple):
    """Stands for a parameter, by its number, or for a constant, by its text."""

    type: Type
    source: int | str


class RunTimeScalar(NamedTuple):
    """A scalar that is passed at run time even if it is known, so that more kernels are equal."""

    scalar: Size


def _mapped(thing: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """`thing`, with `change` applied to each part of this kind. Lists become tuples."""
    if isinstance(thing, kind):
        return change(thing)
    if not isinstance(thing, tuple | list):
        return thing
    parts = [_mapped(part, kind, change) for part in thing]
    return type(thing)(*parts) if hasattr(thing, "_fields") else tuple(parts)


def _abstracted(code: Code, args: Sequence[Any]) -> tuple[Hashable, list[Val]]:
    """The arguments with holes for their values, and the values that fill the holes."""
    values: list[Val] = []
    holes: dict[str, _Hole] = {}

    def hole(value: Val | RunTimeScalar) -> _Hole:
        if isinstance(value, RunTimeScalar):
            values.append(code.word(value.scalar))
            return _Hole(values[-1].type, len(values) - 1)
        # The address of a constant array is passed too, so that loops over others are equal.
        if not value.ref.startswith(("%", "@")):
            return _Hole(value.type, value.ref)
        if value.ref not in holes:
            holes[value.ref] = _Hole(value.type, len(values))
            values.append(value)
        return holes[value.ref]._replace(type=value.type)

    return _mapped(args, Val | RunTimeScalar, hole), values


def _filled(pattern: Any, code: Code, values: Sequence[Val]) -> Any:
    def fill(hole: _Hole) -> Val:
        ref = hole.source if isinstance(hole.source, str) else values[hole.source].ref
        return Val(code, hole.type, ref)

    return _mapped(pattern, _Hole, fill)


def _defined(caller: Frame, key: Hashable, types: Sequence[Type], emit: Body) -> str:
    unit = caller.unit
    if key not in unit.kernels:
        name = unit.kernels[key] = f"kernel{len(unit.kernels)}"
        with unit.module.function(name, None, [PTR, *types], attributes="noinline") as code:
            emit(Frame(unit, code), code.parameters[1:])
            code.ret()
    return unit.kernels[key]


def call(frame: Frame, body: Body, *args: Any) -> None:
    """Run `body(frame, *args)` out of line."""
    pattern, values = _abstracted(frame.code, args)

    def emit(inner: Frame, parameters: Sequence[Val]) -> None:
        body(inner, *_filled(pattern, inner.code, parameters))

    name = _defined(frame, (body, pattern), [value.type for value in values], emit)
    frame.code.call(name, None, frame.context, *values)


def thread_count(frame: Frame) -> Val:
    """How many threads `parallel_for` has here. No result may depend on it."""
    pool, is_nested = Context.POOL.get(frame.context), Context.JOB_FAILED.get(frame.context).ne(0)
    return load(pool, WORD, Pool.WORKERS, pool.ne(0) & ~is_nested) + 1


def parallel_for(frame: Frame, count: Size, cycles: Size, body: Body, *args: Any) -> None:
    """Run `body(frame, index, *args)` for each index below `count`, in any order, on any thread.

    `cycles` is roughly what one index costs. The values among `args` are scalars. If several
    indices raise, the call ends with the error of the lowest.
    """
    per_chunk = ceil_div(CHUNK_CYCLES, at_least_one(cycles))
    is_serial = times(count, cycles) < PARALLEL_CYCLES
    if is_number(count, 1) or is_serial is True:
        call(frame, _run_range, 0, count, cycles, body, args)
        return
    if is_serial is False:
        _share(frame, count, per_chunk, cycles, body, args, _run_range)
        return
    # Most such work is short, and then costs a plain call, of a function that the task shares.
    cases = [
        lambda: _share(frame, count, per_chunk, cycles, body, args, _call_range),
        lambda: _call_range(frame, 0, count, cycles, body, args),
    ]
    frame.code.switch(is_serial, cases)


def _call_range(
    frame: Frame, start: Size, stop: Size | None, cycles: Size, body: Body, args: Sequence[Any]
) -> None:
    bounds = map(RunTimeScalar, (start, start + 1 if stop is None else stop, cycles))
    call(frame, _run_range, *bounds, body, args)


def _share(
    frame: Frame,
    count: Size,
    per_chunk: Size,
    cycles: Size,
    body: Body,
    args: Sequence[Any],
    run_range: Body,
) -> None:
    pattern, values = _abstracted(frame.code, (count, per_chunk, cycles, args))
    record = new_record(frame.code, values)

    def emit(inner: Frame, parameters: Sequence[Val]) -> None:
        record, chunk = parameters
        fields = RecordCursor(record)
        words = [fields.read(value.type) for value in values]
        count, per_chunk, cycles, args = _filled(pattern, inner.code, words)
        start = times(chunk, per_chunk)
        stop = None if is_number(per_chunk, 1) else smaller(start + per_chunk, count)
        run_range(inner, start, stop, cycles, body, args)

    task = frame.code.address_of(
        _defined(frame, (run_range, body, pattern), TASK_PARAMETERS[1:], emit)
    )
    RUN_PARALLEL(frame.code, frame.context, task, record, ceil_div(count, per_chunk), 1)


def _run_range(
    frame: Frame, start: Size, stop: Size | None, cycles: Size, body: Body, args: Sequence[Any]
) -> None:
    if stop is None or (is_number(start, 0) and is_number(stop, 1)):
        body(frame, start, *args)
        frame.spend_fuel(cycles)
    else:
        with frame.code.for_range(start, stop) as index:
            body(frame, index, *args)
        frame.spend_fuel(times(stop - start, cycles))
