"""The forward and the backward pass over one function.

The backward pass is traced first, as a function that captures the forward values that it uses. That
tells the forward pass what to push. A function pushes as its last act and pops as its first, so
the frames of the branches, loops and calls inside it nest by themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from tigon.core.dispatch import apply
from tigon.core.primitive import Derivatives, Op
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import Body, Builder, Symbol, build_together, derived_from, fill
from tigon.graph.ir import Function, Node, Value
from tigon.graph.stacks import TOP, WORDS, Stack
from tigon.ops.conversion import asarray
from tigon.ops.shaping import zeros_like
from tigon.transforms.dependence import derivative
from tigon.transforms.memo import provisionally
from tigon.transforms.replay import (
    Flags,
    chosen,
    compact,
    present,
    reapply,
    replay_nodes,
    scattered,
)
from tigon.transforms.reverse.opaque import batch_vjp, gradient_vjp
from tigon.transforms.reverse.residuals import plan_residuals
from tigon.transforms.reverse.totals import add_to_total, has_total


class Split(NamedTuple):
    forward: Function
    """`(*args, words, top) -> (*results, words, top)`"""
    backward: Function
    """`(words, top, *result cotangents, *totals, *passed args) -> (top, *argument cotangents)`"""
    passed: Flags

    def pull(
        self, stack: Stack, cotangents: Sequence[Tensor], args: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        return control.call(self.backward, [*stack, *cotangents, *chosen(args, self.passed)])


def split(
    function: Function, active: Flags, weighted: Flags, carried: int = 0, recursive: bool = False
) -> Split:
    """Both passes as functions, for the `active` parameters and the `weighted` results."""
    key = ("reverse", tuple(active), tuple(weighted), carried, recursive)
    known: dict[Hashable, Split] = function.derived
    if key not in known:
        with provisionally(function, key):
            known[key] = _split(function, active, weighted, carried, key if recursive else None)
    return known[key]


def _split(
    function: Function, active: Flags, weighted: Flags, carried: int, recursive: Hashable | None
) -> Split:
    """`recursive` is the key under which the function's calls to itself look for the result."""
    known: dict[Hashable, Split] = function.derived
    params, results = function.param_types, function.result_types

    totalled = has_total(params, active, carried)
    seeds = [*chosen(results, weighted), *chosen(params, totalled)]

    def declare(passed: Flags) -> Split:
        backward = [WORDS, TOP, *seeds, *chosen(params, passed)]
        return Split(
            Function(f"{function.name}.push", [*params, WORDS, TOP], [*results, WORDS, TOP]),
            Function(f"{function.name}.pop", backward, [TOP, *chosen(params, active)]),
            passed,
        )

    if recursive:  # It is called before anyone knows which arguments it needs.
        known[recursive] = declare([True] * len(params))
    sweep = Sweep(function, active, weighted, totalled)
    residuals = plan_residuals(function, sweep.needed, carried)
    pair = known[recursive] if recursive else declare(residuals.passed)

    def forward(*args: Tensor) -> Sequence[Tensor]:
        env, stack = sweep.forward(args[:-2], Stack(*args[-2:]))
        stack = stack.push([env[value] for value in residuals.pushed])
        return [*[env[result] for result in function.results], *stack]

    def backward(words: Tensor, top: Tensor, *rest: Tensor) -> Sequence[Tensor]:
        stack, popped = Stack(words, top).pop([value.type for value in residuals.pushed])
        values = [*chosen(function.params, pair.passed), *residuals.pushed]
        env = dict(zip(values, [*rest[len(seeds) :], *popped], strict=True))
        replay_nodes(residuals.recomputed, env, reapply)
        return sweep.backward(env, stack, rest[: len(seeds)])

    fill(pair.forward, forward)
    fill(pair.backward, backward)
    return pair


class _Plan(NamedTuple):
    """How the forward pass runs a control node whose functions push."""

    functions: tuple[Function, ...]
    choice: Value | None = None
    """The branch taken or the number of trips. It is saved: computed again, it might round
    the other way."""


