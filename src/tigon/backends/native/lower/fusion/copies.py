"""Groups that only copy: each operand, read through its views, to its place in the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tigon.backends.native.emit.access import store
from tigon.backends.native.emit.arrays import (
    Memory,
    Size,
    estimated,
    in_registers,
    is_number,
    plus,
    product,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, coalesced, dense, strided
from tigon.backends.native.emit.tiles import Tile, whole
from tigon.backends.native.lower.fusion.groups import add_window_p
from tigon.backends.native.lower.fusion.operands import Operands
from tigon.backends.native.lower.kernels.views import ShapedView, resized, sizes_of, window
from tigon.backends.native.lower.loops.columns import join_columns
from tigon.backends.native.lower.loops.formula import Formula
from tigon.backends.native.lower.loops.grid import run_loop
from tigon.backends.native.lower.loops.strided_access import MAX_INTERLEAVED
from tigon.backends.native.toolchain.ir_builder import I64, Type
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node, Value
from tigon.ops.base.shaping import concat_p, pad_p

_MAX_INLINE = 16  # Elements with gaps between them, as in `x[:3, j]`, which are not worth a call.


def _write(frame: Frame, dims: Sequence[Size], sources: Sequence[Strided], dest: Strided) -> None:
    """Copy one source, or add two."""
    formula = Formula.chain(dest.dtype, len(sources), *["add"] * (len(sources) - 1))
    run_loop(frame, dims, (), [*sources, dest], formula)


def clear(frame: Frame, array: Memory) -> None:
    zero = frame.code.scratch(16)
    store(zero, frame.code.constant(0, Type(I64, 2)))
    _write(frame, array.dims, [Strided(zero, array.dtype, [0] * len(array.dims))], dense(array))


def copy(frame: Frame, value: Value, operands: Operands) -> Memory:
    result = frame.workspace(value.type, operands.dims(value))
    source = strided(frame, operands.view_of(value).view)
    sizes, axes = coalesced(result.dims, range(len(result.dims)), [source])
    is_run = len(sizes) == 1 and is_number(source.strides[axes[0]], 1)
    if in_registers(value.type) and (is_run or (value.type.size or 0) <= _MAX_INLINE):
        tile = Tile.covering(frame, [dim or 0 for dim in value.type.shape])
        store(result.data, tile.read(source.view()).splat(tile.lanes))
    else:
        _write(frame, result.dims, [source], dense(result))
    return result


def _concat(frame: Frame, node: Node, operands: Operands) -> Memory:
    """Copy each part to its place. Very short rows are interleaved in registers instead."""
    axis, parts = node.attrs["axis"], [operands.view_of(value) for value in node.inputs]
    dims = list(parts[0].dims)
    for part in parts[1:]:
        message = "concat: dimensions of {} and {} differ"
        dims = [
            plus(a, b) if number == axis else frame.same_size(a, b, message)
            for number, (a, b) in enumerate(zip(dims, part.dims, strict=True))
        ]
    result = frame.workspace(node.outputs[0].type, dims)
    if 1 < estimated(product(dims[axis:])) <= MAX_INTERLEAVED:
        columns = [
            strided(frame, part.view).at([*[0] * axis, *place])
            for part in parts
            for place in np.ndindex(*map(estimated, [part.dims[axis], *dims[axis + 1 :]]))
        ]
        join_columns(frame, dims[:axis], columns, dense(result))
        return result
    start: Size = 0
    for part in parts:
        dest = dense(result).at([*[0] * axis, start])
        _write(frame, resized(dims, axis, part.dims[axis]), [strided(frame, part.view)], dest)
        start = plus(start, part.dims[axis])
    return result


def _window(frame: Frame, node: Node, result: Memory, start: Size, part: ShapedView) -> Strided:
    axis, everything = node.attrs["axis"], ShapedView(result.dims, whole(result))
    return strided(
        frame, window(frame, everything, axis, start, part.dims[axis], node.attrs["step"]).view
    )


def _pad(frame: Frame, node: Node, operands: Operands) -> Memory:
    part, type = operands.view_of(node.inputs[0]), node.outputs[0].type
    start, length = sizes_of(node, [operands.arrays[x] for x in node.inputs[1:]])
    result = frame.workspace(type, resized(part.dims, node.attrs["axis"], length))
    dest = _window(frame, node, result, start, part)
    clear(frame, result)
    _write(frame, part.dims, [strided(frame, part.view)], dest)
    return result


def _add_window(frame: Frame, node: Node, operands: Operands) -> Memory:
    """Add a term to a window of the total, in place if nothing else needs that."""
    total, term, *sizes = node.inputs
    old, part = operands.arrays[total], operands.view_of(term)
    start, _ = sizes_of(node, [operands.arrays[x] for x in sizes])
    assert isinstance(old, Memory)
    is_reusable = total in operands.reusable and operands.root(term) is not total
    result = (
        frame.reuse(old, old.dims, old.dtype)
        if is_reusable
        else frame.allocate(old.dims, old.dtype)
    )
    frame.fill(result, old.data)
    dest = _window(frame, node, result, start, part)
    _write(frame, part.dims, [dest, strided(frame, part.view)], dest)
    return result


COPIERS: dict[Primitive, Callable[[Frame, Node, Operands], Memory]] = {
    concat_p: _concat,
    pad_p: _pad,
    add_window_p: _add_window,
}
