"""Small reductions and products, unrolled into shuffles of registers. Fusion takes the others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tigon.backends.native.emit.arrays import NativeArray, Registers, Size, in_registers
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import Tile, View, whole
from tigon.backends.native.lower.kernels.lanewise import OPERATIONS, add, multiply
from tigon.backends.native.lower.kernels.views import ShapedView
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.core.primitive import PRIMITIVES, Primitive
from tigon.graph.ir import Node
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.reductions import Reduction

_MAX_UNROLLED = 256


def is_unrolled(node: Node) -> bool:
    dims = [dim for value in node.inputs for dim in value.type.shape]
    if node.primitive is dot_p:
        left, right, _ = node.attrs["labels"]
        if None not in dims:
            dims = list(dict(zip(left + right, dims, strict=True)).values())
    terms = math.prod(dim or 0 for dim in dims)
    return in_registers(node.outputs[0].type) and 0 < terms <= _MAX_UNROLLED


def across(combine: Callable[[Val, Val], Val], value: Val, width: int) -> Val:
    """Combine the consecutive runs of `width` lanes, as a tree.

    [a b c d e f g h], width 2    ->    [a+e b+f c+g d+h]    ->    [a+e+c+g b+f+d+h]
    """
    if width == 1 and combine is OPERATIONS["bitwise_or"]:
        return value.any()
    if (runs := value.lanes // width) == 1:
        return value
    half = runs // 2 * width
    pairs = combine(value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
    total = across(combine, pairs, width)
    return combine(total, value.shuffle(range(2 * half, value.lanes))) if runs % 2 else total


def _reduce_product(
    frame: Frame,
    dims: Sequence[Size],
    kept: Sequence[int],
    views: Sequence[View],
    combine: Callable[[Val, Val], Val],
) -> NativeArray:
    """Reduce the product of the views."""
    static = [dim for dim in dims if isinstance(dim, int)]
    tile = Tile.covering(frame, static, [*[a for a in range(len(dims)) if a not in kept], *kept])
    first, *rest = (tile.read(view).splat(tile.lanes) for view in views)
    shape = tuple(static[axis] for axis in kept)
    terms = multiply(first, *rest) if rest else first
    return Registers(shape, across(combine, terms, math.prod(shape)))


def _reduce(frame: Frame, node: Node, x: NativeArray) -> NativeArray:
    assert isinstance(node.primitive, Reduction)
    kept = [axis for axis in range(len(x.dims)) if axis not in node.attrs["axes"]]
    return _reduce_product(frame, x.dims, kept, [whole(x)], OPERATIONS[node.primitive.combine.name])


def product_space(
    frame: Frame, node: Node, a: ShapedView, b: ShapedView
) -> tuple[list[Size], list[View]]:
    """The axes of a `dot`, with those of its result first, and the operands as seen from there."""
    left, right, out = node.attrs["labels"]
    sizes: dict[int, Size] = {}
    for label, dim in zip(left + right, [*a.dims, *b.dims], strict=True):
        message = "matmul: dimensions of {} and {} do not match"
        sizes[label] = frame.same_size(sizes.get(label, dim), dim, message)
    order = [*out, *[label for label in sizes if label not in out]]
    views = []
    for x, labels in ((a, left), (b, right)):
        strides = dict(zip(labels, x.view.strides, strict=True))
        views.append(x.view._replace(strides=[strides.get(label, 0) for label in order]))
    return [sizes[label] for label in order], views


def _dot(frame: Frame, node: Node, *inputs: NativeArray) -> NativeArray:
    dims, views = product_space(frame, node, *[ShapedView(x.dims, whole(x)) for x in inputs])
    return _reduce_product(frame, dims, range(len(node.outputs[0].type.shape)), views, add)


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {
    **{p: _reduce for p in PRIMITIVES.values() if isinstance(p, Reduction)},
    dot_p: _dot,
}
