"""`if`, conditional expressions, `and`, `or` and `not`, whose conditions may be tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tigon.core.dispatch import handled_by
from tigon.core.dtypes import bool_
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import union
from tigon.graph.control import cond_p
from tigon.graph.ir import Function, Value
from tigon.staging.arrays.staged_array import NumpyScalar
from tigon.staging.control.leaving import as_it_ended, copies_what_is_written, note_aliases
from tigon.staging.control.raising import DeadEnd, attempt
from tigon.staging.trace.callee import apply_control
from tigon.staging.trace.patterns import (
    NOTHING,
    Conflict,
    Fixed,
    Partial,
    Pattern,
    Slot,
    describe,
    is_optional,
    is_partial,
    join,
    linked_slot_for,
    slot_for,
)
from tigon.staging.trace.places import RESULT, UNUSED, Name, Place, names_in
from tigon.staging.trace.plan import with_remedy
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.values.dispatching import ruled_out
from tigon.staging.values.mutation import remedy_for_items
from tigon.staging.values.operations import truth
from tigon.staging.values.optionals import Unmergeable, load_optional

Thunk: TypeAlias = Callable[[], Any]

_MAX_DEPTH = 160


_FORGOTTEN = Unmergeable(
    StagingError("a name is read that staged control flow assigned, and that was taken to be dead")
)


class LocalNames(NamedTuple):
    """The local names that a statement assigns, and those of them that are read afterwards."""

    assigned: Sequence[Name] = ()
    live: Sequence[Name] = ()

    @staticmethod
    def of(assigned: Thunk | None, live: Thunk | None) -> LocalNames:
        return LocalNames(names_in(assigned), names_in(live))

    def enter(self, region: Region) -> None:
        assert region.parent is not None
        for name in self.assigned:
            region.parent.allocate(name.owner)  # Unless a statement around this one has done so.
            region.will_write(name)

    def forget_dead(self, region: Region) -> None:
        """Liveness cannot see a read through a frame object. If there is one, say so."""
        for name in self.assigned:
            if not any(name.key == live.key for live in self.live):
                region.assign(name, _FORGOTTEN)

    def places(self, regions: Sequence[Region]) -> list[Place]:
        """The places that these regions change, and that matter afterwards."""
        dead = {name.key for name in self.assigned} - {name.key for name in self.live}
        changed = {key: place for region in regions for key, (place, _) in region.changes.items()}
        return [place for key, place in changed.items() if key not in dead]


def if_(
    test: Any, then: Thunk, orelse: Thunk | None, assigned: Any = None, live: Any = None
) -> Any:
    condition, orelse = truth(test), orelse or (lambda: None)
    if isinstance(condition, bool):
        return then() if condition else orelse()
    return load_optional(stage_branch(condition, then, orelse, LocalNames.of(assigned, live)))


def _known(value: Any, outcome: bool) -> Any:
    """A Python boolean that was just tested is known."""
    is_boolean = isinstance(value, Tensor) and value.weak and value.dtype == bool_
    return outcome if is_boolean else value


def and_(left: Any, right: Thunk, assigned: Any = None) -> Any:
    return if_(left, right, lambda: _known(left, False), assigned, assigned)


def or_(left: Any, right: Thunk, assigned: Any = None) -> Any:
    return if_(left, lambda: _known(left, True), right, assigned, assigned)


def stage_branch(
    condition: Tensor, then: Thunk, orelse: Thunk, scope: LocalNames, first_trip: bool = False
) -> Any:
    """Trace both sides, and join what each leaves in every place that either of them writes.

        if x > 0:                   y, n = cond(x > 0,
            y, n = x * 2, 1                     else: (x, y) -> y, 0
        else:                                   then: (x, y) -> x * 2, 1)
            n = 0

    With `first_trip`, `then` is a loop that runs at least once.
    """
    parent, regions = current_region(), [Region("branch"), Region("branch")]
    if sum(1 for _ in parent.ancestry()) > _MAX_DEPTH:
        raise staging_error(
            "this tensor condition is nested too deeply to be staged",
            cause=f"it lies inside over {_MAX_DEPTH} others, and compiling recurses on each",
            fix="write a chain of `elif`s or early returns, or a loop",
        )
    results: dict[Region, Any] = {}
    for region, code in ((regions[1], then), (regions[0], orelse)):
        region.ruled_out = ruled_out(condition, region is regions[1])
        with region.running():
            scope.enter(region)
            reached, result = attempt(code)
        if reached:
            results[region] = result
    places = scope.places(list(results))
    for place in places:
        parent.fetch(place)  # Tapes must watch a variable that one side leaves as it is.
    columns = [
        [results.get(region, UNUSED) for region in regions],
        *[[r.final(place) if r in results else UNUSED for r in regions] for place in places],
    ]
    patterns = [
        _merge(regions, *pair, first_trip) for pair in zip(columns, [None, *places], strict=True)
    ]
    stale = [n for n, pattern in enumerate(patterns) if copies_what_is_written(pattern, regions)]
    for n in stale:
        patterns[n] = _merge(regions, columns[n], [None, *places][n], first_trip, as_it_ended)
    for place, pattern in zip(places, patterns[1:], strict=True):
        if not isinstance(place, Name):  # Only names are read through `load`.
            _require_plain(place, pattern)
    values: list[list[Value]] = [[], []]
    for side, region in enumerate(regions):
        with handled_by(region):
            for n, (pattern, column) in enumerate(zip(patterns, columns, strict=True)):
                with as_it_ended(region) if n in stale else contextlib.nullcontext():
                    values[side] += map(region.value_of, pattern.tensors(column[side]))
    captured = union([region.captured for region in regions])
    functions = tuple(
        region.finish(Function(name, (), ()), returned, captured)
        for region, name, returned in zip(regions, ("else", "then"), values, strict=True)
    )
    outputs = iter(apply_control(cond_p, [condition, *captured], {"functions": functions}))
    if not results:
        raise DeadEnd
    result, *finals = (parent.rebuilt(pattern, outputs) for pattern in patterns)
    joined = list(zip([None, *places], (result, *finals), patterns, strict=True))
    returned = {name.key for name in scope.assigned if name.name == RESULT}
    # A path that has returned reads no other local name again.
    for hidden in (returned, {name.key for name in scope.assigned} - returned):
        note_aliases((x, p) for place, x, p in joined if place is None or place.key not in hidden)
    scope.forget_dead(parent)
    for place, value in zip(places, finals, strict=True):
        parent.store(place, value)
    return result


def is_zero(value: Any) -> bool:
    return type(value) in (int, float) and value == 0


def _merge(
    regions: Sequence[Region],
    values: list[Any],
    place: Place | None,
    first_trip: bool,
    view: Callable[[Region], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
) -> Pattern:
    """The pattern of what a place, or else the result, holds on the two sides."""
    for value in values:
        if isinstance(value, Unmergeable):
            return Fixed(value)
    sides = []
    for region, value in zip(regions, values, strict=True):
        with view(region):
            sides.append(region.pattern_of(value))
    try:
        return join(join(NOTHING, sides[0]), sides[1])
    except Conflict as conflict:
        error = _disagreement("the result" if place is None else place.label, conflict, first_trip)
        remedy = conflict.remedy
    for value, other in zip(values, reversed(sides), strict=True):
        if value is None:
            with contextlib.suppress(Conflict):
                return join(describe(Partial(UNUSED, False, None), lambda leaf: False), other)
        slot = slot_for(other.value) if isinstance(other, Fixed) else other
        if isinstance(other, Fixed) and type(other.value) is NumpyScalar:
            slot = linked_slot_for(other.value)
        is_empty_sum = place is not None and is_zero(value) and value is place.get()
        if is_empty_sum and isinstance(slot, Slot) and slot.type.size is not None:
            return join(slot, slot.without_links())
    if not first_trip or (any(remedy) and current_region().trace.strategy.plan.is_open):
        return Fixed(Unmergeable(with_remedy(error, remedy)))
    values[0] = Partial(UNUSED, False, error)
    return join(regions[0].pattern_of(values[0]), sides[1])


def _disagreement(name: str, conflict: Conflict, first_trip: bool) -> StagingError:
    if first_trip:
        return staging_error(
            f"{name} is still {conflict.first} after a loop that made no trip",
            cause=f"the compiled code can hold only what a trip makes it, {conflict.second}",
            fix="give it a value of that type before the loop",
        )
    return staging_error(
        f"{name} is {conflict.second} if this condition holds, but {conflict.first} otherwise",
        cause="the condition depends on a tensor, so both sides are staged, and must agree",
        fix="give it the same structure, dtype and rank on both sides",
    )


def _require_plain(place: Place, pattern: Pattern) -> None:
    if isinstance(pattern, Fixed) and isinstance(pattern.value, Unmergeable):
        raise pattern.value.error
    if is_partial(pattern) and not is_optional(pattern):
        error = staging_error(
            f"`{place.name}` exists on only one side of this condition",
            cause="the condition depends on a tensor",
            fix="give it a value beforehand",
        )
        raise with_remedy(error, remedy_for_items(place.owner))
