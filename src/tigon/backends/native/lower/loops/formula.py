"""What a fused loop computes at each position. It names no IR value, so equal loops are equal."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from tigon.backends.native.emit.arrays import MIN_LANE_BYTES
from tigon.backends.native.emit.vecmath.table import FUNCTIONS
from tigon.backends.native.lower.kernels.special import SPECIAL
from tigon.backends.native.toolchain.ir_builder import DType
from tigon.core.primitive import PRIMITIVES
from tigon.ops.math.reductions import Reduction

READ, SCALAR, CONVERT = "read", "scalar", "convert"

# Roughly, for one register. Any other step takes one.
_CYCLES = {
    **dict.fromkeys(SPECIAL, 40),
    **dict.fromkeys([*FUNCTIONS, "threefry"], 16),
    **{"decay": 15, "logaddexp_from_decay": 12, "logistic_from_decay": 6},
    **dict.fromkeys(["divide", "sqrt", "floor_divide", "remainder"], 5),
    SCALAR: 0,
}

STAGE_CYCLES = 20
"""The longest chain of dependent steps in one stage of a loop."""


class Step(NamedTuple):
    """An elementwise op or a reduction, by its primitive's name, on earlier steps. The one operand
    of `READ` and of `SCALAR` is instead the number of a view or of a scalar."""

    op: str
    operands: Sequence[int]
    dtype: DType

    @property
    def sources(self) -> Sequence[int]:
        return () if self.op in (READ, SCALAR) else self.operands

    @property
    def reduction(self) -> Reduction | None:
        primitive = PRIMITIVES.get(self.op)
        return primitive if isinstance(primitive, Reduction) else None

    @property
    def cycles(self) -> int:
        return _CYCLES.get(self.op, 1)


class Formula(NamedTuple):
    """What to compute, and which steps to write out. For `sum(x * x)`:

        Formula([Step(READ, [0]), Step("multiply", [0, 0]), Step("sum", [1])], results=[2])

    A loop's views are those that it reads, then one for each of `results`.
    """

    steps: Sequence[Step]
    results: Sequence[int]

    @staticmethod
    def chain(dtype: DType, operands: int, *ops: str) -> Formula:
        """The first op takes some views, and each later one the result so far."""
        steps = [Step(READ, (number,), dtype) for number in range(operands)]
        for position, op in enumerate(ops):
            sources = (len(steps) - 1,) if position else tuple(range(operands))
            steps.append(Step(op, sources, dtype))
        return Formula(steps, (len(steps) - 1,))

    @property
    def cycles(self) -> int:
        return sum(step.cycles for step in self.steps) + len(self.results)

    @property
    def widest(self) -> int:
        """The size of the widest element."""
        return max(MIN_LANE_BYTES, *[step.dtype.itemsize for step in self.steps])

    def passes(self) -> list[int]:
        """For each step, how many passes over the reduced axes must end before it is known."""
        counts: list[int] = []
        for step in self.steps:
            latest = max((counts[source] for source in step.sources), default=0)
            counts.append(latest + (step.reduction is not None))
        return counts

    def uses_reductions(self) -> bool:
        return any(self.steps[n].reduction for step in self.steps for n in step.sources)

    def cost(self, numbers: Sequence[int]) -> int:
        return sum(self.steps[number].cycles for number in numbers)

    def needed(self, goals: Sequence[int], known: Container[int]) -> list[int]:
        """The steps that lead to the goals, in order, from reductions and what is known."""
        needed = set(goals)
        for number in range(max(goals, default=-1), -1, -1):
            if number in needed and number not in known and not self.steps[number].reduction:
                needed.update(self.steps[number].sources)
        return sorted(needed)

    def stages(
        self, numbers: Sequence[int], goals: Sequence[int], known: Container[int]
    ) -> list[Sequence[int]]:
        """Cut these steps into stages, in none of which a chain takes over `STAGE_CYCLES`.

        Gives, for each stage, the steps that it has to hand on. For the last, those are the goals.
        """
        places: dict[int, tuple[int, int]] = {}  # A stage, and the cycles since it began.
        for number in numbers:
            step = self.steps[number]
            if step.sources and number not in known:
                stage, cycles = max(
                    (places[n] for n in step.sources if n in places), default=(0, 0)
                )
                fits = not cycles or cycles + step.cycles <= STAGE_CYCLES
                places[number] = (stage, cycles + step.cycles) if fits else (stage + 1, step.cycles)
        last = max((stage for stage, _ in places.values()), default=0)
        handed = {*goals}
        for number, (stage, _) in places.items():
            sources = self.steps[number].sources
            handed.update(n for n in sources if n in places and places[n][0] < stage)
        early = [
            [n for n in places if n in handed and places[n][0] == stage] for stage in range(last)
        ]
        return [*early, goals]
