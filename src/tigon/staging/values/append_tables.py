"""`history[key].append(x)`, on a table of lists from outside that is not otherwise read.

A guard on all that the table holds would fail after every call. So only the way to the list is
guarded, as it is for `self.log.append(x)`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.models import reachable
from tigon.staging.trace.places import Entry
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.values.attributes import OnTheWay, read_outer
from tigon.staging.values.calling import resolve
from tigon.staging.values.mutation import will_write
from tigon.staging.values.operations import get_attribute, get_item

_MAX_KEY_DEPTH = 3


def item_to_append(table: Any, key: Any) -> Any:
    """`table[key]`."""
    factory = table.default_factory if type(table) is defaultdict else None
    item = _unguarded_item(table, key, factory and (lambda: resolve(factory)()))
    return get_item(table, key) if item is MISSING else item


def default_to_append(table: Any, key: Any, default: Any) -> Any:
    """`table.setdefault(key, default)`."""
    item = _unguarded_item(table, key, (lambda: default) if isinstance(table, dict) else None)
    return resolve(get_attribute(table, "setdefault"))(key, default) if item is MISSING else item


def _unguarded_item(table: Any, key: Any, make: Callable[[], Any] | None) -> Any:
    """MISSING leaves it to the table's model, and the table is then guarded like any other.

    `make` gives the item for a key that is absent.
    """
    if (region := active_region()) is None or region.heap.source(table) is not None:
        return MISSING
    if (way := region.heap.state(table, OnTheWay)) is None:
        return MISSING
    if all(type(part) is tuple for part in reachable(key, _MAX_KEY_DEPTH)):
        name, get = f"{way.name}[{key!r}]", lambda _: _peek(table, key)
        if region.heap.is_stored(table, key):
            return table[key]
        if (item := _peek(table, key)) is not MISSING:
            return read_outer((id(table), key), name, get, item, to_append=True)
        if make is not None:
            region.trace.sources.guard((id(table), key), name, get, MISSING)
            return _new_item(Entry(table, key, name), make)
    region.trace.sources.source_of(table, way.name)
    return MISSING


def _new_item(place: Entry, make: Callable[[], Any]) -> Any:
    if current_region().parent is not None:
        problem = f"`{place.name}` is made under a tensor condition"
        raise run_eagerly(problem, "give the dict all of its keys beforehand")
    will_write(place, "an item of a dict is assigned", place.get, by_source=False)
    place.set(make())
    return place.get()


def _peek(table: Any, key: Any) -> Any:
    if isinstance(table, dict):
        return table.get(key, MISSING)
    return table[key] if type(key) is int and -len(table) <= key < len(table) else MISSING
