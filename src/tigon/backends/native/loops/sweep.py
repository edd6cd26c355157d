"""The loop nest for one block of a fused loop.

The kept axes are outermost. Inside them, the folded axes are passed over once for each generation
of reductions: a softmax finds a row's maximum, then its sum, then writes it, while it is in cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from tigon.backends.native import jit
from tigon.backends.native.arrays import Size, is_number, strides_of, times
from tigon.backends.native.frame import Frame
from tigon.backends.native.kernels.elementwise import operate
from tigon.backends.native.kernels.folds import across
from tigon.backends.native.kernels.lanewise import OPERATIONS, convert
from tigon.backends.native.llvm import Slot, Type, Val
from tigon.backends.native.loops.cursor import Cursor
from tigon.backends.native.loops.formula import CONVERT, READ, SCALAR, Formula
from tigon.backends.native.strided import Strided, coalesced, nest

_LIGHT_CYCLES = 12


class Block(NamedTuple):
    """The first `kept` axes are kept, and the others folded. The vector axis is the last of either
    kind, and its size is known to be a multiple of `granule`."""

    dims: Sequence[Size]
    kept: int
    vector_axis: int
    granule: int


def most_lanes(formula: Formula) -> int:
    """Several registers hide each other's latency, but a long formula has none to spare."""
    registers = 4 if formula.cycles <= _LIGHT_CYCLES else 2
    return registers * jit.vector_bytes() // formula.widest


def _lanes(formula: Formula, size: Size, granule: int) -> int:
    lanes = most_lanes(formula)
    if isinstance(size, int) and 0 < size <= lanes:
        return size
    is_spare = lanes > 2 * jit.vector_bytes() // formula.widest
    return lanes // 2 if is_spare and granule % lanes else lanes


def sweep_matrix(
    frame: Frame,
    dims: Sequence[Size],
    granule: int,
    views: Sequence[Strided],
    formula: Formula,
    scalars: Sequence[Val],
) -> None:
    """Run a formula without reductions over some rows, each a multiple of `granule` long."""
    sizes, axes = coalesced(dims, (0, 1), views) if isinstance(dims[1], int) else (dims, (0, 1))
    block = Block(sizes or [1], len(axes) or 1, max(len(axes) - 1, 0), granule)
    sweep(frame, block, [view.along(axes or [None]) for view in views], formula, scalars)


def sweep(
    frame: Frame, block: Block, views: Sequence[Strided], formula: Formula, scalars: Sequence[Val]
) -> None:
    _Sweep(frame, block, views, formula, scalars).run()


