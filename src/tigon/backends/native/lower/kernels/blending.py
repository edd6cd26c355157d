"""Indexes an array that is in registers by comparing and blending, with no trip through memory.

It serves when each line of the array has one index, as `x[i]` has for each member of a gang.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tigon.backends.native.emit.arrays import NativeArray, Registers, Size, estimated, is_number
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import Tile, broadcast
from tigon.backends.native.lower.kernels.lanewise import add
from tigon.backends.native.lower.kernels.selection import Selection
from tigon.backends.native.toolchain.ir_builder import I64, Type, Val
from tigon.core.dtypes import Array

_MAX_CHOICES = 32


def suits(dims: Sequence[Size], selection: Selection) -> bool:
    """Whether no two positions of the index space can stand for the same element."""
    pairs = zip(dims, selection.x.strides, strict=True)
    return isinstance(selection.x.array, Registers) and all(
        isinstance(dim, int) and (dim == 1 or not is_number(stride, 0)) for dim, stride in pairs
    )


class _Choices:
    """The places that the indices can pick. Each has an element for every position."""

    def __init__(self, frame: Frame, dims: Sequence[Size], selection: Selection) -> None:
        assert isinstance(selection.x.array, Registers)
        self.x, self.dims = selection.x.array, tuple(map(estimated, dims))
        self.tile = Tile.covering(frame, self.dims)
        self.view, self.mask = selection.at(self.tile)
        self.offset = frame.code.word(self.view.offset)
        self.offsets = np.zeros(1, int)
        for _, size, stride, _ in selection.indices:
            own = np.arange(estimated(size)) * estimated(stride)
            self.offsets = np.add.outer(self.offsets, own).ravel()
        steps = np.array(self.view.strides, int) @ self.tile.deltas
        self.lanes: Array = np.add.outer(self.offsets, steps)


def gather(frame: Frame, dims: Sequence[Size], selection: Selection) -> NativeArray:
    """Start from zeros, and blend in each choice where the index picks it."""
    choices = _Choices(frame, dims, selection)
    x, tile = choices.x.value, choices.tile
    # One index for all reads a stored copy as quickly.
    if choices.offset.lanes == 1 or len(choices.offsets) > _MAX_CHOICES:
        return Registers(choices.dims, tile.read(choices.view, choices.mask).splat(tile.lanes))
    result = frame.code.constant(0, Type(x.dtype, tile.lanes))
    for offset, lanes in zip(choices.offsets.tolist(), choices.lanes.tolist(), strict=True):
        result = choices.offset.eq(offset).select(x.shuffle(lanes), result)
    return Registers(
        choices.dims, result if choices.mask is None else choices.mask.select(result, 0)
    )


def scatter(
    frame: Frame, dims: Sequence[Size], selection: Selection, updates: NativeArray, adds: bool
) -> NativeArray:
    """Each element compares its own place with the index, and takes the update if they agree."""
    choices = _Choices(frame, dims, selection)
    x, count = choices.x.value, math.prod(choices.dims)
    choice, position = np.divmod(np.argsort(choices.lanes.ravel()), count)

    def for_each_element(value: Val) -> Val:
        return value if value.lanes == 1 else value.shuffle(position.tolist())

    offset = choices.offset if choices.mask is None else choices.mask.select(choices.offset, -1)
    own = frame.code.constant(choices.offsets[choice].tolist(), Type(I64, x.lanes))
    new = for_each_element(choices.tile.read(broadcast(updates, len(dims))))
    is_hit = own.eq(for_each_element(offset))
    return choices.x._replace(value=is_hit.select(add(x, x.like(new)) if adds else new, x))
