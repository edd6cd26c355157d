"""The sum that each integer scalar equals, the sizes of each array, and what a test implies."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tigon.core.dtypes import DType, bool_
from tigon.graph.control import cond_p
from tigon.graph.ir import Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base import shaping
from tigon.ops.base.conversion import convert_p
from tigon.ops.base.elementwise import Elementwise, where_p
from tigon.ops.base.iota import iota_p
from tigon.ops.base.linear import join_sizes
from tigon.ops.math import arithmetic as a
from tigon.transforms.ranges.affine import Affine, Bound
from tigon.transforms.ranges.facts import Facts, holds

MAX_SIZE = 2**47  # Of an axis: more than any address space holds.
_MAX_TERMS = 8
_MAX_TEST_DEPTH = 8


def is_integer(value: Value) -> bool:
    return not value.type.shape and value.type.dtype.kind in "iu"


@functools.cache
def limits(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype == bool_ else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


class Integers:
    """A value that has not been given a sum gets an atom of its own when it is asked for."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.sums: dict[Value, Affine] = {}
        self.shapes: dict[Value, Sequence[Affine]] = {}

    def __getitem__(self, value: Value) -> Affine:
        if value not in self.sums:
            constant, (low, high) = value.constant, limits(value.type.dtype)
            is_known = constant is not None
            self.sums[value] = Affine(int(constant)) if is_known else self.facts.unknown(low, high)  # type: ignore[arg-type]
        return self.sums[value]

    def shape(self, value: Value) -> Sequence[Affine]:
        if value not in self.shapes:
            self._set_shape(value, [None] * len(value.type.shape))
        return self.shapes[value]

    def _set_shape(self, value: Value, sizes: Sequence[Affine | None]) -> None:
        self.shapes[value] = [
            size or self.facts.unknown(0, MAX_SIZE) if static is None else Affine(static)
            for static, size in zip(value.type.shape, sizes, strict=True)
        ]

    def equate(self, value: Value, other: Value) -> None:
        """Say that `value` has the number or the shape of `other`."""
        if is_integer(value):
            self.sums[value] = self[other]
        elif value.type.size is None:
            self.shapes[value] = self.shape(other)

    def sizes(self, node: Node) -> Sequence[Affine]:
        """What its attribute `sizes` stands for."""
        static = node.attrs["sizes"]
        operands = map(self.__getitem__, node.inputs[len(node.inputs) - static.count(None) :])
        return [Affine(n) if isinstance(n, int) else n for n in join_sizes(static, operands)]

    # Results.

    def learn(self, node: Node, may_assume: Callable[[Affine], bool] = holds) -> None:
        """Work out the result of a node that has one. `may_assume` rules out wrapping round."""
        (result,) = node.outputs
        if result.type.size is None and not result.type.linear:
            self._set_shape(result, self._result_shape(node) or [None] * len(result.type.shape))
        elif is_integer(result):
            exact = self.unwrapped(node)
            if exact is None or not self.fits(exact, result.type.dtype, may_assume):
                exact = self._bounded(node)
            if exact is not None and len(exact.terms) <= _MAX_TERMS:
                self.sums[result] = exact

    @staticmethod
    def fits(exact: Affine, dtype: DType, may_assume: Callable[[Affine], bool]) -> bool:
        low, high = limits(dtype)
        return may_assume(exact - low) and may_assume(high - exact)

    def unwrapped(self, node: Node) -> Affine | None:
        """The result of arithmetic, as it would be if integers had no limit."""
        primitive = node.primitive
        if primitive is shaping.dim_p:
            (array,) = node.inputs
            return None if array.type.linear else self.shape(array)[node.attrs["axis"]]
        if primitive not in _LINEAR or node.inputs[0].type.dtype.kind not in "iub":
            return None
        x, y = self[node.inputs[0]], self[node.inputs[-1]]
        if primitive is convert_p:
            return x
        if primitive is a.negative or (primitive is a.floor_divide and y.number == -1):
            return -x
        if primitive is a.floor_divide:
            return x if y.number == 1 else None
        if primitive is not a.multiply:
            return x + y if primitive is a.add else x - y
        if x.terms and y.terms:
            corners = [p * q for p in (x.low, x.high) for q in (y.low, y.high)]
            low, high = limits(node.outputs[0].type.dtype)
            fits = low <= min(corners) and max(corners) <= high
            return self.facts.unknown(min(corners), max(corners)) if fits else None
        return y * x.constant if y.terms else x * y.constant

    def _bounded(self, node: Node) -> Affine | None:
        """An operand that the result is sure to equal, or else a new atom with bounds."""
        primitive = node.primitive
        if primitive not in _BOUNDED:
            return None
        x, y = self[node.inputs[-2]], self[node.inputs[-1]]
        if primitive is where_p:
            return self.either([x, y])
        if primitive in (a.maximum, a.minimum):
            sign = 1 if primitive is a.maximum else -1
            for winner, loser in ((x, y), (y, x)):
                if holds((winner - loser) * sign):
                    return winner
            return self._with(self.either([x, y]), lambda z: [(z - x) * sign, (z - y) * sign])
        if primitive is a.bitwise_and:
            masks = [mask.high for mask in (x, y) if mask.low >= 0]
            return self.facts.unknown(0, min(masks)) if masks else None
        if primitive is a.remainder:
            if not holds(y - 1):
                return None
            return self._with(self.facts.unknown(0, y.high - 1), lambda z: [y - 1 - z])
        if y.number is None or not 0 < y.number < (
            63 if primitive is a.bitwise_right_shift else MAX_SIZE
        ):
            return None
        n = 1 << y.number if primitive is a.bitwise_right_shift else y.number
        quotient = self.facts.unknown(x.low // n, x.high // n)
        return self._with(quotient, lambda z: [x - z * n, z * n + (n - 1) - x])

    def either(self, options: Sequence[Affine]) -> Affine:
        """An integer that equals one of these."""
        if all(option == options[0] for option in options):
            return options[0]
        result = self.facts.unknown(min(x.low for x in options), max(x.high for x in options))
        if any(option.terms for option in options):
            result.latest.lower.append(Bound(options))
            result.latest.upper.append(Bound(options))
        return result

    def _with(self, result: Affine, claims: Callable[[Affine], Sequence[Affine]]) -> Affine:
        for claim in claims(result):
            self.facts.assume(claim)
        return result

    def _result_shape(self, node: Node) -> Sequence[Affine | None] | None:
        primitive = node.primitive
        if primitive in (scatter_p, shaping.loosen_p):
            return self.shape(node.inputs[0])
        if primitive in (shaping.reshape_p, shaping.broadcast_p, iota_p):
            return self.sizes(node)
        if primitive is shaping.transpose_p:
            return [self.shape(node.inputs[0])[axis] for axis in node.attrs["axes"]]
        if primitive is shaping.slice_p:
            shape = list(self.shape(node.inputs[0]))
            shape[node.attrs["axis"]] = self.sizes(node)[1]
            return shape
        if isinstance(primitive, Elementwise) or primitive is convert_p:
            return self._broadcast(node.inputs, len(node.outputs[0].type.shape))
        if primitive is gather_p and node.attrs["axes"].count(None) == len(node.attrs["axes"]):
            return self._broadcast(node.inputs[1:], node.attrs["rank"])
        return None

    def _broadcast(self, operands: Sequence[Value], rank: int) -> Sequence[Affine | None]:
        shapes = [self.shape(operand) for operand in operands]
        columns = [
            {shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis].number != 1}
            for axis in range(-rank, 0)
        ]
        return [column.pop() if len(column) == 1 else None for column in columns]

    # Tests.

    def claim(self, node: Node) -> Affine | None:
        """For an order between integers, a sum that is not negative just when it is true."""
        if node.primitive not in (a.less, a.less_equal) or not all(map(is_integer, node.inputs)):
            return None
        return self[node.inputs[1]] - self[node.inputs[0]] - int(node.primitive is a.less)

    def claims(self, test: Value, outcome: bool) -> list[Affine]:
        """What follows if a boolean scalar has this value."""
        found = []
        for node, is_true in implied_tests(test, outcome):
            if (claim := self.claim(node)) is not None:
                found.append(claim if is_true else -1 - claim)
            elif node.primitive in (a.equal, a.not_equal) and is_integer(node.inputs[0]):
                gap = self[node.inputs[0]] - self[node.inputs[1]]
                if is_true == (node.primitive is a.equal):
                    found += [gap, -gap]
                else:
                    found += [side - 1 for side in (gap, -gap) if holds(side)]
        return found


