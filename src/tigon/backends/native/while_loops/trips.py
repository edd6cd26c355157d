"""Runs a loop's trips one after another, and counts the fuel that they spend."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.abi import FUEL
from tigon.backends.native.emit.arrays import (
    NativeArray,
    is_own,
    scalar,
)
from tigon.backends.native.emit.carrying import CarriedArrays
from tigon.backends.native.emit.frame import EmitBody, Frame
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.graph.ir import Function, Node
from tigon.transforms.ranges.loops import Counter, counter_of

_BRIEF = FUEL >> 10  # The cycles of a loop that need not count them.


def stop_of(frame: Frame, body: Function, counter: Counter, args: Sequence[NativeArray]) -> Val:
    if counter.stop.constant is not None:
        return frame.code.word(int(counter.stop.constant))
    return scalar(args[body.params.index(counter.stop)])


def run_in_turn(
    frame: Frame, node: Node, args: Sequence[NativeArray], stop: Val | None, emit: EmitBody
) -> list[NativeArray]:
    """A counted loop runs up to `stop`. An innermost scalar loop spends fuel a strip at a time."""
    code, (body,), plan, count = frame.code, node.functions, node.notes["plan"], len(node.outputs)
    own = {n: x for n, x in enumerate(args[:count]) if is_own(x)}
    carried = CarriedArrays(frame, [output.type for output in node.outputs], own)
    carried.set(args[:count])
    counter, cost = counter_of(body), len(body.nodes) + 1
    owned = [position < count for position in range(len(args))]

    def trip(limit: Val | None) -> Val:
        go, *results = emit(frame, body, [*carried.get(), *args[count:]], owned)
        carried.set(results)
        if limit is None or counter is None:
            return scalar(go)
        return scalar(results[counter.position]) < limit

    if not plan.is_scalar:
        with code.loop() as continue_if:
            frame.spend_fuel(cost)
            continue_if(trip(stop))
        return carried.get()
    code.has_scalar_loops, work = True, plan.trip_work.usual
    strip = max(FUEL // work, 1)
    is_short = plan.most_trips is not None and plan.most_trips <= strip
    with code.loop() as next_strip_if:
        trips, limit = code.local(code.word(0)), stop
        if stop is not None and counter is not None:
            start = scalar(carried.get()[counter.position])
            limit = stop if is_short else start + (stop - start).intrinsic("smin", strip)
            trips.set(limit - start)
        with code.loop() as continue_if:
            go = trip(limit)
            if stop is None:
                trips.set(trips.get() + 1)
            continue_if(go if is_short or stop is not None else go & (trips.get() < strip))
        if not is_short or plan.most_trips * work > _BRIEF:
            frame.spend_fuel(trips.get() * work)
        next_strip_if(go if stop is None or limit is None else limit < stop)
    return carried.get()
