"""Cuts a fused loop into blocks, which threads share.

A long reduction is cut too. Each block gives a partial result, and those are reduced in turn, so
rounding errors grow as in a pairwise sum, and the thread count plays no part:

    sum(x[:1000000])    ->    partials[k] = sum(x[4096 k : 4096 (k + 1)]), on any thread
                              sum(partials[:245])
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.arrays import (
    Memory,
    Size,
    ceil_div,
    estimated,
    extent,
    is_number,
    product,
    smaller,
    strides_of,
    times,
    unravel,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, coalesced, dense
from tigon.backends.native.lower.loops.formula import CONVERT, READ, Formula, Step
from tigon.backends.native.lower.loops.loop_nest import LoopBlock, emit_loop_nest, most_lanes
from tigon.backends.native.lower.loops.transposition import SQUARE, transpose_block
from tigon.backends.native.toolchain.ir_builder import BOOL, F32, F64, Type, Val
from tigon.backends.native.toolchain.target import Target
from tigon.core.dtypes import complex64, complex128

# The most terms that one block reduces, by the direction of its vectors.
_ALONG_ROW = 4096
_DOWN_COLUMN = 256
_DOWN_WIDE_COLUMN = 16  # Each row is far from the last, and a prefetcher follows few streams.

_CACHED_ELEMENTS = 1 << 16
_MIN_ROW = 8  # A shorter axis fills too little of a vector.
_WIDER = {F32: F64, complex64: complex128}

Cuts = Sequence[int | None]
"""For each axis, the length of a block, or None for all of it."""


def fits_one_block(reduced: Sequence[object], is_last: bool) -> bool:
    """Whether one block takes a whole reduction over these sizes, so that it can use the result.

    `is_last` says whether they include the last axis of the space.
    """
    sizes = [size for size in reduced if isinstance(size, int)]
    least, most = (_MIN_ROW, _ALONG_ROW) if is_last else (1, _DOWN_COLUMN)
    return len(sizes) == len(reduced) and least <= math.prod(sizes) <= most


def run_loop(
    frame: Frame,
    dims: Sequence[Size],
    reduced: Sequence[int],
    views: Sequence[Strided],
    formula: Formula,
    scalars: Sequence[Val] = (),
    may_split: bool = True,
) -> None:
    """Run a formula over a space. The views of its reductions are dense, over the kept axes."""
    if any(is_number(size, 0) for axis, size in enumerate(dims) if axis not in reduced):
        return  # There are no results.
    kept, kept_axes = coalesced(dims, [a for a in range(len(dims)) if a not in reduced], views)
    lengths, reduced_axes = coalesced(dims, reduced, views)
    axes: list[int | None] = [*kept_axes, *reduced_axes] if kept else [None, *reduced_axes]
    kept, views = kept or [1], [view.along(axes) for view in views]
    dims = [*kept, *lengths]
    vector_axis = _vector_axis(dims, len(kept), views[: -len(formula.results)])
    block = LoopBlock(dims, len(kept), vector_axis, ())
    splits = may_split and not formula.uses_reductions()
    cuts = _cuts(frame.target, block, views, formula, splits)
    counts = _counts(dims, cuts)[len(kept) :]
    if all(is_number(count, 1) for count in counts):
        _run_blocks(frame, block, cuts, views, formula, scalars)
        return
    # Short at run time, a reduction is one block, which writes its results where they belong.
    total = product(counts)
    is_cut = total.ne(1) if isinstance(total, Val) else frame.code.constant(True, Type(BOOL))
    partials = []
    for position, number in enumerate(formula.results, len(views) - len(formula.results)):
        if (step := formula.steps[number]).reduction:
            array = _partial_results(frame, is_cut, [*counts, *kept], views[position])
            strides = strides_of(array.dims)
            partials.append((step, array, views[position]))
            kept_first = [*strides[len(counts) :], *strides[: len(counts)]]
            views[position] = Strided(array.data, step.dtype, kept_first)
    _run_blocks(frame, block, cuts, views, formula, scalars)
    with frame.code.when(is_cut):
        for step, array, dest in partials:
            _reduce_partials(frame, step, array, counts, dest)
            frame.release(array)


def _partial_results(frame: Frame, is_cut: Val, dims: Sequence[Size], dest: Strided) -> Memory:
    data, block = frame.code.local(dest.data), frame.code.local(frame.code.null)
    with frame.code.when(is_cut):
        array = frame.allocate(dims, dest.dtype)
        data.set(array.data)
        block.set(array.block)
    return Memory(tuple(dims), dest.dtype, data.get(), block.get())


def _reduce_partials(
    frame: Frame, step: Step, partials: Memory, counts: Sequence[Size], dest: Strided
) -> None:
    """Reduce the leading axes of `partials`, which number the blocks."""
    source, kept = dense(partials), len(partials.dims) - len(counts)
    dest = dest.along([*[None] * len(counts), *range(kept)])
    is_static = all(isinstance(count, int) for count in counts)
    # An unknown number of them cannot be cut again. They are summed in a wider dtype instead.
    wide = step.dtype if is_static or step.op != "sum" else _WIDER.get(step.dtype, step.dtype)
    steps = [Step(READ, (0,), step.dtype), Step(CONVERT, (0,), wide), Step(step.op, (1,), wide)]
    if wide != step.dtype:
        steps.append(Step(CONVERT, (2,), step.dtype))
    formula = Formula(steps, (len(steps) - 1,))
    run_loop(frame, partials.dims, range(len(counts)), [source, dest], formula, may_split=is_static)


def _vector_axis(dims: Sequence[Size], kept: int, reads: Sequence[Strided]) -> int:
    """The last kept axis or the last reduced one: that with fewer gathers, or else the longer."""

    def merit(axis: int) -> tuple[int, int]:
        length = min(estimated(dims[axis]), _MIN_ROW)
        if length <= 1:
            return -len(reads) - 1, length  # Worse than gathering everything.
        strides = [view.strides[axis] for view in reads]
        gathers = sum(not (is_number(n, 0) or is_number(n, 1)) for n in strides)
        return -gathers, length

    return max([kept - 1, len(dims) - 1], key=merit)


def _transposed_axis(block: LoopBlock, views: Sequence[Strided]) -> int | None:
    """An axis along which a view is consecutive, while the vectors run across it."""
    last = block.vector_axis
    if block.kept < len(block.dims):
        return None
    for view in views:
        if abs(estimated(view.strides[last])) > 1:
            for axis in range(last):
                if is_number(view.strides[axis], 1):
                    return axis
    return None


def _cuts(
    target: Target, block: LoopBlock, views: Sequence[Strided], formula: Formula, splits: bool
) -> Cuts:
    """Squares for a transposition. Else a chunk's worth of work, in a bounded reduction."""
    dims, kept, vector_axis, _ = block
    cuts: list[int | None] = [None] * len(dims)
    lanes = most_lanes(target, formula)

    def cut(axes: Sequence[int], most: int) -> int:
        """Take at most about so many positions, from the last axes. Gives how many."""
        taken = 1
        for axis in reversed(axes):
            unit, size = lanes if axis == vector_axis else 1, dims[axis]
            length = max(most // taken // unit, 1) * unit
            if length > lanes:  # On any axis, since vectors may run down short rows.
                length -= length % lanes
            if isinstance(size, int) and size <= length:
                taken *= max(size, 1)
            else:
                cuts[axis], taken = length, taken * length
        return taken

    if (transposed := _transposed_axis(block, views)) is not None:
        for axis in range(kept):
            cut([axis], SQUARE if axis in (transposed, vector_axis) else 1)
        return cuts
    terms = math.prod(map(estimated, dims[kept:]))
    if splits:
        width = estimated(dims[kept - 1])
        is_wide = width > 2 * lanes and terms * width > _CACHED_ELEMENTS
        most = _DOWN_WIDE_COLUMN if is_wide else _DOWN_COLUMN
        terms = cut(range(kept, len(dims)), _ALONG_ROW if vector_axis >= kept else most)
    positions = outlining.CHUNK_CYCLES * target.vector_bytes // formula.widest // formula.cycles
    cut(range(kept), positions // max(terms, 1))
    return cuts


def _counts(dims: Sequence[Size], cuts: Cuts) -> list[Size]:
    return [1 if cut is None else ceil_div(dim, cut) for dim, cut in zip(dims, cuts, strict=True)]


def _run_blocks(
    frame: Frame,
    block: LoopBlock,
    cuts: Cuts,
    views: Sequence[Strided],
    formula: Formula,
    scalars: Sequence[Val],
) -> None:
    """Estimate the cost of a block, and hand all blocks to the threads."""
    sizes = [n if cut is None else smaller(n, cut) for n, cut in zip(block.dims, cuts, strict=True)]
    lanes = frame.target.vector_bytes // formula.widest
    sizes[block.vector_axis] = ceil_div(sizes[block.vector_axis], lanes)
    count, cycles = product(_counts(block.dims, cuts)), times(product(sizes), formula.cycles)
    outlining.parallel_for(frame, count, cycles, _run_block, block, cuts, views, formula, scalars)


def _run_block(
    frame: Frame,
    index: Size,
    whole: LoopBlock,
    cuts: Cuts,
    views: Sequence[Strided],
    formula: Formula,
    scalars: Sequence[Val],
) -> None:
    """Find the block with this number, move the views to its corner, and emit its loops."""
    dims, kept, vector_axis, _ = whole
    counts = _counts(dims, cuts)
    # Blocks are numbered as they lie in memory, where the vector axis is last.
    rotation = kept if vector_axis < kept else 0
    place = unravel(index, [*counts[rotation:], *counts[:rotation]])
    place = [*place[len(dims) - rotation :], *place[: len(dims) - rotation]]
    starts = [times(number, cut or 0) for number, cut in zip(place, cuts, strict=True)]
    sizes = [
        dim if cut is None else extent(dim, start, cut)
        for dim, start, cut in zip(dims, starts, cuts, strict=True)
    ]
    moved = [view.at(starts) for view in views]
    for position, number in enumerate(formula.results, len(views) - len(formula.results)):
        if formula.steps[number].reduction:  # Its strides on the reduced axes count blocks.
            view = views[position].at([*starts[:kept], *place[kept:]])
            moved[position] = view.along([*range(kept), *[None] * (len(dims) - kept)])
    transposed = _transposed_axis(whole, views)
    is_copy = len(formula.steps) == len(formula.results) == 1 and formula.steps[0].op == READ
    is_plain = views[0].dtype.itemsize in (4, 8) and is_number(views[-1].strides[vector_axis], 1)
    if transposed is not None and is_copy and is_plain:
        source, dest = (view.along([transposed, vector_axis]) for view in moved)
        transpose_block(frame, (sizes[transposed], sizes[vector_axis]), source, dest)
        return
    granules = [
        math.gcd(n, cut or 0) if isinstance(n, int) else 1
        for n, cut in zip(dims, cuts, strict=True)
    ]
    emit_loop_nest(frame, LoopBlock(sizes, kept, vector_axis, granules), moved, formula, scalars)