class _Sweep:
    def __init__(
        self,
        frame: Frame,
        block: Block,
        views: Sequence[Strided],
        formula: Formula,
        scalars: Sequence[Val],
    ) -> None:
        self._frame, self._block, self._views, self._scalars = frame, block, views, scalars
        self._steps, self._passes = formula.steps, formula.passes()
        self._results = list(zip(formula.results, views[-len(formula.results) :], strict=True))
        size = block.dims[block.vector_axis]
        granule = size if isinstance(size, int) else block.granule
        self._lanes = _lanes(formula, size, granule)
        self._is_ragged = granule % self._lanes != 0
        self._folded = range(block.kept, len(block.dims))
        self._uses = [0] * len(self._steps)
        self._varies: list[bool] = []  # Along the folded axes.
        for step in self._steps:
            inherits = not step.reduction and any(self._varies[n] for n in step.sources)
            is_read = step.op == READ and self._moves(views[step.operands[0]])
            self._varies.append(inherits or is_read)
        for number in [*formula.results, *[n for step in self._steps for n in step.sources]]:
            self._uses[number] += 1

    def _moves(self, view: Strided) -> bool:
        return not all(is_number(view.strides[axis], 0) for axis in self._folded)

    def run(self) -> None:
        start = Cursor([0] * len(self._block.dims))
        self._visit(start, range(self._block.kept), self._row)

    def _visit(self, cursor: Cursor, axes: Sequence[int], visit: Callable[[Cursor], None]) -> None:
        code, (dims, _, vector_axis, _) = self._frame.code, self._block
        outer = [axis for axis in axes if axis != vector_axis]
        with nest(code, [dims[axis] for axis in outer]) as position:
            cursor = cursor.placed(outer, position)
            if vector_axis not in axes:
                visit(cursor)
                return
            size = dims[vector_axis]
            cursor.each_vector(code, vector_axis, size, self._lanes, self._is_ragged, visit)

    def _row(self, cursor: Cursor) -> None:
        """All the work for one vector of kept positions."""
        fixed: dict[int, Val] = {}
        saved: dict[int, Strided] = {}
        inner = [(number, view) for number, view in self._results if self._moves(view)]
        schedule = [
            (
                [
                    n
                    for n, s in enumerate(self._steps)
                    if s.reduction and self._passes[n] == turn + 1
                ],
                [(number, view) for number, view in inner if self._passes[number] == turn],
            )
            for turn in range(max(self._passes) + 1)
        ]
        goals = [
            [*[self._steps[n].operands[0] for n in totals], *[n for n, _ in writes]]
            for totals, writes in schedule
        ]
        for turn, (totals, writes) in enumerate(schedule):
            if not goals[turn]:
                continue
            needed = self._needed(goals[turn], saved)
            self._evaluate([n for n in needed if not self._varies[n]], cursor, fixed, saved)
            later = [number for numbers in goals[turn + 1 :] for number in numbers]
            # A maximum must be exactly one of the elements, which rounding anew could spoil.
            dear = {
                n: None
                for n in needed
                if self._varies[n] and self._steps[n].sources and n not in saved
                if self._steps[n].cycles > 1 or n in goals[turn]
            }
            keep = {
                n: self._room(n, cursor) for n in self._needed(later, dear | saved) if n in dear
            }
            self._pass(cursor, needed, totals, [*writes, *keep.items()], fixed, saved)
            saved |= keep
        outer = [(number, view) for number, view in self._results if not self._moves(view)]
        self._evaluate(self._needed([number for number, _ in outer], fixed), cursor, fixed, saved)
        for number, view in outer:
            cursor.write(view, fixed[number])

    def _pass(
        self,
        cursor: Cursor,
        needed: Sequence[int],
        reductions: Sequence[int],
        writes: Sequence[tuple[int, Strided]],
        fixed: dict[int, Val],
        saved: dict[int, Strided],
    ) -> None:
        code, is_across = self._frame.code, self._block.vector_axis in self._folded
        totals: list[tuple[int, Callable[[Val, Val], Val], Val, Slot]] = []
        for number in reductions:
            step = self._steps[number]
            assert step.reduction is not None
            identity = code.constant(
                step.reduction.identity(step.dtype), Type(step.dtype, self._lanes)
            )
            combine = OPERATIONS[step.reduction.combine.name]
            totals.append((number, combine, identity, code.slot(identity)))

        def visit(inner: Cursor) -> None:
            values = dict(fixed)
            self._evaluate(needed, inner, values, saved)
            for number, combine, _, slot in totals:
                earlier, term = slot.get(), values[self._steps[number].operands[0]]
                total = combine(earlier, term.splat(self._lanes))
                mask = inner.mask(code) if is_across else None
                slot.set(total if mask is None else mask.select(total, earlier))
            for number, view in writes:  # After all the reads, since a result may replace an input.
                inner.write(view, values[number])

        self._visit(cursor, self._folded, visit)
        for number, combine, identity, slot in totals:
            total = slot.get()
            if is_across:
                padded = range(1 << (self._lanes - 1).bit_length())
                total = across(
                    combine, total.shuffle([min(n, self._lanes) for n in padded], identity), 1
                )
            fixed[number] = total

    def _needed(self, goals: Sequence[int], known: Container[int]) -> list[int]:
        """The steps that lead to the goals, in order, from reductions and what is known."""
        needed = set(goals)
        for number in range(max(goals, default=-1), -1, -1):
            if number in needed and number not in known and not self._steps[number].reduction:
                needed.update(self._steps[number].sources)
        return sorted(needed)

    def _room(self, number: int, cursor: Cursor) -> Strided:
        """Where one pass can leave a step's values for the next. The folded axes are static."""
        dtype, (dims, kept, vector_axis, _) = self._steps[number].dtype, self._block
        sizes = [*[dim for dim in dims[kept:] if isinstance(dim, int)], cursor.lanes]
        data = self._frame.code.scratch(math.prod(sizes) * dtype.itemsize, align=64)
        strides = [*[int(axis == vector_axis) for axis in range(kept)], *strides_of(sizes)[:-1]]
        return Strided(data, dtype, strides).moved(times(cursor.origin[vector_axis], -1))

    def _evaluate(
        self,
        numbers: Sequence[int],
        cursor: Cursor,
        values: dict[int, Val],
        saved: dict[int, Strided],
    ) -> None:
        for number in numbers:
            if number in values:
                continue
            op, operands, dtype = self._steps[number]
            if number in saved or op == READ:
                value = cursor.read(saved[number] if number in saved else self._views[operands[0]])
            elif op == SCALAR:
                value = self._scalars[operands[0]]
            elif op == CONVERT:
                value = convert(values[operands[0]], dtype)
            elif op == "multiply" and dtype.kind == "f" and self._uses[number] > 1:
                value = values[operands[0]] * values[operands[1]]  # Rounded alike for every user.
            else:
                value = operate(self._frame, op, [values[n] for n in operands])
            values[number] = value
