"""What a library call may change, as it is at one moment: private attributes too."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from types import BuiltinMethodType, FunctionType
from typing import Any

from tigon.staging.libraries.call_templates import owner_of
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of, reachable, same_constant, snapshot
from tigon.staging.trace.places import Place
from tigon.staging.trace.prelude import PreludeCall
from tigon.staging.trace.purity import is_unknown, module_of
from tigon.staging.trace.reach import Reach
from tigon.staging.trace.regions import origin_of
from tigon.staging.values.library_objects import LibraryObjectModel
from tigon.staging.values.random_states import is_generator

_MAX_DEPTH = 6
_IMMUTABLE = ("datetime", "decimal", "zoneinfo")
_READERS = frozenset(
    """cache_info copy count digest get getvalue hexdigest index items keys locked tell tobytes
    tolist values""".split()  # noqa: SIM905
)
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


def may_change_out_of_sight(call: PreludeCall) -> bool:
    """Whether it is a method in C, such as a database's `execute`, of an object from outside.

    No copy holds the state of such an object. Other packages than the standard library use C to
    compute, and are given the benefit of the doubt.
    """
    owner = owner_of(call.function)
    package = type(owner).__module__.partition(".")[0].lstrip("_")
    if not isinstance(call.function, BuiltinMethodType) or package not in sys.stdlib_module_names:
        return False
    if origin_of(owner) is not Origin.OUTER or is_generator(owner) or package in _IMMUTABLE:
        return False
    return model_of(owner).is_opaque(owner) and call.function.__name__ not in _READERS


class _IntoLibrary(Reach):
    """Also what an unknown library's function names, if it is the one that is called."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self._called = getattr(roots[0], "__func__", roots[0])
        super().__init__(roots)

    def _steps(self, value: Any) -> Iterator[Any]:
        if value is self._called and type(value) is FunctionType and is_unknown(module_of(value)):
            return self._of_function(value)
        return super()._steps(value)


class ObjectStates:
    """A copy of the containers and attributes in some objects, and of what their code names."""

    def __init__(self, roots: Sequence[Any]) -> None:
        users = _IntoLibrary(roots)
        found = reachable((*roots, *users.values.values()), _MAX_DEPTH, parts_with_fields)
        self._copies = [(x, snapshot(x)) for x in found if isinstance(x, _CONTAINERS)]
        self._places = [(place, place.get()) for place in users.places.values()]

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


def public_attributes(call: PreludeCall) -> dict[str, Any]:
    """Those of the call's own object. A library keeps its caches in private ones."""
    owner = owner_of(call.function)
    table = _own_table(call.function if owner is None else owner) or {}
    return {name: value for name, value in table.items() if not name.startswith("_")}
