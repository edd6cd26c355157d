"""Sets. One is guarded with its members, and may be changed only where it was made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tigon.staging.values.containers import ContainerModel
from tigon.staging.values.inspection import inspected

_COMBINING = ("difference", "intersection", "symmetric_difference")


class SetModel(ContainerModel):
    types = dynamic_types = (set,)
    mutators = frozenset(
        {"add", "clear", "discard", "pop", "remove", "update", "__ior__"}
        | {f"{name}_update" for name in _COMBINING}
    )
    takes_iterables = frozenset(
        {"update", "union", "isdisjoint", "issubset", "issuperset", *_COMBINING}
        | {f"{name}_update" for name in _COMBINING}
    )

    def fill(self, value: Any, parts: Sequence[Any]) -> None:
        set.clear(value)
        set.update(value, parts)

    def same_contents(self, a: Any, b: Any) -> bool:
        return set(map(id, a)) == set(map(id, b))

    def contains(self, value: Any, item: Any) -> Any:
        return inspected(item) in value
