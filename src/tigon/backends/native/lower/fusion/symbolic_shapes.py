"""Shapes in which run-time sizes have names, so that fusion can tell when two are equal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base import shaping
from tigon.ops.base.conversion import convert_p
from tigon.ops.base.elementwise import Elementwise, identity_p
from tigon.ops.base.iota import iota_p
from tigon.ops.base.linear import join_sizes
from tigon.ops.base.structural_zeros import Marking, is_live_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.reductions import Reduction

Origin: TypeAlias = tuple[Value, int | None]
"""An axis of a value, or a scalar that was given as a size."""
Dim: TypeAlias = int | frozenset[Origin]
"""A set stands for what its sizes broadcast to."""
SymbolicShape: TypeAlias = tuple[Dim, ...]


def non_unit_axes(shape: SymbolicShape) -> list[int]:
    return [axis for axis, dim in enumerate(shape) if dim != 1]


def squeezed(shape: SymbolicShape) -> SymbolicShape:
    return tuple(dim for dim in shape if dim != 1)


def only_splits(old: SymbolicShape, new: SymbolicShape) -> bool:
    """Whether a reshape never joins axes, so that it can be read through any strides."""
    remaining = list(squeezed(old))
    for dim in reversed(squeezed(new)):
        last = remaining.pop() if remaining else None
        if last != dim:
            if not (isinstance(last, int) and isinstance(dim, int) and dim and last % dim == 0):
                return False
            remaining.append(last // dim)
    return not remaining


class SymbolicShapes:
    """The shape of each value in a function. An open dimension is named by where it came from.

    x: [?]            {x.0}
    y: [?]            {y.0}
    exp(x)            {x.0}, so it shares a loop with other work on x
    x + y             {x.0, y.0}, since either may turn out to be 1
    """

    def __init__(self, function: Function) -> None:
        self._shapes: dict[Value, SymbolicShape] = {}
        self._sizes: dict[Value, Dim] = {}
        for node in function.nodes:
            if node.primitive is shaping.dim_p:
                self._sizes[node.outputs[0]] = self[node.inputs[0]][node.attrs["axis"]]
            elif node.outputs and node.outputs[0].type.size is None:
                self._name_sizes(node)

    def __getitem__(self, value: Value) -> SymbolicShape:
        if value not in self._shapes:
            self._shapes[value] = tuple(
                frozenset({(value, axis)}) if dim is None else dim
                for axis, dim in enumerate(value.type.shape)
            )
        return self._shapes[value]

    def _name_sizes(self, node: Node) -> None:
        if (names := self._infer(node)) is not None:
            pairs = zip(names, self[node.outputs[0]], strict=True)
            # A size that the type leaves open stays so, even if it is known here.
            self._shapes[node.outputs[0]] = tuple(
                own if isinstance(own, int) or isinstance(name, int) else name
                for name, own in pairs
            )

    def _infer(self, node: Node) -> Sequence[Dim] | None:
        """Names for the dimensions of a node's result, or None. An int stands for no name."""
        primitive, attrs, shapes = node.primitive, node.attrs, [self[x] for x in node.inputs]
        if isinstance(primitive, Elementwise | Marking) or primitive in (convert_p, is_live_p):
            columns = [
                [shape[axis] for shape in shapes if len(shape) >= -axis]
                for axis in range(-max(map(len, shapes)), 0)
            ]
            return [frozenset().union(*[n for n in c if not isinstance(n, int)]) for c in columns]
        if isinstance(primitive, Reduction):
            return [dim for axis, dim in enumerate(shapes[0]) if axis not in attrs["axes"]]
        if primitive in (scatter_p, set_window_p):
            return shapes[0]
        if primitive is shaping.transpose_p:
            return [shapes[0][axis] for axis in attrs["axes"]]
        if primitive is dot_p:
            left, right, out = attrs["labels"]
            dims = dict(zip(right + left, shapes[1] + shapes[0], strict=True))
            return [dims[label] for label in out]
        if primitive in (shaping.reshape_p, shaping.broadcast_p, iota_p):
            return self._given_sizes(node)
        if primitive in (shaping.slice_p, shaping.pad_p):
            length = self._given_sizes(node)[1]
            return [length if a == attrs["axis"] else dim for a, dim in enumerate(shapes[0])]
        if primitive is gather_p:
            kept = dict(zip(attrs["axes"], shapes[0], strict=True))
            return [kept.get(axis, 0) for axis in range(attrs["rank"])]
        if primitive is shaping.concat_p:
            return [0 if a == attrs["axis"] else dim for a, dim in enumerate(shapes[0])]
        return None

    def _given_sizes(self, node: Node) -> Sequence[Dim]:
        operands = node.inputs[len(node.inputs) - node.attrs["sizes"].count(None) :]
        names = [self._sizes.get(x, frozenset({(x, None)})) for x in operands]
        return join_sizes(node.attrs["sizes"], names)

    def with_early_sizes(self, nodes: Sequence[Node]) -> list[Node]:
        """Ask for each size where it first appears, so that no array is made to be measured."""
        early: dict[Value | None, list[Node]] = defaultdict(list)
        made, rest = {output for node in nodes for output in node.outputs}, []
        for node in nodes:
            name = self._sizes[node.outputs[0]] if node.primitive is shaping.dim_p else 0
            if isinstance(name, int) or len(name) > 1 or node.inputs[0].type.linear:
                rest.append(node)
                continue
            ((source, axis),) = name
            if axis is None:
                rest.append(replace(node, primitive=identity_p, inputs=[source], attrs={}))
            else:
                asked = replace(node, inputs=[source], attrs={"axis": axis})
                early[source if source in made else None].append(asked)
        ordered = early[None]
        for node in rest:
            ordered += [node, *[asked for output in node.outputs for asked in early[output]]]
        return ordered
