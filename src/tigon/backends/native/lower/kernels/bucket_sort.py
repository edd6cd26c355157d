"""A rough sort, in linear time, by which `member_order` arranges a batch."""

from __future__ import annotations

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import NativeArray
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.toolchain.ir_builder import F64, I64, WORD, Type, Val
from tigon.core.primitive import Primitive
from tigon.core.types import TensorType
from tigon.graph.ir import Node

_BUCKETS = 1024
MAX_SORTED = 1 << 17  # More would leave the cache, and the sort has one thread.

# The positions of a vector's elements, roughly in order of size.
rough_order_p = Primitive("rough_order", infer=lambda keys: TensorType(I64, keys.shape))


def lower_rough_order(frame: Frame, node: Node, keys: NativeArray) -> NativeArray:
    """A counting sort into buckets of equal span. Too long a vector all goes to the first."""
    code, (size,), data = frame.code, keys.dims, frame.address(keys)
    order, starts = frame.workspace(node.outputs[0].type, [size]), code.scratch(8 * (_BUCKETS + 1))

    def key(index: Val) -> Val:
        return load(data, Type(keys.dtype), index).to(F64)

    least, most = (code.local(code.constant(bound, Type(F64))) for bound in (1e300, -1e300))
    with code.for_range(0, size) as index:
        least.set(least.get().intrinsic("minnum", key(index)))
        most.set(most.get().intrinsic("maxnum", key(index)))
    low = least.get()
    scale = (code.word(size) <= MAX_SORTED).select(_BUCKETS / (most.get() - low), 0)

    def bucket(index: Val) -> Val:
        place = ((key(index) - low) * scale).intrinsic("maxnum", 0)  # This drops a NaN too.
        return place.intrinsic("minnum", _BUCKETS - 1).to(I64)

    def advance(number: Val, amount: int | Val) -> Val:
        before = load(starts, WORD, number)
        store(starts, before + amount, number)
        return before

    frame.clear(starts, _BUCKETS + 1, I64)
    with code.for_range(0, size) as index:
        advance(bucket(index) + 1, 1)
    with code.for_range(0, _BUCKETS) as number:
        advance(number + 1, load(starts, WORD, number))
    with code.for_range(0, size) as index:
        store(order.data, index, advance(bucket(index), 1))
    return frame.coerce(order, node.outputs[0].type)
