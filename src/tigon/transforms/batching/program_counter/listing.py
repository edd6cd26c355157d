"""A program as text for people to read."""

from __future__ import annotations

from collections.abc import Iterable

from tigon.graph.ir import Node, Value
from tigon.transforms.batching.program_counter.basic_blocks import (
    BasicBlock,
    Branch,
    Call,
    Jump,
    MachineProgram,
    Move,
    Push,
    SetReturnAddress,
    Step,
    Storage,
)


def format_program(program: MachineProgram) -> str:
    """The blocks in the order of the schedule, then the storage of each variable."""
    listing = _Listing(program)
    lines = [f"program {program.main.name}({listing.names(program.main.params)}):"]
    for node in program.prologue:
        if (constant := node.outputs[0].constant) is not None and not constant.ndim:
            listing.known[node.outputs[0]] = str(constant)
        else:
            lines.append(f"    {listing.step(node)}")
    for number, block in enumerate(program.blocks):
        lines.append(f"  block {number}, in {block.routine.name}:")
        lines += [f"    {listing.step(step)}".rstrip() for step in block.steps]
        lines.append(f"    {listing.exit(block)}")
    for kind in reversed(Storage):
        values = [v for v, own in program.storage.items() if own is kind and v.constant is None]
        typed = [f"{listing.names([value])}: {value.type}" for value in values]
        lines.append(f"  {kind.value}: {', '.join(typed) or '-'}")
    return "\n".join(lines)


class _Listing:
    def __init__(self, program: MachineProgram) -> None:
        self._number = program.blocks.index
        self.known: dict[Value, str] = {}

    def names(self, values: Iterable[Value]) -> str:
        return ", ".join(self.known.setdefault(value, f"%{len(self.known)}") for value in values)

    def step(self, step: Step) -> str:
        if isinstance(step, Node):
            text = f"{step.primitive}({self.names(step.inputs)})"
            text = f"{self.names(step.outputs)} = {text}" if step.outputs else text
            return text if step.location is None else f"{text:<60}  # {step.location}"
        if isinstance(step, Move):
            return f"{self.names(step.targets)} = {self.names(step.sources)}"
        if isinstance(step, SetReturnAddress):
            return f"{self.names([step.target])} = block {self._number(step.block)}"
        return f"{'push' if isinstance(step, Push) else 'pop'} {self.names(step.variables)}"

    def exit(self, block: BasicBlock) -> str:
        exit, return_address = block.exit, block.routine.return_address
        if isinstance(exit, Jump):
            return f"go to block {self._number(exit.target)}"
        if isinstance(exit, Branch):
            targets = " or ".join(str(self._number(target)) for target in exit.targets)
            return f"go to block {targets}, by {self.names([exit.index])}"
        if isinstance(exit, Call):
            return f"call {exit.callee.name} at block {self._number(exit.callee.entry)}"
        results = f"return {self.names(block.routine.results)}".rstrip()
        return results if return_address is None else f"{results} to {self.names([return_address])}"
