"""Runs a function's Python code once, to get its IR, its guards and what each call must commit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from tigon.core.dispatch import handled_by
from tigon.core.errors import Location, staging_error
from tigon.core.recursion_limit import room_to_recur
from tigon.core.tensor import watching_values
from tigon.graph.ir import Function, Value, all_nodes
from tigon.graph.verifier import open_cycle
from tigon.ops.base.effects import effect_p
from tigon.ops.surface.python_numbers import is_beyond_tensors
from tigon.staging.arrays.inputs import (
    inputs_of,
    written_inputs,
)
from tigon.staging.arrays.recipes import ArrayCommit
from tigon.staging.arrays.storage import Storage
from tigon.staging.control.first_trips import drop_first_trips
from tigon.staging.control.raising import DeadEnd, refusal_behind, stage_raise
from tigon.staging.dispatch.bailouts import BailoutPolicy
from tigon.staging.dispatch.parameters import (
    enter_arguments,
    guard_aliases,
    guard_arguments,
)
from tigon.staging.dispatch.results import Outputs, getter_for
from tigon.staging.dispatch.signatures import Arguments
from tigon.staging.python.calls import resolve
from tigon.staging.trace.annotations import finding_annotations
from tigon.staging.trace.guards import Guards
from tigon.staging.trace.heap import Heap, Origin, OuterStore
from tigon.staging.trace.identities import numbering
from tigon.staging.trace.patterns import Slot
from tigon.staging.trace.prelude import CacheFill, current_prelude
from tigon.staging.trace.recipes import Getter, Recipe, from_sources
from tigon.staging.trace.refusals import RunEagerly, run_eagerly
from tigon.staging.trace.regions import Region, Trace
from tigon.staging.trace.rule_state import OuterState, outer_states
from tigon.staging.trace.unprintable import names_a_stand_in, needs_the_value
from tigon.staging.values.attributes import AppendOnly
from tigon.staging.values.cache_misses import CacheMiss
from tigon.staging.values.dynamic.adoption import require_no_other_names
from tigon.staging.values.dynamic.flattening import (
    require_faithful_inputs,
)
from tigon.staging.values.output import shows_stand_ins
from tigon.staging.values.sentinel import UnconvertedEffect
from tigon.staging.values.sinks import require_unshared

_MAX_UNROLLED_NODES = 20_000


class Commit(NamedTuple):
    """An assignment to Python state, which is made when the compiled code has returned."""

    change: str
    value: Recipe
    set: Callable[[Sequence[Any], Any], None]
    """Takes the values of the guards' sources, and the new value."""
    is_incidental: bool
    location: Location | None


class TraceRecord(NamedTuple):
    """What is left of a trace. Its function gives the result, commits, arrays and variables."""

    function: Function
    guards: Guards
    slots: Sequence[Slot | None]
    """For each leaf of the arguments that is a parameter."""
    inputs: Sequence[Getter]
    variables: Sequence[Getter]
    """Those among the inputs, as a `Raise` numbers them."""
    result: Recipe
    commits: Sequence[Commit]
    arrays: Sequence[ArrayCommit]
    updates_caller: bool
    """Whether any of those arrays is more than a library's result."""
    written: Sequence[Getter]
    """The variables that get new values."""
    old_values: Sequence[Value]
    """The parameter for each of those arrays and variables."""
    shares_containers: bool
    links: Collection[int]
    """The results that exports leave out, as they are only for annotations or temporaries."""
    appends: bool
    carries_numbers: bool
    rule_states: Sequence[OuterState] | RunEagerly
    """What its custom gradients read, or why a call that a tape watches must be plain Python."""
    bailouts: BailoutPolicy
    handler: Location | None
    """A line whose error the function would catch, which it can do only with Python's help."""
    cache_fills: Sequence[CacheFill]
    could_be_unrolled: bool
    """Whether it has staged loops that a cautious trace would unroll, at a bearable cost."""


