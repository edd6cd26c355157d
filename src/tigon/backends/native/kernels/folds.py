"""Reductions and matrix products: both fold some axes of an index space, and keep the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tigon.backends.native import matrix
from tigon.backends.native.arrays import Array, Registers, Size, in_registers, product, strides_of
from tigon.backends.native.frame import Frame
from tigon.backends.native.kernels.lanewise import OPERATIONS, add, convert, multiply
from tigon.backends.native.llvm import F32, F64, DType, Type, Val
from tigon.backends.native.strided import strided
from tigon.backends.native.tiles import Tile, View, lanes_along, last_real_axis, loop_lanes, whole
from tigon.core.dtypes import complex64, complex128
from tigon.core.primitive import PRIMITIVES, Primitive
from tigon.core.types import TensorType
from tigon.graph.ir import Node
from tigon.ops.products import dot_p
from tigon.ops.reductions import Reduction

_MAX_UNROLLED = 256
_WIDER = {F32: F64, complex64: complex128}


class _Fold(NamedTuple):
    dims: Sequence[Size]
    kept: Sequence[int]
    views: Sequence[View]
    """The product of these is folded."""
    combine: Callable[[Val, Val], Val]
    identity: Any
    dtype: DType
    """Of the running total."""

    @property
    def folded(self) -> list[int]:
        return [axis for axis in range(len(self.dims)) if axis not in self.kept]

    def term(self, tile: Tile) -> Val:
        first, *rest = (tile.read(view).splat(tile.lanes) for view in self.views)
        return convert(multiply(first, *rest) if rest else first, self.dtype)

    def across(self, value: Val, width: int) -> Val:
        """Combine the consecutive runs of `width` lanes, as a tree."""
        if width == 1 and self.combine is OPERATIONS["bitwise_or"]:
            return value.any()
        if (runs := value.lanes // width) == 1:
            return value
        half = runs // 2 * width
        pairs = self.combine(value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
        total = self.across(pairs, width)
        return (
            self.combine(total, value.shuffle(range(2 * half, value.lanes))) if runs % 2 else total
        )

    def vector_axis(self) -> int | None:
        """The axis along which the most operands are consecutive or constant, and that is long."""

        def merit(axis: int) -> tuple[bool, int, bool]:
            size, strides = self.dims[axis], [view.strides[axis] for view in self.views]
            cheap = all(isinstance(stride, int) and stride in (0, 1) for stride in strides)
            length = min(size, 8) if isinstance(size, int) else 8
            return cheap and length > 2, length, axis == last_real_axis(self.dims, self.kept)

        return max(range(len(self.dims)), key=merit, default=None)


def _run(frame: Frame, fold: _Fold, type: TensorType) -> Array:
    static = [dim for dim in fold.dims if isinstance(dim, int)]
    if (
        in_registers(type)
        and len(static) == len(fold.dims)
        and 0 < math.prod(static) <= _MAX_UNROLLED
    ):
        fold = fold._replace(dtype=type.dtype)
        terms = fold.term(Tile.covering(frame, static, [*fold.folded, *fold.kept]))
        return Registers(tuple(static[a] for a in fold.kept), fold.across(terms, type.size or 0))
    result = frame.workspace(type, [fold.dims[axis] for axis in fold.kept])
    strides = dict(zip(fold.kept, strides_of(result.dims), strict=True))
    target = View(result, [strides.get(axis, 0) for axis in range(len(fold.dims))])
    axis, lanes = fold.vector_axis(), 2 * loop_lanes([fold.dtype])
    lanes = 1 if axis is None else lanes_along(fold.dims[axis], lanes)
    with Tile.point(frame, len(fold.dims)).loops(fold.dims, fold.kept, axis, lanes) as outer:
        total = frame.code.slot(frame.code.constant(fold.identity, Type(fold.dtype, lanes)))
        with outer.loops(fold.dims, fold.folded, axis, lanes) as inner:
            earlier = total.get()
            combined = fold.combine(earlier, fold.term(inner))
            if inner.mask is not None and inner.mask is not outer.mask:
                combined = inner.mask.select(combined, earlier)
            total.set(combined)
        outer.write(target, convert(fold.across(total.get(), outer.lanes), type.dtype))
        frame.spend(product(fold.dims[axis] for axis in fold.folded) + 1)
    return frame.settle(result, type)


def _reduce(frame: Frame, node: Node, x: Array) -> Array:
    assert isinstance(node.primitive, Reduction)
    name, combine = node.primitive.name, OPERATIONS[node.primitive.combine.name]
    kept = [axis for axis in range(len(x.dims)) if axis not in node.attrs["axes"]]
    # A long float32 sum would lose the digits that NumPy's pairwise sum keeps.
    dtype = _WIDER.get(x.dtype, x.dtype) if name == "sum" else x.dtype
    fold = _Fold(x.dims, kept, [whole(x)], combine, node.primitive.identity(x.dtype), dtype)
    return _run(frame, fold, node.outputs[0].type)


def _dot(frame: Frame, node: Node, a: Array, b: Array) -> Array:
    left, right, out = node.attrs["labels"]
    sizes: dict[int, Size] = {}
    for label, dim in zip(left + right, a.dims + b.dims, strict=True):
        message = "matmul: dimensions of {} and {} do not match"
        sizes[label] = frame.same_size(sizes.get(label, dim), dim, message)
    views = []
    for x, labels in ((a, left), (b, right)):
        strides = dict(zip(labels, strides_of(x.dims), strict=True))
        views.append(View(x, [strides.get(label, 0) for label in sizes]))
    kept, type = [list(sizes).index(label) for label in out], node.outputs[0].type
    order = [*kept, *[axis for axis in range(len(sizes)) if axis not in kept]]
    dims = [list(sizes.values())[axis] for axis in order]
    first, second = (strided(frame, view).along(order) for view in views)
    if matrix.suits(dims, len(kept), first, second):
        result = frame.workspace(type, dims[: len(kept)])
        target = strided(frame, whole(result))
        matrix.multiply(frame, dims, first, second, matrix.Store(target))
        return frame.settle(result, type)
    return _run(frame, _Fold(list(sizes.values()), kept, views, add, 0, a.dtype), type)


LOWERINGS: dict[Primitive, Callable[..., Array | None]] = {
    **{p: _reduce for p in PRIMITIVES.values() if isinstance(p, Reduction)},
    dot_p: _dot,
}
