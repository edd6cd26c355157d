"""The positions that a node takes along each axis of its array, where loop planning knows them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tigon.graph.ir import Node
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.transforms.ranges.affine import Affine


class Span(NamedTuple):
    """Positions that are not negative, and so do not count from the end."""

    low: Affine
    high: Affine
    step: int
    is_inside: bool
    """Whether they are known to be within the axis."""

    def __repr__(self) -> str:
        return "inside" if self.is_inside else "checked"


def spans_of(node: Node) -> Sequence[Span | None]:
    spans: Sequence[Span | None] | None = node.notes.get("spans")
    return spans or [None] * len(node.inputs[0].type.shape)


def is_inside(span: Span | None) -> bool:
    return span is not None and span.is_inside


def is_checked(node: Node) -> bool:
    """Whether the code for a node will test a value, and raise."""
    if node.primitive not in (gather_p, scatter_p) or not node.may_raise:
        return node.may_raise
    pairs = zip(node.attrs["axes"], spans_of(node), strict=True)
    return not all(axis is not None or is_inside(span) for axis, span in pairs)
