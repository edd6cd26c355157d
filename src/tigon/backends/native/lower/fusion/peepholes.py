"""Merges a node with the only user of its result, where one node then moves less memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.fusion.groups import add_window_p, overlap_add_p
from tigon.backends.native.lower.fusion.symbolic_shapes import SymbolicShapes
from tigon.backends.native.lower.kernels.private import check_indices_p
from tigon.graph.ir import Node, Value
from tigon.ops.array.gather_scatter import gather_p
from tigon.ops.base.shaping import pad_p, transpose_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.arithmetic import add


def merge_pairs(
    nodes: Sequence[Node], results: Sequence[Value], shapes: SymbolicShapes
) -> list[Node]:
    """Apply the rules below to each large value that has one user.

        transpose(dot(a, b))             ->    dot(a, b), with its result's labels permuted
        total + pad(x)                   ->    add_window(total, x)
        overlap_add(overlap_add(x))      ->    overlap_add(x), over both axes

    A gather whose result is unused becomes a check of its indices.
    """
    uses = Counter([*results, *[value for node in nodes for value in node.inputs]])
    makers: dict[Value, Node] = {}
    merged: dict[Node, None] = {}
    for node in nodes:
        if node.primitive is gather_p and not uses[node.outputs[0]]:
            node = replace(node, primitive=check_indices_p, outputs=())
        for position in reversed(range(len(node.inputs))):
            value = node.inputs[position]
            if uses[value] == 1 and value in makers and not in_registers(value.type):
                first = makers[value]
                both = (
                    _transposed_product(first, node)
                    or _nested_overlap(first, node)
                    or _added_pad(first, node, position, shapes)
                )
                if both is not None:
                    del merged[first]
                    node = both
                    break
        merged[node] = None
        makers.update(dict.fromkeys(node.outputs, node))
    return list(merged)


def _nested_overlap(first: Node, second: Node) -> Node | None:
    """Windows over several axes are added up at once, straight from a product that gives them."""
    if second.primitive is not overlap_add_p or first.primitive not in (overlap_add_p, dot_p):
        return None
    overlaps = (*first.attrs.get("overlaps", ()), *second.attrs["overlaps"])
    attrs = {**first.attrs, "overlaps": overlaps}
    return replace(second, inputs=first.inputs, attrs=attrs)


def _transposed_product(first: Node, second: Node) -> Node | None:
    """A product can be written in any order that leaves one operand's axis last."""
    if first.primitive is not dot_p or second.primitive is not transpose_p:
        return None
    left, right, out = first.attrs["labels"]
    out = tuple(out[axis] for axis in second.attrs["axes"])
    if out[-1] in left and out[-1] in right:
        return None
    return replace(first, attrs={"labels": (left, right, out)}, outputs=second.outputs)


def _added_pad(first: Node, second: Node, position: int, shapes: SymbolicShapes) -> Node | None:
    """The cotangent of a slice is added where it belongs, and its zeros are never made."""
    if first.primitive is not pad_p or second.primitive is not add:
        return None
    total = second.inputs[1 - position]
    if shapes[total] != shapes[first.outputs[0]]:
        return None
    inputs = [total, *first.inputs]
    return replace(first, primitive=add_window_p, inputs=inputs, outputs=second.outputs)
