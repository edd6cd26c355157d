"""What a library call may change, as it is at one moment: private attributes too."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

from tigon.staging.libraries.call_templates import owner_of
from tigon.staging.trace.models import model_of, reachable, same_constant, snapshot
from tigon.staging.trace.places import Place
from tigon.staging.trace.prelude import PreludeCall
from tigon.staging.trace.reach import Reach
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
    """A copy of the containers and attributes in a call, and of those that its callbacks name."""

    def __init__(self, call: PreludeCall) -> None:
        users = Reach(call)
        found = reachable((*call, *users.values.values()), _MAX_DEPTH, parts_with_fields)
        self._copies = [(x, snapshot(x)) for x in found if isinstance(x, _CONTAINERS)]
        self._places = [(place, place.get()) for place in users.places.values()]
        owner = owner_of(call.function)
        self._table = _own_table(call.function if owner is None else owner) or {}
        self._public = self._public_now()

    def _public_now(self) -> dict[str, Any]:
        return {name: value for name, value in self._table.items() if not name.startswith("_")}

    def has_new_public_attributes(self) -> bool:
        """Whether the call's own object has had one assigned, as `fit` does."""
        now, before = self._public_now(), self._public
        return not all(name in before and same_constant(now[name], before[name]) for name in now)

    def has_changed(self) -> bool:
        return bool(self._changed_containers() or self._changed_places())

    def _changed_containers(self) -> list[tuple[Any, Any]]:
        return [(x, copy) for x, copy in self._copies if not model_of(x).same_contents(x, copy)]

    def _changed_places(self) -> list[tuple[Place, Any]]:
        return [(place, old) for place, old in self._places if not same_constant(place.get(), old)]

    def restore(self) -> bool:
        """Put it all back, and say whether anything had changed."""
        containers, places = self._changed_containers(), self._changed_places()
        for container, copy in containers:
            model_of(container).overwrite(container, copy)
        for place, value in places:
            place.set(value)
        return bool(containers or places)
