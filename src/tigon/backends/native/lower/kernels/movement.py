"""Kernels that move or make elements without computing on them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Registers,
    in_registers,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import pointwise, whole
from tigon.backends.native.lower.kernels.views import VIEWS, ShapedView, shares_memory, sizes_of
from tigon.backends.native.toolchain.ir_builder import Type
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node, const_p
from tigon.ops.base import shaping
from tigon.ops.base.iota import iota_p


def _const(frame: Frame, node: Node) -> NativeArray:
    type, value = node.outputs[0].type, np.asarray(node.attrs["value"], order="C")
    if in_registers(type):
        constant = frame.code.constant(value.ravel().tolist(), Type(type.dtype, value.size))
        return Registers(value.shape, constant)
    address = frame.unit.constants.address(frame.code, value)
    return frame.borrowed(value.shape, type.dtype, address)


def _iota(frame: Frame, node: Node, *operands: NativeArray) -> NativeArray:
    dims = sizes_of(node, operands)
    return pointwise(frame, node.outputs[0].type, dims, lambda tile: tile.coordinate(0))


def _dim(frame: Frame, node: Node, x: NativeArray) -> NativeArray:
    return Registers((), frame.code.word(x.dims[node.attrs["axis"]]))


def _loosen(frame: Frame, node: Node, x: NativeArray) -> NativeArray:
    return frame.coerce(frame.retain(x), node.outputs[0].type)


def _view(frame: Frame, node: Node, x: NativeArray, *operands: NativeArray) -> NativeArray:
    type = node.outputs[0].type
    dims, view = VIEWS[node.primitive](frame, node, ShapedView(x.dims, whole(x)), *operands)
    if shares_memory(node) and isinstance(x, Memory):
        moved = x._replace(data=x.data.offset(view.offset, x.dtype))
        return frame.coerce(frame.retain(moved), type, dims)
    if shares_memory(node) and node.primitive is not shaping.slice_p:
        return frame.coerce(x, type, dims)
    return pointwise(frame, type, dims, lambda tile: tile.read(view))


def is_shuffle(node: Node) -> bool:
    """Whether a `pad` or a `concat` is small and static. Fusion takes the others."""
    is_static = None not in node.attrs.get("sizes", ())
    return is_static and all(in_registers(x.type) for x in (*node.inputs, *node.outputs))


def _assemble(frame: Frame, node: Node, *parts: Registers) -> NativeArray:
    """Build a small `pad` or `concat` by shuffles.

    To learn where the lanes of a part go, run the NumPy kernel on their numbers, counted from 1.
    """
    type = node.outputs[0].type
    assert node.primitive.numpy is not None and type.size is not None
    result = frame.code.constant(0, Type(type.dtype, type.size))
    zeros = [np.zeros(x.dims, int) for x in parts]
    for number, part in enumerate(parts):
        ranks = np.arange(1, part.value.lanes + 1).reshape(part.dims)
        placed = node.primitive.numpy(*zeros[:number], ranks, *zeros[number + 1 :], **node.attrs)
        placed, lanes = placed.ravel(), np.arange(type.size)
        widened = part.value.shuffle(np.maximum(placed - 1, 0).tolist())
        result = result.shuffle(np.where(placed, lanes + type.size, lanes).tolist(), widened)
    return Registers(tuple(dim or 0 for dim in type.shape), result)


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {
    const_p: _const,
    iota_p: _iota,
    shaping.dim_p: _dim,
    shaping.loosen_p: _loosen,
    **dict.fromkeys(VIEWS, _view),
    shaping.pad_p: _assemble,
    shaping.concat_p: _assemble,
}
