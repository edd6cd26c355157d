"""What a group knows of each value while its code is emitted: its sizes, and where it lies."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.arrays import Memory, NativeArray, Size
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import whole
from tigon.backends.native.lower.fusion.groups import FUSED_VIEWS, Group
from tigon.backends.native.lower.kernels.views import ShapedView
from tigon.graph.ir import Value


class Operands:
    """By the group's own values. Views are worked out when they are first asked for."""

    def __init__(
        self, frame: Frame, group: Group, inputs: Sequence[NativeArray], dying: Sequence[bool]
    ) -> None:
        self._frame, self._views = frame, group.views
        self.arrays = dict(zip(group.params, inputs, strict=True))
        self._known_views = {
            value: ShapedView(x.dims, whole(x)) for value, x in self.arrays.items()
        }
        self.reusable = {
            value: array
            for value, array, flag in zip(group.params, inputs, dying, strict=True)
            if flag and isinstance(array, Memory) and not array.block.is_null
        }
        """The arrays that a result may take over."""

    def view_of(self, value: Value) -> ShapedView:
        """Work out a view, with the checks that its nodes would have made."""
        if value not in self._known_views:
            node, frame = self._views[value], self._frame
            source, sizes = self.view_of(node.inputs[0]), [self.arrays[x] for x in node.inputs[1:]]
            location, frame.location = frame.location, node.location
            self._known_views[value] = FUSED_VIEWS[node.primitive](frame, node, source, *sizes)
            frame.location = location
        return self._known_views[value]

    def dims(self, value: Value) -> Sequence[Size]:
        pairs = zip(value.type.shape, self.view_of(value).dims, strict=True)
        return [dim if static is None else static for static, dim in pairs]

    def root(self, value: Value) -> Value:
        """What a value is a view of, or else itself."""
        while value in self._views:
            value = self._views[value].inputs[0]
        return value

    def declare(self, value: Value, dims: Sequence[Size], reusable: Memory | None = None) -> None:
        """Give the sizes of a member's result, and its array if nothing else will need that."""
        nowhere = self._frame.borrowed(dims, value.type.dtype, self._frame.code.null)
        self._known_views[value] = ShapedView(dims, whole(nowhere))
        if reusable is not None:
            self.reusable[value] = reusable
