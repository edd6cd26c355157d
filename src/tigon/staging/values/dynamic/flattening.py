"""Structures from outside that are inputs: each call flattens them into pools, which are only read.

So a tree of objects, or a list of lists, needs no new trace when its shape or its numbers change.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tigon.core.errors import StagingError, staging_error
from tigon.staging.arrays.inputs import inputs_of, written_inputs
from tigon.staging.pools.columns import Columns, column_types
from tigon.staging.pools.instances import FIELDS
from tigon.staging.pools.pool import Pool, pool_for
from tigon.staging.trace.choices import MAX_OPTIONS
from tigon.staging.trace.guards import Source
from tigon.staging.trace.patterns import Pattern
from tigon.staging.trace.places import Place
from tigon.staging.trace.plan import Remedy, with_remedy
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Trace, current_region
from tigon.staging.values.dynamic.adoption import adopt
from tigon.staging.values.dynamic.encoding import Encoder, Encoding
from tigon.staging.values.dynamic.making import STAND_INS
from tigon.staging.values.dynamic.surveys import Irregular, Name, Survey, is_linked
from tigon.staging.values.fields import can_be_pooled


class Structure:
    """A value from outside, as the source from which its columns come."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self.encoding: Encoding


class _Input(NamedTuple):
    """The state of a survey in the trace that uses it."""

    survey: Survey
    source: int
    wanted: set[Name]
    """The columns that the trace has read."""


class _InputColumns(Columns):
    def __init__(self, input: _Input, owner: Pool, key: Hashable, name: str, label: str) -> None:
        super().__init__(owner, key, name, label)
        self._input = input

    @property
    def layout(self) -> Pattern:
        if (layout := self._input.survey.layout(self.name)) is None:
            raise staging_error(
                f"tensors choose among objects whose `{self.name[1].strip('_[]')}` differ in kind",
                cause="compiled code gets them as arrays, so each field must have one type",
                fix="use numbers, small arrays of one shape, tuples, lists, dicts or objects",
            )
        return layout

    @property
    def places(self) -> list[Place]:
        if self._places is None:
            trace, name, source = current_region().trace, self.name, self._input.source
            parameters = list(map(trace.root.parameter, column_types(self.layout)))
            for position, parameter in enumerate(parameters):
                inputs_of(trace).parameters.append(
                    (parameter, partial(_column, source, name, position))
                )
            self._input.wanted.add(name)
            self.start_with(parameters)
        return self._places or []


def _column(source: int, name: Name, position: int, _: object, sources: Sequence[Any]) -> Any:
    return sources[source].encoding.arrays[name][position]


def _originals(source: int, key: Hashable, _: object, sources: Sequence[Any]) -> Any:
    return sources[source].encoding.objects[key]


def _fits(encoder: Encoder, structure: Structure, _: object) -> bool:
    try:
        structure.encoding = encoder.encode(structure.root)
    except (Irregular, StagingError):
        return False
    return True


def flatten(name: str, get: Callable[[Any], Any], root: Any, parent: int | None = None) -> Any:
    """What stands for a value that `get` finds, from the arguments or the source `parent`."""
    trace = current_region().trace
    known = {each.survey.root[0].name: each for _, each in trace.heap.all_with(_Input)}  # type: ignore[attr-defined]
    if name not in known:
        survey, wanted = Survey(name, root), set[Name]()
        fits = partial(_fits, Encoder(survey, wanted))
        source = Source(
            name, parent, lambda given: Structure(get(given)), fits, "a structure of the same types"
        )
        known[name] = _Input(survey, trace.sources.add(source, Structure(root)), wanted)
        _open_pools(trace.heap.attach(survey, known[name]), trace)
    key, field = known[name].survey.root
    return pool_for(key, 0).columns(field).read(0)


def _open_pools(input: _Input, trace: Trace) -> None:
    trace.bails_out_on.add(Exception)
    facts = trace.strategy.plan.facts
    for key in (input.survey.root[0], *input.survey.references):
        pool_for(key, 0).open(partial(_InputColumns, input), partial(_originals, input.source, key))
        facts[key, FIELDS] = input.survey.fields.get(key, ())


def require_faithful_inputs(trace: Trace) -> None:
    """Once the trace is done. The columns are made before the call, and would miss a write."""
    for _, (survey, source, wanted) in trace.heap.all_with(_Input):
        kinds = tuple({reference.kind for reference in survey.references.values()})
        is_written = any(isinstance(place.owner, kinds) for place in trace.heap.stored_places())
        has_arrays = any(slot.type.shape for name in wanted for slot in survey.layout(name).slots())  # type: ignore[union-attr]
        if is_written or (has_arrays and written_inputs(trace)):
            problem = f"tensors choose a part of `{trace.sources.name(source)}`, which may change"
            raise run_eagerly(problem, "keep what changes in an array, or in objects made inside")
        if not _fits(Encoder(survey, wanted), trace.sources.values[source], None):
            problem = f"tensors choose a part of `{trace.sources.name(source)}`, which is irregular"
            fix = "give a class's instances the same attributes, and each container one role"
            raise run_eagerly(problem, fix)


def flatten_if_linked(name: str, value: Any) -> None:
    """Before a structure is guarded as it is, which would take a trace for each shape."""
    strategy = current_region().trace.strategy
    plan = strategy.plan
    # Once tensors choose among objects, a branch for each of these would not scale.
    is_many = plan.is_used and type(value) is list and len(value) > MAX_OPTIONS
    is_many = is_many and all(can_be_pooled(type(item)) for item in value)
    if plan.is_open and (is_many or ((strategy.flattens or plan.is_used) and is_linked(value))):
        raise with_remedy(StagingError(f"`{name}` is to be an input"), Remedy(flattened=[name]))


def read_flattened(name: str, get: Callable[[Any], Any], value: Any, parent: int | None) -> Any:
    """The stand-in for an outer value, or NotImplemented if that is to be guarded as it is."""
    plan = current_region().trace.strategy.plan
    if name in plan.adopted and type(value) in STAND_INS and type(value) is not set:
        return adopt(name, get, value, parent)
    if name in plan.flattened:
        return flatten(name, get, value, parent)
    flatten_if_linked(name, value)
    return NotImplemented
