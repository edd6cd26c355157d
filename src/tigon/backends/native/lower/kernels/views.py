"""The ops that only change how an array is indexed, as new sizes, strides and offsets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tigon.backends.native.emit.arrays import (
    NativeArray,
    Registers,
    Size,
    known_equal,
    plus,
    product,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import View
from tigon.backends.native.lower.kernels.spans import is_inside, spans_of
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.base import shaping
from tigon.ops.base.linear import join_sizes


class ShapedView(NamedTuple):
    """A tensor that may be only a view of another's array."""

    dims: Sequence[Size]
    view: View


def sizes_of(node: Node, operands: Sequence[NativeArray]) -> tuple[Size, ...]:
    scalars = [operand.value for operand in operands if isinstance(operand, Registers)]
    return join_sizes(node.attrs["sizes"], scalars)


def resized(dims: Sequence[Size], axis: int, size: Size) -> list[Size]:
    return [*dims[:axis], size, *dims[axis + 1 :]]


def _reshape(frame: Frame, node: Node, x: ShapedView, *operands: NativeArray) -> ShapedView:
    """If `x` has gaps, the new shape must only split its axes, and add or drop those of size 1."""
    dims = sizes_of(node, operands)
    size = frame.checked_size(dims, x.view.array.dtype) if operands else product(dims)
    frame.same_size(product(x.dims), size, "cannot reshape {} elements into a shape that holds {}")
    if all(map(known_equal, x.view.strides, strides_of(x.dims))):
        return ShapedView(dims, x.view._replace(strides=strides_of(dims)))
    pairs = zip(node.inputs[0].type.shape, x.view.strides, strict=True)
    remaining = [pair for pair in pairs if pair[0] != 1]
    strides: list[Size] = []
    for dim in reversed(node.outputs[0].type.shape):
        length, stride = (1, 0) if dim == 1 else remaining.pop()
        strides.insert(0, stride)
        if length is not None and dim is not None and length != dim:
            remaining.append((length // dim, times(stride, dim)))
    return ShapedView(dims, x.view._replace(strides=strides))


def _transpose(frame: Frame, node: Node, x: ShapedView) -> ShapedView:
    dims, strides = ([old[axis] for axis in node.attrs["axes"]] for old in (x.dims, x.view.strides))
    return ShapedView(dims, x.view._replace(strides=strides))


def _broadcast(frame: Frame, node: Node, x: ShapedView, *operands: NativeArray) -> ShapedView:
    """A stride of 0 for each axis that is new or has size one, checked at run time if need be."""
    dims = sizes_of(node, operands)
    if operands:
        frame.checked_size(dims, x.view.array.dtype)
    strides: list[Size] = [0] * (len(dims) - len(x.dims))
    for have, want, stride in zip(x.dims, dims[len(strides) :], x.view.strides, strict=True):
        if isinstance(have, int) and have == 1:
            stride = 0
        elif not known_equal(have, want):
            word = frame.code.word(have)
            error = ValueError("cannot broadcast a dimension of {} to {}")
            frame.raise_if(word.ne(1) & word.ne(want), error, have, want)
            if isinstance(have, Val):
                stride = have.eq(1).select(have.like(0), stride)
        strides.append(stride)
    return ShapedView(dims, x.view._replace(strides=strides))


def window(
    frame: Frame, x: ShapedView, axis: int, start: Size, count: Size, step: int
) -> ShapedView:
    """Every `step`th element along an axis, checked to lie inside `x`."""
    if any(isinstance(size, Val) for size in (start, count, x.dims[axis])):
        first, length = frame.code.word(start), frame.code.word(count)
        ends = [(end < 0) | (end >= x.dims[axis]) for end in (first, first + (length - 1) * step)]
        outside = (length > 0) & (ends[0] | ends[1] | (length > x.dims[axis]))
        error = IndexError("a slice from {} does not fit an axis of size {}")
        frame.raise_if(outside, error, start, x.dims[axis])
    if isinstance(count, Val):
        frame.raise_if(count < 0, ValueError("negative dimensions are not allowed"))
    return unchecked_window(x, axis, start, count, step)


def unchecked_window(x: ShapedView, axis: int, start: Size, count: Size, step: int) -> ShapedView:
    array, strides, offset = x.view
    moved = plus(offset, times(start, strides[axis]))
    view = View(array, resized(strides, axis, times(strides[axis], step)), moved)
    return ShapedView(resized(x.dims, axis, count), view)


def _slice(frame: Frame, node: Node, x: ShapedView, *operands: NativeArray) -> ShapedView:
    (start, count), axis, step = sizes_of(node, operands), node.attrs["axis"], node.attrs["step"]
    if is_inside(spans_of(node)[axis]):
        return unchecked_window(x, axis, start, count, step)
    return window(frame, x, axis, start, count, step)


VIEWS: dict[Primitive, Callable[..., ShapedView]] = {
    shaping.reshape_p: _reshape,
    shaping.transpose_p: _transpose,
    shaping.broadcast_p: _broadcast,
    shaping.slice_p: _slice,
}


def shares_memory(node: Node) -> bool:
    """Whether a view of a whole array has its elements in order, without gaps."""
    if node.primitive is shaping.transpose_p:
        moved = [axis for axis in node.attrs["axes"] if node.inputs[0].type.shape[axis] != 1]
        return moved == sorted(moved)
    if node.primitive is shaping.slice_p:
        return bool(node.attrs["axis"] == 0 and node.attrs["step"] == 1)
    return node.primitive is shaping.reshape_p
