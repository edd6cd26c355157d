"""Finds the loops whose first trips need not have been traced in Python.

Only a trip shows how large a loop is, so the first ones stand in front of the staged loop for the
rest. That doubles the code at each level of a nest. If they leave every type as it was, the next
trace stages the loop from its start.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from tigon.core import tree
from tigon.graph.ir import with_inner_nodes
from tigon.staging.arrays.staged_array import is_numpy
from tigon.staging.control.branches import LocalNames, is_zero
from tigon.staging.pools.pool import address_of
from tigon.staging.trace.patterns import slot_for
from tigon.staging.trace.places import Name
from tigon.staging.trace.regions import Region, Retrace, Trace

_MIN_SAVED_SHARE = 1 / 8  # Of the function's nodes. Saving fewer would not pay for another trace.


class SteadyTrips(NamedTuple):
    """First trips that have kept the dtype and shape of all that their loop carries."""

    loop: Hashable
    trip_size: int
    trips: int
    makes_tensors: bool
    """Whether they have put a tensor in place of one of NumPy's arrays, or the reverse."""


class FirstTrips:
    """Made as a loop starts. Its `length` is None if it is not known."""

    def __init__(
        self, region: Region, body: Callable[..., Any], length: int | None, scope: LocalNames
    ) -> None:
        self._region, self._loop = region, (getattr(body, "__code__", body), length)
        self._mark = region.heap.mark()
        self._names = [(name, name.get()) for name in scope.live]

    def known_size(self) -> int | None:
        """That of a trip, if an earlier trace has found that the loop can do without them."""
        return (self._region.trace.strategy.whole_loops or {}).get(self._loop)

    def steady(self, trip_size: int, trips: int) -> SteadyTrips | None:
        """Ask before the rest is staged."""
        pairs = list(_changed_leaves(self._carried()))
        if not all(_is_alike(a, b) for a, b in pairs):
            return None
        makes_tensors = any(is_numpy(a) != is_numpy(b) and not is_zero(a) for a, b in pairs)
        return SteadyTrips(self._loop, trip_size, trips, makes_tensors)

    def note_needless(self, trips: SteadyTrips | None) -> None:
        """The rest has been staged."""
        if trips is not None:
            self._region.heap.attach(self, trips)

    def _carried(self) -> Iterator[tuple[Any, Any]]:
        """What each place that the trips may have written held before them, and holds now."""
        heap = self._region.heap
        oldest = {
            place.key: (place, value)
            for place, value in reversed(heap.journal[self._mark.writes :])
            if not isinstance(place, Name) and heap[place.owner].time < self._mark.time
        }
        return ((value, place.get()) for place, value in (*self._names, *oldest.values()))


def _changed_leaves(pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """The parts that are not the same object. Objects may link in long chains, and in rings."""
    pending, seen = list(pairs), set()
    while pending:
        before, after = pair = pending.pop()
        if before is after or (id(before), id(after)) in seen:
            continue
        seen.add((id(before), id(after)))
        old, new = (None if address_of(side) else tree.split(side) for side in pair)
        is_one_kind = type(before) is type(after)
        if old and new and is_one_kind and old[0] == new[0] and len(old[1]) == len(new[1]):
            pending.extend(zip(old[1], new[1], strict=True))
        else:
            yield pair


def _is_alike(before: Any, after: Any) -> bool:
    old, new = slot_for(before), slot_for(after)
    if old is None or new is None or old.type != new.type:
        return False
    return old.weak == new.weak or is_zero(before)  # A sum may start from either kind of zero.


def drop_first_trips(trace: Trace) -> None:
    """Once the function has returned: trace it again, if that would make it much smaller."""
    if trace.strategy.whole_loops is not None:
        return
    noted = [each for _, each in trace.heap.all_with(SteadyTrips)]
    unsafe = {each.loop for each in noted if each.makes_tensors and trace.shows_types}
    noted = [each for each in noted if each.loop not in unsafe]
    saved = sum(each.trip_size * each.trips for each in noted)
    if saved and saved > _MIN_SAVED_SHARE * len(with_inner_nodes(trace.root.nodes)):
        sizes = {each.loop: each.trip_size for each in noted}
        raise Retrace(trace.strategy._replace(whole_loops=sizes))
