"""Turns a program into ordinary IR: one loop, which runs a stage of blocks on each trip.

run the entry block
while min(counter) < done:
    for block in the stage of min(counter):
        mask = counter == the block's address
        run the block's steps under the mask
        counter = where(mask, the address that its exit gives, counter)
run the last block
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tigon.core.dtypes import int64
from tigon.core.primitive import RaggedError
from tigon.core.tensor import Dim, Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value
from tigon.graph.stacks import new_stack, read_row, reserve, row_shape, write_row
from tigon.ops.array.creation import full, zeros
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import align, where
from tigon.ops.base.shaping import broadcast_to, conform, moveaxis
from tigon.ops.math.arithmetic import minimum
from tigon.transforms.batching.program_counter.basic_blocks import (
    ADDRESS,
    BasicBlock,
    Branch,
    Call,
    Jump,
    MachineProgram,
    Move,
    Pop,
    Push,
    SetReturnAddress,
    Storage,
    writes,
)
from tigon.transforms.batching.program_counter.liveness import push_of
from tigon.transforms.batching.stackless import Gang, Lanes, masked_assign, with_neutral_element
from tigon.transforms.replay import compact, reapply, replay_nodes

MAX_DEPTH = 50_000
MAX_STACK_BYTES = 4 << 30


def run_machine(
    program: MachineProgram, gang: Gang | None, args: Sequence[Lanes], limited: bool = True
) -> list[Lanes]:
    """Emit the machine into the function that is being built, and give its results.

    The gang is None for a program that runs alone. If it is `limited`, recursion ends in a
    RecursionError at `MAX_DEPTH` calls, or when the stacks hold `MAX_STACK_BYTES`.
    """
    return _Machine(program, gang, args, limited).run()


def machine_function(program: MachineProgram, size: int) -> Function:
    """The machine for `size` members, as a function that any back end can compile.

    It takes the mapped arguments, and gives the results, with the members along axis 0.
    """
    params, mapped = program.main.params, program.fixed

    def body(*args: Tensor) -> Sequence[Tensor]:
        pairs = zip(args, params, strict=True)
        lanes = [Lanes(moveaxis(x, 0, -1) if mapped[p] else x, mapped[p]) for x, p in pairs]
        return [moveaxis(y, -1, 0) for y, _ in run_machine(program, Gang(size, None), lanes)]

    types = [p.type.with_shape((size, *p.type.shape)) if mapped[p] else p.type for p in params]
    return build(program.main.name, types, body)


@dataclass
class _State:
    """What the machine's loop carries."""

    counter: Tensor
    """The address of each member's next block."""
    depth: Tensor
    """How many frames each member has on the stacks."""
    registers: dict[Value, Tensor]
    """The variables that outlive a block, and the linear values."""
    stacks: dict[Value, Tensor]

    def flat(self) -> list[Tensor]:
        return [self.counter, self.depth, *self.registers.values(), *self.stacks.values()]

    def with_tensors(self, flat: Sequence[Tensor]) -> _State:
        """The inverse of `flat`: a state of the same layout, holding these tensors."""
        rest = iter(flat[2:])
        registers, stacks = (
            {key: next(rest) for key in part} for part in (self.registers, self.stacks)
        )
        return _State(flat[0], flat[1], registers, stacks)


