"""Which variables may still be read, at the start and at the end of each block."""

from __future__ import annotations

from collections.abc import Mapping

from tigon.graph.ir import Value
from tigon.transforms.batching.program_counter.basic_blocks import (
    BasicBlock,
    Branch,
    Call,
    MachineProgram,
    Move,
    Push,
    Return,
    Step,
    reads,
    writes,
)


def live_in(program: MachineProgram) -> dict[BasicBlock, set[Value]]:
    """The variables that each block needs from the blocks before it."""
    live: dict[BasicBlock, set[Value]] = {block: set() for block in program.blocks}
    changed = True
    while changed:
        changed = False
        for block in reversed(program.blocks):
            needed = live_out(block, live) | exit_reads(block)
            for step in reversed(block.steps):
                needed = live_before(step, needed)
            needed = set(filter(program.is_variable, needed))
            changed |= needed != live[block]
            live[block] = needed
    return live


def live_out(block: BasicBlock, live: Mapping[BasicBlock, set[Value]]) -> set[Value]:
    """The variables that later blocks need. After a call, that includes the callee's blocks."""
    exit, routine = block.exit, block.routine
    if isinstance(exit, Return):
        return {result for result in routine.results if not result.type.linear}
    needed = set().union(*[live[successor] for successor in block.successors()])
    if isinstance(exit, Call):
        return (needed - set(exit.callee.results)) | live[exit.callee.entry]
    return needed


def exit_reads(block: BasicBlock) -> set[Value]:
    if isinstance(block.exit, Branch):
        return {block.exit.index}
    return_address = block.routine.return_address
    return (
        {return_address} if isinstance(block.exit, Return) and return_address is not None else set()
    )


def live_before(step: Step, after: set[Value]) -> set[Value]:
    """What is live before a step. A move to a dead target does not read its source."""
    read = reads(step)
    if isinstance(step, Move):
        read = [x for target, x in zip(step.targets, read, strict=True) if target in after]
    return (after - set(writes(step))) | set(read)


def push_of(block: BasicBlock) -> Push | None:
    return next((step for step in block.steps if isinstance(step, Push)), None)
