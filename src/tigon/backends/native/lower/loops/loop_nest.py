"""The loop nest for one block of a fused loop.

The kept axes are outermost. Inside them, the reduced axes are passed over once for each generation
of reductions, while the row is in cache. A softmax becomes:

    for each row:
        for each vector:  m = max(m, x)
        for each vector:  buffer = exp(x - m);  s += buffer
        for each vector:  y = buffer / s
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

_SHORT_CYCLES = 36  # A formula that costs more has too few registers for the longest vectors.
_MAX_REGISTERS = 4  # In one vector.
_MIN_STAGED_VECTORS = 4
_STRIP_VECTORS = 16  # As many terms as NumPy adds in turn before it sums in pairs.

Values = dict[int, Val]
Saved = dict[int, Strided]
"""Both are by the number of a step: its value in registers, or the buffer that holds it."""


class LoopBlock(NamedTuple):
    """An index space whose first `kept` axes are kept, and whose others are reduced.

    The vector axis is the last of either kind. Each size is known to be a multiple of its granule.
    """

    dims: Sequence[Size]
    kept: int
    vector_axis: int
    granules: Sequence[int]


def most_lanes(target: Target, formula: Formula) -> int:
    return _MAX_REGISTERS * target.vector_bytes // formula.widest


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
    rank = max(len(axes), 1)
    block = LoopBlock(sizes or [1], rank, rank - 1, [1, granule][-rank:])
    emit_loop_nest(frame, block, [view.along(axes or [None]) for view in views], formula, scalars)


def emit_loop_nest(
    frame: Frame,
    block: LoopBlock,
    views: Sequence[Strided],
    formula: Formula,
    scalars: Sequence[Val],
) -> None:
    """Run a formula over a block. If its rows are short, a vector takes several at once."""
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
    """With a `width` above 1, each position is a whole short row, as in `Cursor`."""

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
        """Whether the lanes of a vector are terms of one reduction, and not separate results."""
        self._varies: list[bool] = []  # Along the reduced axes.
        for step in self._steps:
            inherits = not step.reduction and any(self._varies[n] for n in step.sources)
            is_read = step.op == READ and self._moves(views[step.operands[0]])
            self._varies.append(inherits or is_read)

    def _moves(self, view: Strided) -> bool:
        """Whether a view changes along the reduced axes."""
        return not all(is_number(view.strides[axis], 0) for axis in self._reduced)

    def _length(self, cycles: int) -> int:
        """How many positions a vector takes. Several registers hide each other's latency, but a
        long formula has none to spare."""
        size, length = self._block.dims[self._block.vector_axis], self._longest
        is_light = cycles <= _SHORT_CYCLES
        if length > 1 and (not is_light or (self._granule % length and estimated(size) > length)):
            length //= 2
        return size if isinstance(size, int) and 0 < size < length else length

    def _loop_cycles(self, needed: Sequence[int], goals: Sequence[int], saved: Saved) -> int:
        """The cost of the longest loop in a pass, which `_line` may cut into stages."""
        formula, size = self._formula, self._block.dims[self._block.vector_axis]
        if estimated(size) < _MIN_STAGED_VECTORS * self._longest:
            return formula.cost(needed)
        known, costs = {*saved}, []
        for stage in formula.stages(needed, goals, saved):
            costs.append(formula.cost([n for n in formula.needed(stage, known) if n not in known]))
            known.update(stage)
        return max(costs)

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
                lanes = self._length(self._formula.cost(range(len(self._steps))))
                self._vectors(line, dims[vector_axis], lanes, self._row)

    def _row(self, cursor: Cursor) -> None:
        """All the work for one vector of kept positions: its passes, then the reduced results."""
        formula, passes = self._formula, self._formula.passes()
        invariant: Values = {}
        saved: Saved = {}
        inner = [(number, view) for number, view in self._results if self._moves(view)]
        all_reductions = [number for number, step in enumerate(self._steps) if step.reduction]
        turns = range(max(passes) + 1)
        reductions = [[n for n in all_reductions if passes[n] == turn + 1] for turn in turns]
        writes = [[(n, view) for n, view in inner if passes[n] == turn] for turn in turns]
        # What each pass has to compute: the terms of its reductions, and what it writes.
        goals = [
            [self._steps[n].operands[0] for n in reductions[turn]] + [n for n, _ in writes[turn]]
            for turn in turns
        ]
        for turn, wanted in enumerate(goals):
            needed = formula.needed(wanted, saved)
            self._evaluate([n for n in needed if not self._varies[n]], cursor, invariant, saved)
            needed = [n for n in needed if self._varies[n]]
            later = [n for more in goals[turn + 1 :] for n in more]
            kept = self._worth_saving(needed, wanted, later, saved)
            buffers = {number: self._row_buffer(number, cursor) for number in kept}
            if wanted:
                stores, is_last = [*writes[turn], *buffers.items()], turn > 0 and not later
                self._pass(cursor, needed, reductions[turn], stores, invariant, saved, is_last)
            saved |= buffers
        outer = [(number, view) for number, view in self._results if not self._moves(view)]
        self._evaluate(formula.needed([n for n, _ in outer], invariant), cursor, invariant, saved)
        for number, view in outer:
            cursor.write(view, invariant[number])

    def _worth_saving(
        self, needed: Sequence[int], goals: Sequence[int], later: Sequence[int], saved: Saved
    ) -> list[int]:
        """The steps of a pass that later goals need too, and that are expensive to repeat."""
        expensive = {n for n in needed if self._steps[n].cycles > 1 or n in goals}
        expensive = {n for n in expensive if self._steps[n].sources and n not in saved}
        return [n for n in self._formula.needed(later, {*expensive, *saved}) if n in expensive]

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
        """One pass over the reduced axes. It leaves the results of `reductions` in `invariant`."""
        code = self._frame.code
        terms = {number: self._steps[number].operands[0] for number in reductions}
        goals = [*terms.values(), *[number for number, _ in writes]]
        lanes = cursor.lanes
        if self._is_across:
            lanes = self._length(self._loop_cycles(needed, goals, saved))
        accumulators = {
            number: _Accumulator(code, self._steps[number], lanes * self._width)
            for number in reductions
        }

        def finish(inner: Cursor, values: Values) -> None:
            for number, accumulator in accumulators.items():
                mask = inner.mask(code) if self._is_across else None
                accumulator.add(values[terms[number]], mask)
            for number, view in writes:  # After all the reads, since a result may replace an input.
                inner.write(view, values[number])

        with self._lines(cursor, self._reduced) as line:
            if self._is_across:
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
            if self._is_across:
                invariant[number] = accumulator.across(self._width)
            else:
                invariant[number] = accumulator.get()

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
        """The loop along the vector axis, within a pass.

        A processor looks only so far ahead, so it overlaps the trips of short loops better than
        those of a long one. A long chain of steps is therefore run in stages, a strip at a time:

            for each vector: y = tanh(exp(x))    ->    for each strip:
                                                           for each vector: buffer = exp(x)
                                                           for each vector: y = tanh(buffer)
        """
        code, (dims, _, axis, _) = self._frame.code, self._block
        size, stages = dims[axis], self._formula.stages(needed, goals, saved)
        if estimated(size) < _MIN_STAGED_VECTORS * lanes:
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
        """Where one stage leaves a step's values for the next, in the strip from `start`."""
        dtype, (dims, _, axis, _) = self._steps[number].dtype, self._block
        data = self._frame.code.scratch(
            self._strip * self._width * dtype.itemsize, align=CACHE_LINE
        )
        strides = [*[self._width if each == axis else 0 for each in range(len(dims))], 1]
        return Strided(data, dtype, strides).moved(times(start, -self._width))

    def _row_buffer(self, number: int, cursor: Cursor) -> Strided:
        """Where one pass can leave a step's values for the next. The reduced axes are static."""
        dtype, (dims, kept, vector_axis, _) = self._steps[number].dtype, self._block
        sizes = [*map(estimated, dims[kept:]), cursor.lanes]
        data = self._frame.code.scratch(math.prod(sizes) * dtype.itemsize, align=CACHE_LINE)
        strides = [*[int(axis == vector_axis) for axis in range(kept)], *strides_of(sizes)]
        return Strided(data, dtype, strides).moved(times(cursor.origin[vector_axis], -1))

    def _evaluate(
        self, numbers: Sequence[int], cursor: Cursor, values: Values, saved: Saved
    ) -> Values:
        """Add these steps, at the cursor, to `values`. One that is `saved` is read back."""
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
        total = self._combine(earlier, term.splat(earlier.lanes))
        self._recent.set(total if mask is None else mask.select(total, earlier))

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
        runs = 1 << (lanes // width - 1).bit_length()  # Up to a power of two, with identities.
        padded = [min(n, lanes) for n in range(width * runs)]
        return across(self._combine, self.get().shuffle(padded, self._identity), width)
