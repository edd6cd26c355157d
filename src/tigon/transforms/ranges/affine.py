"""Sums such as `2 * i + n - 1`, over the true integers, which never wrap round."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Bound(NamedTuple):
    """A limit on `divisor * atom`: at least one of the `options` holds."""

    options: Sequence[Affine]
    divisor: int = 1


@dataclass(eq=False, slots=True)
class Atom:
    """An integer that is no sum of others. Its bounds name only atoms with lower numbers."""

    number: int
    low: int
    high: int
    lower: list[Bound] = field(default_factory=list)
    upper: list[Bound] = field(default_factory=list)


class Affine:
    """A constant, plus a multiple of each of some atoms."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: int, terms: Mapping[Atom, int] | None = None) -> None:
        self.constant, self.terms = constant, terms or {}

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            if total := terms.pop(atom, 0) + factor:
                terms[atom] = total
        return Affine(self.constant + other.constant, terms)

    def __mul__(self, factor: int) -> Affine:
        terms = {atom: own * factor for atom, own in self.terms.items() if factor}
        return Affine(self.constant * factor, terms)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def __rsub__(self, other: int) -> Affine:
        return -self + other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        terms = [f"{factor}*n{atom.number}" for atom, factor in self.terms.items()]
        return "+".join([*terms, str(self.constant)])

    @property
    def key(self) -> Hashable:
        return self.constant, frozenset(self.terms.items())

    @property
    def number(self) -> int | None:
        """Its value, if it has no atoms."""
        return None if self.terms else self.constant

    @property
    def low(self) -> int:
        terms = self.terms.items()
        return self.constant + sum(k * (atom.low if k > 0 else atom.high) for atom, k in terms)

    @property
    def high(self) -> int:
        terms = self.terms.items()
        return self.constant + sum(k * (atom.high if k > 0 else atom.low) for atom, k in terms)

    @property
    def latest(self) -> Atom:
        return max(self.terms, key=lambda atom: atom.number)

    def without(self, atom: Atom) -> Affine:
        return Affine(self.constant, {own: k for own, k in self.terms.items() if own is not atom})

    def least_after(self, number: int) -> Affine:
        """A lower bound, in which the atoms with higher numbers are at their extremes."""
        later = Affine(0, {atom: k for atom, k in self.terms.items() if atom.number > number})
        return self - later + later.low
