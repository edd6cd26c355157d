"""Coalescing: merges the two variables of a move, unless they interfere.

Two variables interfere if they may hold different values while both are live. Without merging, a
loop around a branch would cost a masked write for each carried value in each arm, changed or not:

    then:  y = x + 1                then:  x = x + 1
    else:  y = x            =>      else:
    join:  x = y                    join:

A machine is such a loop, so one machine inside another would grow quadratically.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from tigon.graph.ir import Node, Value
from tigon.transforms.batching.program_counter.basic_blocks import (
    BasicBlock,
    Branch,
    MachineProgram,
    Move,
)
from tigon.transforms.batching.program_counter.liveness import (
    exit_reads,
    live_before,
    live_in,
    live_out,
)


def coalesce(program: MachineProgram) -> None:
    """Rename the variables in place. It runs before the pushes are filled in."""
    moves = [step for block in program.blocks for step in block.steps if isinstance(step, Move)]
    # A routine's parameters and results are written and read by its callers too.
    routines = {block.routine for block in program.blocks}
    shared = {value for routine in routines for value in (*routine.params, *routine.results)}
    groups = {value: [value] for move in moves for value in move.targets if value not in shared}
    interferes = _interference(program)
    for move in moves:
        for target, source in zip(move.targets, move.sources, strict=True):
            if target not in groups or source not in groups or target.type != source.type:
                continue
            a, b = groups[target], groups[source]
            if a is not b and not any(
                y in interferes[x] or x in interferes[y] for x in a for y in b
            ):
                a += b
                groups.update(dict.fromkeys(b, a))
    for block in program.blocks:
        _rename(block, lambda value: groups[value][0] if value in groups else value)


def _interference(program: MachineProgram) -> defaultdict[Value, set[Value]]:
    """For each target of a move: what is live when it is written, and may hold something else."""
    live, interferes = live_in(program), defaultdict[Value, set[Value]](set)
    for block in program.blocks:
        needed = live_out(block, live) | exit_reads(block)
        for step in reversed(block.steps):
            if isinstance(step, Move):
                for target, source in zip(step.targets, step.sources, strict=True):
                    interferes[target] |= needed if source in step.targets else needed - {source}
            needed = live_before(step, needed)
    return interferes


def _rename(block: BasicBlock, name: Callable[[Value], Value]) -> None:
    steps, block.steps = block.steps, []
    for step in steps:
        if isinstance(step, Node):
            step.inputs = list(map(name, step.inputs))
        elif isinstance(step, Move):
            pairs = zip(map(name, step.targets), map(name, step.sources), strict=True)
            if not (copies := {target: source for target, source in pairs if target is not source}):
                continue
            step = Move(list(copies), list(copies.values()))
        block.steps.append(step)
    if isinstance(block.exit, Branch):
        block.exit = replace(block.exit, index=name(block.exit.index))