def trace_once(
    trace: Trace,
    f: Callable[..., Any],
    name: str,
    arguments: Arguments,
    slots: Sequence[Slot | None],
) -> tuple[TraceRecord, dict[int, Any]]:
    """Also gives, by source, the values of the other inputs when the function read them."""
    root, heap = trace.root, trace.heap
    current_prelude().rewind()
    try:
        # A tensor from outside is guarded by its type, unless Python looks at its values.
        with (
            handled_by(root),
            room_to_recur(),
            numbering(trace.identities),
            watching_values(trace.sources.pin),
            finding_annotations(trace.sources.annotation),
        ):
            args, kwargs, getters = enter_arguments(trace, arguments, slots)
            returned = _run(root, f, args, kwargs)
            drop_first_trips(trace)
            require_unshared(trace)
            outputs = Outputs(trace, [returned, *[place.get() for place in heap.stored_places()]])
            result, outputs.keeps_aliases = outputs.recipe(returned), True
            commits = [_commit(store, outputs) for store in list(heap.stores.values())]
            arrays, written = written_inputs(trace), trace.written_variables()
            updates = [
                ArrayCommit(x.callers.get, x.is_read_after_write) for x in arrays if x.callers
            ]
            for array in arrays:  # A saved function can do without updating what a library gave.
                outputs.output(array.read(), is_link=_is_from_prelude(array, heap))
            tensors = [*outputs.tensors, *[trace.place_of(v).get() for v in written]]
            guard_arguments(trace, arguments, slots)
            require_faithful_inputs(trace)
            require_no_other_names(trace)
            results = list(map(root.value_of, tensors))
            rule_states = outer_states(root.nodes, trace)
    finally:
        root.closed = True
        for store in reversed(heap.stores.values()):
            store.restore()
    old_values = {id(variable): root.value_of(x) for variable, x in trace.variable_inputs()}
    variables = [getter_for(variable, heap) for variable, _ in trace.variable_inputs()]
    getters |= zip(old_values.values(), variables, strict=True)
    getters |= {root.value_of(x): from_sources(n) for n, x in trace.sources.inputs.items()}
    getters |= {root.value_of(x): get for x, get in inputs_of(trace).parameters}
    inputs = [*map(getters.__getitem__, root.params), *[getter_for(x, heap) for x in root.captured]]
    function = root.finish(Function(name, (), ()), results, root.captured)
    _check_whole(function, trace)
    guard_aliases(trace, arguments, slots)
    recording = TraceRecord(
        function,
        trace.sources.finish(),
        slots,
        inputs,
        variables,
        result,
        commits,
        arrays=updates,
        updates_caller=not all(_is_from_prelude(array, heap) for array in arrays),
        written=[getter_for(variable, heap) for variable in written],
        old_values=[
            *[root.value_of(array.first) for array in arrays],
            *[old_values[id(variable)] for variable in written],
        ],
        shares_containers=outputs.shares_containers,
        links=outputs.links,
        appends=trace.appends,
        carries_numbers=trace.carries_numbers,
        rule_states=rule_states,
        bailouts=_bailouts(function, trace, commits, bool(arrays)),
        handler=trace.handler,
        cache_fills=trace.cache_fills,
        could_be_unrolled=trace.took_chances and trace.unrolled_nodes < _MAX_UNROLLED_NODES,
    )
    return recording, trace.sources.exact_values()


def _is_from_prelude(storage: Storage, heap: Heap) -> bool:
    return storage.callers is not None and heap.origin(storage.callers.value) is Origin.PRELUDE


def _run(root: Region, f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        with root.trace.clean_ups:
            return resolve(f)(*args, **kwargs)
    except UnconvertedEffect as effect:
        fix = "call it from the staged code itself, or do that outside"
        raise run_eagerly(str(effect), fix, effect.location) from None
    except DeadEnd:
        return None
    except CacheMiss as miss:
        stage_raise(miss)
        return None
    except Exception as error:
        if (refusal := refusal_behind(error)) is not None:
            raise refusal from None
        if names_a_stand_in(error):
            raise needs_the_value() from None
        if root.heap.stores or root.trace.bails_out_on or written_inputs(root.trace):
            problem = f"{type(error).__name__} is raised after the function has done some work"
            raise run_eagerly(problem, "check before doing it") from None
        if not (root.has_acted() or root.trace.written_variables() or shows_stand_ins(error)):
            raise
        stage_raise(error)
        return None


def _commit(store: OuterStore, outputs: Outputs) -> Commit:
    source, set_in = store.source, store.place.setter()
    owner = store.place.owner if source is None else None  # Otherwise it must be free to die.
    return Commit(
        store.place.change,
        outputs.recipe(store.place.get()),
        lambda sources, value: set_in(owner if source is None else sources[source], value),
        store.is_incidental,
        store.location,
    )


def _bailouts(
    function: Function, trace: Trace, commits: Sequence[Commit], writes_arrays: bool
) -> BailoutPolicy:
    nodes = [node for node in all_nodes(function) if node.may_raise]
    checked: list[Any] = [node.attrs.get("error") for node in nodes]
    trace.bails_out_on.update(type(error) for error in checked if is_beyond_tensors(error))
    # Python state is stored only on success, and an error may come after some of it is assigned.
    has_stores = writes_arrays or any(not commit.is_incidental for commit in commits)
    errors = (Exception,) if nodes and has_stores else tuple(trace.bails_out_on)
    has_speculated = bool(nodes) and (trace.took_chances or trace.sources.is_widening)
    return BailoutPolicy(errors, has_speculated, any(node.primitive is effect_p for node in nodes))


def _check_whole(function: Function, trace: Trace) -> None:
    """Refuse what shows only once the whole function has been traced."""
    if (node := open_cycle(function)) is not None:
        raise staging_error(
            "a function takes a derivative of a call to itself",
            cause="each level of the recursion would need a derivative of one order more",
            fix="take the derivative outside the recursion",
            location=node.location,
        )
    for items, appended in trace.heap.all_with(AppendOnly):
        if (source := trace.heap.source(items)) is not None:
            raise staging_error(
                f"a staged function both reads `{trace.sources.name(source)}` and appends to it",
                cause="it is read while the function is traced, but grows when the function runs",
                fix="pass in what is read, or return what is appended",
                location=appended.location,
            )
