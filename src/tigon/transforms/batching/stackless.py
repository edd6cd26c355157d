"""Stackless batching: every op runs on all members at once, under a mask.

A branch runs if any member takes it, a loop while any member is in it, and recursion remains
recursion. Members at different depths never meet, so deep irregular recursion leaves lanes idle.
Code runs only while at least one member is active, so a value that the active members share needs
no batch axis, even inside a loop that they leave at different times.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tigon.core.dtypes import bool_
from tigon.core.primitive import RaggedError
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import Body, fill
from tigon.graph.ir import Function, Node
from tigon.ops.creation import full, zeros
from tigon.ops.elementwise import align, where
from tigon.ops.shaping import broadcast_to, conform
from tigon.transforms.dependence import member
from tigon.transforms.effects import has_effects
from tigon.transforms.replay import Flags, chosen, reapply, replay
from tigon.transforms.speculation import is_cheap


class Lanes(NamedTuple):
    """A value for all members. If it is batched, they lie along its last axis."""

    tensor: Tensor
    batched: bool


def _lanes(tensors: Sequence[Tensor], flags: Flags) -> list[Lanes]:
    return list(map(Lanes, tensors, flags))


class Gang:
    """The members of a batch, some of which may be idle."""

    def __init__(
        self, size: Dim, mask: Tensor | None, callees: dict[object, Function] | None = None
    ) -> None:
        self.size, self.mask = size, mask
        self._callees = {} if callees is None else callees

    def spread(self, shared: Tensor) -> Tensor:
        return broadcast_to(align(shared, False), (*shared.shape, self.size))

    def run(self, function: Function, args: Sequence[Lanes]) -> list[Lanes]:
        return replay(function, args, self._step)

    def as_flagged(self, values: Sequence[Lanes], flags: Flags) -> list[Tensor]:
        """The tensors, with a batch axis on each that is flagged."""
        return [
            self.spread(value.tensor) if flag and not value.batched else value.tensor
            for value, flag in zip(values, flags, strict=True)
        ]

    def _under(self, mask: Tensor) -> Gang:
        return Gang(self.size, mask, self._callees)

    def _among(self, condition: Tensor) -> Tensor:
        return condition if self.mask is None else self.mask & condition

    def _batched_type(self, type: TensorType, batched: bool = True) -> TensorType:
        size = self.size if isinstance(self.size, int) else None
        return type.with_shape((*type.shape, size)) if batched else type

    def _step(self, node: Node, inputs: list[Lanes]) -> list[Lanes]:
        tensors, batched = [value.tensor for value in inputs], [value.batched for value in inputs]
        flags = member.outputs(node, batched)
        # An op without batched results may still raise for some members only.
        may_differ = any(batched) and bool(node.functions or node.may_raise)
        if not (any(flags) or may_differ or has_effects(node)):
            return _lanes(reapply(node, tensors), flags)
        outputs: Sequence[Tensor]
        if node.primitive is control.call_p:
            outputs = self._call(node.functions[0], inputs, flags)
        elif node.primitive is control.cond_p:
            outputs = (self._divergent_cond if batched[0] else self._cond)(node, inputs, flags)
        elif node.primitive is control.while_p:
            outputs = self._while(node, inputs, flags)
        else:
            assert node.primitive.batch is not None, f"{node.primitive} cannot be batched"
            result = node.primitive.batch(self, batched, *tensors, **node.attrs)
            outputs = [conform(result, self._batched_type(y.type).shape) for y in node.outputs]
        return _lanes(outputs, flags)

    def _call(self, function: Function, args: Sequence[Lanes], flags: Flags) -> Sequence[Tensor]:
        batched = tuple(arg.batched for arg in args)
        if (function, batched) not in self._callees:

            def body(mask: Tensor, *params: Tensor) -> Sequence[Tensor]:
                gang = Gang(mask.shape[0], mask, self._callees)
                return gang.as_flagged(gang.run(function, _lanes(params, batched)), flags)

            self._callees[function, batched] = Function(
                f"{function.name}.batched",
                [self._batched_type(TensorType(bool_)), *[arg.tensor.type for arg in args]],
                list(map(self._batched_type, function.result_types, flags)),
            )
            fill(self._callees[function, batched], body)
        mask = full([self.size], True) if self.mask is None else self.mask
        return control.call(self._callees[function, batched], [mask, *[arg.tensor for arg in args]])

    def _cond(self, node: Node, inputs: Sequence[Lanes], flags: Flags) -> Sequence[Tensor]:
        index, *args = inputs

        def running(branch: Function) -> Body:
            def body(*params: Tensor) -> Sequence[Tensor]:
                results = self.run(branch, _lanes(params, [arg.batched for arg in args]))
                return self.as_flagged(results, flags)

            return body

        branches = list(map(running, node.functions))
        return control.cond(index.tensor, branches, [arg.tensor for arg in args])

    def _divergent_cond(self, node: Node, inputs: Sequence[Lanes], _: Flags) -> Sequence[Tensor]:
        """Run each branch for its own members. Stacks pass through one branch after another."""
        index, *args = inputs
        _require_static(node)
        stacks = iter([arg.tensor for arg in args if arg.tensor.type.linear])
        outputs: Sequence[Tensor] = [
            next(stacks) if y.type.linear else zeros((*y.type.shape, self.size), y.type.dtype)
            for y in node.outputs
        ]
        for number, branch in enumerate(node.functions):
            if index.tensor.dtype == bool_:
                taken = index.tensor if number else ~index.tensor
            elif branch is node.functions[-1]:
                taken = (index.tensor < 0) | (index.tensor >= number)
            else:
                taken = index.tensor == number
            outputs = self._under(self._among(taken))._branch(branch, args, outputs, number == 0)
        return outputs

    def _branch(
        self, branch: Function, args: Sequence[Lanes], earlier: Sequence[Tensor], first: bool
    ) -> Sequence[Tensor]:
        mask = self.mask
        assert mask is not None

        def taken(*earlier: Tensor) -> Sequence[Tensor]:
            stacks = (Lanes(value, True) for value in earlier if value.type.linear)
            results = self.run(branch, [next(stacks) if a.tensor.type.linear else a for a in args])
            if first:  # Later branches overwrite the lanes that are not this one's.
                return self.as_flagged(results, [True] * len(results))
            return [_merge(mask, new, old) for new, old in zip(results, earlier, strict=True)]

        if is_cheap(branch):
            return taken(*earlier)
        return control.cond(mask.any(), [lambda *earlier: earlier, taken], earlier)

    def _while(self, node: Node, inputs: Sequence[Lanes], flags: Flags) -> Sequence[Tensor]:
        (body,), count = node.functions, len(node.outputs)
        go, *args = inputs
        in_loop = member.in_loop(body, [arg.batched for arg in args])
        batched, fixed = in_loop[:count], args[count:]
        initial = self.as_flagged(args[:count], batched)
        if not go.batched and not member.results(body, in_loop)[0]:

            def together(*carried: Tensor) -> Sequence[Tensor]:
                results = self.run(body, [*_lanes(carried, batched), *fixed])
                return self.as_flagged(results, [False, *batched])

            return control.while_loop(go.tensor, together, initial)

        _require_static(node)
        shared = [not flag for flag in batched]

        # A shared value stays shared among the members that are left. Beside it, the loop carries
        # the value that it had when each member left.
        def apart(mask: Tensor, *carried: Tensor) -> Sequence[Tensor]:
            go, *results = self._under(mask).run(body, [*_lanes(carried, batched), *fixed])
            kept = [
                _merge(mask, new, old) if flag else new.tensor
                for new, old, flag in zip(results, carried, batched, strict=False)
            ]
            leaving = zip(chosen(results, shared), carried[count:], strict=True)
            staying = mask & go.tensor
            return [staying.any(), staying, *kept, *[_merge(mask, *pair) for pair in leaving]]

        mask = self._among(*self.as_flagged([go], [True]))
        at_exit = map(self.spread, chosen(initial, shared))
        outputs = control.while_loop(mask.any(), apart, [mask, *initial, *at_exit])[1:]
        finals = iter(outputs[count:])
        return [y if flag else next(finals) for y, flag in zip(outputs, batched, strict=False)]


def _merge(mask: Tensor, new: Lanes, old: Tensor) -> Tensor:
    # Pushes are masked already, and a stack must not be copied.
    return new.tensor if old.type.linear else where(mask, align(*new), old)


def _require_static(node: Node) -> None:
    """Members that take different paths might come out with different run-time dimensions."""
    if any(y.type.size is None and not y.type.linear for y in node.outputs):
        raise RaggedError
