"""Whether a loop may write a window of an array while it reads that array.

x[i, 1:] += y          It reads each element only where it writes that one.
x[i] -= 2 * x[k]       Either the same holds, or the rows are apart.
x[1:] += x[:-1]        It would read what it has written, so the sum is stored first.
"""

from __future__ import annotations

from collections.abc import Mapping

from tigon.backends.native.lower.fusion.symbolic_shapes import SymbolicShapes, squeezed
from tigon.backends.native.lower.kernels.spans import Span, spans_of
from tigon.graph.ir import Node, Value
from tigon.ops.base.shaping import reshape_p, slice_p


def is_safe_to_read(
    value: Value, update: Node, views: Mapping[Value, Node], shapes: SymbolicShapes
) -> bool:
    """The value is an operand of the loop that ends in this `set_window`, perhaps through views."""
    array, new, *_ = update.inputs
    root, chain = value, []
    while root in views:
        chain.append(views[root])
        root = views[root].inputs[0]
    if root is not array:
        return True
    read: dict[int, Span | None] = {}
    while chain and chain[-1].primitive is slice_p and chain[-1].attrs["axis"] not in read:
        axis = chain[-1].attrs["axis"]
        read[axis] = spans_of(chain.pop())[axis]
    pairs = [(read.get(axis), span) for axis, span in enumerate(spans_of(update))]
    if any(a and b and max((a.low - b.high).low, (b.low - a.high).low) > 0 for a, b in pairs):
        return True
    keeps_layout = all(
        view.primitive is reshape_p
        and squeezed(shapes[view.inputs[0]]) == squeezed(shapes[view.outputs[0]])
        for view in chain
    )
    # A dropped axis of size one would otherwise let the operand broadcast along another.
    return (
        keeps_layout
        and shapes[value] == shapes[new]
        and all(
            (axis not in read) if b is None else a is not None and _line_up(a, b)
            for axis, (a, b) in enumerate(pairs)
        )
    )


def _line_up(a: Span, b: Span) -> bool:
    """Whether two spans are the same, or are single positions."""
    return (a.low == a.high and b.low == b.high) or a[:3] == b[:3]
