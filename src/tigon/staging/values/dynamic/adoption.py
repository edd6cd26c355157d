"""Lists and dicts from outside, of which tensors decide which items change.

Such a one is *adopted*: each call writes its contents into the columns of a dynamic container, and
afterwards puts what those hold back into it. That takes time in proportion to its size.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.errors import user_location
from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.inputs import inputs_of
from tigon.staging.pools.columns import column_types, inside
from tigon.staging.pools.pool import INTEGER
from tigon.staging.trace.guards import Source
from tigon.staging.trace.heap import OuterStore
from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import Pattern
from tigon.staging.trace.places import Entry
from tigon.staging.trace.recipes import Recipe
from tigon.staging.trace.refusals import RunEagerly, run_eagerly
from tigon.staging.trace.regions import Trace, current_region
from tigon.staging.values.attributes import OnTheWay
from tigon.staging.values.dynamic.base import Dynamic
from tigon.staging.values.dynamic.making import STAND_INS, form_of
from tigon.staging.values.dynamic.packing import as_arrays, packer_for
from tigon.staging.values.dynamic.surveys import Irregular

_MAX_KINDS = 32


class Adopted(NamedTuple):
    """The state of the container from outside, and of its stand-in."""

    stand_in: Dynamic
    source: int
    names: set[str]


class _Contents(Entry):
    """Its commit has nothing left to do, as the recipe of the stand-in refills the container."""

    def setter(self) -> Callable[[Any, Any], None]:
        return lambda container, value: None


def _unsuitable(name: str) -> RunEagerly:
    problem = f"tensors decide which items of `{name}` change, and compiled code cannot hold it"
    return run_eagerly(problem, "keep only numbers, strings and tuples in it, under one name")


def adopt(name: str, get: Callable[[Any], Any], value: Any, parent: int | None) -> Dynamic:
    """What stands for the container that `get` finds, from the source `parent` if there is one."""
    trace = current_region().trace
    if (known := trace.heap.state(value, Adopted)) is None:
        blank = STAND_INS[type(value)](form_of(value))
        is_alike = lambda new, _: form_of(new) == blank.form  # noqa: E731
        source = trace.sources.add(Source(name, parent, get, is_alike, f"any {blank.label}"), value)
        with inside(trace.root):
            stand_in = _filled(name, blank, value, source)
        known = trace.heap.attach(value, Adopted(stand_in, source, {name}))
        trace.heap.attach(stand_in, known)
        place = _Contents([stand_in], 0, name, value)
        trace.heap.stores[place.key] = OuterStore(
            place, source, lambda: None, False, user_location()
        )
    elif name not in known.names:
        known.names.add(name)
        is_same = lambda new, seen, source=known.source: new is seen[source]  # noqa: E731
        trace.sources.add(Source(name, parent, get, is_same, "the same container"), value)
    return known.stand_in


def _filled(name: str, blank: Dynamic, value: Any, source: int) -> Dynamic:
    trace = current_region().trace
    plan = trace.strategy.plan
    if (key := plan.key_of((Adopted, name))) in plan.copied or key in plan.pooled:
        raise _unsuitable(name)
    trace.bails_out_on.add(Exception)
    stand_in = blank.at_home(blank.form, key)
    home: Any = stand_in.home
    try:
        for span, items in blank.contents_of(value)[1].items():
            # A table's own columns hold tensors, and not Python's numbers.
            if samples := [asarray(0)] if span in ("_codes", "_slots") else _samples(items):
                home.span(span).fit(*samples)
    except Irregular:
        raise _unsuitable(name) from None
    layouts = {span: home.columns(span).layout for span in blank.SPANS}
    inputs = partial(_inputs, blank, layouts)
    if inputs(value) is None:
        raise _unsuitable(name)
    fits = Source(name, source, inputs, lambda new, _: new is not None, "items of the same types")
    encoded, types = trace.sources.add(fits), [INTEGER.type] * len(blank.FIELDS)
    types += [each for x in layouts.values() if x is not None for each in column_types(x)]
    parameters = list(map(trace.root.parameter, types))
    for position, parameter in enumerate(parameters):
        inputs_of(trace).parameters.append((parameter, partial(_input, encoded, position)))
    home.fill(iter(parameters))
    return stand_in


def _samples(items: Sequence[Any]) -> list[Any]:
    """One of each kind."""

    def kind(item: Any) -> object:
        if type(item) is tuple:
            return tuple(map(kind, item))
        if isinstance(item, str | enum.Enum | None):
            return type(item), item
        if type(item) not in (bool, int, float, np.bool_, np.int64, np.float64):
            raise Irregular
        return type(item)

    if len(found := {kind(item): item for item in items}) > _MAX_KINDS:
        raise Irregular
    return list(found.values())


def _inputs(
    blank: Dynamic, layouts: Mapping[str, Pattern | None], container: Any
) -> list[Array] | None:
    """Its fields and its columns, if it has these layouts."""
    try:
        fields, spans = blank.contents_of(container)
        fields |= {f"{span} capacity": len(items) for span, items in spans.items()}
        arrays = [np.array(fields.get(name, 0)) for name in blank.FIELDS]
        for span, layout in layouts.items():
            items = spans.get(span, [])
            if layout is not None and not any(map(_is_narrow, layout.slots())):
                arrays += as_arrays(layout, packer_for(layout)(items, {}))
            elif items or layout is not None:
                return None
    except (Irregular, RunEagerly):
        return None
    return arrays


def _is_narrow(slot: Any) -> bool:
    return bool(slot.type.shape or (slot.type.dtype.kind != "b" and slot.type.dtype.itemsize < 8))


def _input(source: int, position: int, _: object, sources: Sequence[Any]) -> Any:
    return sources[source][position]


def require_no_other_names(trace: Trace) -> None:
    """Once the trace is done. What has read the container itself would miss its changes."""
    for value, adopted in trace.heap.all_with(Adopted):
        if value is adopted.stand_in:
            continue
        name = trace.sources.name(adopted.source)
        if trace.heap.source(value) is not None or trace.heap.state(value, OnTheWay) is not None:
            raise _unsuitable(name)
        trace.sources.keep(f"the names of `{name}`", partial(_count, adopted.source))


def _count(source: int, _: object, sources: Sequence[Any]) -> int:
    return sum(each is sources[source] for each in sources)


def _unwidened(old: Any, new: Any) -> Any:
    """A number that has not changed keeps its type, which its column may have widened."""
    return old if type(old) is not type(new) and old == new else new


class Refilled(NamedTuple):
    """The caller's own container, with the contents that the call has left."""

    source: int
    contents: Recipe

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        old, new = sources[self.source], self.contents.build(outputs, leaves, sources)
        if isinstance(old, dict):
            keys = {key: key for key in old}
            parts = [keys.get(key, key) for key in new]
            parts += [_unwidened(old.get(key), item) for key, item in new.items()]
        else:
            parts = list(map(_unwidened, itertools.chain(old, itertools.repeat(None)), new))
        model_of(old).fill(old, parts)  # type: ignore[attr-defined]
        return old

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return self.contents.template(leaves, sources)
