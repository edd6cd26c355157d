"""MachineProgram-counter batching: each member has a block to run next, and stacks of its own.

One loop runs a block at a time, for all the members that wait there, however deep they are. That
keeps expensive blocks full and leaves no recursion. It costs a masked write for each value that
outlives its block, so plain loops and light recursion are faster stackless.

The steps are `lower`, `allocate`, `schedule` and `run_machine`; `compile_program` does the first
three, and `format_program` shows the outcome.
"""

from __future__ import annotations

from tigon.graph.ir import Function
from tigon.transforms.batching.program_counter.allocation import allocate
from tigon.transforms.batching.program_counter.basic_blocks import MachineProgram, Storage
from tigon.transforms.batching.program_counter.listing import format_program
from tigon.transforms.batching.program_counter.lowering import lower
from tigon.transforms.batching.program_counter.machine import machine_function, run_machine
from tigon.transforms.batching.program_counter.scheduling import schedule
from tigon.transforms.replay import Flags

__all__ = [
    "MachineProgram",
    "Storage",
    "allocate",
    "compile_program",
    "format_program",
    "lower",
    "machine_function",
    "run_machine",
    "schedule",
]


def compile_program(function: Function, mapped: Flags | None) -> MachineProgram:
    """Lower, allocate and schedule a function. See `lower` for the arguments."""
    return schedule(allocate(lower(function, mapped)))
