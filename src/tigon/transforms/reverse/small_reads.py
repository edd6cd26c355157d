"""Reads of a small part of an array, whose cotangents go straight to the array's running total.

A chain of slices would pad its cotangent to the size of the array, on every trip of a loop:

    dx = dx + pad(pad(g, axis=1), axis=0)        =>      dx = dx.at[i + iota(1), j + iota(n)].add(g)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.graph.ir import Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.iota import iota
from tigon.ops.base.linear import join_sizes
from tigon.ops.base.shaping import expand_dims, reshape, reshape_p, slice_p
from tigon.transforms.reverse.residuals import SMALL_PART_RATIO
from tigon.transforms.reverse.running_totals import is_large


class SmallRead(NamedTuple):
    array: Value
    frame: Value
    """The array as the read sees it, which may be after a reshape."""
    nodes: Sequence[Node]
    """One gather, or slices along different axes."""

    def added_to(self, total: Tensor, term: Tensor, forward: Callable[[Value], Tensor]) -> Tensor:
        """`forward` gives a value of the forward pass."""
        is_reshaped = self.frame is not self.array
        total = reshape(total, self.frame.type.static_shape) if is_reshaped else total
        selectors, where_to = self._selection(term, forward)
        total = apply_one(scatter_p, total, term, *selectors, **where_to, add=True)
        return reshape(total, self.array.type.static_shape) if is_reshaped else total

    def _selection(self, term: Tensor, forward: Callable[[Value], Tensor]) -> tuple[Any, Any]:
        if self.nodes[0].primitive is gather_p:
            return map(forward, self.nodes[0].inputs[1:]), self.nodes[0].attrs
        slices, rank = {node.attrs["axis"]: node for node in self.nodes}, term.ndim
        selectors = [asarray(True)]
        for axis, node in sorted(slices.items()):
            start = join_sizes(node.attrs["sizes"][:1], map(forward, node.inputs[1:2]))[0]
            if term.type.shape[axis] == 1:
                selectors.append(asarray(start))
                continue
            positions = start + node.attrs["step"] * iota(term._shape[axis])
            selectors.append(expand_dims(positions, range(1, rank - axis)))
        return selectors, {
            "axes": tuple(None if a in slices else a for a in range(rank)),
            "rank": rank,
        }


def small_read(node: Node) -> SmallRead | None:
    """The read that ends with this node, if the node's own rule would cost a whole array."""
    nodes, frame = [node], node.inputs[0] if node.inputs else None
    if frame is None or node.primitive not in (slice_p, gather_p):
        return None
    while node.primitive is slice_p and (inner := frame.made_by(slice_p)) is not None:
        if any(inner.attrs["axis"] == each.attrs["axis"] for each in nodes):
            break
        nodes.append(inner)
        frame = inner.inputs[0]
    array, reshaping = frame, frame.made_by(reshape_p)
    if reshaping and None not in (frame.type.size, reshaping.inputs[0].type.size):
        array = reshaping.inputs[0]
    if not is_large(array.type):
        return None
    is_small = array is not frame if node.primitive is gather_p else any(map(_is_narrow, nodes))
    return SmallRead(array, frame, nodes) if is_small else None


def _is_narrow(node: Node) -> bool:
    """A run-time length is taken to be short, unless that of the axis is a run-time one too."""
    axis = node.attrs["axis"]
    length, whole = node.outputs[0].type.shape[axis], node.inputs[0].type.shape[axis]
    if length is None or whole is None:
        return (length is None) != (whole is None)
    return SMALL_PART_RATIO * length <= whole
