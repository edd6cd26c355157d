"""What a checkpoint holds, whichever its format."""

from __future__ import annotations

from dataclasses import dataclass, field

from tigon.core.dtypes import Array

Path = tuple[str, ...]
"""The attributes, keys and positions that lead from one object to another."""


@dataclass
class Saved:
    """Objects by number. The first is the root."""

    edges: list[dict[str, int]]
    values: dict[int, Array]
    is_version_1: bool = False
    unreadable: set[int] = field(default_factory=set)
    """The objects whose state has a dtype that Tigon lacks."""

    def follow(self, node: int, path: Path) -> int | None:
        for name in path:
            if name not in self.edges[node]:
                return None
            node = self.edges[node][name]
        return node

    def parents(self) -> dict[int, tuple[int, str]]:
        """The last step of a shortest path to each object but the root."""
        found: dict[int, tuple[int, str]] = {}
        order = [0]
        for node in order:
            for name, child in self.edges[node].items():
                if child and child not in found:
                    found[child] = node, name
                    order.append(child)
        return found


def path_to(node: int, parents: dict[int, tuple[int, str]]) -> Path:
    names = []
    while node:
        node, name = parents[node]
        names.append(name)
    return tuple(reversed(names))
