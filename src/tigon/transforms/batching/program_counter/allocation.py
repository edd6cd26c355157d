"""Gives each variable the cheapest storage that will do, and decides what calls push and pop.

For `fib(n - 1) + fib(n - 2)`, where `a` is the first call's result:

    push n, address                 Both are live after the first call.
    call fib
    pop n                           `address` would only be pushed again, so it stays saved.
    push a                          `n` is dead by the second call.
    call fib
    pop address, a
"""

from __future__ import annotations

from collections.abc import Iterator

from tigon.graph.ir import Value
from tigon.transforms.batching.program_counter.basic_blocks import (
    BasicBlock,
    Call,
    MachineProgram,
    Pop,
    Push,
    Routine,
    Storage,
    reads,
    writes,
)
from tigon.transforms.batching.program_counter.liveness import (
    exit_reads,
    live_before,
    live_in,
    live_out,
    push_of,
)


def allocate(program: MachineProgram) -> MachineProgram:
    """Fill in the pushes, the pops and `storage`, in place.

    A call that may come back into its caller saves what is live after it. A variable that is
    saved already is not pushed again, and one that the next call would only save is not popped.
    """
    order = {
        value: None for block in program.blocks for step in block.steps for value in writes(step)
    }
    _save_live_variables(program, order)
    _drop_needless_pushes(program)
    _drop_needless_pops(program)
    live = live_in(program)
    program.live_out = {block: live_out(block, live) for block in program.blocks}
    steps = [step for block in program.blocks for step in block.steps]
    pushed = {value for step in steps if isinstance(step, Push) for value in step.variables}
    kept = set().union(*program.live_out.values())
    read = set().union(*map(reads, steps), *map(exit_reads, program.blocks))
    program.storage = dict.fromkeys(program.fixed, Storage.NONE)
    for value in filter(program.is_variable, order):
        if value in pushed:
            program.storage[value] = Storage.STACK
        elif value in kept:
            program.storage[value] = Storage.REGISTER
        elif value in read:
            program.storage[value] = Storage.TEMPORARY
        else:
            program.storage[value] = Storage.NONE
    return program


def _reentrant_calls(program: MachineProgram) -> Iterator[tuple[Push, Call, Pop]]:
    for block in program.blocks:
        if (push := push_of(block)) is not None:
            assert isinstance(block.exit, Call)
            pop = block.exit.resume.steps[0]
            assert isinstance(pop, Pop)
            yield push, block.exit, pop


def _save_live_variables(program: MachineProgram, order: dict[Value, None]) -> None:
    """Have each re-entrant call push and pop what is live after it, and may be assigned during it.

    This repeats, since a push keeps its variables live, and an earlier call must then save them.
    """
    assigned = {
        call: _assigned_by(program, call.callee) for _, call, _ in _reentrant_calls(program)
    }
    changed = True
    while changed:
        live, changed = live_in(program), False
        for push, call, pop in _reentrant_calls(program):
            if unsaved := (live[call.resume] & assigned[call]) - set(call.callee.results):
                saved = unsaved.union(push.variables)
                push.variables = pop.variables = [value for value in order if value in saved]
                changed = True


def _assigned_by(program: MachineProgram, callee: Routine) -> set[Value]:
    """What a call may assign. A parameter that the recursion only passes on is not among them."""
    routines, assigned = [callee], set[Value]()
    for routine in routines:
        for block in program.blocks:
            if block.routine is routine:
                assigned.update(*map(writes, block.steps))
                if isinstance(block.exit, Call) and block.exit.callee not in routines:
                    routines.append(block.exit.callee)
    return assigned


def _drop_needless_pushes(program: MachineProgram) -> None:
    """Do not push a variable whose current value is in the frame already, on every path."""
    everything = {value for push, _, _ in _reentrant_calls(program) for value in push.variables}
    saved = {b: set() if b is b.routine.entry else set(everything) for b in program.blocks}

    def at_end(block: BasicBlock) -> set[Value]:
        """The variables that are still saved at the block's push, or else at its end."""
        state = set(saved[block])
        for step in block.steps:
            if isinstance(step, Push):
                break
            if not isinstance(step, Pop):
                state -= set(writes(step))
        return state

    changed = True
    while changed:
        changed = False
        for block in program.blocks:
            push = push_of(block)
            state = at_end(block) | set(push.variables if push else ())
            for successor in block.successors():
                changed |= not saved[successor] <= state
                saved[successor] &= state
    for block in program.blocks:
        if (push := push_of(block)) is not None:
            known = at_end(block)
            push.variables = [value for value in push.variables if value not in known]


def _drop_needless_pops(program: MachineProgram) -> None:
    """Do not pop a variable that is dead after the pop."""
    live = live_in(program)
    for _, call, pop in _reentrant_calls(program):
        needed = live_out(call.resume, live) | exit_reads(call.resume)
        for step in reversed(call.resume.steps[1:]):
            needed = live_before(step, needed)
        pop.variables = [value for value in pop.variables if value in needed]
