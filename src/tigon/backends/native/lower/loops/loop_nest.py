"""The loop nest for one block of a fused loop.

The kept axes are outermost. Inside them, the folded axes are passed over once for each generation
of reductions: a softmax finds a row's maximum, then its sum, then writes it, while it is in cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tigon.backends.native.emit.arrays import Size, estimated, extent, is_number, strides_of, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, coalesced, nest, steps
from tigon.backends.native.lower.kernels.elementwise import operate
from tigon.backends.native.lower.kernels.lanewise import OPERATIONS, convert
from tigon.backends.native.lower.kernels.reductions import across
from tigon.backends.native.lower.loops.cursor import Cursor, packs_rows
from tigon.backends.native.lower.loops.formula import (
    CONVERT,
    READ,
    SCALAR,
    STAGE_CYCLES,
    Formula,
    Step,
)
from tigon.backends.native.toolchain.ir_builder import Code, Type, Val
from tigon.backends.native.toolchain.target import CACHE_LINE, Target

_SHORT_CYCLES = 36
_STRIP_VECTORS = 16  # As many terms as NumPy adds in turn before it sums in pairs.

Values = dict[int, Val]
Saved = dict[int, Strided]
"""Both are by the number of a step."""


class LoopBlock(NamedTuple):
    """The first `kept` axes are kept, and the others folded. The vector axis is the last of either
    kind. Each size is known to be a multiple of its granule."""

    dims: Sequence[Size]
    kept: int
    vector_axis: int
    granules: Sequence[int]


def most_lanes(target: Target, formula: Formula) -> int:
    return 4 * target.vector_bytes // formula.widest


def run_on_rows(
    frame: Frame,
    dims: Sequence[Size],
    granule: int,
    views: Sequence[Strided],
    formula: Formula,
    scalars: Sequence[Val],
) -> None:
    """Run a formula without reductions over some rows, each a multiple of `granule` long."""
    sizes, axes = coalesced(dims, (0, 1), views) if isinstance(dims[1], int) else (dims, (0, 1))
    block = LoopBlock(
        sizes or [1], len(axes) or 1, max(len(axes) - 1, 0), [1, granule][-len(axes) :]
    )
    emit_loop_nest(frame, block, [view.along(axes or [None]) for view in views], formula, scalars)


def emit_loop_nest(
    frame: Frame,
    block: LoopBlock,
    views: Sequence[Strided],
    formula: Formula,
    scalars: Sequence[Val],
) -> None:
    dims, kept, axis, granules = block
    reductions = any(step.reduction for step in formula.steps)
    width, rows = dims[axis], len(dims) - 1 if reductions else axis - 1
    reads = len(views) - len(formula.results)
    if (
        axis < kept
        and rows not in (axis, -1)
        and isinstance(width, int)
        and 1 < width <= most_lanes(frame.target, formula)
        and all(packs_rows(view, rows, axis, width, n >= reads) for n, view in enumerate(views))
    ):
        # Rows are short, so vectors take them whole, and run down the next axis.
        order = [each for each in range(len(dims)) if each != axis]
        views = [view.along([*order, axis]) for view in views]
        dims, granules = [dims[each] for each in order], [granules[each] for each in order]
        kept, axis = kept - 1, len(order) - 1
    else:
        width = 1
    # Without reductions, there is one pass along the vector axis.
    block = LoopBlock(dims, kept if reductions else axis, axis, granules)
    _LoopNest(frame, block, width, views, formula, scalars).run()


class _LoopNest:
    def __init__(
        self,
        frame: Frame,
        block: LoopBlock,
        width: int,
        views: Sequence[Strided],
        formula: Formula,
        scalars: Sequence[Val],
    ) -> None:
        size = block.dims[block.vector_axis]
        self._granule = size if isinstance(size, int) else block.granules[block.vector_axis]
        self._width, self._longest = (
            width,
            most_lanes(frame.target, formula) >> (width - 1).bit_length(),
        )
        self._frame, self._block, self._views, self._scalars = frame, block, views, scalars
        self._formula, self._steps = formula, formula.steps
        self._results = list(zip(formula.results, views[-len(formula.results) :], strict=True))
        self._strip = _STRIP_VECTORS * self._longest
        self._reduced = range(block.kept, len(block.dims))
        self._is_across = block.vector_axis in self._reduced
        self._varies: list[bool] = []  # Along the folded axes.
        for step in self._steps:
            inherits = not step.reduction and any(self._varies[n] for n in step.sources)
            is_read = step.op == READ and self._moves(views[step.operands[0]])
            self._varies.append(inherits or is_read)

    def _moves(self, view: Strided) -> bool:
        return not all(is_number(view.strides[axis], 0) for axis in self._reduced)

    def _length(self, numbers: Sequence[int]) -> int:
        """How many positions a vector takes. Several registers hide each other's latency, but a
        long formula has none to spare."""
        size, length = self._block.dims[self._block.vector_axis], self._longest
        is_light = self._formula.cost(numbers) <= _SHORT_CYCLES
        if length > 1 and (not is_light or (self._granule % length and estimated(size) > length)):
            length //= 2
        return size if isinstance(size, int) and 0 < size < length else length

    @contextmanager
    def _lines(self, cursor: Cursor, axes: Sequence[int]) -> Iterator[Cursor]:
        """Loop over these axes, except for the vector axis."""
        outer = [axis for axis in axes if axis != self._block.vector_axis]
        with nest(self._frame.code, [self._block.dims[axis] for axis in outer]) as position:
            yield cursor.placed(outer, position)

    def _vectors(
        self, line: Cursor, size: Size, lanes: int, visit: Callable[[Cursor], None]
    ) -> None:
        is_ragged = self._granule % lanes != 0
        line.each_vector(self._frame.code, self._block.vector_axis, size, lanes, is_ragged, visit)

    def run(self) -> None:
        dims, kept, vector_axis, _ = self._block
        with self._lines(Cursor([0] * len(dims), self._width), range(kept)) as line:
            if self._is_across:
                self._row(line)
            else:
                lanes = self._length(range(len(self._steps)))
                self._vectors(line, dims[vector_axis], lanes, self._row)

    def _row(self, cursor: Cursor) -> None:
        """All the work for one vector of kept positions."""
        formula, passes = self._formula, self._formula.passes()
        invariant: Values = {}
        saved: Saved = {}
        inner = [(number, view) for number, view in self._results if self._moves(view)]
        accumulators = [number for number, step in enumerate(self._steps) if step.reduction]
        goals = [
            [
                *[
                    self._steps[number].operands[0]
                    for number in accumulators
                    if passes[number] == turn + 1
                ],
                *[number for number, _ in inner if passes[number] == turn],
            ]
            for turn in range(max(passes) + 1)
        ]
        for turn, wanted in enumerate(goals):
            needed = formula.needed(wanted, saved)
            self._evaluate([n for n in needed if not self._varies[n]], cursor, invariant, saved)
            needed = [n for n in needed if self._varies[n]]
            # What a later pass needs too is kept if it is dear, and else computed again.
            expensive = {n for n in needed if self._steps[n].cycles > 1 or n in wanted}
            expensive = {n for n in expensive if self._steps[n].sources and n not in saved}
            later = formula.needed(
                [n for more in goals[turn + 1 :] for n in more], {*expensive, *saved}
            )
            keep = {
                number: self._row_buffer(number, cursor) for number in later if number in expensive
            }
            writes = [*[pair for pair in inner if passes[pair[0]] == turn], *keep.items()]
            reductions = [number for number in accumulators if passes[number] == turn + 1]
            is_last = turn > 0 and not any(goals[turn + 1 :])
            if wanted:
                self._pass(cursor, needed, reductions, writes, invariant, saved, is_last)
            saved |= keep
        outer = [(number, view) for number, view in self._results if not self._moves(view)]
        self._evaluate(formula.needed([n for n, _ in outer], invariant), cursor, invariant, saved)
        for number, view in outer:
            cursor.write(view, invariant[number])

    def _pass(
        self,
        cursor: Cursor,
        needed: Sequence[int],
        reductions: Sequence[int],
        writes: Sequence[tuple[int, Strided]],
        invariant: Values,
        saved: Saved,
        looks_ahead: bool,
    ) -> None:
        code = self._frame.code
        lanes = self._length(needed) if self._is_across else cursor.lanes
        accumulators = {
            number: _Accumulator(code, self._steps[number], lanes * self._width)
            for number in reductions
        }
        terms = {number: self._steps[number].operands[0] for number in reductions}

        def finish(inner: Cursor, values: Values) -> None:
            for number, accumulator in accumulators.items():
                accumulator.add(
                    values[terms[number]], inner.mask(code) if self._is_across else None
                )
            for number, view in writes:  # After all the reads, since a result may replace an input.
                inner.write(view, values[number])

        with self._lines(cursor, self._reduced) as line:
            if self._is_across:
                goals = [*terms.values(), *[number for number, _ in writes]]
                self._line(
                    line,
                    lanes,
                    accumulators.values(),
                    needed,
                    goals,
                    finish,
                    invariant,
                    saved,
                    looks_ahead,
                )
            else:
                finish(line, self._evaluate(needed, line, dict(invariant), saved))
        for number, accumulator in accumulators.items():
            invariant[number] = (
                accumulator.across(self._width) if self._is_across else accumulator.get()
            )

    def _line(
        self,
        line: Cursor,
        lanes: int,
        accumulators: Iterable[_Accumulator],
        needed: Sequence[int],
        goals: Sequence[int],
        finish: Callable[[Cursor, Values], None],
        invariant: Values,
        saved: Saved,
        looks_ahead: bool,
    ) -> None:
        """A processor looks only so far ahead, so it overlaps the trips of short loops better than
        those of a long one. A long chain is therefore run in stages, a strip at a time."""
        code, (dims, _, axis, _) = self._frame.code, self._block
        size, stages = dims[axis], self._formula.stages(needed, goals, saved)
        if estimated(size) < 4 * lanes:
            stages = stages[-1:]
        ahead = self._prefetched(needed, looks_ahead)

        def run_stage(position: int, start: Size, length: Size, known: Saved) -> Saved:
            stage, is_last = stages[position], position == len(stages) - 1
            buffers = {} if is_last else {n: self._strip_buffer(n, start) for n in stage}
            numbers = self._formula.needed(stage, {*known, *invariant})

            def visit(cursor: Cursor) -> None:
                spread = {n: cursor.spread(invariant[n]) for n in numbers if n in invariant}
                values = self._evaluate(numbers, cursor, spread, known)
                for number, buffer in buffers.items():
                    cursor.write(buffer, values[number])
                for view in ahead[position :: len(stages)]:
                    cursor.prefetch(view)
                if is_last:
                    finish(cursor, values)

            self._vectors(line.placed([axis], [start]), length, lanes, visit)
            return known | buffers

        sums = [
            accumulator
            for accumulator in accumulators
            if accumulator.is_inexact and estimated(size) > 2 * lanes
        ]
        if len(stages) == 1 and not sums:
            run_stage(0, 0, size, saved)
            return
        with steps(code, size, self._strip) as start:
            for position in range(len(stages)):
                saved = run_stage(position, start, extent(size, start, self._strip), saved)
            for accumulator in sums:
                accumulator.flush()

    def _prefetched(self, needed: Sequence[int], is_last_pass: bool) -> list[Strided]:
        """What to fetch while a pass computes: the next row, or else a later part of this one."""
        _, kept, axis, _ = self._block
        views = [
            view
            for view in self._views
            if is_number(view.strides[axis], self._width) and not view.bypasses_cache
        ]
        if is_last_pass:
            rows = [view for view in views if not is_number(view.strides[kept - 1], 0)]
            return [view.moved(view.strides[kept - 1]) for view in rows]
        is_long = self._formula.cost(needed) > STAGE_CYCLES and not self._formula.uses_reductions()
        is_large = estimated(self._block.dims[axis]) >= self._strip
        return [view.moved(self._strip) for view in views if is_long and is_large]

    def _strip_buffer(self, number: int, start: Size) -> Strided:
        dtype, (dims, _, axis, _) = self._steps[number].dtype, self._block
        data = self._frame.code.scratch(
            self._strip * self._width * dtype.itemsize, align=CACHE_LINE
        )
        strides = [*[self._width * (each == axis) for each in range(len(dims))], 1]
        return Strided(data, dtype, strides).moved(times(start, -self._width))

    def _row_buffer(self, number: int, cursor: Cursor) -> Strided:
        """Where one pass can leave a step's values for the next. The folded axes are static."""
        dtype, (dims, kept, vector_axis, _) = self._steps[number].dtype, self._block
        sizes = [*map(estimated, dims[kept:]), cursor.lanes]
        data = self._frame.code.scratch(math.prod(sizes) * dtype.itemsize, align=CACHE_LINE)
        strides = [*[int(axis == vector_axis) for axis in range(kept)], *strides_of(sizes)]
        return Strided(data, dtype, strides).moved(times(cursor.origin[vector_axis], -1))

    def _evaluate(
        self, numbers: Sequence[int], cursor: Cursor, values: Values, saved: Saved
    ) -> Values:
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
            else:
                value = operate(self._frame, op, [values[n] for n in operands])
            values[number] = value
        return values


