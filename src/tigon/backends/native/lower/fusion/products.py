"""A `dot` in a group: by the matrix kernels if they suit it, and else as a loop."""

from __future__ import annotations

from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, strided
from tigon.backends.native.lower.fusion.operands import Operands
from tigon.backends.native.lower.kernels.reductions import product_space
from tigon.backends.native.lower.loops.formula import Formula
from tigon.backends.native.lower.loops.grid import run_loop
from tigon.backends.native.lower.matrix.epilogues import PlainOutput
from tigon.backends.native.lower.matrix.products import multiply_matrices, suits_microkernel
from tigon.graph.ir import Node


class Product:
    """A `dot` as two strided views. Its space is its result's non-unit axes, then its depth."""

    def __init__(self, frame: Frame, node: Node, operands: Operands) -> None:
        self._frame, (self.result,) = frame, node.outputs
        dims, views = product_space(frame, node, *map(operands.view_of, node.inputs))
        rank = len(node.attrs["labels"][2])
        self.shape = dims[:rank]
        left_labels, right_labels, out = node.attrs["labels"]
        static_dims = [dim for operand in node.inputs for dim in operand.type.shape]
        static = zip(left_labels + right_labels, static_dims, strict=True)
        units = {label for label, size in static if size == 1}
        self.kept = [axis for axis, label in enumerate(out) if label not in units]
        axes = [*self.kept, *range(rank, len(dims))]
        self.dims = [dims[axis] for axis in axes]
        left, right = (strided(frame, view).along(axes) for view in views)
        self.views = left, right
        self.sources = [operands.root(value) for value in node.inputs]
        self.is_tiled = suits_microkernel(self.dims, len(self.kept), left, right)

    def store(self, dest: Strided) -> None:
        if self.is_tiled:
            multiply_matrices(self._frame, self.dims, *self.views, PlainOutput(dest))
            return
        depth = range(len(self.kept), len(self.dims))
        dest = dest.along([*range(len(self.kept)), *[None] * len(depth)])
        formula = Formula.chain(dest.dtype, 2, "multiply", "sum")
        run_loop(self._frame, self.dims, depth, [*self.views, dest], formula)
