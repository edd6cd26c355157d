"""Replaces some small patterns of nodes with one that moves less memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tigon.backends.native.arrays import in_registers
from tigon.backends.native.fusion.groups import add_window_p, windows_p
from tigon.backends.native.fusion.shapes import Shapes
from tigon.graph.ir import Node, Value
from tigon.ops.arithmetic import add
from tigon.ops.products import dot_p
from tigon.ops.shaping import concat_p, pad_p, reshape_p, slice_p, transpose_p


def merge_patterns(nodes: Sequence[Node], results: Sequence[Value], shapes: Shapes) -> list[Node]:
    nodes = [_stacked_windows(node, shapes) or node for node in nodes]
    uses = Counter([*results, *[value for node in nodes for value in node.inputs]])
    makers: dict[Value, Node] = {}
    merged: dict[Node, None] = {}
    for node in nodes:
        for position in reversed(range(len(node.inputs))):
            value = node.inputs[position]
            if uses[value] == 1 and value in makers and not in_registers(value.type):
                first = makers[value]
                both = _transposed_product(first, node) or _added_pad(first, node, position, shapes)
                if both is not None:
                    del merged[first]
                    node = both
                    break
        merged[node] = None
        makers.update(dict.fromkeys(node.outputs, node))
    return list(merged)


def _stacked_windows(node: Node, shapes: Shapes) -> Node | None:
    """Evenly shifted slices of one array, as in a convolution or a stencil, are a view of it."""
    if node.primitive is not concat_p or in_registers(node.outputs[0].type):
        return None
    position, slices = node.attrs["axis"], []
    for part in node.inputs:
        expanded = part.made_by(reshape_p)
        piece = None if expanded is None else expanded.inputs[0].made_by(slice_p)
        if piece is None or piece.attrs["sizes"][0] is None:
            return None
        shape = shapes[piece.outputs[0]]
        if shapes[part] != (*shape[:position], 1, *shape[position:]):
            return None
        slices.append(piece)
    first, (start, count) = slices[0], slices[0].attrs["sizes"]
    gap = slices[:2][-1].attrs["sizes"][0] - start
    for number, piece in enumerate(slices):
        expected = {**first.attrs, "sizes": (start + number * gap, count)}
        if piece.attrs != expected or list(piece.inputs) != list(first.inputs):
            return None
    attrs = {**first.attrs, "position": position, "taps": len(slices), "gap": gap}
    return replace(first, primitive=windows_p, attrs=attrs, outputs=node.outputs)


def _transposed_product(first: Node, second: Node) -> Node | None:
    """A product can be written in any order that leaves one operand's axis last."""
    if first.primitive is not dot_p or second.primitive is not transpose_p:
        return None
    left, right, out = first.attrs["labels"]
    out = tuple(out[axis] for axis in second.attrs["axes"])
    if out[-1] in left and out[-1] in right:
        return None
    return replace(first, attrs={"labels": (left, right, out)}, outputs=second.outputs)


def _added_pad(first: Node, second: Node, position: int, shapes: Shapes) -> Node | None:
    """The cotangent of a slice is added where it belongs, and its zeros are never made."""
    if first.primitive is not pad_p or second.primitive is not add:
        return None
    total = second.inputs[1 - position]
    if shapes[total] != shapes[first.outputs[0]]:
        return None
    inputs = [total, *first.inputs]
    return replace(first, primitive=add_window_p, inputs=inputs, outputs=second.outputs)
