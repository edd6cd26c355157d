"""Overlapping windows, as in a convolution, pooling or a stencil, and their cotangents.

Programs spell them as a stack of shifted slices, and a sum of shifted pads. The first is a view.
The second is added up tap by tap, so a product that gives the windows never has to be stored.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.fusion.groups import overlap_add_p, windows_p
from tigon.backends.native.lower.fusion.symbolic_shapes import SymbolicShapes
from tigon.graph.ir import Node, Value
from tigon.ops.base.shaping import concat_p, pad_p, reshape_p, slice_p
from tigon.ops.math.arithmetic import add


class Overlap(NamedTuple):
    """Along `axis` of an array of that `length`, tap `i` covers every `step`th element from
    `start + i * gap`. The windows have one more axis, at `position`, which lists the taps."""

    axis: int
    position: int
    start: int
    gap: int
    step: int
    length: int


def find_windows(
    nodes: Sequence[Node], results: Sequence[Value], shapes: SymbolicShapes
) -> list[Node]:
    """Rewrite both patterns, last node first, and drop the nodes that they leave unused."""
    kept, needed = [], set(results)
    for node in reversed(nodes):
        if node.primitive in (add, pad_p, reshape_p, slice_p) and node.outputs[0] not in needed:
            continue
        if node.outputs and not in_registers(node.outputs[0].type):
            node = _stacked_slices(node, shapes) or _summed_pads(node, shapes) or node
        needed.update(node.inputs)
        kept.append(node)
    return kept[::-1]


def _stacked_slices(node: Node, shapes: SymbolicShapes) -> Node | None:
    """Recognise evenly shifted slices of one array:

    stack([x[0:8], x[1:9], x[2:10]])    ->    windows[taps=3, gap=1](x)
    """
    if node.primitive is not concat_p:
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
    gap = slices[1].attrs["sizes"][0] - start if len(slices) > 1 else 0
    for number, piece in enumerate(slices):
        expected = {**first.attrs, "sizes": (start + number * gap, count)}
        if piece.attrs != expected or list(piece.inputs) != list(first.inputs):
            return None
    attrs = {**first.attrs, "position": position, "taps": len(slices), "gap": gap}
    return replace(first, primitive=windows_p, attrs=attrs, outputs=node.outputs)


def _summed_pads(node: Node, shapes: SymbolicShapes) -> Node | None:
    """Recognise the cotangent of stacked slices, in which every tap is padded back and added:

    pad(w[0], at 0) + pad(w[1], at 1) + pad(w[2], at 2)    ->    overlap_add[gap=1](w)
    """
    if node.primitive is not add:
        return None
    taps: dict[int, tuple[Node, Node]] = {}
    terms = list(node.inputs)
    while terms:
        term = terms.pop()
        if (inner := term.made_by(add)) is not None:
            terms += inner.inputs
            continue
        pad = term.made_by(pad_p)
        flat = None if pad is None else pad.inputs[0].made_by(reshape_p)
        piece = None if flat is None else flat.inputs[0].made_by(slice_p)
        if pad is None or piece is None or len(pad.inputs) + len(piece.inputs) > 2:
            return None
        (number, count), position = piece.attrs["sizes"], piece.attrs["axis"]
        shape = shapes[piece.outputs[0]]
        is_tap = count == 1 and shapes[pad.inputs[0]] == shape[:position] + shape[position + 1 :]
        if not is_tap or number in taps:
            return None
        taps[number] = piece, pad
    if sorted(taps) != list(range(len(taps))):
        return None
    (first, padding), (_, second) = taps[0], taps[1]
    (start, length), position = padding.attrs["sizes"], first.attrs["axis"]
    gap, source = second.attrs["sizes"][0] - start, first.inputs[0]
    for number, (piece, pad) in taps.items():
        is_alike = piece.inputs[0] is source and piece.attrs["axis"] == position
        if not is_alike or pad.attrs != {**padding.attrs, "sizes": (start + number * gap, length)}:
            return None
    if (
        source.type.shape[position] != len(taps)
        or source.type.shape[_axis(padding, position)] is None
    ):
        return None
    overlap = Overlap(padding.attrs["axis"], position, start, gap, padding.attrs["step"], length)
    return replace(node, primitive=overlap_add_p, inputs=[source], attrs={"overlaps": (overlap,)})


def _axis(pad: Node, position: int) -> int:
    """Which axis of the windows a pad of one tap extends."""
    axis: int = pad.attrs["axis"]
    return axis + 1 if axis >= position else axis
