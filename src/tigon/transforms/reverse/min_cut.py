"""The cheapest set of vertices that separates the sources of a directed graph from its sinks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import TypeAlias, TypeVar

V = TypeVar("V", bound=Hashable)

# Each vertex is split into an entry and an exit, joined by an edge that has its cost as capacity.
_ENTRY, _EXIT = 0, 1
_End: TypeAlias = tuple[Hashable, int]
_Capacities: TypeAlias = dict[_End, dict[_End, float]]


def min_vertex_cut(
    costs: Mapping[V, float],
    edges: Iterable[tuple[V, V]],
    sources: Iterable[V],
    sinks: Container[V],
) -> set[V]:
    """Of cuts that cost the same, it gives that nearest the sources, whose costs must be finite."""
    spare: _Capacities = defaultdict(lambda: defaultdict(int))
    for vertex, cost in costs.items():
        spare[vertex, _ENTRY][vertex, _EXIT] = cost
    for tail, head in edges:
        spare[tail, _EXIT][head, _ENTRY] = math.inf
    goals = {(vertex, _EXIT) for vertex in costs if vertex in sinks}
    source_side: set[_End] = set()
    for source in sources:
        while (source, _ENTRY) not in source_side:
            _augment(spare, (source, _ENTRY), goals, source_side)
    return {v for v in costs if (v, _ENTRY) in source_side and (v, _EXIT) not in source_side}


def _augment(
    spare: _Capacities, start: _End, goals: Container[_End], source_side: set[_End]
) -> None:
    """Send flow along a shortest path to a goal. If there is none, all that was reached is on the
    sources' side for good."""
    parents, queue = {start: start}, [start]
    for end in queue:
        if end in goals:
            path = []
            while end != start:
                path.append((parents[end], end))
                end = parents[end]
            flow = min(spare[a][b] for a, b in path)
            for a, b in path:
                spare[a][b] -= flow
                spare[b][a] += flow
            return
        for following, capacity in spare[end].items():
            if capacity and following not in parents and following not in source_side:
                parents[following] = end
                queue.append(following)
    source_side.update(queue)
