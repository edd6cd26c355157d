"""Decides which arrays a loop owns, and whether threads share its trips."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    in_registers,
    is_own,
    scalar,
)
from tigon.backends.native.emit.carrying import CarriedArrays
from tigon.backends.native.emit.frame import EmitBody, Frame
from tigon.backends.native.in_place import updated_output
from tigon.backends.native.indexed_arrays import is_indexed
from tigon.backends.native.loop_planning.plans import UNKNOWN
from tigon.backends.native.while_loops.ownership import (
    in_memory,
    is_too_large_to_copy,
    made_own,
    may_copy,
)
from tigon.backends.native.while_loops.threads import run_on_threads
from tigon.backends.native.while_loops.trips import run_in_turn, stop_of
from tigon.graph.ir import Node
from tigon.transforms.ranges.loops import counter_of

_MIN_SHARED_TRIPS = 4


def lower_while(
    frame: Frame, node: Node, inputs: Sequence[NativeArray], emit: EmitBody
) -> list[NativeArray]:
    """The inputs are the first condition, the carried values, and then those that stay fixed."""
    (body,), (go, *args), count = node.functions, inputs, len(node.outputs)
    plan = node.notes["plan"]
    for position in range(count, len(args)):
        if is_indexed(body, position):
            args[position] = in_memory(frame, args[position])
    inherited = {n: args[n] for n in range(count) if is_own(args[n])}
    results = CarriedArrays(frame, [output.type for output in node.outputs], inherited)
    results.set(args[:count])
    ownable = [
        n
        for n in range(count)
        if n not in inherited
        and updated_output(node, 1 + n) is not None
        and (not in_registers(body.params[n].type) or is_indexed(body, n))
    ]
    lent = [n for n in ownable if is_too_large_to_copy(frame, node, body.params[n], args[n])]

    def run(owned: Sequence[int]) -> None:
        state = [made_own(frame, x) if n in owned else x for n, x in enumerate(results.get())]
        final = _run(frame, node, [*state, *args[count:]], emit)
        results.set([x._replace(is_own=False) if isinstance(x, Memory) else x for x in final])

    with frame.code.when(scalar(go)):
        cases = [lambda: run([n for n in ownable if n not in lent]), lambda: run(ownable)]
        if lent and (plan.is_parallel or plan.is_innermost):
            frame.code.switch(may_copy(frame, node, args, lent), cases)
        else:
            cases[0]()
    return results.get()


def _run(
    frame: Frame, node: Node, args: Sequence[NativeArray], emit: EmitBody
) -> list[NativeArray]:
    """Make the first trip and all that follow."""
    (body,), plan = node.functions, node.notes["plan"]
    counter = counter_of(body) if plan.is_counted else None
    stop = counter and stop_of(frame, body, counter, args)
    is_long = plan.work.usual >= outlining.PARALLEL_CYCLES or plan.trips == UNKNOWN
    are_ready = (
        isinstance(x, Memory) if n in plan.tallies else is_own(x) or not isinstance(x, Memory)
        for n, x in enumerate(args[: len(node.outputs)])
    )
    may_share = plan.is_parallel and not frame.is_shared and all(are_ready)
    pays = is_long and plan.trips.usual >= _MIN_SHARED_TRIPS
    if counter and stop is not None and may_share and pays:
        return run_on_threads(frame, node, args, counter, stop, emit)
    return run_in_turn(frame, node, args, stop, emit)
