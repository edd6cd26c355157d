"""Instances of the user's classes, where tensors decide which one is meant.

One that never changes is copied field by field. Otherwise its class is pooled, and what stands for
an instance is an empty one with an address, so that methods, properties and `isinstance` work.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from tigon.core.errors import staging_error
from tigon.staging.pools.layouts import fit
from tigon.staging.pools.pool import Address, pool_for, stand_in
from tigon.staging.trace.places import Entry
from tigon.staging.trace.plan import Remedy, with_remedy
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region

FIELDS = "fields"
"""A fact about a pooled class: the attributes that each instance has."""


class _Unfinished(NamedTuple):
    """The state of a pooled instance while it is initialised."""

    assigned: dict[str, bool]


def new_instance(kind: type) -> Any:
    pool = pool_for(kind)
    instance = stand_in(Address(pool, pool.new_row(), partial(object.__new__, kind)))
    current_region().heap.attach(instance, _Unfinished({}))
    return instance


@contextmanager
def initialising(instance: Any) -> Iterator[None]:
    yield
    region, kind = current_region(), type(instance)
    if (state := region.heap.state(instance, _Unfinished)) is not None:
        region.heap.detach(instance, _Unfinished)
        names = tuple(state.assigned)
        if set(region.trace.strategy.plan.facts.setdefault((kind, FIELDS), names)) != set(names):
            raise _irregular(kind)


def _irregular(kind: type) -> Exception:
    return run_eagerly(
        f"tensors choose among instances of {kind.__name__}, which have different attributes",
        "assign to all of them in `__init__`",
    )


def field_names(instance: Any, address: Address) -> Any:
    region = current_region()
    if (state := region.heap.state(instance, _Unfinished)) is not None:
        return state.assigned
    facts, key = region.trace.strategy.plan.facts, address.pool.key
    # A link to an instance may be followed while the first one is still being initialised.
    return facts.get((key, FIELDS)) or address.pool.all_columns()


def read_field(address: Address, name: str) -> Any:
    return address.pool.columns(name).read(address.row, is_in_bounds=address.pool.is_input)


def write_field(instance: Any, address: Address, name: str, value: Any) -> None:
    region, kind = current_region(), type(instance)
    address.pool.will_write()
    object.__setattr__(address.make(), name, None)  # It raises if there is no such slot.
    if name not in field_names(instance, address):
        if (state := region.heap.state(instance, _Unfinished)) is None:
            raise _irregular(kind)
        region.assign(Entry(state.assigned, name, name, instance), True)
    columns = address.pool.columns(name, f"`{kind.__name__}.{name}`")
    columns.write(address.row, fit(columns, [value], is_in_use=True).tensors(value))


def require_in_scope(value: Any, remedy: Remedy) -> None:
    """What a branch or a loop has made can leave it only as a copy or as a number."""
    region = current_region()
    site = region.heap.site(value)
    if site is not None and site is not region and site not in region.ancestry():
        error = staging_error(
            f"a {type(value).__name__} is used outside the staged branch or loop that made it",
            cause="only numbers, arrays, containers and plain objects can leave one",
            fix="make it beforehand",
        )
        raise with_remedy(error, remedy)


def require_settled(value: Any, remedy: Remedy | None) -> None:
    """A copy is about to be made. A write in a branch or loop around here would miss it."""
    region = current_region()
    entry = region.heap[value]
    entry.may_alias = True
    around = [*region.ancestry()]
    between = around[: around.index(entry.site)] if entry.site in around else ()
    if any(each in between for writer in entry.writers for each in writer.ancestry()):
        error = staging_error(
            f"a {type(value).__name__} is changed, and tensors decide which names refer to it",
            cause="staged code holds a copy for such a name",
            fix="make a new one in place of the change",
        )
        raise with_remedy(error, remedy)
