"""`while` and `for`. A loop runs in Python until its condition is a tensor, then it is staged.

A long loop with a Python condition is staged too if it can be, since unrolling it would take long
to compile.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CellType
from typing import Any

from tigon.core.dispatch import handled_by
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.graph.control import while_p
from tigon.graph.ir import Function, Node, with_inner_nodes
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.conversion import asarray, is_weak
from tigon.staging.arrays.storage import Storage
from tigon.staging.control.branches import (
    LocalNames,
    Thunk,
    and_,
    is_zero,
    stage_branch,
)
from tigon.staging.control.first_trips import FirstTrips
from tigon.staging.control.raising import attempt
from tigon.staging.trace.callee import apply_control
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import Conflict, Fixed, Pattern, Slot, describe, join
from tigon.staging.trace.places import UNBOUND, Name, Place
from tigon.staging.trace.plan import Remedy, with_remedy
from tigon.staging.trace.regions import Region, active_region, current_region
from tigon.staging.trace.user_code import forwarding
from tigon.staging.values.dispatching import without_none
from tigon.staging.values.generators import Pushed, from_each_option, remedy_for_generator
from tigon.staging.values.indexed import Indexed, as_indexed
from tigon.staging.values.iterators import Overrun
from tigon.staging.values.operations import as_test, iterable, not_, truth
from tigon.staging.values.optionals import Unmergeable
from tigon.staging.values.scans import Scan
from tigon.staging.values.staged_lists import StagedList, as_staged_list
from tigon.transforms.effects import has_effects

_MAX_UNROLLED_NODES = 300
_MAX_NODES_FOR_FEW_TRIPS = 1000
_MAX_NODES_FOR_LISTS = 1000  # Rolling turns a list's Python numbers into staged ones.
_MAX_NODES_WITHOUT_REMEDY = 20_000
_NODES_PER_SCATTER = 10
_SHORT_LOOP = 32  # Trips.
_MAX_GUARDED_TRIPS = 2000
_MAX_PEELED_TRIPS = 2
_MAX_TRACES = 32

trip_runners: list[Callable[[Thunk], Any]] = []
"""Outside a trace, each trip of a `while` runs through these, as seeded draws need to know."""


@dataclass
class _Hints:
    """The state of a loop's code: what it has shown, for when an outer loop is traced again.

    Without this, the innermost of `n` nested loops would be traced `3 ** n` times.
    """

    trip_size: int = 0
    """In nodes, if the loop has been rolled."""
    arrays: Sequence[Storage] = ()
    """Those that it has written to."""


def _hints_for(body: Callable[..., Any]) -> _Hints:
    heap, code = current_region().heap, getattr(body, "__code__", body)
    return heap.state(code, _Hints) or heap.attach(code, _Hints())


def while_(
    test: Thunk, body: Thunk, stopped: Thunk | None, assigned: Any, live: Any, tested: Any = None
) -> None:
    """`tested` mentions the names that a walrus in the test assigns."""

    def trip() -> Any:
        body()
        return _unless(stopped, test, tested)

    scope, region = LocalNames.of(assigned, live), active_region()
    start = len(region.nodes) if region else 0
    limit: float = _MAX_UNROLLED_NODES
    for runner in trip_runners if region is None else ():
        trip = functools.partial(runner, trip)
    go = truth(test())
    first = FirstTrips(region, body, None, scope) if region and go is True else None
    if first and first.known_size() and _rolled(True, trip, scope, _hints_for(body)):
        current_region().trace.unrolled_nodes = math.inf
        return None
    for trips in itertools.count():
        if not isinstance(go, bool):
            return stage_loop(go, trip, scope, _hints_for(body))
        if not go:
            return None
        if region and first and trips >= 4 and len(region.nodes) - start > limit:
            is_vast = limit == _MAX_NODES_WITHOUT_REMEDY
            steady = first.steady(len(with_inner_nodes(region.nodes[start:])) // trips + 1, trips)
            if _rolled(True, trip, scope, _hints_for(body), is_vast):
                region.trace.unrolled_nodes = math.inf
                first.note_needless(steady)
                return None
            limit = math.inf if is_vast else _MAX_NODES_WITHOUT_REMEDY
        go = truth(trip())
    return None


def for_(
    items: Any, body: Callable[[Any], None], stopped: Thunk | None, assigned: Any, live: Any
) -> None:
    scope = LocalNames.of(assigned, live)
    if type(items := without_none(items)) is Choice:
        items = from_each_option(items)
    if isinstance(items, Pushed):
        return _for_pushed(items, body, stopped, scope)
    indexed = as_indexed(items)
    version = _version(items)
    if indexed is None or active_region() is None:
        _unroll(iterable(items), body, stopped, scope)
    else:
        _for_indexed(indexed.take(), body, stopped, scope)
        indexed.is_partly_used = stopped is not None
    if _version(items) is not version:
        error = staging_error(
            "a list grows under a tensor condition while a `for` loop runs over it",
            cause="the number of trips is fixed when a staged `for` loop starts",
            fix="write `while i < len(items)`",
        )
        raise with_remedy(error, Remedy(dynamic=model_of(items).tags(items)))
    return None


def _for_pushed(
    items: Pushed, body: Callable[[Any], None], stopped: Thunk | None, scope: LocalNames
) -> None:
    """The generator runs the body at each `yield`, inside its own branches and loops."""
    outer = current_region()
    for name in scope.assigned:
        outer.allocate(name.owner)
    scope.forget_dead(outer)  # So that the generator's own branches and loops do not carry them.

    @forwarding
    def emit(item: Any) -> Any:
        for name in scope.assigned:
            current_region().will_write(name)
        body(item)
        is_stopped = stopped is not None and as_test(stopped())
        scope.forget_dead(current_region())
        return is_stopped

    items.run(emit)


def _version(items: Any) -> object:
    staged = as_staged_list(items)
    return staged.version if isinstance(staged, StagedList) else None


def _unless(stopped: Thunk | None, test: Thunk, assigned: Any = None) -> Any:
    return test() if stopped is None else and_(not_(stopped()), lambda: as_test(test()), assigned)


def _unroll(
    items: Iterable[Any], body: Callable[[Any], None], stopped: Thunk | None, scope: LocalNames
) -> None:
    guarded = 0
    iterator = iter(items)
    while True:
        stop = stopped is not None and truth(stopped())
        item = next(iterator, UNBOUND) if isinstance(stop, bool) else _next_after_break(iterator)
        if item is UNBOUND:
            return
        if isinstance(stop, bool):
            body(item)
        elif (guarded := guarded + 1) <= _MAX_GUARDED_TRIPS:
            stage_branch(stop, lambda: None, lambda item=item: body(item), scope)  # type: ignore[misc]
        else:
            error = staging_error(
                f"over {_MAX_GUARDED_TRIPS} trips over Python values follow a staged `break`",
                cause="each item is a different Python value, so each trip is staged by itself",
                fix="loop over a `range` or a tensor, or write a `while` loop",
            )
            raise with_remedy(error, remedy_for_generator(iterator))
        if stopped is not None and stopped() is True:
            return


def _next_after_break(iterator: Iterator[Any]) -> Any:
    """Eager code may have left the loop by now, so getting this item must go unnoticed."""
    region = current_region()
    mark, start = region.heap.mark(), len(region.nodes)
    remedy, item = remedy_for_generator(iterator), next(iterator, UNBOUND)
    has_effect = region.heap.has_changed_since(mark) or any(map(has_effects, region.nodes[start:]))
    # A pushed generator is a loop, where this one would be unrolled to its end, if it has one.
    if has_effect or (remedy is not None and region.trace.strategy.plan.is_open):
        error = staging_error(
            "an iterator has effects, and a tensor condition may end the loop over it",
            cause="all its items are taken while the function is traced",
            fix="move the effects into the body of the loop",
        )
        raise with_remedy(error, remedy)
    region.heap.attach(iterator, Overrun())
    return item


def _for_indexed(
    items: Indexed, body: Callable[[Any], None], stopped: Thunk | None, scope: LocalNames
) -> None:
    region, length, counter = current_region(), items.length, Name(CellType(0), "the index")
    counted = LocalNames([*scope.assigned, counter], [*scope.live, counter])

    def has_more() -> Any:
        return length is None or counter.get() < items.current_length()

    def trip() -> Any:
        index = counter.get()
        here = current_region()
        here.trip_checks.clear()
        item = items.item(index)
        checks = [] if items.may_grow else list(here.trip_checks)
        body(item)
        counter.set(index + 1 if isinstance(index, int) else (asarray(index) + 1)._with_weak(True))

        def goes_on() -> Any:
            for check in checks:
                check()
            return has_more()

        return _unless(stopped, goes_on)

    def roll() -> bool:
        """Stage the remaining trips, of a known number, if the body allows that."""
        size = hints.trip_size * length
        # A tape may ask for the gradient at an item of a list, which must be the very tensor.
        may_scan = not (stopped or region.trace.sees_identity) and size > _MAX_NODES_FOR_LISTS
        if may_scan and _scanned(length - counter.get(), trip, counted, hints):
            return True
        is_vast = size > _MAX_NODES_WITHOUT_REMEDY
        return (is_vast or not may_scan) and _rolled(True, trip, counted, hints, is_vast)

    inner, hints = region.trace.unrolled_nodes, _hints_for(body)
    go, size = truth(has_more()), 0
    first = FirstTrips(region, body, length if isinstance(length, int) else None, scope)
    if known_size := first.known_size():
        hints.trip_size = known_size
    is_long = isinstance(length, int) and (known_size or _is_long(hints.trip_size, length, 0))
    is_rolled = is_long and roll()
    while go is True and not is_rolled:
        start = len(region.nodes)
        go = truth(trip())
        done, size = counter.get(), size + _size(region.nodes[start:], length)
        if not isinstance(length, int):
            if size > _MAX_UNROLLED_NODES:
                break
        elif go is not False and (go is not True or _is_long(size // done, length, done)):
            hints.trip_size, steady = size // done, first.steady(size // done, done)
            if not (is_rolled := roll() if go is True else _rolled(go, trip, counted, hints)):
                hints.trip_size = 0
                _unroll(map(items.item, range(done, length)), body, stopped, scope)
            else:
                first.note_needless(steady)
            break
    if go is False:
        return
    if not isinstance(length, int):
        stage_loop(go, trip, counted, hints)
    elif is_rolled:  # If the count has grown, this loop has rolled ones in it.
        is_innermost = region.trace.unrolled_nodes == inner
        region.trace.unrolled_nodes += hints.trip_size * length if is_innermost else math.inf


def _size(trip: Sequence[Node], trips: Any) -> int:
    """A scatter is slow to compile, and only a short loop gains by having it unrolled."""
    weight = _NODES_PER_SCATTER if isinstance(trips, int) and trips > _SHORT_LOOP else 1
    return sum(weight if node.primitive is scatter_p else 1 for node in with_inner_nodes(trip))


def _is_long(trip_size: int, trips: int, done: int) -> bool:
    """Whether to roll the trips that are left."""
    limit = _MAX_UNROLLED_NODES if trips - done > 2 else _MAX_NODES_FOR_FEW_TRIPS
    return trip_size * trips > limit and trips > 1


def _scanned(trips: int, trip: Thunk, scope: LocalNames, hints: _Hints) -> bool:
    """As `_rolled`, but the body may append to lists."""
    region, is_rolled = current_region(), False
    scan = region.heap.attach(region, Scan(region, trips))

    def checked_trip() -> Any:
        go = trip()
        scan.end_trip()
        return go

    try:
        is_rolled = _rolled(True, checked_trip, scope, hints)
    finally:
        region.heap.detach(region, Scan)
        scan.give_back(is_rolled)
    return is_rolled


def _rolled(
    go: bool | Tensor, trip: Thunk, scope: LocalNames, hints: _Hints, is_vast: bool = False
) -> bool:
    """Stage a loop that could be unrolled instead, if its body allows that.

    If unrolling it would take too long, as it `is_vast`, a remedy for its body is worth a trace.
    """
    trace = current_region().trace
    if trace.strategy.cautious:
        return False
    try:
        stage_loop(go, trip, scope, hints, optional=True)
    except StagingError as error:
        if is_vast and trace.strategy.plan.is_open and "remedy" in vars(error):
            raise
        return False
    trace.took_chances = True
    return True


def _writable_arrays(parent: Region, hints: _Hints) -> list[Storage]:
    """Of those that the loop wrote when it was last traced, the ones that it may write here."""
    regions = []
    for region in parent.ancestry():
        regions.append(region)
        if region.kind in ("batch", "custom gradient"):
            break
    return [storage for storage in hints.arrays if storage.region in regions]


def _changes(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) or is_weak(leaf)


def stage_loop(
    go: bool | Tensor,
    trip: Thunk,
    scope: LocalNames,
    hints: _Hints,
    optional: bool = False,
    peeled: int = 0,
) -> None:
    """Trace the body until the pattern of what it carries settles.

        total, n = 0, 0             first trace:  total: a Python int   -> float64[3]
        while n < limit:            second trace: total: float64[3]     -> float64[3], so
            total += x; n += 1      total, n = while(n < limit, zeros(3), 0, x, limit)

    A value such as None that no tensor can stand for needs a first trip to be peeled off.
    """
    parent = current_region()
    carried: dict[Hashable, tuple[Place, Pattern]]
    places = [*scope.live, *_writable_arrays(parent, hints)]
    carried = {place.key: (place, describe(place.get(), _changes)) for place in places}
    for _ in range(_MAX_TRACES):
        region = Region("optional loop" if optional and go is True else "loop")
        region.is_optional = optional
        try:
            with region.running():
                scope.enter(region)
                scope.forget_dead(region)
                for place, pattern in carried.values():
                    region.assign(place, region.parameters_for(pattern))
                reached, again = attempt(lambda: truth(trip()))
        except StagingError:
            # A sum that starts as 0 may need to be seen as just that, on the first trip.
            if optional or peeled or not any(is_zero(p.get()) for p, _ in carried.values()):
                raise
            return _peel(go, trip, scope, hints, peeled)
        if not reached:
            if optional:
                raise StagingError("unrolled, the loop will raise at the right trip")
            return _peel(go, trip, scope, hints, peeled)
        settled = True
        for place in scope.places([region]):
            if place.key not in carried:
                if not isinstance(place, Name) and place.get() is UNBOUND:
                    # A new item or attribute, which only a first trip can make.
                    if optional:
                        raise StagingError("unrolled, the loop will make it at the right trip")
                    return _peel(go, trip, scope, hints, peeled)
                carried[place.key], settled = (place, describe(place.get(), _changes)), False
                continue
            before = carried[place.key][1]
            try:
                is_lost = isinstance(before, Fixed) and isinstance(before.value, Unmergeable)
                after = before if is_lost else join(before, region.pattern_of(region.final(place)))
            except Conflict as conflict:
                if not optional and peeled < _MAX_PEELED_TRIPS and _is_placeholder(conflict.first):
                    return _peel(go, trip, scope, hints, peeled)
                if optional or not isinstance(place, Name):
                    raise _unsettled(place, conflict) from None
                after = Fixed(Unmergeable(_unsettled(place, conflict)))
            carried[place.key], settled = (place, after), settled and after is before
        if settled:
            hints.arrays = [place for place, _ in carried.values() if isinstance(place, Storage)]
            _emit(parent, region, go, again, list(carried.values()))
            return scope.forget_dead(parent)
    raise staging_error(
        "the types in this loop never settle",
        cause="each trip gives some variable a new structure",
        fix="give each variable its final structure before the loop",
    )


def _is_placeholder(pattern: Pattern) -> bool:
    """Whether this is the likes of None or 0, which a first trip is meant to replace."""
    if isinstance(pattern, Fixed):
        return pattern.value is None or is_weak(pattern.value)
    return isinstance(pattern, Slot) and pattern.weak


def _peel(go: bool | Tensor, trip: Thunk, scope: LocalNames, hints: _Hints, peeled: int) -> None:
    def at_least_once() -> None:
        if (again := truth(trip())) is not False:
            stage_loop(again, trip, scope, hints, peeled=peeled + 1)

    if isinstance(go, bool):
        at_least_once()
    else:
        stage_branch(go, at_least_once, lambda: None, scope, first_trip=True)


def _emit(
    parent: Region,
    region: Region,
    go: bool | Tensor,
    again: bool | Tensor,
    carried: list[tuple[Any, Pattern]],
) -> None:
    with handled_by(region):
        finals = [t for place, pattern in carried for t in pattern.tensors(region.final(place))]
        results = [region.value_of(tensor) for tensor in (asarray(again), *finals)]
    initial = [t for place, pattern in carried for t in pattern.tensors(parent.fetch(place))]
    captured = region.captured
    body = region.finish(Function("loop", (), ()), results, captured)
    outputs = iter(
        apply_control(while_p, [asarray(go), *initial, *captured], {"functions": (body,)})
    )
    for place, pattern in carried:
        parent.store(place, parent.rebuilt(pattern, outputs))


def _unsettled(place: Place, conflict: Conflict) -> StagingError:
    name = place.label
    error = staging_error(
        f"{name} changes type inside a staged loop: {conflict.first} before a trip, "
        f"but {conflict.second} after it",
        cause="the loop's condition depends on a tensor, so the body is staged once, and each "
        "variable that it carries must keep one structure, dtype and rank",
        fix=f"start from the final type: make {name} {conflict.second} before the loop",
    )
    lost = getattr(conflict.second, "value", None)
    if isinstance(lost, Unmergeable):
        return with_remedy(error, vars(lost.error).get("remedy"))
    return with_remedy(error, conflict.remedy)
