"""A scatter to evenly spaced positions, as `x[1:-1, j] = v` makes, is a write to a strided view."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tigon.backends.native.emit.arrays import Memory, NativeArray, Size, scalar
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import Tile, View, whole
from tigon.backends.native.lower.kernels.loans import writable
from tigon.backends.native.lower.kernels.private import PrivatePrimitive
from tigon.backends.native.lower.kernels.selection import Selection
from tigon.backends.native.lower.kernels.views import ShapedView, unchecked_window
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.transforms.ranges.loops import UPDATES

set_window_p = PrivatePrimitive("set_window", infer=lambda x, *operands, steps: (x,))
"""`(x, value, *starts)`, with a start for each axis of `x`. The window is known to be inside it.

For each axis, `steps` has the distance between positions, or 0 if there is only one. Those with
several are, in order, the axes of the value.
"""
UPDATES.add(set_window_p)


def open_window(
    frame: Frame, node: Node, x: NativeArray, dims: Sequence[Size], starts: Sequence[NativeArray]
) -> tuple[Memory, View]:
    """Make the array writable. Gives it, and its window as seen from a value with these sizes."""
    assert isinstance(x, Memory)

    def window(array: Memory) -> View:
        part, sizes, steps = ShapedView(array.dims, whole(array)), iter(dims), node.attrs["steps"]
        for axis, (start, step) in enumerate(zip(starts, steps, strict=True)):
            first = scalar(start)
            position = first if first.literal_integer is None else first.literal_integer
            part = unchecked_window(part, axis, position, next(sizes) if step else 1, step)
        strides = [stride for stride, step in zip(part.view.strides, steps, strict=True) if step]
        return part.view._replace(strides=strides)

    memory = writable(
        frame, x, node.outputs[0].type, lambda: (dims, Selection(window(x), (), None, None))
    )
    return memory, window(memory)


def _set_window(
    frame: Frame, node: Node, x: NativeArray, value: NativeArray, *starts: NativeArray
) -> NativeArray:
    """Of a value in registers. Fusion takes any other."""
    memory, view = open_window(frame, node, x, value.dims, starts)
    tile = Tile.covering(frame, [dim or 0 for dim in node.inputs[1].type.shape])
    tile.write(view, tile.read(whole(value)))
    return memory


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {set_window_p: _set_window}
