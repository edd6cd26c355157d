"""Tests before a loop, which stand for the checks that a second version of it then leaves out.

    for i in range(n):              if n <= len(y):
        check(i < len(y))    =>         for i in range(n): y[i] = 2 * x[i]
        y[i] = 2 * x[i]             else:
                                        (the loop as it was)

LLVM vectorises only a loop that has no checks.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tigon.core.dtypes import bool_, int64
from tigon.graph.ir import Node, Value
from tigon.ops.base.shaping import dim_p
from tigon.ops.math import arithmetic as a
from tigon.transforms.ranges.affine import Affine, Atom
from tigon.transforms.ranges.facts import holds
from tigon.transforms.ranges.folding import Copy
from tigon.transforms.ranges.integers import Integers
from tigon.transforms.ranges.loops import Counter

# Within these limits, no guard overflows.
_SMALL, _MAX_FACTOR, _MAX_CONSTANT = 2**40, 2**16, 2**60


class Guards:
    """Gives each integer and size among a loop's inputs an atom, which is assumed to be small."""

    def __init__(self, known: Integers, node: Node, counter: Counter) -> None:
        self._known, self._node = known, node
        self._sources: dict[Atom, tuple[Value, int | None]] = {}
        self._large: list[Atom] = []
        self._claims: dict[Affine, int] = {}  # For each sum of atoms, the least constant.
        self.args = [self._argument(value) for value in node.inputs[1:]]
        stop = counter.stop_among(node.functions[0], self.args)
        self._first, self._last = known[self.args[counter.position]], known[stop] - 1
        self.counter = known.facts.atoms + 1
        """The number of the counter's atom, which is the body's first."""

    def _argument(self, value: Value) -> Value:
        known, twin = self._known, Value(value.type)
        known.equate(twin, value)
        if not value.type.shape and value.type.dtype == int64:
            known.sums[twin] = self._renamed(known[value], value, None)
        elif value.type.size is None and not value.type.linear:
            sizes = enumerate(known.shape(value))
            known.shapes[twin] = [self._renamed(size, value, axis) for axis, size in sizes]
        return twin

    def _renamed(self, total: Affine, value: Value, axis: int | None) -> Affine:
        if not total.terms:
            return total
        low, high = max(total.low, -_SMALL), min(total.high, _SMALL)
        own = self._known.facts.unknown(low, high)
        self._known.facts.assume(own - total)
        self._known.facts.assume(total - own)
        self._sources[own.latest] = value, axis
        if (low, high) != (total.low, total.high):
            self._large.append(own.latest)
        return own

    def may_assume(self, claim: Affine) -> bool:
        """Whether it holds, or will if one more guard does."""
        if holds(claim):
            return True
        for atom, factor in claim.terms.items():
            if atom.number == self.counter:
                claim = claim.without(atom) + (self._first if factor > 0 else self._last) * factor
                break
        terms = claim.terms.items()
        if not (
            all(atom in self._sources and abs(factor) <= _MAX_FACTOR for atom, factor in terms)
            and abs(claim.constant) <= _MAX_CONSTANT
            and claim.high >= 0
        ):
            return False
        key = claim - claim.constant
        self._claims[key] = min(claim.constant, self._claims.get(key, claim.constant))
        return True

    def test(self, copy: Copy) -> Value:
        """Add the nodes that tell whether all that was assumed is so."""
        make = functools.partial(copy.make, self._node)

        def number(n: int) -> Value:
            return copy.constant(self._node, n, int64)

        def value_of(atom: Atom) -> Value:
            value, axis = self._sources[atom]
            return value if axis is None else make(dim_p, value, axis=axis)

        def total(terms: Sequence[tuple[Atom, int]]) -> Value:
            products = [make(a.multiply, value_of(atom), number(factor)) for atom, factor in terms]
            return functools.reduce(functools.partial(make, a.add), products, number(0))

        tests = [make(a.less_equal, number(-_SMALL), value_of(atom)) for atom in self._large]
        tests += [make(a.less_equal, value_of(atom), number(_SMALL)) for atom in self._large]
        for key, constant in self._claims.items():
            tests.append(make(a.less_equal, number(-constant), total([*key.terms.items()])))
        always = copy.constant(self._node, True, bool_)
        return functools.reduce(functools.partial(make, a.bitwise_and), tests, always)
