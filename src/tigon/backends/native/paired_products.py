"""Reads a matrix that no cache holds once, and not twice, for a product on each of its sides.

The gradient of a linear model has this form. The rows go in blocks, as gangs of one:

    t = a @ w                        for each block of rows:
    r = t - y               =>           r[rows] = a[rows] @ w - y[rows]
    g = r @ a                            g += r[rows] @ a[rows]
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tigon.backends.native.gangs import gangs_p
from tigon.backends.native.lower.kernels.elementwise import is_lanewise
from tigon.backends.native.lower.kernels.private import PrivatePrimitive
from tigon.backends.native.rewriting import rewrite_bodies
from tigon.backends.native.toolchain.target import Target
from tigon.core.dispatch import apply
from tigon.core.dtypes import bool_, int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph.builder import build, derived_from
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import (
    apply_window,
    concat,
    expand_dims,
    flatten,
    reshape,
    slice_p,
    transpose_p,
)
from tigon.ops.linalg.products import dot_p
from tigon.transforms.replay import Rewriter, reapply

_MIN_ROWS = 8  # In a block. Each block adds a whole row to the sum.


class _Product(NamedTuple):
    node: Node
    matrix: Value
    vector: Value
    axis: int
    """That of the matrix which is summed over."""


class _Pair(NamedTuple):
    across: _Product
    between: Sequence[Node]
    """The elementwise work that leads from the result of `across` to the vector of `down`."""
    down: _Product

    @property
    def row_values(self) -> list[Value]:
        """Those that it makes, and that have an element for each row."""
        return [node.outputs[0] for node in (self.across.node, *self.between)]

    @property
    def inputs(self) -> list[Value]:
        read = [x for node in self.between for x in node.inputs]
        read += [self.across.matrix, self.across.vector, self.down.vector]
        return [x for x in dict.fromkeys(read) if x not in self.row_values]


_pair_p = PrivatePrimitive("paired_products", infer=lambda *types, pair: ())


def _large_products(function: Function, target: Target) -> Iterator[_Product]:
    for node, side in itertools.product(function.nodes, (0, 1)):
        if node.primitive is not dot_p:
            continue
        matrix, vector, labels = node.inputs[side], node.inputs[1 - side], node.attrs["labels"]
        ranks, (dtype, _, _) = [len(labels[n]) for n in (side, 1 - side, 2)], matrix.type
        is_large = (matrix.type.size or 0) * dtype.itemsize > target.l3_bytes
        if ranks == [2, 1, 1] and dtype.kind == "f" and is_large and vector.type.size:
            axis = labels[side].index(labels[1 - side][0])
            if (turned := matrix.made_by(transpose_p)) is not None:
                matrix, axis = turned.inputs[0], turned.attrs["axes"][axis]
            yield _Product(node, matrix, vector, axis)


def _paired(nodes: Sequence[Node], across: _Product, down: _Product) -> list[Node] | None:
    """The nodes, with one in the place of the later product, and after it what had to wait."""
    start, stop = sorted(nodes.index(product.node) for product in (across, down))
    later, made = [], set(nodes[start].outputs)
    for node in nodes[start + 1 : stop]:
        if not made.isdisjoint(node.inputs):
            later.append(node)
            made.update(node.outputs)
    between: list[Node] = []
    needed = set(nodes[stop].inputs)
    for node in reversed(later):
        if not needed.isdisjoint(node.outputs):
            between.insert(0, node)
            needed.update(node.inputs)
    shapes = {x.type.shape for node in between for x in node.inputs}
    if (
        not all(map(is_lanewise, later))
        or not shapes <= {(), down.vector.type.shape}
        or (nodes[start] is down.node and not made.isdisjoint(needed))
    ):
        return None
    pair = _Pair(across, between, down)
    outputs = [*pair.row_values, *down.node.outputs]
    both = replace(nodes[stop], primitive=_pair_p, inputs=pair.inputs, outputs=outputs)
    before = [node for node in nodes[:stop] if node not in (nodes[start], *later)]
    waiting = [node for node in later if node not in between]
    return [*before, replace(both, attrs={"pair": pair}), *waiting, *nodes[stop + 1 :]]


def _with_pairs(function: Function, target: Target) -> Sequence[Node]:
    nodes = function.nodes
    for across, down in itertools.permutations(_large_products(function, target), 2):
        is_pair = across.matrix is down.matrix and (across.axis, down.axis) == (1, 0)
        if is_pair and across.node in nodes and down.node in nodes:
            nodes = _paired(nodes, across, down) or nodes
    return nodes


def _on_rows(pair: _Pair, inputs: Sequence[Tensor], start: Dim, count: int) -> list[Tensor]:
    """These rows of the `row_values`, and their term of the sum."""
    whole = dict(zip(pair.inputs, inputs, strict=True))
    own: dict[Value, Tensor] = {}

    def rows(value: Value) -> Tensor:
        if value not in own:
            x = whole[value]
            own[value] = apply_window(slice_p, x, 0, start, count) if x.ndim else x
        return own[value]

    with derived_from(pair.across.node):
        own[pair.row_values[0]] = rows(pair.across.matrix) @ whole[pair.across.vector]
    for node in pair.between:
        (own[node.outputs[0]],) = reapply(node, list(map(rows, node.inputs)))
    return [*map(rows, pair.row_values), rows(pair.down.vector) @ rows(pair.down.matrix)]


class _BlockRunner(Rewriter):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not _pair_p:
            return super().node(node, inputs)
        pair: _Pair = node.attrs["pair"]
        matrix = pair.across.matrix.type
        size, row_bytes = matrix.static_shape[0], matrix.static_shape[1] * matrix.dtype.itemsize
        height = min(max(self._target.l2_bytes // 2 // row_bytes // _MIN_ROWS, 1) * _MIN_ROWS, size)

        def gang(start: Tensor, *args: Tensor) -> list[Tensor]:
            *rows, term = _on_rows(pair, args[:-1], reshape(start, ()), height)
            return [*map(expand_dims, rows), term]

        types = [TensorType(int64, (1,)), *[x.type for x in inputs], TensorType(bool_, (1,))]
        attrs = {
            "functions": (build("rows.gang", types, gang),),
            "mapped": (True, *[False] * len(inputs)),
            "summed": (*[False] * len(pair.row_values), True),
            "width": 1,
        }
        *blocks, sums = apply(gangs_p, [iota(size // height) * height, *inputs], attrs)
        if not (left := size % height):
            return [*map(flatten, blocks), sums.sum(0)]
        *rest, term = _on_rows(pair, inputs, size - left, left)
        joined = [concat([flatten(x), y]) for x, y in zip(blocks, rest, strict=True)]
        return [*joined, sums.sum(0) + term]


def pair_products(function: Function, target: Target) -> Function:
    pairing = partial(_with_pairs, target=target)
    if all(pairing(each) is each.nodes for each in reachable([function])):
        return function
    return _BlockRunner(target).function(rewrite_bodies(function, pairing))
