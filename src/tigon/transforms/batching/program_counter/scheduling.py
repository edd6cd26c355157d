"""Puts the blocks in order of cost. The machine runs the first stage at which any member waits.

Members thus pass quickly through cheap blocks and gather at expensive ones, whatever their depth.
"""

from __future__ import annotations

from tigon.graph.ir import Node
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.checks import check_p
from tigon.transforms.batching.divergence import cost, elements
from tigon.transforms.batching.program_counter.basic_blocks import (
    BasicBlock,
    Call,
    MachineProgram,
    Move,
    Pop,
    Return,
    reads,
    writes,
)
from tigon.transforms.dependence import member

_MAX_MERGED_COST = 48  # In elements. A cheaper block may share a stage with others.


def schedule(program: MachineProgram) -> MachineProgram:
    """Fill in `stages` and `last`, and put `blocks` in their order, in place.

    Running a very cheap block with no member active costs less than deciding whether to run it, so
    a routine's cheap blocks make one stage. Those that end in a call come last in it, so that a
    member can return and call again in one trip of the machine.
    """
    first, *others = program.blocks
    ends = [b for b in others if b.routine is program.main and isinstance(b.exit, Return)]
    program.last = ends if len(ends) == 1 else []
    costs = {block: _cost(block) for block in others if block not in program.last}
    stages: dict[object, list[BasicBlock]] = {}
    for block in sorted(costs, key=lambda block: isinstance(block.exit, Call)):
        is_cheap = not program.unbatched and costs[block] <= _MAX_MERGED_COST
        owner = block.routine if is_cheap and _is_safe_when_idle(program, block) else block
        stages.setdefault(owner, []).append(block)
    program.stages = sorted(stages.values(), key=lambda stage: max(map(costs.__getitem__, stage)))
    program.blocks = [first, *[block for stage in program.stages for block in stage], *program.last]
    return program


def _cost(block: BasicBlock) -> int:
    moved = [value for step in block.steps if not isinstance(step, Node) for value in writes(step)]
    return cost(block.nodes) + sum(elements(value.type) for value in moved)


def _is_safe_when_idle(program: MachineProgram, block: BasicBlock) -> bool:
    """Whether it may run with no member active, since all that could fail is masked."""
    differs = dict(program.fixed)
    for step in block.steps:
        flags = [differs.get(x, True) for x in reads(step)]
        if isinstance(step, Node):
            if step.functions or step.primitive.foreign or not _is_masked(step, flags):
                return False
            flags = list(member.outputs(step, flags))
        elif not isinstance(step, Move):
            flags = [isinstance(step, Pop)] * len(writes(step))
        differs.update(zip(writes(step), flags, strict=True))
    return True


def _is_masked(node: Node, differs: list[bool]) -> bool:
    """Whether the node cannot raise, or its batching rule applies the mask to what can."""
    if node.primitive is gather_p:
        return any(differs[1:])
    if node.primitive in (check_p, scatter_p):
        return differs[0]
    return not node.primitive.raises
