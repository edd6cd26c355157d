"""What a library's objects hold at one moment, private attributes included."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

from tigon.staging.libraries.call_templates import owner_of
from tigon.staging.trace.models import model_of, reachable, same_constant, snapshot
from tigon.staging.trace.prelude import PreludeCall
from tigon.staging.values.library_objects import LibraryObjectModel

_MAX_DEPTH = 6
_CONTAINERS = (dict, list, set, deque)


def _own_table(value: Any) -> dict[str, Any] | None:
    table = getattr(value, "__dict__", None)
    return (
        table if isinstance(model_of(value), LibraryObjectModel) and type(table) is dict else None
    )


def parts_with_fields(value: Any) -> Sequence[Any]:
    """For `reachable`, to look into a library's objects too."""
    table = _own_table(value)
    return model_of(value).parts(value) if table is None else [table]


class ObjectStates:
    """A copy of each container and each table of attributes that a call is given."""

    def __init__(self, call: PreludeCall) -> None:
        found = reachable(tuple(call), _MAX_DEPTH, parts_with_fields)
        self._copies = [(x, snapshot(x)) for x in found if isinstance(x, _CONTAINERS)]
        owner = owner_of(call.function)
        self._table = _own_table(call.function if owner is None else owner) or {}
        self._public = self._public_now()

    def _public_now(self) -> dict[str, Any]:
        return {name: value for name, value in self._table.items() if not name.startswith("_")}

    def has_new_public_attributes(self) -> bool:
        """Whether the call's own object has had one assigned, as `fit` does."""
        now, before = self._public_now(), self._public
        return not all(name in before and same_constant(now[name], before[name]) for name in now)

    def changed(self) -> list[tuple[Any, Any]]:
        """Each container that differs by now, with its copy."""
        return [(x, copy) for x, copy in self._copies if not model_of(x).same_contents(x, copy)]

    def restore(self) -> None:
        for container, copy in self.changed():
            model_of(container).overwrite(container, copy)
