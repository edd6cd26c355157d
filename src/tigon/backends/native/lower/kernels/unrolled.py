"""Ops on small matrices, written out element by element, with one matrix to a lane.

An operand's first axes are its *core*, a matrix or a vector of static size. Its other axes
broadcast against those of the other operands, and go across lanes, as a gang's members do:

    a: float64[2, 2, 8]    ->    [[<8 x double>, <8 x double>], [<8 x double>, <8 x double>]]
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.arrays import (
    MIN_LANE_BYTES,
    Memory,
    NativeArray,
    Registers,
    Size,
    ceil_div,
    in_registers,
    offset_of,
    product,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import (
    Tile,
    View,
    broadcast,
    broadcast_dims,
    first_lanes,
    lanes_along,
    last_non_unit_axis,
)
from tigon.backends.native.lower.kernels.private import PrivatePrimitive
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.core.dispatch import apply
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType, broadcast_shapes
from tigon.graph.ir import Node

Elements: TypeAlias = np.ndarray[Any, Any]
"""A core, as an array of `Val`."""

_CYCLES_PER_ELEMENT = 10


class Unrolled(PrivatePrimitive):
    """`formula` takes and gives cores, and `cores` does the same for their types."""

    def __init__(
        self,
        name: str,
        formula: Callable[..., Sequence[Any]],
        ranks: Sequence[int],
        cores: Callable[..., Sequence[TensorType]],
    ) -> None:
        super().__init__(name, infer=self._result_types, multiple_results=True)
        self.formula, self.ranks, self._cores = formula, ranks, cores

    def __call__(self, *operands: Tensor) -> Sequence[Tensor]:
        return apply(self, operands, {})

    def _result_types(self, *types: TensorType) -> list[TensorType]:
        pairs = list(zip(types, self.ranks, strict=True))
        space = broadcast_shapes(self.name, [x.with_shape(x.shape[rank:]) for x, rank in pairs])
        cores = self._cores(*[x.with_shape(x.shape[:rank]) for x, rank in pairs])
        return [core.with_shape((*core.shape, *space)) for core in cores]


def _element_views(array: NativeArray, rank: int) -> list[View]:
    """For each element of the core, how the last `rank` axes see it."""
    split = len(array.dims) - rank
    core, strides = array.dims[:split], strides_of(array.dims)[:split]
    across = broadcast(array, len(array.dims)).strides[split:]
    return [View(array, across, offset_of(index, strides)) for index in np.ndindex(*core)]  # type: ignore[arg-type]


def _compute(tile: Tile, primitive: Unrolled, inputs: Sequence[NativeArray]) -> list[list[Val]]:
    """The elements of each result, in row-major order."""
    cores = []
    for x, rank in zip(inputs, primitive.ranks, strict=True):
        views = _element_views(x, len(tile.origin))
        elements = np.array([tile.read(view).splat(tile.lanes) for view in views], object)
        cores.append(elements.reshape(x.dims[:rank]))  # type: ignore[arg-type]
    return [list(np.ravel(core)) for core in primitive.formula(*cores)]


def _concatenated(values: Sequence[Val]) -> Val:
    total = sum(value.lanes for value in values)
    while len(values) > 1:
        pairs = zip(values[::2], [*values[1::2], values[-1]], strict=False)
        values = [a.shuffle(range(2 * a.lanes), b) for a, b in pairs]
    return values[0].shuffle(range(total))


def _run_block(
    frame: Frame,
    index: Size,
    primitive: Unrolled,
    space: Sequence[Size],
    axis: int,
    lanes: int,
    inputs: Sequence[Memory],
    outputs: Sequence[Memory],
) -> None:
    """One vector along `axis`, and all of the other axes."""
    origin: list[Size] = [0] * len(space)
    origin[axis], deltas = times(index, lanes), np.zeros((len(space), lanes), int)
    deltas[axis], size, mask = np.arange(lanes), space[axis], None
    if isinstance(size, Val) or size % lanes:
        mask = first_lanes(frame.code.word(size - origin[axis]), lanes)
    others = [other for other in range(len(space)) if other != axis]
    with Tile(frame, tuple(origin), deltas, mask).loops(space, others, None, 1) as tile:
        for output, elements in zip(outputs, _compute(tile, primitive, inputs), strict=True):
            for view, element in zip(_element_views(output, len(space)), elements, strict=True):
                tile.write(view, element)


def lower_unrolled(frame: Frame, node: Node, *inputs: NativeArray) -> list[NativeArray]:
    """In line if all is in registers, and else as a loop that threads share."""
    primitive, types = node.primitive, [y.type for y in node.outputs]
    assert isinstance(primitive, Unrolled)
    pairs = list(zip(inputs, primitive.ranks, strict=True))
    space = broadcast_dims(frame, [x.dims[rank:] for x, rank in pairs])
    if all(in_registers(value.type) for value in (*node.inputs, *node.outputs)):
        tile = Tile.covering(frame, space)  # type: ignore[arg-type]
        results = zip(types, _compute(tile, primitive, inputs), strict=True)
        return [Registers(type.static_shape, _concatenated(values)) for type, values in results]
    outputs = [
        frame.workspace(type, (*type.shape[: -len(space)], *space))  # type: ignore[arg-type]
        for type in types
    ]
    axis = last_non_unit_axis(space, range(len(space))) or 0
    widest = max(MIN_LANE_BYTES, inputs[0].dtype.itemsize)
    lanes = lanes_along(space[axis], frame.target.vector_bytes // widest)
    elements = sum(math.prod(x.dims[:rank]) for x, rank in pairs)
    cycles = product([_CYCLES_PER_ELEMENT * elements, *space[:axis]])
    arrays = [frame.borrowed(x.dims, x.dtype, frame.address(x)) for x in inputs]
    args = primitive, space, axis, lanes, arrays, outputs
    outlining.parallel_for(frame, ceil_div(space[axis], lanes), cycles, _run_block, *args)
    return list(map(frame.coerce, outputs, types))
