"""Before a loop: takes the only reference to each array that it updates in place."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from tigon.backends.native.emit.access import store
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    product,
    scalar,
)
from tigon.backends.native.emit.frame import Frame, is_unshared
from tigon.backends.native.loop_planning.plans import LoopPlan
from tigon.backends.native.lower.kernels.loans import may_be_lent
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.backends.native.while_loops.trips import stop_of
from tigon.graph.ir import Node, Value
from tigon.transforms.ranges.loops import counter_of

_ELEMENTS_PER_CYCLE = 4  # A loop may copy an array with this many elements for each of its cycles.


def in_memory(frame: Frame, array: NativeArray) -> Memory:
    if isinstance(array, Memory):
        return array
    return frame.borrowed(array.dims, array.dtype, frame.address(array))


def made_own(frame: Frame, array: NativeArray) -> Memory:
    if isinstance(array, Memory):
        return frame.unshared(array)._replace(is_own=True)
    data = frame.code.scratch(array.value.lanes * array.dtype.itemsize)
    store(data, array.value)
    return frame.borrowed(array.dims, array.dtype, data)._replace(is_own=True)


def is_too_large_to_copy(frame: Frame, node: Node, param: Value, array: NativeArray) -> bool:
    """A lent array is not copied for a loop that may write only a little of it."""
    plan: LoopPlan = node.notes["plan"]
    if not isinstance(array, Memory) or not may_be_lent(frame, param.type):
        return False
    size, is_sure = param.type.size, plan.is_counted and plan.trips.modest == plan.most_trips
    return size is None or not is_sure or plan.work.modest * _ELEMENTS_PER_CYCLE < size


def may_copy(frame: Frame, node: Node, args: Sequence[NativeArray], lent: Sequence[int]) -> Val:
    """At run time: whether each of these arrays is a copy already, or is small beside the work."""
    plan, counter = node.notes["plan"], counter_of(node.functions[0])
    trips = frame.code.word(1)
    if plan.is_counted and counter is not None:
        trips = stop_of(frame, node.functions[0], counter, args) - scalar(args[counter.position])
    tests = [
        is_unshared(frame.context, x.block)
        | (trips >= product(x.dims) // (plan.trip_work.modest * _ELEMENTS_PER_CYCLE))
        for x in (args[n] for n in lent)
        if isinstance(x, Memory)
    ]
    are_all_true: Val = functools.reduce(operator.and_, tests)
    return are_all_true
