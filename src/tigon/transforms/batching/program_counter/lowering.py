"""From functions to basic blocks.

    def fact(n):                    entry:  go to base or step, by n <= 1
        if n <= 1:                  base:   result = 1; return to address
            return 1        =>      step:   m = n - 1; push; n = m; address = resume; call entry
        return n * fact(n - 1)      resume: pop; result = n * result; return to address

`allocate` decides later what each push saves, which here is `n` and `address`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from tigon.core.primitive import RaggedError
from tigon.graph import control
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.graph.linearity import continued_inputs
from tigon.graph.stacks import new_stack_p
from tigon.ops.base.shaping import dim_p, transpose_p
from tigon.transforms.batching.divergence import MemberProfile, elements, recurs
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
    Return,
    Routine,
    SetReturnAddress,
)
from tigon.transforms.batching.program_counter.coalescing import coalesce
from tigon.transforms.dependence import member
from tigon.transforms.replay import Flags, replay
from tigon.transforms.speculation import is_cheap


def lower(function: Function, mapped: Flags | None) -> MachineProgram:
    """Cut a function that has no `batch` or `gradient` node into blocks.

    `mapped` says which parameters differ between members; None is for a run without a batch.
    Control flow that neither diverges nor recurs stays as it is, inside a block. An argument that
    all calls agree on, such as a matrix passed down a recursion, is fixed and needs no variable.
    """
    varying: set[Hashable] = set()
    while True:
        known = len(varying)
        program = _Lowering(function, mapped, varying).program
        if len(varying) == known:
            _merge_blocks(program)
            coalesce(program)
            return program


class _Lowering:
    """One attempt at lowering.

    It assumes that a routine gets the same fixed value for a parameter in every call. Where a call
    shows otherwise it adds the parameter to `varying`, and `lower` tries again.
    """

    def __init__(self, function: Function, mapped: Flags | None, varying: set[Hashable]) -> None:
        self._varying = varying
        self._routines: dict[Hashable, Routine] = {}
        self._stack_ids: dict[Value, Hashable] = {}
        """For each linear value, an identity that is the same in every attempt."""
        params = [Value(type) for type in function.param_types]
        self._stack_ids.update({param: n for n, param in enumerate(params)})
        self._fixed = dict(zip(params, mapped or [False] * len(params), strict=True))
        main = Routine(function.name, params, [], None)
        self.program = MachineProgram(main, [main.entry], [], self._fixed, unbatched=mapped is None)
        self._block, self._caller, self._key = main.entry, function, None
        results = self._inline(function, params)
        main.results = [x if x.type.linear else Value(x.type) for x in results]
        self._move(main.results, results)

    def _inline(self, function: Function, args: Sequence[Value]) -> list[Value]:
        return replay(function, args, self._node)

    def _new_block(self) -> BasicBlock:
        self.program.blocks.append(BasicBlock(self._block.routine))
        return self.program.blocks[-1]

    def _move(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        pairs = [(a, b) for a, b in zip(targets, sources, strict=True) if a is not b]
        if pairs := [pair for pair in pairs if self.program.is_variable(pair[0])]:
            self._block.steps.append(Move(*zip(*pairs, strict=True)))

    def _differs(self, values: Sequence[Value]) -> list[bool]:
        """Whether each value may differ between members. A variable always may."""
        if self.program.unbatched:
            return [False] * len(values)
        return [not x.type.pooled and self._fixed.get(x, True) for x in values]

    def _node(self, node: Node, inputs: list[Value]) -> Sequence[Value]:
        """Put a node in the prologue or the current block, or cut it into blocks of its own."""
        made = replace(node, inputs=inputs)
        threaded = continued_inputs(node)
        made.outputs = [
            inputs[threaded[n]] if n in threaded else Value(y.type, made)
            for n, y in enumerate(node.outputs)
        ]
        if self._is_fixed(made):
            self.program.prologue.append(made)
            flags = member.outputs(made, self._differs(inputs))
            self._fixed.update(zip(made.outputs, flags, strict=True))
            self._stack_ids.update(dict.fromkeys(made.outputs, (self._key, node)))
            return made.outputs
        if any(y.type.linear and y not in self._stack_ids for y in made.outputs):
            raise RaggedError  # The rows of a new stack have a size that is not fixed.
        if not node.functions or not self._needs_blocks(made):
            self._block.steps.append(made)
            return made.outputs
        outputs = [y if y.type.linear else Value(y.type) for y in made.outputs]
        if node.primitive is control.cond_p:
            self._cond(node.functions, inputs, outputs)
        elif node.primitive is control.while_p:
            self._while(node.functions, inputs, outputs)
        else:
            self._call(node.functions, inputs, outputs)
        return outputs

    def _is_fixed(self, node: Node) -> bool:
        """Whether it can run once in the prologue, even if no member would have reached it."""
        if any(x not in self._fixed or x.type.linear for x in node.inputs):
            return False
        if node.primitive in (new_stack_p, dim_p, transpose_p):
            return True
        if node.functions or node.primitive.foreign or node.may_raise or not node.outputs:
            return False
        if any(value.type.size is None for value in (*node.inputs, *node.outputs)):
            return False  # Run-time dimensions may not match.
        # An outer product for each member stays in its block, where `member_sums` can fuse it
        # with the sum that it goes into.
        grows = elements(node.outputs[0].type) > sum(elements(x.type) for x in node.inputs)
        return not (grows and any(self._differs(node.inputs)))

    def _needs_blocks(self, node: Node) -> bool:
        """Whether a control node recurs or diverges, and so cannot stay inside a block."""
        if recurs(node.functions):
            return True
        is_select = node.primitive is control.cond_p and all(map(is_cheap, node.functions))
        if self.program.unbatched or is_select:
            return False
        profile = MemberProfile()
        profile.visit_node(node, self._differs(node.inputs))
        return profile.diverges

    def _cond(
        self, branches: Sequence[Function], inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> None:
        fork, starts, ends = self._block, [], []
        for branch in branches:
            self._block = self._new_block()
            starts.append(self._block)
            self._move(outputs, self._inline(branch, inputs[1:]))
            ends.append(self._block)
        fork.exit, self._block = Branch(inputs[0], starts), self._new_block()
        for end in ends:
            end.exit = Jump(self._block)

    def _while(
        self, bodies: Sequence[Function], inputs: Sequence[Value], carried: Sequence[Value]
    ) -> None:
        self._move(carried, inputs[1 : 1 + len(carried)])
        before, self._block = self._block, self._new_block()
        start = self._block
        go, *results = self._inline(bodies[0], [*carried, *inputs[1 + len(carried) :]])
        again = Value(go.type)  # `go` may be a carried value, which is about to change.
        self._move([again, *carried], [go, *results])
        end, self._block = self._block, self._new_block()
        before.exit = _branch(inputs[0], [self._block, start])
        end.exit = Branch(again, [self._block, start])

    def _call(
        self, callees: Sequence[Function], args: Sequence[Value], outputs: Sequence[Value]
    ) -> None:
        """End the block with a call. One that may re-enter its caller gets a push and a pop."""
        callee = self._routine(callees[0], args, outputs)
        assert callee.return_address is not None
        resume = self._new_block()
        if self._key is not None and self._caller in reachable(callees):
            self._block.steps.append(Push(callee))
            resume.steps.append(Pop())
        self._move(callee.params, args)
        self._block.steps.append(SetReturnAddress(callee.return_address, resume))
        self._block.exit, self._block = Call(callee, resume), resume
        self._move(outputs, callee.results)

    def _routine(
        self, function: Function, args: Sequence[Value], outputs: Sequence[Value]
    ) -> Routine:
        """The routine for a function and the stacks that it works on, lowered on first use."""
        key = (function, *[self._stack_ids[x] for x in args if x.type.linear])
        if key in self._routines:
            for n, (param, arg) in enumerate(zip(self._routines[key].params, args, strict=True)):
                if param in self._fixed and param is not arg:
                    self._varying.add((key, n))
            return self._routines[key]
        params = [
            x if x in self._fixed and (key, n) not in self._varying else Value(x.type)
            for n, x in enumerate(args)
        ]
        results = [y if y.type.linear else Value(y.type) for y in outputs]
        routine = self._routines[key] = Routine(function.name, params, results, Value(ADDRESS))
        self.program.blocks.append(routine.entry)
        outer = self._block, self._caller, self._key
        self._block, self._caller, self._key = routine.entry, function, key  # type: ignore[assignment]
        self._move(results, self._inline(function, params))
        self._block, self._caller, self._key = outer
        return routine


def _branch(index: Value, targets: Sequence[BasicBlock]) -> Branch | Jump:
    known = index.constant
    return Branch(index, targets) if known is None else Jump(targets[bool(known)])


def _merge_blocks(program: MachineProgram) -> None:
    """Replace a jump with its target, if nothing else goes there or it computes nothing."""
    arrivals = Counter(target for block in program.blocks for target in block.successors())
    for block in reversed(program.blocks):
        while isinstance(block.exit, Jump):
            target = block.exit.target
            is_trivial = not target.nodes and isinstance(target.exit, Return | Branch)
            if target is block or not (arrivals[target] == 1 or is_trivial):
                break
            block.steps, block.exit = [*block.steps, *target.steps], target.exit
            if arrivals[target] > 1:  # The target stays too, so its successors gain an arrival.
                arrivals.update(target.successors())
            arrivals[target] -= 1
    entries = {block.routine.entry for block in program.blocks}
    program.blocks = [block for block in program.blocks if arrivals[block] or block in entries]
