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

    steering = [position for position, flag in enumerate(mapped) if flag and steers(position)]
    if len(steering) != 1:
        return None
    dtype, (size, *shape) = batch.inputs[steering[0]].type[:2]
    is_worth_it = size is None or 2 * width <= size <= MAX_SORTED
    return steering[0] if is_worth_it and not shape and dtype.kind in "bif" else None