class _Machine:
    def __init__(
        self, program: MachineProgram, gang: Gang | None, args: Sequence[Lanes], limited: bool
    ) -> None:
        self._program, self._gang, self._limited = program, gang, limited
        self._members: tuple[Dim, ...] = () if gang is None else (gang.size,)
        # An address has the stage in its high bits, and the position in the stage in the rest.
        self._shift = (max(map(len, program.stages), default=1) - 1).bit_length()
        self._done = len(program.stages) << self._shift
        self._addresses = {
            block: (number << self._shift) + position
            for number, stage in enumerate(program.stages)
            for position, block in enumerate(stage)
        } | dict.fromkeys(program.last, self._done)
        self._fixed = dict(zip(program.main.params, args, strict=True))
        self._run_nodes(program.prologue, self._fixed, None if gang is None else gang.mask)
        self._start = self._initial_state()

    def run(self) -> list[Lanes]:
        program, state = self._program, self._start
        everyone = None if self._gang is None else self._gang.mask
        self._run_block(program.main.entry, state, everyone)
        if program.stages:
            first = with_neutral_element(state.counter, self._done).min()
            outputs = control.while_loop(first < self._done, self._trip, [first, *state.flat()])
            state = state.with_tensors(outputs[1:])
        for block in program.last:
            self._run_block(block, state, everyone)
        env = self._environment(state)
        return [env[result] for result in program.main.results]

    def _trip(self, first: Tensor, *flat: Tensor) -> Sequence[Tensor]:
        """Run the stage of `first`, the lowest address at which a member waits."""
        stages = [partial(self._run_stage, blocks) for blocks in self._program.stages]
        if len(stages) == 1:
            after = stages[0](*flat)
        else:
            after = control.cond(first >> self._shift, stages, flat)
        first = with_neutral_element(after[0], self._done).min()
        return [first < self._done, first, *after]

    def _run_stage(self, blocks: Sequence[BasicBlock], *flat: Tensor) -> Sequence[Tensor]:
        """Make room for the stage's pushes, then run each of its blocks for its members."""
        state = self._start.with_tensors(flat)
        if pushes := compact(map(push_of, blocks)):
            deepest = with_neutral_element(state.depth, 0).max()
            if self._limited:
                self._check_depth(pushes[0], deepest)
            for value in dict.fromkeys(value for push in pushes for value in push.variables):
                state.stacks[value] = reserve(state.stacks[value], deepest + len(pushes))
        for block in blocks:
            mask = None if self._gang is None else state.counter == self._addresses[block]
            self._run_block(block, state, mask)
        return state.flat()

    def _environment(self, state: _State) -> dict[Value, Lanes]:
        return self._fixed | {value: self._lanes(value, x) for value, x in state.registers.items()}

    def _address(self, block: BasicBlock | None) -> Tensor:
        return asarray(self._done if block is None else self._addresses[block], ADDRESS.dtype)

    def _lanes(self, value: Value, tensor: Tensor) -> Lanes:
        return Lanes(tensor, self._gang is not None and not value.type.pooled)

    def _initial_state(self) -> _State:
        """Zeroed registers and empty stacks. Raises RaggedError if one has no fixed size."""
        program, members = self._program, self._members
        kept = set(filter(program.is_variable, set().union(*program.live_out.values())))
        written = {v for block in program.blocks for step in block.steps for v in writes(step)}
        registers = {value: x.tensor for value, x in self._fixed.items() if value in written}
        stacks = {}
        for value, storage in program.storage.items():
            dims = [dim or 0 for dim in value.type.shape]
            if storage is Storage.STACK:
                stacks[value] = new_stack((*row_shape(value.type), *members), value.type.dtype)
            if value in kept:
                empty = zeros((*dims, *members), value.type.dtype)
                registers[value] = empty if members else conform(empty, value.type.shape)
            if value.type.size is None and (value in stacks or (members and value in kept)):
                raise RaggedError
        return _State(
            full(members, self._done, ADDRESS.dtype), zeros(members, int64), registers, stacks
        )

    def _run_nodes(
        self, nodes: Sequence[Node], env: dict[Value, Lanes], mask: Tensor | None
    ) -> None:
        def alone(node: Node, inputs: list[Lanes]) -> list[Lanes]:
            return [Lanes(y, False) for y in reapply(node, [x.tensor for x in inputs])]

        if self._gang is None:
            replay_nodes(nodes, env, alone)
        else:
            self._gang.with_mask(mask).run_nodes(nodes, env)

    def _run_block(self, block: BasicBlock, state: _State, mask: Tensor | None) -> None:
        """Emit a block's steps, and update `state` for the members in the mask."""
        env = self._environment(state)
        for are_nodes, steps in itertools.groupby(block.steps, lambda s: isinstance(s, Node)):
            if are_nodes:
                self._run_nodes([step for step in steps if isinstance(step, Node)], env, mask)
                continue
            for step in steps:
                if isinstance(step, Move):
                    pairs = zip(step.targets, step.sources, strict=True)
                    env.update({target: env[source] for target, source in pairs if source in env})
                elif isinstance(step, SetReturnAddress):
                    env[step.target] = Lanes(self._address(step.block), False)
                elif isinstance(step, Push):
                    self._push(step, env, state, mask)
                elif isinstance(step, Pop):
                    self._pop(step, env, state, mask)
        for value in dict.fromkeys(value for step in block.steps for value in writes(step)):
            if value.type.linear:
                state.registers[value] = env[value].tensor
            elif value in self._program.live_out[block]:
                state.registers[value] = _masked(mask, env[value], state.registers[value])
        state.counter = _masked(mask, self._destination(block, env), state.counter)

    def _destination(self, block: BasicBlock, env: dict[Value, Lanes]) -> Lanes:
        """The address to which the block's exit sends each member."""
        exit, return_address = block.exit, block.routine.return_address
        if isinstance(exit, Branch):
            index, batched = env[exit.index]
            address = self._address(exit.targets[-1])
            for number, target in enumerate(exit.targets[:-1]):
                address = where(index == number, self._address(target), address)
            return Lanes(address, batched)
        if isinstance(exit, Jump | Call):
            target = exit.target if isinstance(exit, Jump) else exit.callee.entry
            return Lanes(self._address(target), False)
        return Lanes(self._address(None), False) if return_address is None else env[return_address]

    def _push(
        self, push: Push, env: dict[Value, Lanes], state: _State, mask: Tensor | None
    ) -> None:
        for value in push.variables:
            row = env[value].tensor
            if self._gang is not None:
                (row,) = self._gang.with_batch_axes([env[value]], [True])
            state.stacks[value] = write_row(state.stacks[value], state.depth, row, value.type, mask)
        state.depth = state.depth + (1 if mask is None else mask.astype(int64))

    def _pop(self, pop: Pop, env: dict[Value, Lanes], state: _State, mask: Tensor | None) -> None:
        state.depth = state.depth - (1 if mask is None else mask.astype(int64))
        for value in pop.variables:
            row = read_row(state.stacks[value], state.depth, value.type, mask)
            env[value] = self._lanes(value, row)

    def _check_depth(self, push: Push, depth: Tensor) -> None:
        frame = sum((v.type.size or 0) * v.type.dtype.itemsize for v in self._start.stacks)
        members = self._members[0] if self._members else 1
        at_least_one = members + (members == 0)  # Not `max`, since it may be a tensor.
        rows = MAX_STACK_BYTES // max(1, frame) // at_least_one
        error = RecursionError(
            f"recursion in {push.callee.name} is over {MAX_DEPTH} calls deep, "
            f"or has filled {MAX_STACK_BYTES >> 30} GiB of stacks"
        )
        raise_if(depth >= minimum(rows, MAX_DEPTH), error)


def _masked(mask: Tensor | None, new: Lanes, old: Tensor) -> Tensor:
    """`masked_assign`, where a mask of None means all members."""
    if mask is not None:
        return masked_assign(mask, new, old)
    return new.tensor if new.tensor.type == old.type else broadcast_to(align(*new), old._shape)