class _Accumulator:
    """A running reduction in each lane."""

    def __init__(self, code: Code, step: Step, lanes: int) -> None:
        assert step.reduction is not None
        self._combine = OPERATIONS[step.reduction.combine.name]
        self._identity = code.constant(step.reduction.identity(step.dtype), Type(step.dtype, lanes))
        self._recent, self._flushed = code.local(self._identity), code.local(self._identity)
        self._has_flushed = False
        self.is_inexact = step.op == "sum" and step.dtype.kind in "fc"

    def add(self, term: Val, mask: Val | None) -> None:
        earlier = self._recent.get()
        accumulator = self._combine(earlier, term.splat(earlier.lanes))
        self._recent.set(accumulator if mask is None else mask.select(accumulator, earlier))

    def flush(self) -> None:
        """Set the terms so far aside, so that the next are not rounded against a large total."""
        self._has_flushed = True
        self._flushed.set(self.get())
        self._recent.set(self._identity)

    def get(self) -> Val:
        recent = self._recent.get()
        return self._combine(self._flushed.get(), recent) if self._has_flushed else recent

    def across(self, width: int) -> Val:
        """Combine the runs of this many lanes."""
        lanes = self._identity.lanes
        padded = [min(n, lanes) for n in range(width << (lanes // width - 1).bit_length())]
        return across(self._combine, self.get().shuffle(padded, self._identity), width)
