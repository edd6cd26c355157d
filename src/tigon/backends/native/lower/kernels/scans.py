"""Running totals along an axis."""

from __future__ import annotations

from collections.abc import Callable

from tigon.backends.native.emit.arrays import NativeArray, plus
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import Tile, last_non_unit_axis, loop_lanes, whole
from tigon.backends.native.lower.kernels.lanewise import add, multiply
from tigon.backends.native.toolchain.ir_builder import Type, Val
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.math.cumulative import cumprod_p, cumsum_p, recurrence_p


def _scan(step: Callable[..., Val]) -> Callable[..., NativeArray]:
    """The first total is the last input's first element. `step` gives each later one."""

    def lower(frame: Frame, node: Node, *inputs: NativeArray) -> NativeArray:
        type, axis, dims = node.outputs[0].type, node.attrs["axis"], inputs[-1].dims
        for own, size in zip(inputs[0].dims, dims, strict=True):
            frame.same_size(own, size, "the operands of a scan have sizes {} and {}")
        result, others = frame.workspace(type, dims), [a for a in range(len(dims)) if a != axis]
        vector_axis = last_non_unit_axis(dims, range(axis + 1, len(dims)))
        start = Tile.point(frame, len(dims))
        with start.loops(
            dims, others, vector_axis, loop_lanes(frame.target, [type.dtype])
        ) as outer:
            total = frame.code.local(frame.code.constant(0, Type(type.dtype, outer.lanes)))
            with outer.loops(dims, [axis], None, 1) as tile:
                values = [tile.read(whole(x)).splat(tile.lanes) for x in inputs]
                is_first = frame.code.word(tile.origin[axis]).eq(0)
                total.set(is_first.select(values[-1], step(total.get(), *values)))
                tile.write(whole(result), total.get())
            frame.spend_fuel(plus(dims[axis], 1))
        return frame.coerce(result, type)

    return lower


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {
    cumsum_p: _scan(add),
    cumprod_p: _scan(multiply),
    recurrence_p: _scan(lambda total, factor, term: add(multiply(factor, total), term)),
}
