"""Copies a library, without the tests and clamps whose outcome follows from the ranges.

    for i in range(1, 100):                     for i in range(1, 100):
        check(i > MAX - 1)
        n = minimum(i + 1, 100)        =>           y = slice(x, i - 1, 2)
        y = slice(x, i - 1, n - (i - 1))

Integers that are the same sum become one value, by which later passes know sizes to be equal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tigon.core.dtypes import DType, bool_, int64
from tigon.core.primitive import Primitive
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.ir import Function, Node, Value, all_nodes, const_p
from tigon.ops.base.checks import check_p
from tigon.ops.base.elementwise import where_p
from tigon.ops.base.shaping import slice_p
from tigon.ops.math import arithmetic as a
from tigon.transforms.ranges.affine import Affine
from tigon.transforms.ranges.facts import Facts, holds
from tigon.transforms.ranges.integers import (
    Integers,
    implied_tests,
    is_integer,
    limits,
    tested_for_overflow,
)
from tigon.transforms.ranges.loops import change_of, counter_of, is_fixed, updated_input
from tigon.transforms.simplify.dead_code import remove_dead_code


@dataclass
class Copy:
    """A function that is being copied."""

    values: dict[Value, Value] = field(default_factory=dict)
    """What stands for each value of the original."""
    nodes: list[Node] = field(default_factory=list)
    by_sum: dict[tuple[Affine, DType], Value] = field(default_factory=dict)

    def translated(self, node: Node) -> Node:
        """With its new inputs, and its old outputs."""
        return replace(node, inputs=[self.values[value] for value in node.inputs])

    def add(self, node: Node, types: Sequence[TensorType]) -> Sequence[Value]:
        node.outputs = [Value(type, node) for type in types]
        self.nodes.append(node)
        return node.outputs

    def make(self, like: Node, primitive: Primitive, *inputs: Value, **attrs: object) -> Value:
        types = primitive.infer([value.type for value in inputs], attrs)
        return self.add(replace(like, primitive=primitive, inputs=inputs, attrs=attrs), types)[0]

    def constant(self, like: Node, number: object, dtype: DType) -> Value:
        return self.make(like, const_p, value=np.array(number, dtype))


def fold_sizes(function: Function) -> Function:
    """The pass, for a function with slices whose lengths may turn out to be constants."""
    slices = [node for node in all_nodes(function) if node.primitive is slice_p]
    has_open_length = any(node.attrs["sizes"][1] is None for node in slices)
    return RangeFolder().run(function) if has_open_length else function


class RangeFolder:
    """It takes simplified code, in which no two branches or loops share a function."""

    def __init__(self) -> None:
        self.facts = Facts()
        self.known = Integers(self.facts)
        self.may_assume: Callable[[Affine], bool] = holds
        """Whether a claim holds whose failure would be an error, or an integer wrapping round."""
        self._shared: dict[Function, Function] = {}

    def run(self, function: Function) -> Function:
        copy = self._shared_copy(function)
        remove_dead_code(copy)
        return copy

    def _shared_copy(self, function: Function) -> Function:
        """For a function whose callers may be many, and so tell it nothing."""
        if function not in self._shared:
            copy = Function(function.name, function.param_types, function.result_types)
            self._shared[function] = copy
            with self.facts.scope():
                self._copy(function, [Value(type) for type in function.param_types], copy)
        return self._shared[function]

    def _copy(
        self, old: Function, params: Sequence[Value], new: Function | None = None
    ) -> Function:
        copy = Copy()
        for param in filter(is_integer, params):
            copy.by_sum.setdefault((self.known[param], param.type.dtype), param)
        results = self._inline(copy, old, params)
        new = new or Function(old.name, (), ())
        new.define(params, copy.nodes, results)
        return new

    def _inline(self, copy: Copy, function: Function, args: Sequence[Value]) -> list[Value]:
        copy.values.update(zip(function.params, args, strict=True))
        for node in function.nodes:
            copy.values.update(zip(node.outputs, self._node(copy, node), strict=True))
        return [copy.values[result] for result in function.results]

    def _node(self, copy: Copy, old: Node) -> Sequence[Value]:
        """Add a node, or find what replaces it."""
        node = copy.translated(old)
        if node.primitive is control.while_p:
            return self.loop(copy, node)
        if node.primitive is control.cond_p:
            return self._cond(copy, node)
        if node.functions:
            node.attrs = {**node.attrs, "functions": tuple(map(self._shared_copy, node.functions))}
        elif node.primitive is check_p:
            self._check(copy, node, old.inputs[0].producer)
            return ()
        elif (exact := self._unwrapped(copy, old)) is not None and self.known.fits(
            exact, int64, self.may_assume
        ):
            return [copy.constant(node, False, bool_)]
        elif len(node.outputs) == 1 and (simpler := self._folded(copy, node)) is not None:
            return [simpler]
        return self.op(copy, node)

    def op(self, copy: Copy, node: Node) -> Sequence[Value]:
        outputs = copy.add(node, [output.type for output in node.outputs])
        if len(outputs) != 1 or node.primitive is const_p:
            return outputs
        self.known.learn(node, self.may_assume)
        return [self._numbered(copy, node, *outputs)]

    def _numbered(self, copy: Copy, node: Node, value: Value) -> Value:
        """The first value that is the same sum."""
        if (total := self.known.sums.get(value)) is None:
            return value
        if total.number is not None:
            return copy.constant(node, total.number, value.type.dtype)
        return copy.by_sum.setdefault((total, value.type.dtype), value)

    # Tests.

    def _folded(self, copy: Copy, node: Node) -> Value | None:
        """The outcome of a scalar test or choice, if that is known."""
        (result,), primitive = node.outputs, node.primitive
        if primitive is where_p and not result.type.shape:
            test, if_true, if_false = node.inputs
            return None if test.constant is None else if_true if test.constant else if_false
        if result.type.dtype != bool_ or result.type.shape:
            return None
        if primitive in (a.bitwise_and, a.bitwise_or):
            for one, other in (node.inputs, node.inputs[::-1]):
                if one.constant is not None:
                    return other if one.constant == (primitive is a.bitwise_and) else one
        outcome = self._outcome(node)
        return None if outcome is None else copy.constant(node, outcome, bool_)

    def _outcome(self, node: Node) -> bool | None:
        if (claim := self.known.claim(node)) is not None:
            return True if holds(claim) else False if holds(-1 - claim) else None
        if node.primitive in (a.equal, a.not_equal) and is_integer(node.inputs[0]):
            gap = self.known[node.inputs[0]] - self.known[node.inputs[1]]
            if holds(gap - 1) or holds(-1 - gap):
                return node.primitive is a.not_equal
        return None

    def _unwrapped(self, copy: Copy, test: Node | None) -> Affine | None:
        """If this node of the original tests for overflow, the true result of what it tests."""
        tested = test and tested_for_overflow(test)
        return None if tested is None else self.known.unwrapped(copy.translated(tested))

    def _check(self, copy: Copy, node: Node, test: Node | None) -> None:
        (failed,) = node.inputs
        if not self._is_ruled_out(failed):
            copy.add(node, ())
        self.assume(failed, False)
        if (
            test
            and (tested := tested_for_overflow(test))
            and (exact := self._unwrapped(copy, test))
        ):
            self.known.sums[copy.values[tested.outputs[0]]] = exact
            low, high = limits(int64)
            self.facts.assume(exact - low)
            self.facts.assume(high - exact)

    def _is_ruled_out(self, failed: Value) -> bool:
        if failed.constant is not None:
            return not failed.constant.any()
        if (node := failed.producer) is None or failed.type.shape:
            return False
        if node.primitive is a.bitwise_or:
            return all(map(self._is_ruled_out, node.inputs))
        claim = self.known.claim(node)
        return claim is not None and self.may_assume(-1 - claim)

    def assume(self, test: Value, outcome: bool) -> None:
        for claim in self.known.claims(test, outcome):
            self.facts.assume(claim)

    # Control flow.

    def _cond(self, copy: Copy, node: Node) -> Sequence[Value]:
        index, *args = node.inputs
        if index.constant is not None:
            return self._inline(copy, control.branch_taken(node, int(index.constant)), args)
        branches = []
        for number, branch in enumerate(node.functions):
            params = self.twins(args)
            with self.facts.scope():
                self.assume(index, bool(number))
                branches.append(self._copy(branch, params))
        sources = [updated_input(node, position) for position in range(len(node.outputs))]
        node.attrs = {"functions": tuple(branches)}
        outputs = copy.add(node, [output.type for output in node.outputs])
        for position, (output, source) in enumerate(zip(outputs, sources, strict=True)):
            if is_integer(output):
                options = [self.known[branch.results[position]] for branch in branches]
                low, high = limits(output.type.dtype)
                low = max(low, min(option.low for option in options))
                high = min(high, max(option.high for option in options))
                self.known.sums[output] = self.facts.unknown(low, high)
            elif source is not None:
                self.known.equate(output, source)
        return outputs

    def loop(self, copy: Copy, node: Node) -> Sequence[Value]:
        args = self.twins(node.inputs[1:])
        with self.facts.scope():
            self.assume(node.inputs[0], True)
            body = self.loop_body(node, args)
        return self.add_loop(copy, node, replace(node, attrs={"functions": (body,)}))

    def twins(self, values: Sequence[Value]) -> list[Value]:
        """New values, of which the same is known."""
        twins = [Value(value.type) for value in values]
        for twin, value in zip(twins, values, strict=True):
            self.known.equate(twin, value)
        return twins

    def loop_body(self, node: Node, args: Sequence[Value]) -> Function:
        """Copy the body, with what holds at the start of every trip.

        The arguments stand for the loop's inputs, and the fixed ones become its parameters. The
        caller opens a scope, and assumes the first condition in it.
        """
        (old,), count = node.functions, len(node.outputs)
        params = [*[Value(value.type) for value in args[:count]], *args[count:]]
        counter = counter_of(old)
        first = [] if counter is None else [counter.position]
        # The others' bounds name the counter, so its atom comes first.
        sums = {n: self.known[params[n]] for n in [*first, *range(count)] if is_integer(params[n])}
        for position in range(count):
            if updated_input(node, position) is not None:
                self.known.equate(params[position], args[position])
        self._assume_condition(old, args, params)
        trips: tuple[Affine, Affine] | None = None
        for position, now in sums.items():
            start = self.known[args[position]]
            if self._assume_steady(old, position, now, start, trips) and position in first:
                trips = now - start, now.high - start + 1
        return self._copy(old, params)

    def _assume_condition(
        self, body: Function, args: Sequence[Value], params: Sequence[Value]
    ) -> None:
        """An order that lets the loop go on holds on every trip, if it does on the first."""

        def sides(value: Value) -> tuple[Affine, Affine] | None:
            """What stands for a value of the last trip: before the loop, and in this trip."""
            if value.constant is not None:
                return self.known[value], self.known[value]
            if is_fixed(body, value):
                return (self.known[params[body.params.index(value)]],) * 2
            if value not in body.results[1:]:
                return None
            position = body.results.index(value) - 1
            return self.known[args[position]], self.known[params[position]]

        for test, is_true in implied_tests(body.results[0], True):
            if test.primitive in (a.less, a.less_equal) and is_integer(test.inputs[0]):
                left, right = map(sides, test.inputs)
                if left and right:
                    gaps = [
                        y - x - int(test.primitive is a.less)
                        for x, y in zip(left, right, strict=True)
                    ]
                    at_first, now = gaps if is_true else [-1 - gap for gap in gaps]
                    if holds(at_first):
                        self.facts.assume(now)

    def _assume_steady(
        self,
        body: Function,
        position: int,
        now: Affine,
        start: Affine,
        trips: tuple[Affine, Affine] | None,
    ) -> bool:
        """Bound a carried integer that moves by constants, unless it may wrap round.

        `trips` is how many have been made, and the most that there can be.
        """
        change = change_of(body, body.results[1 + position])
        if change is None or change.param != position:
            return False
        low, high = limits(body.params[position].type.dtype)
        least, most = min(change.least, 0), max(change.most, 0)
        if (
            trips
            and holds(start + trips[1] * least - low)
            and holds(high - start - trips[1] * most)
        ):
            self.facts.assume(now - start - trips[0] * change.least)
            self.facts.assume(start + trips[0] * change.most - now)
            return True
        if not (change.is_checked or (holds(now + least - low) and holds(high - now - most))):
            return False
        if not (least and most):
            self.facts.assume(start - now if least else now - start)
        return True

    def add_loop(self, copy: Copy, node: Node, new: Node) -> Sequence[Value]:
        """Add what replaces a loop. An array that it only updates keeps its shape."""
        sources = [updated_input(node, position) for position in range(len(node.outputs))]
        outputs = copy.add(new, [output.type for output in node.outputs])
        for output, source in zip(outputs, sources, strict=True):
            if source is not None:
                self.known.equate(output, source)
        return outputs
