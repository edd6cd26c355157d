"""Packs a matrix once, before a loop that multiplies a few rows by it on every trip.

while ...:                        panels = w as [panel, depth, column in panel]
    h = dot(h, w)           ->    while ...:
                                      h = reshape(dot(h, panels))
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tigon.backends.native.lower.matrix.microkernel import tile_shape
from tigon.backends.native.toolchain.ir_builder import F32, F64
from tigon.backends.native.toolchain.target import Target
from tigon.core.tensor import Tensor
from tigon.graph.builder import Body
from tigon.graph.ir import Node
from tigon.ops.base.shaping import moveaxis, reshape
from tigon.ops.linalg.products import dot, dot_p
from tigon.transforms.hoisting import Hoister

_MAX_ROWS = 128  # For more, packing on each trip costs next to nothing.


class _Panels(NamedTuple):
    """Which operand of a `dot` to pack, the axis of its columns, and how many go in a panel."""

    operand: int
    axis: int
    width: int


def _panels(node: Node, target: Target) -> _Panels | None:
    """The matrix that has the result's columns, and how to cut those."""
    if node.primitive is not dot_p or node.outputs[0].type.dtype not in (F32, F64):
        return None
    *labels, out = node.attrs["labels"]
    result = node.outputs[0].type
    holders = [n for n in (0, 1) if out and out[-1] in labels[n]]
    if len(holders) != 1 or result.size is None:
        return None
    matrix, own = node.inputs[holders[0]].type, labels[holders[0]]
    if (
        len(own) != 2
        or set(own) <= set(out)
        or (matrix.size or 0) * matrix.dtype.itemsize <= target.l1_bytes
    ):
        return None
    columns = result.shape[-1] or 1
    rows, least = result.size // columns, 2 * target.lanes(result.dtype)
    if not 1 < rows <= _MAX_ROWS:
        return None
    width = math.gcd(columns, max(tile_shape(target, rows, columns, result.dtype)[1], least))
    return _Panels(holders[0], own.index(out[-1]), width) if least <= width < columns else None


class PackingHoister(Hoister):
    """Moves invariant work out of loops, and counts packing as such work."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target

    def prepares(self, node: Node, invariant: Sequence[bool]) -> bool:
        panels = _panels(node, self._target)
        return panels is not None and invariant[panels.operand]

    def prepare(self, node: Node, invariant: Sequence[Tensor | None]) -> Body:
        """Pack the matrix, and give the product with its panels."""
        panels = _panels(node, self._target)
        matrix = None if panels is None else invariant[panels.operand]
        assert panels is not None and matrix is not None
        *labels, out = node.attrs["labels"]
        depth, panel = labels[panels.operand][1 - panels.axis], 1 + max(labels[0] + labels[1])
        rows = moveaxis(matrix, panels.axis, 1)
        packed = moveaxis(reshape(rows, [rows._shape[0], -1, panels.width]), 1, 0)
        other = 1 - panels.operand
        relabelled = labels[other], (panel, depth, out[-1]), (*out[:-1], panel, out[-1])
        shape = node.outputs[0].type.static_shape
        return lambda *operands: [reshape(dot(operands[other], packed, relabelled), shape)]
