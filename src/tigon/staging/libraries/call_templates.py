"""A library call as each later call of the staged function can make it again."""

from __future__ import annotations

import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of
from tigon.staging.trace.prelude import PreludeCall, alike
from tigon.staging.trace.reach import LibraryReach
from tigon.staging.trace.recipes import Assembled, Found, Recipe, from_sources
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.trace.sources import StandIn
from tigon.staging.values.attributes import name_of
from tigon.staging.values.library_objects import LibraryObjectModel, hides_state
from tigon.staging.values.mutation import fresh
from tigon.staging.values.text import StagedText

MAX_DEPTH = 5
"""To which the arguments of a call are searched."""


class CallTemplate(NamedTuple):
    """How each call of the staged function makes a library call again."""

    recipe: Recipe
    call: PreludeCall
    """As it is made while tracing."""
    inputs: list[Any]
    """The objects in it that each call finds for itself."""

    def is_like(self, other: CallTemplate) -> bool:
        same_inputs = list(map(id, self.inputs)) == list(map(id, other.inputs))
        return same_inputs and alike(tuple(self.call), tuple(other.call))


def is_stand_in(tensor: Any) -> bool:
    """Whether it is an input for a Python number or a library's array, and so has a value."""
    stand_in = current_region().heap.state(tensor, StandIn)
    if isinstance(tensor, StagedArray) and any(storage.is_written for storage in tensor.storages):
        return False
    return stand_in is not None and (getattr(tensor, "weak", False) or not stand_in.is_argument)


def owner_of(function: Any) -> Any:
    """The object that a method is bound to. Any other function gives None."""
    is_bound = isinstance(
        function, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType
    )
    return function.__self__ if is_bound else None


def label_of(call: PreludeCall) -> str:
    function = call.function
    if function is getattr:
        return f"`{name_of(call.args[0])}.{call.args[1]}`"
    return f"`{function.__name__ if owner_of(function) is not None else name_of(function)}`"


def template_of(call: PreludeCall, region: Region) -> CallTemplate:
    """What the trace has made is copied as it is now, and the rest is found again."""
    heap, inputs = region.heap, []

    def visit(value: Any) -> tuple[Recipe, Any]:
        model = model_of(value)
        if (stand_in := heap.state(value, StandIn)) is not None:
            inputs.append(value)
            return Found(stand_in.get), stand_in.value
        if (source := heap.source(value)) is not None:
            inputs.append(value)
            return Found(from_sources(source)), region.trace.sources.values[source]
        if model.is_constant or (model.is_mutable and heap.origin(value) is Origin.OUTER):
            return Found(lambda leaves, sources: value), value
        if _cannot_be_copied(value):
            raise run_eagerly(
                f"{label_of(call)} is given a {type(value).__name__} that the function has made",
                "make that outside the staged function, or pass a list",
            )
        make, parts = model.maker(value), list(map(visit, model.parts(value)))
        if isinstance(value, StagedText):
            make = _written
        return Assembled(make, [recipe for recipe, _ in parts]), make([now for _, now in parts])

    try:
        recipe, now = visit((call.function, tuple(call.args), fresh(dict(call.kwargs))))
    except RecursionError:
        problem = f"{label_of(call)} is given an object that refers to itself"
        raise run_eagerly(problem, "make the call outside the staged function") from None
    return CallTemplate(recipe, PreludeCall(*now), inputs)


def _written(parts: Sequence[Any]) -> Any:
    """The text that a `StagedText` stands for, given its fields with numbers in place of inputs."""
    write, args, options = parts
    return write(*args, **options)


def _cannot_be_copied(value: Any) -> bool:
    is_stateful = hides_state(type(value)) or isinstance(value, Iterator)
    return isinstance(model_of(value), LibraryObjectModel) and is_stateful


def require_no_stores(call: PreludeCall, region: Region) -> None:
    """The library runs before anything is committed, so it must not look at what is assigned."""
    stored = region.heap.stored_places()
    if stored and LibraryReach(call).first_among(stored) is not None:
        raise run_eagerly(
            f"{label_of(call)} may read what the function has assigned",
            "move the call out of the staged function",
        )
