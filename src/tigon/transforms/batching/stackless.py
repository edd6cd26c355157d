"""Stackless batching: every op runs on all members at once, under a mask.

A branch runs if any member takes it, a loop while any member is in it, and recursion remains
recursion:

    if x > 0:                       taken = x > 0
        y = log(x)                  if any(~taken): y = exp(x)
    else:                   =>      if any(taken): y = where(taken, log(x), y)
        y = exp(x)

    while x > 1:                    mask = x > 1
        x = log(x)          =>      while any(mask):
                                        new = log(x)
                                        x, mask = where(mask, new, x), mask & (new > 1)

Members at different depths never run together, so deep irregular recursion leaves lanes idle.
Code runs only while at least one member is active, so a value that the active members share needs
no batch axis, even inside a loop that they leave at different times.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from tigon.core.dispatch import chain
from tigon.core.dtypes import bool_
from tigon.core.primitive import RaggedError
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import Body, Builder, fill
from tigon.graph.ir import Function, Node, Value
from tigon.graph.linearity import continued_inputs
from tigon.ops.array.creation import full, zeros
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import align, where
from tigon.ops.base.shaping import broadcast_to, concat, conform
from tigon.ops.math.arithmetic import add, bitwise_and
from tigon.transforms.batching.member_sums import accumulate_p, add_for_members
from tigon.transforms.dependence import member
from tigon.transforms.effects import has_effects
from tigon.transforms.induction import countdown
from tigon.transforms.replay import Flags, chosen, reapply, replay_nodes
from tigon.transforms.speculation import is_cheap, takes_any_numbers

Used: TypeAlias = Container[Value] | None
"""The values that something reads, if that is known."""


class Lanes(NamedTuple):
    """A value for all members. If it is batched, they lie along its last axis."""

    tensor: Tensor
    batched: bool


def _lanes(tensors: Sequence[Tensor], flags: Flags) -> list[Lanes]:
    return list(map(Lanes, tensors, flags))


class Gang:
    """The members of a batch, and a mask of those that are active. None means that all are."""

    def __init__(
        self, size: Dim, mask: Tensor | None, callees: dict[object, Function] | None = None
    ) -> None:
        self.size, self.mask = size, mask
        self._callees = {} if callees is None else callees

    def spread(self, shared: Tensor) -> Tensor:
        """Give every member its own copy of a shared value."""
        return broadcast_to(align(shared, False), (*shared._shape, self.size))

    def run(self, function: Function, args: Sequence[Lanes]) -> list[Lanes]:
        """Emit the function for the active members."""
        env = dict(zip(function.params, args, strict=True))
        self.run_nodes(function.nodes, env, _used_in(function))
        return [env[result] for result in function.results]

    def run_nodes(self, nodes: Sequence[Node], env: dict[Value, Lanes], used: Used = None) -> None:
        """Emit the nodes for the active members, and add their outputs to `env`."""

        def step(node: Node, inputs: list[Lanes]) -> list[Lanes]:
            if node.primitive is accumulate_p:
                return [Lanes(add_for_members(self, node, set(nodes), env), False)]
            return self._step(node, inputs, used)

        replay_nodes(nodes, env, step)

    def with_batch_axes(self, values: Sequence[Lanes], flags: Flags) -> list[Tensor]:
        """The tensors, with a batch axis on each that is flagged."""
        return [
            self.spread(value.tensor) if flag and not value.batched else value.tensor
            for value, flag in zip(values, flags, strict=True)
        ]

    def with_mask(self, mask: Tensor | None) -> Gang:
        return Gang(self.size, mask, self._callees)

    def _active_and(self, condition: Tensor) -> Tensor:
        return condition if self.mask is None else self.mask & condition

    def _batched_type(self, type: TensorType, batched: bool = True) -> TensorType:
        if type.pooled:
            return TensorType(type.dtype, type.shape)
        size = self.size if isinstance(self.size, int) else None
        return type.with_shape((*type.shape, size)) if batched else type

    def _step(self, node: Node, inputs: list[Lanes], used: Used) -> list[Lanes]:
        """Batch one node, by its primitive's rule or by one for control flow."""
        tensors, batched = [value.tensor for value in inputs], [value.batched for value in inputs]
        flags = member.outputs(node, batched)
        # An op without batched results may still raise for some members only.
        may_differ = any(batched) and bool(node.functions or node.may_raise)
        adds_to_total = any(output.type.pooled for output in node.outputs)
        if not (any(flags) or may_differ or adds_to_total or has_effects(node)):
            return _lanes(reapply(node, tensors), flags)
        outputs: Sequence[Tensor]
        if node.primitive is control.call_p:
            outputs = self._call(node.functions[0], inputs, flags)
        elif node.primitive is control.cond_p and batched[0]:
            outputs = self._divergent_cond(node, inputs)
        elif node.primitive is control.cond_p:
            outputs = self._uniform_cond(node, inputs, flags)
        elif node.primitive is control.while_p:
            outputs = self._while(node, inputs, used)
        else:
            assert node.primitive.batch is not None, f"{node.primitive} cannot be batched"
            given = node.primitive.batch(self, batched, *tensors, **node.attrs)
            results = zip(node.primitive.results(given), node.outputs, strict=True)
            outputs = [conform(x, self._batched_type(y.type).shape) for x, y in results]
        return _lanes(outputs, flags)

    def _call(self, function: Function, args: Sequence[Lanes], flags: Flags) -> Sequence[Tensor]:
        """Call a batched copy of the function, which takes the mask as its first argument."""
        batched = tuple(arg.batched for arg in args)
        if (function, batched) not in self._callees:

            def body(mask: Tensor, *params: Tensor) -> Sequence[Tensor]:
                gang = Gang(mask._shape[0], mask, self._callees)
                return gang.with_batch_axes(gang.run(function, _lanes(params, batched)), flags)

            self._callees[function, batched] = Function(
                f"{function.name}.batched",
                [self._batched_type(TensorType(bool_)), *[arg.tensor.type for arg in args]],
                list(map(self._batched_type, function.result_types, flags)),
            )
            fill(self._callees[function, batched], body)
        mask = full([self.size], True) if self.mask is None else self.mask
        return control.call(self._callees[function, batched], [mask, *[arg.tensor for arg in args]])

    def _uniform_cond(self, node: Node, inputs: Sequence[Lanes], flags: Flags) -> Sequence[Tensor]:
        """All members take the same branch, so this stays one `cond`."""
        index, *args = inputs

        def running(branch: Function) -> Body:
            def body(*params: Tensor) -> Sequence[Tensor]:
                results = self.run(branch, _lanes(params, [arg.batched for arg in args]))
                return self.with_batch_axes(results, flags)

            return body

        branches = list(map(running, node.functions))
        return control.cond(index.tensor, branches, [arg.tensor for arg in args])

    def _divergent_cond(self, node: Node, inputs: Sequence[Lanes]) -> Sequence[Tensor]:
        """Run each branch for its own members. Stacks pass through one branch after another."""
        index, threaded = inputs[0].tensor, continued_inputs(node)
        _require_static(node)
        outputs: Sequence[Tensor] = [
            inputs[threaded[n]].tensor
            if y.type.linear
            else zeros((*y.type.static_shape, self.size), y.type.dtype)
            for n, y in enumerate(node.outputs)
        ]
        for number, branch in enumerate(node.functions):
            if index.dtype == bool_:
                taken = index if number else ~index
            elif branch is node.functions[-1]:
                taken = (index < 0) | (index >= number)
            else:
                taken = index == number
            outputs = self.with_mask(self._active_and(taken))._branch(node, number, inputs, outputs)
        return outputs

    def _branch(
        self, node: Node, number: int, inputs: Sequence[Lanes], earlier: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Run one branch if any member is active, and merge its results into `earlier`."""
        mask, branch = self.mask, node.functions[number]
        assert mask is not None

        def taken(*earlier: Tensor) -> Sequence[Tensor]:
            own = list(inputs)
            for output, position in continued_inputs(node).items():
                own[position] = Lanes(earlier[output], inputs[position].batched)
            results = self.run(branch, own[1:])
            if number == 0:  # Later branches overwrite the lanes that are not this one's.
                return self.with_batch_axes(results, [not y.type.pooled for y in node.outputs])
            return list(map(partial(_merge, mask), results, earlier, node.outputs))

        if is_cheap(branch):
            return taken(*earlier)
        return control.cond(mask.any(), [lambda *earlier: earlier, taken], earlier)

    def _while(self, node: Node, inputs: Sequence[Lanes], used: Used) -> Sequence[Tensor]:
        """Batch a loop. If its condition may differ by member, it carries a mask as well."""
        (body,), count = node.functions, len(node.outputs)
        go, *args = inputs
        in_loop = member.in_loop(body, [arg.batched for arg in args])
        batched, fixed = in_loop[:count], args[count:]
        initial = self.with_batch_axes(args[:count], batched)
        if not go.batched and not member.results(body, in_loop)[0]:

            def uniform_trip(*carried: Tensor) -> Sequence[Tensor]:
                results = self.run(body, [*_lanes(carried, batched), *fixed])
                return self.with_batch_axes(results, [False, *batched])

            return control.while_loop(go.tensor, uniform_trip, initial)

        _require_static(node)
        shared = [
            not (flag or y.type.pooled) for flag, y in zip(batched, node.outputs, strict=True)
        ]
        if not any(shared) and (counter := countdown(node)) is not None:
            return self._end_together(node, counter, _lanes(initial, batched), fixed)

        # A shared value, such as a counter, stays shared among the members still in the loop.
        # A batched copy beside it records its value at the time when each member left.
        def divergent_trip(mask: Tensor, *carried: Tensor) -> Sequence[Tensor]:
            args = [*_lanes(carried, batched), *fixed]
            staying, state = self.with_mask(mask).trip(body, args, are_read)
            left = []
            for n, old in zip(chosen(range(count), shared), carried[count:], strict=True):
                if (step := _step_of(body, n)) is None:
                    left.append(where(mask, align(state[n], False), old))
                else:
                    left.append(_advanced(old, step, mask))
            return [staying.any(), staying, *state, *left]

        are_read = [used is None or y in used for y in node.outputs]
        mask = self._active_and(*self.with_batch_axes([go], [True]))
        at_exit = map(self.spread, chosen(initial, shared))
        outputs = control.while_loop(mask.any(), divergent_trip, [mask, *initial, *at_exit])[1:]
        finals = iter(outputs[count:])
        return [next(finals) if flag else y for y, flag in zip(outputs, shared, strict=False)]

    def trip(
        self, body: Function, args: Sequence[Lanes], are_read: Flags
    ) -> tuple[Tensor, list[Tensor]]:
        """One trip of a loop for the active members. Gives those that stay, and the next state.

        The others keep those of their values that `are_read` after the loop. The rest may go on
        changing, unless the body has an op that is slow on NaN or on huge numbers.
        """
        mask, env = self.mask, dict(zip(body.params, args, strict=True))
        assert mask is not None
        is_masked = [flag or not takes_any_numbers(body) for flag in are_read]
        counters = {}
        for n, (old, batched) in enumerate(args[: len(are_read)]):
            if batched and is_masked[n] and (step := _step_of(body, n)) is not None:
                counters[body.results[1 + n]] = Lanes(_advanced(old, step, mask), True)
        env |= counters
        nodes = [node for node in body.nodes if counters.keys().isdisjoint(node.outputs)]
        self.run_nodes(nodes, env, _used_in(body))

        def next_value(n: int, result: Value) -> Tensor:
            old, batched = args[n]
            if batched and is_masked[n] and _step_of(body, n) is None:
                return _merge(mask, env[result], old, result)
            return self.with_batch_axes([env[result]], [batched])[0]

        state = [next_value(n, result) for n, result in enumerate(body.results[1:])]
        return mask & env[body.results[0]].tensor, state

    def _end_together(
        self, node: Node, counter: int, initial: Sequence[Lanes], fixed: Sequence[Lanes]
    ) -> Sequence[Tensor]:
        """Batch a loop that counts down to zero, as a backward pass does.

        Members with fewer trips join it late, so all that are in it share one counter.
        """
        trips = initial[counter].tensor
        trips = trips if self.mask is None else where(self.mask, trips, 0)

        def trip(left: Tensor, *carried: Tensor) -> Sequence[Tensor]:
            mask, state = trips >= left, _lanes(carried, [value.batched for value in initial])
            state[counter] = Lanes(left, False)
            _, *results = self.with_mask(mask).run(node.functions[0], [*state, *fixed])
            return [left > 1, left - 1, *map(partial(_merge, mask), results, carried, node.outputs)]

        most = with_neutral_element(trips, 0).max()
        return control.while_loop(most > 0, trip, [most, *[value.tensor for value in initial]])[1:]


def _used_in(function: Function) -> set[Value]:
    return {*function.results, *[value for node in function.nodes for value in node.inputs]}


def _step_of(body: Function, position: int) -> int | None:
    """The constant that each trip adds to a carried integer, if it is such a counter."""
    param, node = body.params[position], body.results[1 + position].made_by(add)
    if node is None or node.inputs[0] is not param or param.type.dtype.kind not in "iu":
        return None
    step = node.inputs[1].constant
    return None if step is None or param.type.shape else int(step)


def _advanced(counter: Tensor, step: int, mask: Tensor) -> Tensor:
    """Adding the mask spares a blend."""
    return counter + asarray(mask, counter.dtype) * step


def _merge(mask: Tensor, new: Lanes, old: Tensor, value: Value) -> Tensor:
    """The value after a masked step. A linear one was updated under the mask already."""
    return new.tensor if value.type.linear else masked_assign(mask, new, old)


def masked_assign(mask: Tensor, new: Lanes, old: Tensor) -> Tensor:
    """`new` in the lanes of the mask, and `old` in the others.

    If `new` is `old` after scatters under this same mask, its other lanes are unchanged. It is
    then used as it is, which spares a copy of the array.
    """
    builder = chain.get().base
    assert isinstance(builder, Builder)
    source, first, own_mask = map(builder.value_of, (new.tensor, old, mask))
    while source is not first and (scatter := source.made_by(scatter_p)) is not None:
        narrowed = scatter.inputs[2].made_by(bitwise_and)
        if narrowed is None or own_mask not in narrowed.inputs:
            break
        source = scatter.inputs[0]
    return new.tensor if source is first else where(mask, align(*new), old)


def _require_static(node: Node) -> None:
    """Members that take different paths might come out with different run-time dimensions."""
    if any(y.type.size is None and not y.type.linear for y in node.outputs):
        raise RaggedError


def with_neutral_element(x: Tensor, neutral: int) -> Tensor:
    """The vector, padded if it may be empty, so that its `min` or `max` is defined."""
    return x if x.type.size else concat([x, full(1, neutral, x.dtype)])
