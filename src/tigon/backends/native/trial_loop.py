"""The task for gangs that can run in lockstep or one member at a time. It times both ways.

Now and then a chunk's first gang is run twice, once each way. All other gangs take the way that has
been quicker in recent *trials*, of this call or of earlier ones. Both ways give the same bits, so
no result shows which that was.
"""

from __future__ import annotations

from collections.abc import Callable

from tigon.backends.native.emit.access import atomic
from tigon.backends.native.emit.arrays import NativeArray, Registers
from tigon.backends.native.gang_task import GangTask
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.backends.native.toolchain.system import calls as system

_TRIAL_SHARE = 64  # Trials waste about one part in so many of the time.
# These bound the effect of one trial, which the system may have interrupted.
_MAX_RATIO, _MAX_VOTE = 32, 1024

# The words that are kept between calls.
_VOTES = 0  # Above zero, members run one at a time.
_UNTIL_TRIAL = 1  # In members.


def run_with_trials(
    task: GangTask, first: Val, stop: Val, run_gang: Callable[[Val, NativeArray], None]
) -> None:
    """`run_gang` takes the number of a gang's first member, and whether they go one at a time."""
    code, name = task.frame.code, f"{task.frame.unit.names[task.node.functions[0]]}.trials"
    code.module.variable(name, 2)
    record = code.address_of(name)
    is_due = atomic("sub", record, _UNTIL_TRIAL, stop - first) <= 0
    runs_left = code.local(is_due.select(code.word(2), 0))  # Of the trial.
    is_scalar = code.local(atomic("load", record, _VOTES) > 0)
    start, began, usual_time = code.local(first), code.local(first), code.local(first)
    with code.loop() as continue_if:
        gang, left, way = start.get(), runs_left.get(), is_scalar.get()
        continue_if(gang < stop)
        with code.when(left > 0):
            began.set(system.nanoseconds(code))
        run_gang(gang, Registers((), way ^ left.eq(1)))
        start.set(left.eq(2).select(gang, gang + task.width))
        with code.when(left > 0):
            elapsed = (system.nanoseconds(code) - began.get()).intrinsic("smax", 1)
            with code.when(left.eq(1)):
                is_scalar.set(_judge(record, way, usual_time.get(), elapsed, task.width))
            usual_time.set(elapsed)
            runs_left.set(left - 1)


def _judge(record: Val, is_scalar: Val, usual: Val, other: Val, width: int) -> Val:
    """Note the times of the usual way and of the other. Gives whether scalar code now leads."""
    vote = _MAX_VOTE * is_scalar.select(other - usual, usual - other) // (usual + other)
    votes = atomic("load", record, _VOTES) // 2 + vote
    atomic("xchg", record, _VOTES, votes)
    # If the usual way has lost, the next trial comes sooner.
    waste = (_TRIAL_SHARE * other // usual).intrinsic("smin", _TRIAL_SHARE * _MAX_RATIO)
    atomic("xchg", record, _UNTIL_TRIAL, waste * width)
    return votes > 0
