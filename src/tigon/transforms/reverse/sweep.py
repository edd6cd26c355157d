"""The reverse sweep: splits one function into a forward pass that pushes and a backward that pops.

    while i < n:                    while i < n:
        x = sin(x)                      push(x)
        i += 1              =>          x, i, trips = sin(x), i + 1, trips + 1
                                    while trips > 0:
                                        dx, trips = chain(dx, cos(pop())), trips - 1

The backward pass is traced first, as a function that captures the forward values that it uses.
That tells the forward pass what to push. A function pushes as its last act and pops as its first,
so the frames of the branches, loops and calls inside it lie below its own, in the right order.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from tigon.core.dispatch import apply
from tigon.core.primitive import Derivatives, Op
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import Body, Builder, Symbol, build_together, derived_from, fill
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.graph.stacks import TOP
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import identity_p
from tigon.ops.base.shaping import dim_p, structural_zeros_like
from tigon.transforms.dependence import continuation, derivative
from tigon.transforms.effects import without_effects
from tigon.transforms.induction import offset_of
from tigon.transforms.memo import provisionally
from tigon.transforms.recomputing import apart, is_recomputed, with_checkpoints_outlined
from tigon.transforms.replay import (
    Flags,
    chosen,
    compact,
    present,
    reapply,
    replay_nodes,
    scattered,
)
from tigon.transforms.reverse.checkpoints import Checkpoints, pushing_trip
from tigon.transforms.reverse.residual_stacks import ResidualStacks, Rows, store_types, top_types
from tigon.transforms.reverse.residuals import plan_residuals, row_kinds
from tigon.transforms.reverse.running_totals import add_to_total, has_total, is_large
from tigon.transforms.reverse.small_reads import small_read
from tigon.transforms.reverse.stencils import Window, WindowTerms, as_roll, stencil_windows
from tigon.transforms.reverse.symbolic_rules import batch_vjp, gradient_vjp


class SplitFunction(NamedTuple):
    """The two passes of a branch, a loop's body or a callee."""

    forward: Function
    """`(*args, *stacks) -> (*results, *stacks)`"""
    backward: Function
    """`(*result cotangents, *totals, *passed args, *stacks) -> (*tops, *argument cotangents)`"""
    passed: Flags
    """Which of the forward pass's arguments the backward pass takes too."""
    dims: Sequence[tuple[int, int]]
    """The argument and the axis of each dimension that it takes after those."""

    def call_backward(
        self, stacks: ResidualStacks, cotangents: Sequence[Tensor], args: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        dims = [asarray(args[position]._shape[axis]) for position, axis in self.dims]
        passed = [*chosen(args, self.passed), *dims]
        return control.call(self.backward, [*cotangents, *passed, *stacks.flat])


class _Request(NamedTuple):
    """How a function is to be split. It is the key under which the outcome is kept."""

    active: tuple[bool, ...]
    """The parameters whose cotangents are wanted."""
    weighted: tuple[bool, ...]
    """The results that have cotangents."""
    totalled: tuple[bool, ...]
    """The parameters whose cotangents are added to a running total that the caller gives."""
    rows: Rows
    carried: int = 0
    """For a loop's body, how many leading parameters change from trip to trip."""
    is_recursive: bool = False
    budget: int | None = None
    """The bytes that a loop pushes before it turns to checkpoints. None is for no checkpoints."""
    at_hand: tuple[bool, ...] = ()
    """With a budget, the parameters that no loop or recursion around the function changes."""


def _split(function: Function, request: _Request) -> SplitFunction:
    known: dict[Hashable, SplitFunction] = function.derived
    if request not in known:
        with provisionally(function, request):
            known[request] = _both_passes(function, request)
    return known[request]


def _both_passes(function: Function, request: _Request) -> SplitFunction:
    """Trace the backward pass, plan how it gets its residuals, then build both functions."""
    known: dict[Hashable, SplitFunction] = function.derived
    active, weighted, totalled, rows, carried, is_recursive, *_ = request
    counters, function = _counters(function, carried), with_checkpoints_outlined(function)
    params, results = function.param_types, function.result_types
    seeds = [*chosen(results, weighted), *chosen(params, totalled)]
    stack_types = store_types(rows) + top_types(rows)

    def declare(passed: Flags, dims: Sequence[Node] = ()) -> SplitFunction:
        takes = [*seeds, *chosen(params, passed), *[TOP] * len(dims), *stack_types]
        return SplitFunction(
            Function(f"{function.name}.push", [*params, *stack_types], [*results, *stack_types]),
            Function(f"{function.name}.pop", takes, top_types(rows) + chosen(params, active)),
            passed,
            [(function.params.index(dim.inputs[0]), dim.attrs["axis"]) for dim in dims],
        )

    passable = [position >= carried for position in range(len(params))]
    if is_recursive:
        # Its own body calls it, so its signature is fixed before its residuals are known.
        passable = [not flag for flag in _returned_arrays([function])]
        known[request] = declare(passable)
    sweep = Sweep(function, request)
    counted = [function.params[position] for position in counters]
    residuals = plan_residuals(function.params, sweep.nodes, sweep.needed, passable, rows, counted)
    pair = known[request] if is_recursive else declare(residuals.passed, residuals.dims)

    def forward(*args: Tensor) -> Sequence[Tensor]:
        env, stacks = sweep.forward(*ResidualStacks.split_off(rows, args))
        stacks = stacks.push([env[value] for value in residuals.pushed])
        return [*[env[result] for result in function.results], *stacks.flat]

    def backward(*args: Tensor) -> Sequence[Tensor]:
        own_args, stacks = ResidualStacks.split_off(rows, args)
        stacks, popped = stacks.pop([value.type for value in residuals.pushed])
        dims = [dim.outputs[0] for dim in residuals.dims if not is_recursive]
        values = [*chosen(function.params, pair.passed), *dims, *residuals.pushed]
        env = dict(zip(values, [*own_args[len(seeds) :], *popped], strict=True))
        replay_nodes(
            [*(residuals.dims if is_recursive else ()), *residuals.recomputed], env, reapply
        )
        return sweep.backward(env, stacks, args[: len(seeds)])

    fill(pair.forward, forward)
    fill(pair.backward, backward)
    return pair


def _counters(body: Function, carried: int) -> dict[int, int]:
    """By its position, the step of each integer that a loop raises by a constant.

    The backward loop works these out. Popped, they would differ between the members of a batch.
    """
    offsets = {n: offset_of(body, 1 + n) for n in range(carried)}
    return {n: offset.amount for n, offset in offsets.items() if offset and offset.param == n}


def _returned_arrays(functions: Sequence[Function]) -> list[bool]:
    """Which parameters are large arrays that some function returns, perhaps updated."""
    each = [continuation.sources(f, [True] * len(f.result_types)) for f in functions]
    pairs = zip(functions[0].param_types, *each, strict=True)
    return [is_large(type) and any(flags) for type, *flags in pairs]


def start_gradient(
    gradient: Node, function: Function, args: Sequence[Tensor], budget: int | None
) -> tuple[list[Tensor], Callable[[Sequence[Tensor]], Sequence[Tensor]]]:
    """Emit the forward pass of a `gradient` node. Gives its results, and what emits the rest.

    Both passes land in one function, so at this level nothing has to be pushed.
    """
    active = tuple(n in gradient.attrs["wrt"] for n in range(len(args)))
    weighted = tuple(n in gradient.attrs["of"] for n in range(len(function.results)))
    rows = row_kinds(function)
    function = with_checkpoints_outlined(function)
    request = _Request(active, weighted, (False,) * len(args), rows, budget=budget)
    sweep = Sweep(function, request, is_outermost=True)
    env, stacks = sweep.forward(args, ResidualStacks.empty(rows))
    results = [env[result] for result in function.results]
    return results, lambda cotangents: sweep.backward(env, stacks, cotangents)[len(stacks.tops) :]


class _Plan(NamedTuple):
    """How the forward pass runs a control node whose functions push."""

    functions: tuple[Function, ...]
    choice: Value | None = None
    """The branch taken or the number of trips. It is saved, since a recomputed condition might
    round the other way."""
    bottoms: Sequence[Value] = ()
    """The tops of the stacks before a loop starts."""
    checkpoints: tuple[Checkpoints, Value] | None = None
    """With the number of segments."""


class _ForwardValue(Symbol):
    """A rule that needs only its shape does not make the forward pass save its elements."""

    __slots__ = ("_dim",)

    def __init__(self, value: Value, builder: Builder, dim: Callable[[Value, int], Tensor]) -> None:
        super().__init__(value, builder)
        self._dim = dim

    @property
    def shape(self) -> tuple[int | Tensor, ...]:
        return tuple(
            identity_p(self._dim(self.value, axis))._with_weak(True) if size is None else size
            for axis, size in enumerate(self.type.shape)
        )

    _shape = shape


class Sweep:
    """Both passes over one function. Making it traces the backward pass.

    That pass captures the forward values that it reads, and `needed` lists them.
    """

    def __init__(self, function: Function, request: _Request, is_outermost: bool = False) -> None:
        active, weighted, totalled, rows, *_ = request
        self._rows, self._budget, self._is_outermost = rows, request.budget, is_outermost
        self._at_hand = set(itertools.compress(function.params, request.at_hand))
        self._function, self._sources = function, chosen(function.params, active)
        self._targets = chosen(function.results, weighted) + chosen(function.params, totalled)
        self._cotangents: dict[Value, Tensor] = {}
        self._plans: dict[Node, _Plan] = {}
        self._forward_values = Builder()
        self._symbols: dict[Value, Symbol] = {}
        self._dims: dict[Value, dict[int, Node]] = {}
        types = [target.type for target in self._targets] + store_types(rows) + top_types(rows)
        (self._backward,), captured = build_together("backward", types, [self._trace_backward])
        self.needed = [self._forward_values.value_of(symbol) for symbol in captured]
        self.nodes = self._with_dims()

    def forward(
        self, args: Sequence[Tensor], stacks: ResidualStacks
    ) -> tuple[dict[Value, Tensor], ResidualStacks]:
        """Every value of the function, and the stacks after its control nodes have pushed."""
        env = dict(zip(self._function.params, args, strict=True))

        def step(node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
            nonlocal stacks
            if (plan := self._plans.get(node)) is None:
                return reapply(node, inputs)
            outputs: Sequence[Tensor]
            if node.primitive is control.while_p:
                env.update(zip(plan.bottoms, stacks.tops, strict=True))
                if plan.checkpoints is None:
                    choice, *outputs = _counted_loop(plan.functions[0], inputs, stacks)
                else:
                    checkpoints, segments = plan.checkpoints
                    choice, env[segments], outputs = checkpoints.forward(
                        plan.functions[0], inputs, stacks
                    )
            else:
                choice = inputs[0]
                attrs = {"functions": plan.functions}
                outputs = apply(node.primitive, [*inputs, *stacks.flat], attrs)
            if plan.choice is not None:
                env[plan.choice] = choice
            results, stacks = ResidualStacks.split_off(self._rows, outputs)
            return results

        replay_nodes(self.nodes, env, step)
        return env, stacks

    def backward(
        self, env: dict[Value, Tensor], stacks: ResidualStacks, cotangents: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """The new tops of the stacks, then a cotangent for each active parameter."""
        return control.call(
            self._backward, [*cotangents, *stacks.flat, *[env[v] for v in self.needed]]
        )

    def _symbol(self, value: Value) -> Tensor:
        """A forward value, as a tensor that the backward pass captures if it uses it."""
        if value not in self._symbols:
            self._symbols[value] = _ForwardValue(value, self._forward_values, self._dim)
        return self._symbols[value]

    def _dim(self, value: Value, axis: int) -> Tensor:
        """A run-time dimension, as a forward value of its own."""
        while (update := value.made_by(scatter_p)) is not None:
            value = update.inputs[0]
        dims = self._dims.setdefault(value, {})
        if axis not in dims:
            dims[axis] = node = Node(dim_p, [value], {"axis": axis}, (), None)
            node.outputs = [Value(TOP, node)]
        return self._symbol(dims[axis].outputs[0])

    def _with_dims(self) -> list[Node]:
        """The function's nodes, with each dimension taken as soon as its array exists."""

        def dims_of(values: Sequence[Value]) -> list[Node]:
            return [node for value in values for node in self._dims.get(value, {}).values()]

        later = [each for node in self._function.nodes for each in (node, *dims_of(node.outputs))]
        return [*dims_of(self._function.params), *later]

    def _trace_backward(self, *args: Tensor) -> Sequence[Tensor]:
        """Find the values that have a derivative, then visit the nodes in reverse."""
        seeds, self._tape = ResidualStacks.split_off(self._rows, args)
        active = set(self._sources)
        for node in self._function.nodes:
            varying = derivative.outputs(node, [value in active for value in node.inputs])
            active.update(chosen(node.outputs, varying))
        found = self._cotangents

        def accumulate(values: Sequence[Value], terms: Derivatives) -> None:
            for value, term in zip(values, terms, strict=True):
                if term is not None and value in active:
                    found[value] = add_to_total(found.get(value), term, value.type)

        def settle(values: Iterable[Value]) -> None:
            for value in values:
                if value in waiting:
                    found[value] = waiting.pop(value).added_to(found.get(value))

        def through_window(node: Node, array: Value, window: Window, cotangent: Tensor) -> None:
            if node.primitive is scatter_p:
                accumulate(node.inputs[1:2], [window.of(cotangent)])
            if node.attrs.get("add"):
                accumulate([array], [cotangent])
            elif array in active:
                terms = waiting.setdefault(array, WindowTerms(array.type))
                add = terms.add_around if node.primitive is scatter_p else terms.add_inside
                add(window, cotangent)

        windows, waiting = stencil_windows(self._function), dict[Value, WindowTerms]()
        accumulate(self._targets, seeds)
        for node in reversed(self._function.nodes):
            with derived_from(node):
                settle(node.outputs)
            cotangents = [found.pop(output, None) for output in node.outputs]
            if not any(present(cotangents)):
                continue
            with derived_from(node):
                # Outside loops and calls, a pad that is fused costs less than a scatter.
                read = None if self._is_outermost else small_read(node)
                if node in windows:
                    through_window(node, *windows[node], *compact(cotangents))
                elif roll := as_roll(node):
                    accumulate([roll.array], [roll.undone(*compact(cotangents))])
                elif read is not None and read.array in active:
                    (total,), (term,) = self._take_totals([read.array], [True]), compact(cotangents)
                    found[read.array] = read.added_to(total, term, self._symbol)
                else:
                    wanted = [value in active for value in node.inputs]
                    accumulate(node.inputs, self._vjp(node, cotangents, wanted))
        settle(self._sources)
        zero_or_found = [
            found[source] if source in found else structural_zeros_like(self._symbol(source))
            for source in self._sources
        ]
        return [*self._tape.tops, *zero_or_found]

    def _vjp(self, node: Node, cotangents: Derivatives, wanted: Flags) -> Derivatives:
        """The cotangents of the node's inputs, by its own rule or by one for control flow."""
        inputs = [self._symbol(value) for value in node.inputs]
        if not node.functions:
            op = Op(node.primitive, inputs, list(map(self._symbol, node.outputs)), node.attrs)
            return node.primitive.vjp(op, cotangents, wanted)
        rules: dict[object, Callable[..., Derivatives]] = {
            control.call_p: self._call,
            control.cond_p: self._cond,
            control.while_p: self._while,
            control.batch_p: batch_vjp,
            control.gradient_p: gradient_vjp,
        }
        return rules[node.primitive](node, inputs, cotangents, wanted)

    def _request(self, node: Node, active: Flags, weighted: Flags, totalled: Flags) -> _Request:
        """How the functions of a call, branch or loop are to be split."""
        carried = len(node.outputs) if node.primitive is control.while_p else 0
        is_recursive = node.primitive is control.call_p and node.functions[0].is_recursive()
        flags = tuple(active), tuple(weighted), tuple(totalled)
        request = _Request(*flags, self._rows, carried, is_recursive)
        if self._budget is None:
            return request
        at_hand = tuple(
            (self._is_outermost or x in self._at_hand) and position >= carried and not is_recursive
            for position, x in enumerate(control.arguments(node))
        )
        return request._replace(budget=self._budget, at_hand=at_hand)

    def _totalled(self, node: Node, wanted: Flags) -> tuple[bool, ...]:
        """Which inputs of a call or branch get their running totals passed in.

        An array that the callee returns gets its cotangent from that result. Unless it has a
        total already, passing one in would only make an array of zeros.
        """
        returned = [*[False] * control.leading_inputs(node), *_returned_arrays(node.functions)]
        large = has_total([x.type for x in node.inputs], wanted)
        flags = zip(node.inputs, large, returned, strict=True)
        return tuple(
            flag and (x in self._cotangents or not is_returned) for x, flag, is_returned in flags
        )

    def _take_totals(self, values: Sequence[Value], flags: Flags) -> list[Tensor]:
        """The cotangents so far, for a callee to add to."""
        return [
            self._cotangents.pop(value)
            if value in self._cotangents
            else structural_zeros_like(self._symbol(value))
            for value in chosen(values, flags)
        ]

    def _unwind(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Take the new tops of the stacks from a backward pass's outputs, and give the rest."""
        self._tape = self._tape.at(outputs)
        return outputs[len(self._tape.tops) :]

    def _call(
        self, node: Node, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
    ) -> Derivatives:
        (function,), wanted = node.functions, _reaching(node, cotangents, wanted)
        # The gradient of a function on a cycle with its own caller would be expanded without end.
        if is_recomputed(node) and not any(f.is_recursive() for f in reachable([function])):
            types = [x.type for x in chosen(inputs, wanted)]
            again = partial(control.gradient, function, inputs, cotangents, wanted)
            return scattered(apart(lambda: compact(again()), types), wanted)
        totalled = self._totalled(node, wanted)
        pair = _split(function, self._request(node, wanted, present(cotangents), totalled))
        self._plans[node] = _Plan((pair.forward,))
        totals = self._take_totals(node.inputs, totalled)
        outputs = pair.call_backward(self._tape, compact(cotangents) + totals, inputs)
        return scattered(self._unwind(outputs), wanted)

    def _cond(
        self, node: Node, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
    ) -> Derivatives:
        """The forward pass saves which branch it took, and the backward pass takes the same."""
        wanted = _reaching(node, cotangents, wanted)
        totalled = self._totalled(node, wanted)
        request = self._request(node, wanted[1:], present(cotangents), totalled[1:])
        pairs = [_split(branch, request) for branch in node.functions]
        taken = Value(inputs[0].type)
        self._plans[node] = _Plan(tuple(pair.forward for pair in pairs), taken)
        totals = self._take_totals(node.inputs, totalled)

        def backward_branch(pair: SplitFunction) -> Body:
            return lambda: pair.call_backward(self._tape, compact(cotangents) + totals, inputs[1:])

        outputs = control.cond(self._symbol(taken), list(map(backward_branch, pairs)))
        return scattered(self._unwind(outputs), wanted)

    def _while(
        self, node: Node, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
    ) -> Derivatives:
        """The forward loop counts its trips, and the backward loop makes as many.

        The backward loop carries the trips that are left, the tops of the stacks, the cotangents
        of the carried values, and a sum over trips for the cotangent of each fixed argument.
        """
        (body,), count = node.functions, len(node.outputs)
        flags = zip(derivative.in_loop(body, wanted[1:]), _useful(body, cotangents), strict=True)
        active = [varies and useful for varies, useful in flags]
        has_totals = tuple(has_total(body.param_types, active, count))
        request = self._request(node, active, (False, *active[:count]), has_totals)
        pair, carried_count = _split(body, request), sum(active[:count])
        totalled = chosen(has_totals, active)
        plan = _Plan((pair.forward,), Value(TOP), [Value(TOP) for _ in self._tape.tops])

        def unwind(
            pair: SplitFunction,
            trips: Tensor,
            stacks: ResidualStacks,
            args: Sequence[Tensor],
            initial: Sequence[Tensor],
        ) -> Sequence[Tensor]:
            """The backward loop. Gives the tops of the stacks, then the cotangents."""

            def top(stack: int, carried: Tensor, left: Tensor) -> Tensor:
                # If each trip pops a fixed amount, the top is `bottom + left * amount`. Members
                # with as many trips left then share it, and pop with a plain load. That gains
                # nothing in an inner function, where the bottom is itself popped, and so differs
                # by member.
                is_known = self._is_outermost and stacks is self._tape
                offset = offset_of(pair.backward, stack) if is_known else None
                if offset is None:
                    return carried
                return self._symbol(plan.bottoms[stack]) + left * -offset.amount

            def trip(left: Tensor, *state: Tensor) -> Sequence[Tensor]:
                carried = state[len(stacks.tops) :]
                seeds = [*carried[:carried_count], *chosen(carried, totalled)]
                here = stacks.at([top(n, state[n], left) for n in range(len(stacks.tops))])
                own = list(args)
                for n, step in _counters(body, count).items():
                    if pair.passed[n]:
                        own[n] = asarray((left - 1) * step, args[n].dtype) + args[n]
                outputs = pair.call_backward(here, seeds, own)
                tops, terms = outputs[: len(stacks.tops)], outputs[len(stacks.tops) :]
                sums = list(zip(carried, terms, totalled, strict=True))[carried_count:]
                totals = [term if is_total else before + term for before, term, is_total in sums]
                return [left - 1 > 0, left - 1, *tops, *terms[:carried_count], *totals]

            return control.while_loop(trips > 0, trip, [trips, *stacks.tops, *initial])[1:]

        values = [*map(self._symbol, node.outputs), *inputs[1 + count :]]
        earlier = scattered(self._take_totals(node.inputs[1:], has_totals), has_totals)
        starts = zip(values, [*cotangents, *earlier[count:]], strict=True)
        initial: Sequence[Tensor] = [
            structural_zeros_like(x) if start is None else start
            for x, start in chosen(starts, active)
        ]
        # A program-counter machine has one copy of each stack for all depths of a recursion.
        if self._budget is not None and not body.is_recursive():
            checkpoints, segments = Checkpoints(body, self._budget, request.at_hand), Value(TOP)
            plan = plan._replace(checkpoints=(checkpoints, segments))
            again = _split(without_effects(body), request)
            self._tape, initial = checkpoints.backward(
                again.forward,
                lambda *args: unwind(again, *args)[len(plan.bottoms) :],
                self._symbol(segments),
                self._tape,
                inputs[1:],
                initial,
            )
        self._plans[node] = plan
        assert plan.choice is not None
        outputs = unwind(pair, self._symbol(plan.choice), self._tape, inputs[1:], initial)
        return [None, *scattered(self._unwind(outputs), active)]


def _reaching(node: Node, cotangents: Derivatives, wanted: Flags) -> Flags:
    """Which of the wanted inputs of a call or branch can affect the outputs that have cotangents.

    Any other would get a cotangent of zeros, and all that led to it would be differentiated.
    """
    each = [derivative.sources(function, present(cotangents)) for function in node.functions]
    used = [*[False] * control.leading_inputs(node), *map(any, zip(*each, strict=True))]
    return [a and b for a, b in zip(wanted, used, strict=True)]


def _useful(body: Function, cotangents: Derivatives) -> Flags:
    """Which parameters of a loop's body can affect the outputs that have cotangents."""
    count = len(cotangents)
    useful = [*present(cotangents), *[False] * (len(body.params) - count)]
    while True:
        sources = derivative.sources(body, [False, *useful[:count]])
        grown = [a or b for a, b in zip(useful, sources, strict=True)]
        if grown == useful:
            return useful
        useful = grown


def _counted_loop(
    body: Function, inputs: Sequence[Tensor], stacks: ResidualStacks
) -> Sequence[Tensor]:
    """The number of trips, the carried values, and the stacks."""
    count = len(body.result_types) - 1 - len(stacks.flat)

    def trip(trips: Tensor, *carried: Tensor) -> Sequence[Tensor]:
        state, before = ResidualStacks.split_off(stacks.rows, carried)
        go, state, after = pushing_trip(body, state, inputs[1 + count :], before)
        return [go, trips + 1, *state, *after.flat]

    return control.while_loop(inputs[0], trip, [asarray(0), *inputs[1 : 1 + count], *stacks.flat])
