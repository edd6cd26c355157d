"""The code for `overlap_add`. Each tap is added in a pass of its own, so no two threads clash."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.arrays import Memory, Size, is_number, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, dense, nest, strided
from tigon.backends.native.lower.fusion.copies import clear
from tigon.backends.native.lower.fusion.operands import Operands
from tigon.backends.native.lower.fusion.products import Product
from tigon.backends.native.lower.fusion.windows import Overlap
from tigon.backends.native.lower.kernels.views import resized
from tigon.backends.native.lower.loops.formula import READ, Formula, Step
from tigon.backends.native.lower.loops.grid import run_loop
from tigon.backends.native.lower.matrix.epilogues import PlainOutput
from tigon.backends.native.lower.matrix.products import multiply_matrices, suits_microkernel
from tigon.graph.ir import Node


def overlap_add(frame: Frame, node: Node, operands: Operands) -> Memory:
    """Zeros, to which each tap is added. A product of taps is stored only if it has to be."""
    overlaps: Sequence[Overlap] = node.attrs["overlaps"]
    product = Product(frame, node, operands) if "labels" in node.attrs else None
    shape = operands.dims(node.inputs[0]) if product is None else product.shape
    dims, axes, taps = list(shape), list(range(len(shape))), []
    for overlap in overlaps:
        taps.append(axes.pop(overlap.position))
        del dims[overlap.position]
        dims[overlap.axis] = overlap.length
    result = frame.allocate(dims, node.outputs[0].type.dtype)
    clear(frame, result)
    dest = _windows(dense(result), overlaps)
    if product is None:
        _add_taps(frame, shape, taps, [strided(frame, operands.view_of(node.inputs[0]).view)], dest)
        return result
    kept, taps = product.kept, [product.kept.index(axis) for axis in taps]
    if not _add_taps(frame, product.dims, taps, product.views, dest.along(kept)):
        windows = frame.allocate(product.dims[: len(kept)], result.dtype)
        product.store(dense(windows))
        _add_taps(frame, windows.dims, taps, [dense(windows)], dest.along(kept))
        frame.release(windows)
    return result


def _windows(view: Strided, overlaps: Sequence[Overlap]) -> Strided:
    for axis, position, start, gap, step, _ in reversed(overlaps):
        stride = view.strides[axis]
        strides = resized(view.strides, axis, times(stride, step))
        strides.insert(position, times(stride, gap))
        view = view.moved(times(stride, start))._replace(strides=strides)
    return view


def _add_taps(
    frame: Frame,
    dims: Sequence[Size],
    taps: Sequence[int],
    factors: Sequence[Strided],
    dest: Strided,
) -> bool:
    """Add one view, or the product of two over the axes that `dest` lacks, if a kernel can."""
    others = [axis for axis in range(len(dims)) if axis not in taps]
    kept = [axis for axis in others if axis < len(dest.strides)]
    sizes, first, last = [dims[axis] for axis in others], factors[0], factors[-1]
    is_elementwise = all(is_number(size, 1) for size in sizes[len(kept) :])
    if not is_elementwise and not (
        suits_microkernel(sizes, len(kept), first.along(others), last.along(others))
        and is_number(dest.strides[kept[-1]], 1)
    ):
        return False
    with nest(frame.code, [dims[axis] for axis in taps]) as position:
        origin = [position[taps.index(a)] if a in taps else 0 for a in range(len(dims))]
        total, views = dest.at(origin).along(kept), [view.at(origin) for view in factors]
        if is_elementwise:
            reads = [*[view.along(kept) for view in views], total]
            steps = [Step(READ, (number,), total.dtype) for number in range(len(reads))]
            term = 0
            if len(views) == 2:
                term, steps = len(steps), [*steps, Step("multiply", (0, 1), total.dtype)]
            steps.append(Step("add", (len(views), term), total.dtype))
            formula = Formula(steps, (len(steps) - 1,))
            run_loop(frame, sizes[: len(kept)], (), [*reads, total], formula)
        else:
            a, b = (view.along(others) for view in views)
            multiply_matrices(frame, sizes, a, b, PlainOutput(total, adds=True))
    return True