class Sweep:
    def __init__(self, function: Function, active: Flags, weighted: Flags, totalled: Flags) -> None:
        self.function, self._sources = function, chosen(function.params, active)
        self._targets = chosen(function.results, weighted) + chosen(function.params, totalled)
        self._found: dict[Value, Tensor] = {}
        self._plans: dict[Node, _Plan] = {}
        self._outside = Builder()
        self._symbols: dict[Value, Symbol] = {}
        types = [WORDS, TOP, *[target.type for target in self._targets]]
        (self._backward,), captured = build_together("backward", types, [self._trace_backward])
        self.needed = [self._outside.value_of(symbol) for symbol in captured]

    def forward(self, args: Sequence[Tensor], stack: Stack) -> tuple[dict[Value, Tensor], Stack]:
        """Every value of the function, and the stack after its control nodes have pushed."""
        env = dict(zip(self.function.params, args, strict=True))

        def step(node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
            nonlocal stack
            if (plan := self._plans.get(node)) is None:
                return reapply(node, inputs)
            if node.primitive is control.while_p:
                choice, *outputs = _counted_loop(plan.functions[0], inputs, stack)
            else:
                choice = inputs[0]
                outputs = [*apply(node.primitive, [*inputs, *stack], {"functions": plan.functions})]
            if plan.choice is not None:
                env[plan.choice] = choice
            stack = Stack(*outputs[-2:])
            return outputs[:-2]

        replay_nodes(self.function.nodes, env, step)
        return env, stack

    def backward(
        self, env: dict[Value, Tensor], stack: Stack, cotangents: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """The new top of the stack, then a cotangent for each active parameter."""
        return control.call(self._backward, [*stack, *cotangents, *[env[v] for v in self.needed]])

    def _symbol(self, value: Value) -> Tensor:
        return self._symbols.setdefault(value, Symbol(value, self._outside))

    def _trace_backward(self, words: Tensor, top: Tensor, *seeds: Tensor) -> Sequence[Tensor]:
        self._stack = Stack(words, top)
        active = set(self._sources)
        for node in self.function.nodes:
            varying = derivative.outputs(node, [value in active for value in node.inputs])
            active.update(chosen(node.outputs, varying))
        found = self._found

        def accumulate(values: Sequence[Value], terms: Derivatives) -> None:
            for value, term in zip(values, terms, strict=True):
                if term is not None and value in active:
                    found[value] = add_to_total(found.get(value), term, value.type)

        accumulate(self._targets, seeds)
        for node in reversed(self.function.nodes):
            cotangents = [found.pop(output, None) for output in node.outputs]
            if any(present(cotangents)):
                with derived_from(node):
                    wanted = [value in active for value in node.inputs]
                    accumulate(node.inputs, self._vjp(node, cotangents, wanted))
        zero_or_found = [
            found[source] if source in found else zeros_like(self._symbol(source))
            for source in self._sources
        ]
        return [self._stack.top, *zero_or_found]

    def _vjp(self, node: Node, cotangents: Derivatives, wanted: Flags) -> Derivatives:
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

    def _take_totals(self, values: Sequence[Value], flags: Flags) -> list[Tensor]:
        """The cotangents so far, for a callee to add to."""
        return [
            self._found.pop(value) if value in self._found else zeros_like(self._symbol(value))
            for value in chosen(values, flags)
        ]

    def _unwind(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self._stack = self._stack._replace(top=outputs[0])
        return outputs[1:]

    def _call(
        self, node: Node, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
    ) -> Derivatives:
        (function,) = node.functions
        pair = split(function, wanted, present(cotangents), recursive=function.is_recursive())
        self._plans[node] = _Plan((pair.forward,))
        totals = self._take_totals(node.inputs, has_total(function.param_types, wanted))
        outputs = pair.pull(self._stack, compact(cotangents) + totals, inputs)
        return scattered(self._unwind(outputs), wanted)

    def _cond(
        self, node: Node, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
    ) -> Derivatives:
        pairs = [split(branch, wanted[1:], present(cotangents)) for branch in node.functions]
        taken = Value(inputs[0].type)
        self._plans[node] = _Plan(tuple(pair.forward for pair in pairs), taken)
        totals = self._take_totals(node.inputs, has_total([x.type for x in inputs], wanted))

        def pulling(pair: Split) -> Body:
            return lambda: pair.pull(self._stack, compact(cotangents) + totals, inputs[1:])

        outputs = control.cond(self._symbol(taken), list(map(pulling, pairs)))
        return scattered(self._unwind(outputs), wanted)

    def _while(
        self, node: Node, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
    ) -> Derivatives:
        (body,), count = node.functions, len(node.outputs)
        flags = zip(derivative.in_loop(body, wanted[1:]), _useful(body, cotangents), strict=True)
        active = [varies and useful for varies, useful in flags]
        pair = split(body, active, [False, *active[:count]], carried=count)
        trips = Value(TOP)
        self._plans[node] = _Plan((pair.forward,), trips)
        moving, words = sum(active[:count]), self._stack.words
        has_totals = has_total(body.param_types, active, count)
        totalled = chosen(has_totals, active)

        def trip(left: Tensor, top: Tensor, *carried: Tensor) -> Sequence[Tensor]:
            seeds = [*carried[:moving], *chosen(carried, totalled)]
            top, *terms = pair.pull(Stack(words, top), seeds, inputs[1:])
            sums = list(zip(carried, terms, totalled, strict=True))[moving:]
            totals = [term if is_total else earlier + term for earlier, term, is_total in sums]
            return [left > 1, left - 1, top, *terms[:moving], *totals]

        values = [*map(self._symbol, node.outputs), *inputs[1 + count :]]
        earlier = scattered(self._take_totals(node.inputs[1:], has_totals), has_totals)
        starts = zip(values, [*cotangents, *earlier[count:]], strict=True)
        initial = [zeros_like(x) if start is None else start for x, start in chosen(starts, active)]
        left = self._symbol(trips)
        outputs = control.while_loop(left > 0, trip, [left, self._stack.top, *initial])
        return [None, *scattered(self._unwind(outputs[1:]), active)]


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


def _counted_loop(body: Function, inputs: Sequence[Tensor], stack: Stack) -> Sequence[Tensor]:
    """The number of trips, the carried values, and the stack."""
    count = len(body.result_types) - 3

    def trip(trips: Tensor, *carried: Tensor) -> Sequence[Tensor]:
        go, *results = control.call(body, [*carried[:-2], *inputs[1 + count :], *carried[-2:]])
        return [go, trips + 1, *results]

    return control.while_loop(inputs[0], trip, [asarray(0), *inputs[1 : 1 + count], *stack])