_LINEAR = {a.add, a.subtract, a.negative, a.multiply, a.floor_divide, convert_p}
_BOUNDED = {a.maximum, a.minimum, where_p, a.remainder, a.floor_divide, a.bitwise_right_shift}
_BOUNDED |= {a.bitwise_and}


def implied_tests(test: Value, outcome: bool, depth: int = 0) -> list[tuple[Node, bool]]:
    """The nodes whose results are settled if a boolean has this value, each with that result."""
    node = test.producer
    if node is None or test.type.shape or test.type.dtype != bool_ or depth > _MAX_TEST_DEPTH:
        return []
    parts: list[tuple[Value, bool]] = []
    if node.primitive is a.bitwise_invert:
        parts = [(node.inputs[0], not outcome)]
    elif node.primitive is (a.bitwise_and if outcome else a.bitwise_or):
        parts = [(operand, outcome) for operand in node.inputs]
    elif node.primitive is cond_p:  # As `and` and `or` make it: one side gives a constant.
        given = [branch.results[node.outputs.index(test)].constant for branch in node.functions]
        parts = [(node.inputs[0], not n) for n, x in enumerate(given) if x == (not outcome)]
    else:
        return [(node, outcome)]
    return [found for part in parts for found in implied_tests(*part, depth + 1)]


def tested_for_overflow(test: Node) -> Node | None:
    """The sum, difference or product that has wrapped round just when this node is true.

    These are the forms that `ops/surface/python_numbers.py` gives its checks.
    """
    if test.primitive is not a.less or test.outputs[0].type.shape:
        return None
    left, right = test.inputs
    if (
        right.constant == 0
        and (both := left.made_by(a.bitwise_and))
        and left.type.dtype == np.int64
    ):
        first, second = (operand.made_by(a.bitwise_xor) for operand in both.inputs)
        node = second and second.inputs[1].producer
        if first and second and node and node.primitive in (a.add, a.subtract):
            (x, y), (z,) = node.inputs, node.outputs
            expected = [x, z, y, z] if node.primitive is a.add else [x, y, x, z]
            return node if [*first.inputs, *second.inputs] == expected else None
    if left.constant == 2.0**62 and (size := right.made_by(a.absolute)):
        gap = size.inputs[0].made_by(a.subtract)
        rough = gap and gap.inputs[0].made_by(a.multiply)
        wrapped = gap and gap.inputs[1].made_by(convert_p)
        product = wrapped and wrapped.inputs[0].made_by(a.multiply)
        if rough and product and product.outputs[0].type.dtype == np.int64:
            sources = [node.inputs[0] for x in rough.inputs if (node := x.made_by(convert_p))]
            return product if sources == [*product.inputs] else None
    return None
