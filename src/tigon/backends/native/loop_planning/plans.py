"""What planning has found out about a loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tigon.core.primitive import Primitive

_GUESS = 64
MAX_KNOWN = 2**32
"""A larger bound on a count says nothing of its usual value."""


@dataclass(frozen=True)
class Estimate:
    """A count. `usual` takes each unknown halfway through its range, `modest` near its start."""

    usual: int
    modest: int

    @staticmethod
    def between(low: int, high: int) -> Estimate:
        low = max(low, 0)
        modest = min(max(low, _GUESS), (low + max(high, low)) // 2)
        return Estimate((low + max(high, low)) // 2 if high <= MAX_KNOWN else modest, modest)

    def __add__(self, other: Estimate) -> Estimate:
        return Estimate(self.usual + other.usual, self.modest + other.modest)

    def __mul__(self, other: Estimate) -> Estimate:
        return Estimate(self.usual * other.usual, self.modest * other.modest)


ONE, UNKNOWN = Estimate(1, 1), Estimate(_GUESS, _GUESS)


class LoopPlan(NamedTuple):
    """The note `plan` of a `while` node."""

    most_trips: int | None
    trips: Estimate
    trip_work: Estimate
    """In cycles."""
    is_innermost: bool
    is_scalar: bool
    """Whether it is innermost, and computes only scalars. That is work for LLVM's optimiser."""
    is_counted: bool = False
    """Whether its counter starts below its stop, and at 0 or above."""
    is_parallel: bool = False
    """Whether threads may share its trips: they are independent, but for reductions."""
    combiners: tuple[tuple[int, Primitive], ...] = ()
    """The position of each reduction of a parallel loop, and the op that joins its parts."""
    tallies: tuple[int, ...] = ()
    """The positions of the carried arrays for which each chunk has an array of its own."""

    @property
    def work(self) -> Estimate:
        return self.trips * self.trip_work

    def __str__(self) -> str:
        return "parallel" if self.is_parallel else "serial"
