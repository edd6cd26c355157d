"""A library as basic blocks. Its variables are IR values, which may be assigned many times."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tigon.core.dtypes import int32
from tigon.core.types import TensorType
from tigon.graph.ir import Node, Value

ADDRESS = TensorType(int32)


class Storage(enum.Enum):
    """Where the machine keeps a variable."""

    NONE = "none"
    """Never read, or fixed before the machine starts."""
    TEMPORARY = "temporary"
    """Read only by the block that assigns it."""
    REGISTER = "register"
    """Outlives its block."""
    STACK = "stack"
    """Outlives a call that may assign it again, so each level of the recursion saves its own."""


@dataclass(eq=False)
class Move:
    """Assigns all the targets at once."""

    targets: Sequence[Value]
    sources: Sequence[Value]


@dataclass(eq=False)
class SetReturnAddress:
    """Assigns the address of the block to return to."""

    target: Value
    block: BasicBlock


@dataclass(eq=False)
class Push:
    """Saves variables in the member's frame, then goes one frame deeper."""

    callee: Routine
    variables: Sequence[Value] = ()


@dataclass(eq=False)
class Pop:
    """Goes back one frame, and reads variables from it. They stay saved there."""

    variables: Sequence[Value] = ()


Step: TypeAlias = Node | Move | SetReturnAddress | Push | Pop


@dataclass(eq=False)
class Jump:
    target: BasicBlock


@dataclass(eq=False)
class Branch:
    """Chooses a target as a `cond` node chooses a branch."""

    index: Value
    targets: Sequence[BasicBlock]


@dataclass(eq=False)
class Call:
    """Goes to the callee's entry. It returns to `resume`."""

    callee: Routine
    resume: BasicBlock


class Return:
    """Goes to the routine's return address. From the main routine, it ends the member's run."""


Exit: TypeAlias = Jump | Branch | Call | Return


@dataclass(eq=False, repr=False)
class BasicBlock:
    """Steps that run in order, and then one exit."""

    routine: Routine
    steps: list[Step] = field(default_factory=list)
    exit: Exit = field(default_factory=Return)

    @property
    def nodes(self) -> list[Node]:
        return [step for step in self.steps if isinstance(step, Node)]

    def successors(self) -> Sequence[BasicBlock]:
        """The blocks of the same routine that may run next."""
        if isinstance(self.exit, Branch):
            return self.exit.targets
        if isinstance(self.exit, Call):
            return [self.exit.resume]
        return [self.exit.target] if isinstance(self.exit, Jump) else []


@dataclass(eq=False, repr=False)
class Routine:
    """A function as blocks. A caller assigns its parameters, and reads its results afterwards."""

    name: str
    params: Sequence[Value]
    results: Sequence[Value]
    return_address: Value | None
    entry: BasicBlock = field(init=False)

    def __post_init__(self) -> None:
        self.entry = BasicBlock(self)


@dataclass(eq=False, repr=False)
class MachineProgram:
    """What the machine runs. `lower` makes it, and `allocate` and `schedule` fill in the rest."""

    main: Routine
    blocks: list[BasicBlock]
    prologue: list[Node]
    """Computes, once, the values that are fixed for the whole run. It makes the stacks too."""
    fixed: dict[Value, bool]
    """The parameters and the prologue's results, and whether each differs between members."""
    unbatched: bool
    """Whether it is for one run of the function, with no batch."""
    storage: dict[Value, Storage] = field(default_factory=dict)
    live_out: dict[BasicBlock, set[Value]] = field(default_factory=dict)
    stages: list[list[BasicBlock]] = field(default_factory=list)
    """The blocks in the loop, by priority. All those of a stage run, even with no member."""
    last: list[BasicBlock] = field(default_factory=list)
    """The block that all members end in, if there is one. It runs once, after the loop."""

    def is_variable(self, value: Value) -> bool:
        """Whether it needs storage. A linear value does not: it is updated in place."""
        return value not in self.fixed and not value.type.linear


def reads(step: Step) -> Sequence[Value]:
    if isinstance(step, Node):
        return step.inputs
    if isinstance(step, Move):
        return step.sources
    return step.variables if isinstance(step, Push) else ()


def writes(step: Step) -> Sequence[Value]:
    if isinstance(step, Node):
        return step.outputs
    if isinstance(step, Move):
        return step.targets
    if isinstance(step, SetReturnAddress):
        return [step.target]
    return step.variables if isinstance(step, Pop) else ()
