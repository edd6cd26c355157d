"""What holds at a point of a program, and a prover that is quick and gives up early.

A claim is that a sum is not negative. Its latest atom is replaced by a bound, until the sum's sign
is plain:

    i < j, j < n, 0 <= i        n - i - 2 >= 0  <=  n - (j - 1) - 2 >= 0  <=  n - (n - 1) - 1 >= 0
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tigon.transforms.ranges.affine import Affine, Atom, Bound

_MAX_STEPS = 60  # For one claim.
_MAX_BOUNDS = 6  # Of each side of an atom, only the latest are tried.


class Facts:
    """They are kept as bounds on atoms."""

    def __init__(self) -> None:
        self.atoms = 0
        """How many there are."""
        self._trail: list[tuple[Atom, Callable[[], object]]] = []

    def unknown(self, low: int, high: int) -> Affine:
        self.atoms += 1
        return Affine(0, {Atom(self.atoms, low, high): 1})

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What the block assumes of older atoms is forgotten after it."""
        older, start = self.atoms, len(self._trail)
        yield
        while len(self._trail) > start:
            atom, undo = self._trail.pop()
            if atom.number <= older:
                undo()

    def assume(self, claim: Affine) -> None:
        """From here on, `claim >= 0`."""
        if not claim.terms or claim.low >= 0:
            return
        atom = claim.latest
        factor, rest = claim.terms[atom], claim.without(atom)
        if factor > 0:
            self._narrow(atom, max(atom.low, -(rest.high // factor)), atom.high)
        else:
            self._narrow(atom, atom.low, min(atom.high, rest.high // -factor))
        if not rest.terms:
            return
        if factor < 0:
            self._add(atom, atom.upper, Bound([rest], -factor))
            return
        self._add(atom, atom.lower, Bound([-rest], factor))
        # A maximum that is above one of its operands is the other.
        for options, divisor in list(atom.upper):
            left = [option for option in options if (option + rest).high >= 0]
            if factor == divisor == 1 and 0 < len(left) < len(options):
                self._add(atom, atom.upper, Bound(left))

    def _narrow(self, atom: Atom, low: int, high: int) -> None:
        self._trail.append((atom, partial(_set_range, atom, atom.low, atom.high)))
        _set_range(atom, low, high)

    def _add(self, atom: Atom, bounds: list[Bound], bound: Bound) -> None:
        bounds.append(bound)
        self._trail.append((atom, bounds.pop))


def _set_range(atom: Atom, low: int, high: int) -> None:
    atom.low, atom.high = low, high


def holds(claim: Affine) -> bool:
    """Whether `claim >= 0` can be shown."""
    steps = _MAX_STEPS

    def follows(claim: Affine) -> bool:
        nonlocal steps
        if claim.low >= 0:
            return True
        if (steps := steps - 1) < 0 or claim.high < 0:
            return False
        atom = claim.latest
        factor, rest = claim.terms[atom], claim.without(atom)
        for options, divisor in reversed((atom.lower if factor > 0 else atom.upper)[-_MAX_BOUNDS:]):
            base = rest * divisor + (divisor - 1)
            possible = [x for x in options if divisor > 1 or _may_bound(x, atom, factor)]
            if all(follows(base + option * factor) for option in possible):
                return True
        return follows(rest + factor * (atom.low if factor > 0 else atom.high))

    return follows(claim)


def _may_bound(option: Affine, atom: Atom, factor: int) -> bool:
    return option.low <= atom.high if factor > 0 else option.high >= atom.low
