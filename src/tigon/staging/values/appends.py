"""`append` on an outer list or deque that the function does not otherwise read, such as a log.

Outside tensor control the items are committed like any assignment. Under it, compiled code appends
them as it goes, and then has to do so for all of them, to keep their order.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from tigon.core.errors import user_location
from tigon.staging.arrays.inputs import is_callers
from tigon.staging.trace.heap import OuterStore
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.places import Place
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region, Retrace, current_region
from tigon.staging.values.output import call_later, with_choices_opened

_MAX_DEPTH = 6


class _Appended(Place):
    """The items that are to be added to a list."""

    name = "append"
    change = "calls `append` on a list"

    def __init__(self, items: list[Any]) -> None:
        self.owner, self._new = items, ()

    @property
    def key(self) -> Hashable:
        return id(self.owner), _Appended

    def get(self) -> Any:
        return self._new

    def set(self, value: Any) -> None:
        self._new = value

    def setter(self) -> Callable[[Any, Any], None]:
        return lambda items, new: items.extend(new)


def append(items: list[Any], item: Any) -> None:
    region = current_region()
    place: Place = _Appended(items)
    store = region.heap.stores.get(place.key)
    if region.parent is None and not region.trace.strategy.appends_in_order:
        if store is None:
            store = OuterStore(place, None, place.saved(), location=user_location())
            region.heap.stores[place.key] = store
        region.assign(store.place, (*store.place.get(), item))
    elif store is None:
        _append_at_run_time(items, item, region)
    else:
        raise Retrace(region.trace.strategy._replace(appends_in_order=True))


def _is_new_each_time(container: Any, region: Region) -> bool:
    """Whether the trace has made it, with no loop between there and here."""
    site, around = region.heap.site(container), [*region.ancestry()]
    between = around[: around.index(site)] if site in around else ()
    return site is not None and all(each.kind == "branch" for each in between)


def _append_at_run_time(items: list[Any], item: Any, region: Region) -> None:
    """Compiled code appends a copy of each container in the item, as that is now."""
    item = with_choices_opened(item)
    for part in reachable(item, _MAX_DEPTH, lambda x: (model_of(x).split(x) or ((), ()))[1]):
        model = model_of(part)
        model.will_be_copied(part)
        is_container = model.is_mutable and model.split(part) is not None
        if is_callers(part) or (is_container and not _is_new_each_time(part, region)):
            problem = "something from outside a staged branch or loop is appended in it"
            raise run_eagerly(problem, "append a copy of it")
        if is_container:
            region.heap[part].has_escaped = True
        elif model.is_mutable and region.heap.site(part) is not None:
            # Every call would append that same object.
            problem = f"a new {type(part).__name__} is appended under a tensor condition"
            raise run_eagerly(problem, "use a tuple, a dict or a dataclass")
    region.trace.appends = True
    call_later(items.append, [item], {})
