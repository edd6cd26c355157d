"""The nodes that fusion makes. All but `fused` exist only inside a group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tigon.backends.native.emit.arrays import NativeArray, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.lower.fusion.symbolic_shapes import SymbolicShapes
from tigon.backends.native.lower.kernels import views
from tigon.backends.native.lower.kernels.private import PrivatePrimitive, member_only
from tigon.backends.native.lower.kernels.views import ShapedView
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.graph.ir import Node, Value

fused_p = PrivatePrimitive("fused", infer=lambda *types, group: [y.type for y in group.results])
"""Runs its `group` attribute."""

add_window_p = member_only("add_window")
"""`(total, x, *sizes)` is `total + pad(x, *sizes)`, with the attributes of that `pad`."""


overlap_add_p = member_only("overlap_add")
"""Adds windows up by each of its `overlaps`. With `labels`, they are a `dot` of its inputs."""

windows_p = member_only("windows")
"""A stack, along the new axis `position`, of `taps` slices that each start `gap` after the last.
Its operands and other attributes are those of the first slice."""


def _windows(frame: Frame, node: Node, x: ShapedView, *operands: NativeArray) -> ShapedView:
    axis, position, taps, gap = (node.attrs[name] for name in ("axis", "position", "taps", "gap"))
    start, count = views.sizes_of(node, operands)
    _, (dims, view) = (
        views.window(frame, x, axis, start + shift, count, node.attrs["step"])
        for shift in (gap * (taps - 1), 0)
    )
    strides = [*view.strides[:position], times(x.view.strides[axis], gap), *view.strides[position:]]
    return ShapedView([*dims[:position], taps, *dims[position:]], view._replace(strides=strides))


FUSED_VIEWS = {**views.VIEWS, windows_p: _windows}


class Group(NamedTuple):
    """Nodes that run over one index space, which has no axis of size one.

    Its values are its own, as a function's are. The inputs and outputs of its `fused` node stand
    for `params` and `results`.
    """

    params: Sequence[Value]
    results: Sequence[Value]
    members: Sequence[Node]
    views: dict[Value, Node]
    """The nodes that are read through."""
    axes: dict[Value, Sequence[int]]
    """For each member's result, the axes of the space that its non-unit axes are."""
    reduced: Sequence[int]
    shapes: SymbolicShapes

    @property
    def update(self) -> Node | None:
        """Its last member, if that is a `set_window`. The group then takes over that array."""
        last = self.members[-1] if self.members else None
        return last if last is not None and last.primitive is set_window_p else None

    def __str__(self) -> str:
        return " ".join(node.primitive.name for node in self.members) or "copy"
