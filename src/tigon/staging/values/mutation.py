"""Which objects the trace has made, and the rules for changing an object while tracing.

A write to a *place* can be undone, and so is staged under any control flow. If the place is outer,
its last value becomes a result of the compiled function, which each call then stores. Any other
change cannot be undone, and is allowed only in the region that made the object.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tigon.core.errors import staging_error, user_location
from tigon.staging.arrays.computing import leaves, map_leaves
from tigon.staging.arrays.staged_array import is_staged
from tigon.staging.trace.guards import EVERYTHING, MISSING
from tigon.staging.trace.heap import Origin, OuterStore
from tigon.staging.trace.models import model_of, reachable, snapshot
from tigon.staging.trace.places import UNBOUND, Attribute, Place
from tigon.staging.trace.plan import Remedy, remedied_by, with_remedy
from tigon.staging.trace.refusals import run_eagerly, under_tensor_control, unrepeatable
from tigon.staging.trace.regions import Region, active_region, current_region
from tigon.staging.trace.user_code import class_attribute

_MAX_DEPTH = 8  # To which the parts of a value are followed.


def fresh(value: Any) -> Any:
    """Note an object that the converted code itself has just made, as with a display."""
    if (region := active_region()) is None or region.heap.site(value) is not None:
        return value
    region.allocate(value)
    return _as_planned(value, region)


def _as_planned(new: Any, region: Region) -> Any:
    is_dynamic = any(map(region.trace.strategy.plan.is_dynamic, region.heap[new].tags))
    return region.trace.front_end.make_dynamic(new) if is_dynamic else new


def or_dynamic(container: Any) -> AbstractContextManager[None]:
    """For a use that is refused if tensors have a say in it, unless the container is dynamic."""
    return remedied_by(Remedy(dynamic=model_of(container).tags(container)))


def or_flattened(container: Any) -> AbstractContextManager[None]:
    """The same for a read, for which one from outside may be an input instead."""
    name = flattenable_name(container)
    return remedied_by(Remedy(flattened=[name] if name else ()))


def remedy_for_items(container: Any) -> Remedy:
    """For a change to the items that tensors pick."""
    heap = current_region().heap
    is_outer = container in heap and heap.origin(container) is Origin.OUTER
    if is_outer and (name := heap[container].name) is not None:
        return Remedy(adopted=[name]) if model_of(container).may_be_dynamic(container) else Remedy()
    return Remedy(dynamic=model_of(container).tags(container))


def flattenable_name(container: Any) -> str | None:
    """That of the argument, variable or attribute which leads to it."""
    if container not in (trace := current_region().trace).heap:
        return None
    name, source = trace.heap[container].name, trace.heap.source(container)
    while name is None and source is not None:  # It is an item of another.
        source = trace.sources.guards.sources[source].parent
        source = None if source == EVERYTHING else source
        name = None if source is None else trace.heap[trace.sources.values[source]].name
    return name


def allocate_unknown(result: Any, containers_only: bool = False) -> Any:
    """Note what is new in the result of a function that sees nothing but its arguments.

    The heap knows every object that converted code has held, so whatever it does not know is new.
    With `containers_only`, the function may also hand out objects of its own.
    """
    region = current_region()
    heap, made = region.heap, []

    def visit(value: Any, depth: int) -> None:
        model = model_of(value)
        if not (model.is_mutable or model.is_container) or value in heap:
            return
        is_data = model.is_container or model.split(value) or isinstance(value, Iterator)
        if containers_only and not is_data:
            return
        if (storage := model.storage(value)) not in heap:
            region.allocate(storage)
            made.append(storage)
        for part in model.parts(value) if depth else ():
            visit(part, depth - 1)

    visit(result, _MAX_DEPTH)
    if not any(isinstance(each, np.ndarray) for each in made):
        return _as_planned(result, region) if made and made[0] is result else result
    views = Counter(id(model_of(leaf).storage(leaf)) for leaf in leaves(result))

    def seen_as(leaf: Any) -> Any:
        storage = (model := model_of(leaf)).storage(leaf)
        is_new = any(storage is each for each in made)
        return model.allocated(leaf, views[id(storage)] == 1) if is_new else leaf

    seen = map_leaves(seen_as, result)
    return result if seen is result else allocate_unknown(seen, containers_only)


def note_loaded(value: Any, region: Region) -> None:
    """Enter an object that converted code now holds, so that it is never taken for a new one."""
    heap = region.heap
    if value in heap:
        return

    def unknown_parts(holder: Any) -> Sequence[Any]:
        model = model_of(holder)
        is_followed = holder is value or model.is_container
        return [part for part in model.parts(holder) if part not in heap] if is_followed else ()

    for found in list(reachable(value, _MAX_DEPTH, unknown_parts)):
        model = model_of(found)
        if not (model.is_mutable or model.is_container):
            continue
        # Only code that ran during the trace can have put a staged tensor there.
        if any(is_staged(part) for part in reachable(found, 2, _container_parts(found))):
            region.trace.root.allocate(found)
        else:
            heap[model.storage(found)]


def _container_parts(root: Any) -> Callable[[Any], Sequence[Any]]:
    def parts(value: Any) -> Sequence[Any]:
        model = model_of(value)
        return model.parts(value) if value is root or model.is_container else ()

    return parts


def require_no_aliases(target: Any, effect: str) -> None:
    region = current_region()
    if target in region.heap and region.heap[target].has_escaped:
        raise run_eagerly(
            f"{effect}, after it has been appended or logged", "hand over a copy of it"
        )
    if target in region.heap and region.heap[target].may_alias:
        error = staging_error(
            f"{effect}, which may be one of several",
            cause="tensors decide which container a name holds here, so staged code holds a copy",
            fix="make a copy of it first, such as `dict(state)`, and change that",
        )
        raise with_remedy(error, model_of(target).remedy_for_change(target))


class _Contents(Place):
    """All that a container holds."""

    name = "its contents"

    def __init__(self, container: Any) -> None:
        self.owner = container

    @property
    def key(self) -> Hashable:
        return id(self.owner), _Contents

    def get(self) -> Any:
        return snapshot(self.owner)

    def set(self, value: Any) -> None:
        model_of(self.owner).overwrite(self.owner, value)

    def setter(self) -> Callable[[Any, Any], None]:
        return lambda container, value: model_of(container).overwrite(container, value)


def _store_contents(container: Any, region: Region) -> bool:
    """Commit the changes to a container that a library gave. Says whether it is such a one.

    Nobody knows if the library keeps it, so each call makes the changes to the one that it got.
    """
    heap = region.heap
    if heap.origin(container) is not Origin.PRELUDE or not model_of(container).is_container:
        return False
    if (place := _Contents(container)).key not in heap.stores:
        heap.stores[place.key] = OuterStore(place, heap.source(container), place.saved(), True)
    return True


def will_mutate(target: Any, effect: str) -> None:
    """Allow a change that cannot be undone, if the object belongs to this very region."""
    if (region := active_region()) is None:
        return
    storage = model_of(target).storage(target)
    site = region.heap.site(storage)
    if site is not region or any(region.heap[each].may_alias for each in (target, storage)):
        model_of(target).will_be_refused(target)
    require_no_aliases(target, effect)
    require_no_aliases(storage, effect)
    if site is None and _store_contents(storage, region):
        site = region.trace.root
    if site is None:
        raise unrepeatable(effect)
    if site is not region:
        raise with_remedy(under_tensor_control(effect), Remedy(dynamic=region.heap[storage].tags))
    region.heap.note_mutation(storage)


def will_write(place: Place, effect: str, read: Callable[[], Any], by_source: bool = True) -> None:
    """Journal a write. `read` gives the place's value as staged code sees it, and guards it.

    With `by_source`, a later call writes to whichever object has taken the owner's place.
    """
    if (region := active_region()) is None:
        return
    heap, owner = region.heap, place.owner
    require_no_aliases(owner, effect)
    if heap.origin(owner) is Origin.ARGUMENT:
        raise unrepeatable(effect)
    is_settled = heap.site(owner) is not None or place.key in heap.stores
    if not is_settled and not _store_contents(owner, region):
        sources = region.trace.sources
        source = sources.source_of(owner, type(owner).__name__) if by_source else None
        restore, seen = place.saved(), read()
        heap.stores[place.key] = OuterStore(place, source, restore, location=user_location())
        if region.parent is not None and source is not None and _is_inherited(place):
            _store_inheritance(place, source, region)
        place.set(UNBOUND if seen is MISSING else seen)
    region.will_write(place)
    if (inheritance := heap.stores.get((place.key, _StillInherited))) is not None:
        region.assign(inheritance.place, False)


class _StillInherited(Place):
    """Whether no path so far has assigned an attribute that an object takes from its class.

    It is committed after the attribute itself, and if it is true takes that assignment back.
    """

    def __init__(self, attribute: Place) -> None:
        self.owner, self.name, self._key = attribute.owner, attribute.name, attribute.key
        self._value: Any = True

    @property
    def key(self) -> Hashable:
        return self._key, _StillInherited

    def get(self) -> Any:
        return self._value

    def set(self, value: Any) -> None:
        self._value = value

    def setter(self) -> Callable[[Any, Any], None]:
        name = self.name
        return lambda owner, inherits: Attribute(owner, name).set(UNBOUND) if inherits else None


def _is_inherited(place: Place) -> bool:
    if type(place) is not Attribute or place.name in getattr(place.owner, "__dict__", [place.name]):
        return False
    default = class_attribute(type(place.owner), place.name, MISSING)
    return default is not MISSING and not hasattr(default, "__set__")


def _store_inheritance(attribute: Place, source: int, region: Region) -> None:
    place, name, sources = _StillInherited(attribute), attribute.name, region.trace.sources
    label = f"whether {sources.name(source)} has its own {name}"
    sources.guard(place.key, label, lambda owner: name in vars(owner), False, source)
    region.heap.stores[place.key] = OuterStore(place, source, lambda: None)
