"""Binary search. Every lane takes the same number of steps, so there is no branch to mispredict."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.backends.native.emit.arrays import NativeArray, plus, strides_of, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import Tile, View, pointwise, whole
from tigon.backends.native.toolchain.ir_builder import I64, Type, Val
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.array.sorting import searchsorted_p


def sorts_before(a: Val, b: Val) -> Val:
    """NaN comes last."""
    return (a < b) | (b.ne(b) & a.eq(a)) if a.dtype.kind == "f" else a < b


def _search(frame: Frame, node: Node, table: NativeArray, values: NativeArray) -> Any:
    """The table's axes after its first are those of enclosing batches, and end `values` too."""
    if table.dtype.kind == "c":
        return NotImplemented
    code, (length, *members), (step, *strides) = frame.code, table.dims, strides_of(table.dims)
    shared = len(values.dims) - len(members)
    for own, size in zip(members, values.dims[shared:], strict=True):
        frame.same_size(own, size, "searchsorted: sizes {} and {} differ")

    def place(tile: Tile) -> Val:
        value = tile.read(whole(values))
        low = code.local(code.constant(0, Type(I64, tile.lanes)))
        candidates = code.local(code.word(plus(length, 1)))
        with code.loop() as continue_if:
            continue_if(candidates.get() > 1)
            half = candidates.get() >> 1
            middle = low.get() + half
            entry = tile.read(View(table, [*[0] * shared, *strides], times(middle - 1, step)))
            is_left = node.attrs["side"] == "left"
            is_past = sorts_before(entry, value) if is_left else ~sorts_before(value, entry)
            low.set(is_past.select(middle, low.get()))
            candidates.set(candidates.get() - half)
        return low.get()

    return pointwise(frame, node.outputs[0].type, values.dims, place)


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {searchsorted_p: _search}
