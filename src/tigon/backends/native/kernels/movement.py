"""Kernels that move or make elements without computing on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tigon.backends.native.arrays import (
    Array,
    Memory,
    Registers,
    Size,
    in_registers,
    plus,
    product,
    strides_of,
    times,
)
from tigon.backends.native.frame import Frame
from tigon.backends.native.llvm import Type, Val
from tigon.backends.native.tiles import View, broadcast, loop_lanes, pointwise, visit, whole
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node, const_p
from tigon.ops import shaping
from tigon.ops.creation import iota_p
from tigon.ops.linear import join_sizes


def sizes_of(node: Node, operands: Sequence[Array]) -> tuple[Size, ...]:
    scalars = [operand.value for operand in operands if isinstance(operand, Registers)]
    return join_sizes(node.attrs["sizes"], scalars)


def _const(frame: Frame, node: Node) -> Array:
    type, value = node.outputs[0].type, np.asarray(node.attrs["value"], order="C")
    if in_registers(type):
        constant = frame.code.constant(value.ravel().tolist(), Type(type.dtype, value.size))
        return Registers(value.shape, constant)
    address = frame.program.constants.address(frame.code, value)
    return frame.borrowed(value.shape, type.dtype, address)


def _iota(frame: Frame, node: Node, *operands: Array) -> Array:
    dims = sizes_of(node, operands)
    return pointwise(frame, node.outputs[0].type, dims, lambda tile: tile.coordinate(0))


def _dim(frame: Frame, node: Node, x: Array) -> Array:
    return Registers((), frame.code.word(x.dims[node.attrs["axis"]]))


def _loosen(frame: Frame, node: Node, x: Array) -> Array:
    return frame.settle(frame.retain(x), node.outputs[0].type)


def _reshape(frame: Frame, node: Node, x: Array, *operands: Array) -> Array:
    dims = sizes_of(node, operands)
    size = frame.checked_size(dims, x.dtype) if operands else product(dims)
    frame.same_size(product(x.dims), size, "cannot reshape {} elements into a shape that holds {}")
    return frame.settle(frame.retain(x), node.outputs[0].type, dims)


def _copy_of(frame: Frame, node: Node, dims: Sequence[Size], view: View) -> Array:
    return pointwise(frame, node.outputs[0].type, dims, lambda tile: tile.read(view))


def _transpose(frame: Frame, node: Node, x: Array) -> Array:
    axes, strides = node.attrs["axes"], strides_of(x.dims)
    dims = [x.dims[axis] for axis in axes]
    moved = [axis for axis in axes if node.inputs[0].type.shape[axis] != 1]
    if moved == sorted(moved):
        return frame.settle(frame.retain(x), node.outputs[0].type, dims)
    return _copy_of(frame, node, dims, View(x, [strides[axis] for axis in axes]))


def _broadcast(frame: Frame, node: Node, x: Array, *operands: Array) -> Array:
    dims = sizes_of(node, operands)
    for have, want in zip(x.dims[::-1], dims[::-1], strict=False):
        if isinstance(have, Val) or (isinstance(want, Val) and have != 1):
            word = frame.code.word(have)
            error = ValueError("cannot broadcast a dimension of {} to {}")
            frame.raise_if(word.ne(1) & word.ne(want), error, have, want)
    return _copy_of(frame, node, dims, broadcast(x, len(dims)))


def _resized(dims: Sequence[Size], axis: int, size: Size) -> list[Size]:
    return [*dims[:axis], size, *dims[axis + 1 :]]


def _window(frame: Frame, x: Array, axis: int, start: Size, count: Size, step: int) -> View:
    """Every `step`th element along an axis, checked to lie inside `x`."""
    if any(isinstance(size, Val) for size in (start, count, x.dims[axis])):
        first, length = frame.code.word(start), frame.code.word(count)
        ends = [(end < 0) | (end >= x.dims[axis]) for end in (first, first + (length - 1) * step)]
        outside = (length > 0) & (ends[0] | ends[1] | (length > x.dims[axis]))
        error = IndexError("a slice from {} does not fit an axis of size {}")
        frame.raise_if(outside, error, start, x.dims[axis])
    strides = strides_of(x.dims)
    return View(x, _resized(strides, axis, times(strides[axis], step)), times(start, strides[axis]))


def _slice(frame: Frame, node: Node, x: Array, *operands: Array) -> Array:
    (start, count), axis, step = sizes_of(node, operands), node.attrs["axis"], node.attrs["step"]
    view, dims = _window(frame, x, axis, start, count, step), _resized(x.dims, axis, count)
    if isinstance(x, Memory) and axis == 0 and step == 1:
        frame.checked_size(dims, x.dtype)
        rows = x._replace(data=x.data + times(view.offset, x.dtype.itemsize))
        return frame.settle(frame.retain(rows), node.outputs[0].type, dims)
    return _copy_of(frame, node, dims, view)


def _fill(frame: Frame, target: View, x: Array) -> None:
    visit(frame, x.dims, loop_lanes([x.dtype]), lambda t: t.write(target, t.read(whole(x))))


def _assemble(frame: Frame, node: Node, parts: Sequence[Array]) -> Array | None:
    """Build a small result from small parts by shuffles, which the NumPy kernel dictates."""
    type, small = node.outputs[0].type, [x for x in parts if isinstance(x, Registers)]
    if not in_registers(type) or len(small) != len(node.inputs):
        return None
    assert node.primitive.numpy is not None and type.size is not None
    result, zeros = (
        frame.code.constant(0, Type(type.dtype, type.size)),
        [np.zeros(x.dims, int) for x in small],
    )
    for number, part in enumerate(small):
        ranks = np.arange(1, part.value.lanes + 1).reshape(part.dims)
        placed = node.primitive.numpy(*zeros[:number], ranks, *zeros[number + 1 :], **node.attrs)
        placed, lanes = placed.ravel(), np.arange(type.size)
        widened = part.value.shuffle(np.maximum(placed - 1, 0).tolist())
        result = result.shuffle(np.where(placed, lanes + type.size, lanes).tolist(), widened)
    return Registers(tuple(dim or 0 for dim in type.shape), result)


def _pad(frame: Frame, node: Node, x: Array, *operands: Array) -> Array:
    if (small := _assemble(frame, node, [x])) is not None:
        return small
    (start, total), axis, type = sizes_of(node, operands), node.attrs["axis"], node.outputs[0].type
    result = frame.workspace(type, _resized(x.dims, axis, total))
    frame.clear(result.data, product(result.dims), x.dtype)
    _fill(frame, _window(frame, result, axis, start, x.dims[axis], node.attrs["step"]), x)
    return frame.settle(result, type)


def _concat(frame: Frame, node: Node, *parts: Array) -> Array:
    if (small := _assemble(frame, node, parts)) is not None:
        return small
    axis, type, dims = node.attrs["axis"], node.outputs[0].type, list(parts[0].dims)
    for part in parts[1:]:
        message = "concat: dimensions of {} and {} differ"
        dims = [
            plus(a, b) if number == axis else frame.same_size(a, b, message)
            for number, (a, b) in enumerate(zip(dims, part.dims, strict=True))
        ]
    result, strides = frame.workspace(type, dims), strides_of(dims)
    start: Size = 0
    for part in parts:
        _fill(frame, View(result, strides, times(start, strides[axis])), part)
        start = plus(start, part.dims[axis])
    return frame.settle(result, type)


LOWERINGS: dict[Primitive, Callable[..., Array | None]] = {
    const_p: _const,
    iota_p: _iota,
    shaping.dim_p: _dim,
    shaping.loosen_p: _loosen,
    shaping.reshape_p: _reshape,
    shaping.transpose_p: _transpose,
    shaping.broadcast_p: _broadcast,
    shaping.slice_p: _slice,
    shaping.pad_p: _pad,
    shaping.concat_p: _concat,
}
