"""Puts members that will behave alike into one gang.

A gang is as slow as its slowest member. If one number steers all of a member's branches and loops,
members with close numbers take similar paths, so a rough sort by it keeps the lanes busy.
"""

from __future__ import annotations

from tigon.backends.native.access import load, store
from tigon.backends.native.arrays import Array
from tigon.backends.native.frame import Frame
from tigon.backends.native.llvm import F64, I64, WORD, Type, Val
from tigon.core.primitive import Primitive
from tigon.core.types import TensorType
from tigon.graph.ir import Node
from tigon.transforms.batching.divergence import Profile
from tigon.transforms.dependence import influence

_BUCKETS = 1024
_FEWEST_NODES = 40  # A loop with less in it may be over sooner than the sort.
_MOST_MEMBERS = 1 << 17  # More would leave the cache, and the sort has one thread.

# The positions of a vector's elements, roughly in order of size.
rough_order_p = Primitive("rough_order", infer=lambda keys: TensorType(I64, keys.shape))


def steering_input(batch: Node, profile: Profile, width: int) -> int | None:
    """The position of the mapped scalar that is worth sorting the members by."""
    (body,), mapped = batch.functions, batch.attrs["mapped"]
    if width == 1 or not profile.diverges or not (profile.recurs or profile.nodes >= _FEWEST_NODES):
        return None
    steering = [
        position
        for position, flag in enumerate(mapped)
        if flag
        and Profile(influence).visit(body, [n == position for n in range(len(mapped))]).diverges
    ]
    if len(steering) != 1:
        return None
    dtype, (size, *shape) = batch.inputs[steering[0]].type[:2]
    is_worth_it = size is None or 2 * width <= size <= _MOST_MEMBERS
    return steering[0] if is_worth_it and not shape and dtype.kind in "bif" else None


def lower_rough_order(frame: Frame, node: Node, keys: Array) -> Array:
    """A counting sort into buckets of equal span. Too long a vector all goes to the first."""
    code, (size,), data = frame.code, keys.dims, frame.address(keys)
    order, starts = frame.workspace(node.outputs[0].type, [size]), code.scratch(8 * (_BUCKETS + 1))

    def key(index: Val) -> Val:
        return load(data, Type(keys.dtype), index).to(F64)

    least, most = (code.slot(code.constant(bound, Type(F64))) for bound in (1e300, -1e300))
    with code.count(0, size) as index:
        least.set(least.get().intrinsic("minnum", key(index)))
        most.set(most.get().intrinsic("maxnum", key(index)))
    low = least.get()
    scale = (code.word(size) <= _MOST_MEMBERS).select(_BUCKETS / (most.get() - low), 0)

    def bucket(index: Val) -> Val:
        place = ((key(index) - low) * scale).intrinsic("maxnum", 0)  # This drops a NaN too.
        return place.intrinsic("minnum", _BUCKETS - 1).to(I64)

    def advance(slot: Val, amount: int | Val) -> Val:
        before = load(starts, WORD, slot)
        store(starts, before + amount, slot)
        return before

    frame.clear(starts, _BUCKETS + 1, I64)
    with code.count(0, size) as index:
        advance(bucket(index) + 1, 1)
    with code.count(0, _BUCKETS) as slot:
        advance(slot + 1, load(starts, WORD, slot))
    with code.count(0, size) as index:
        store(order.data, index, advance(bucket(index), 1))
    return frame.settle(order, node.outputs[0].type)
