"""Puts members that will behave alike into one gang.

A gang is as slow as its slowest member. If one number steers all of a member's branches and loops,
members with close numbers take similar paths, so a rough sort by it keeps the lanes busy.
"""

from __future__ import annotations

from tigon.backends.native.lower.kernels.bucket_sort import MAX_SORTED
from tigon.graph.ir import Node
from tigon.transforms.batching.divergence import MemberProfile
from tigon.transforms.dependence import influence

_MIN_NODES = 40  # A loop with less in it may be over sooner than the sort.


def steering_input(batch: Node, profile: MemberProfile, width: int) -> int | None:
    """The position of the mapped scalar that is worth sorting the members by."""
    (body,), mapped = batch.functions, batch.attrs["mapped"]
    if width == 1 or not profile.diverges or not (profile.recurs or profile.nodes >= _MIN_NODES):
        return None

    def steers(position: int) -> bool:
        varies = [n == position for n in range(len(mapped))]
        return MemberProfile(influence).visit(body, varies).diverges

    def can_sort(position: int) -> bool:
        dtype, (size, *shape) = batch.inputs[position].type[:2]
        is_worth_it = size is None or 2 * width <= size <= MAX_SORTED
        return is_worth_it and not shape and dtype.kind in "bif"

    positions = [position for position, flag in enumerate(mapped) if flag]
    if not any(map(can_sort, positions)):
        return None
    if profile.gains_by_reconverging:
        # With arrays that steer too, the number is only a hint. Beside products, a sort is free.
        positions = [n for n in positions if not body.param_types[n].shape]
    steering = filter(steers, sorted(positions, key=can_sort))  # Each test walks the whole body.
    first = next(steering, None)
    return first if first is not None and can_sort(first) and next(steering, None) is None else None
