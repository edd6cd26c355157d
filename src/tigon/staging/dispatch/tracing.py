"""Runs a function's Python code once, to get its IR, its guards and what each call must commit."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tigon.core import tree
from tigon.core.dispatch import handled_by
from tigon.core.errors import Location, StagingError, staging_error
from tigon.core.recursion_limit import room_to_recur
from tigon.core.tensor import Tensor, watching_values
from tigon.graph.builder import Symbol
from tigon.graph.ir import Function, Value, all_nodes
from tigon.graph.verifier import open_cycle
from tigon.ops.base.effects import effect_p
from tigon.ops.surface.python_numbers import is_beyond_tensors
from tigon.staging.arrays.inputs import (
    guard_layouts,
    guardable_arrays,
    input_array,
    inputs_of,
    written_inputs,
)
from tigon.staging.arrays.recipes import ArrayCommit
from tigon.staging.arrays.shadows import shadows
from tigon.staging.arrays.staged_array import NumpyScalar, StagedArray, as_kind
from tigon.staging.arrays.storage import CallersArray, Storage
from tigon.staging.control.first_trips import drop_first_trips
from tigon.staging.control.raising import DeadEnd, refusal_behind, stage_raise
from tigon.staging.dispatch.bailouts import BailoutPolicy
from tigon.staging.dispatch.results import Outputs, getter_for
from tigon.staging.dispatch.signatures import Arguments
from tigon.staging.libraries.calls import evaluate, resolve_library
from tigon.staging.python.calls import convert_library, convert_own, resolve
from tigon.staging.trace.annotations import finding_annotations
from tigon.staging.trace.guards import Guards
from tigon.staging.trace.heap import Heap, Origin, OuterStore
from tigon.staging.trace.identities import numbering
from tigon.staging.trace.models import reachable
from tigon.staging.trace.patterns import Slot
from tigon.staging.trace.plan import Plan, Remedy, planning, take_remedy
from tigon.staging.trace.prelude import CacheFill, alike, current_prelude
from tigon.staging.trace.recipes import Getter, Recipe, from_arguments, from_sources
from tigon.staging.trace.refusals import RunEagerly, run_eagerly
from tigon.staging.trace.regions import FrontEnd, Region, Retrace, Strategy, Trace
from tigon.staging.trace.rule_state import OuterState, outer_states
from tigon.staging.trace.sources import PassedIn, StandIn, TensorArgument
from tigon.staging.trace.unprintable import names_a_stand_in, needs_the_value
from tigon.staging.values.attributes import AppendOnly
from tigon.staging.values.cache_misses import CacheMiss
from tigon.staging.values.dynamic.flattening import (
    Structure,
    flatten,
    flatten_if_linked,
    read_flattened,
    require_faithful_inputs,
)
from tigon.staging.values.dynamic.making import make_dynamic
from tigon.staging.values.generators import generators_to_push
from tigon.staging.values.output import shows_stand_ins
from tigon.staging.values.sentinel import UnconvertedEffect
from tigon.staging.values.sinks import require_unshared
from tigon.staging.values.tensors import CertainTensor

_MAX_UNROLLED_NODES = 20_000
_MAX_DEPTH = 4
_FRONT_END = FrontEnd(
    resolve, resolve_library, evaluate, convert_library, convert_own, make_dynamic, read_flattened
)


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


class FlattenArguments(RunEagerly):
    """The call is to start again, with the arguments of these names as structures."""


class _Aliased(Exception):
    """Arguments that were traced as distinct tensors are one, and the function can tell."""


def record(
    f: Callable[..., Any],
    name: str,
    arguments: Arguments,
    slots: Sequence[Slot | None],
    strategy: Strategy,
) -> tuple[TraceRecord, dict[int, Any]]:
    """Trace `f`, for arguments of which the leaves with `slots` are parameters.

    Also gives, by source, the values of the other inputs when the function read them.
    """
    plan = Plan()
    try:
        return _search(f, name, arguments, slots, strategy._replace(plan=plan))
    except FlattenArguments:
        raise
    except StagingError as error:
        if not plan.is_used:
            raise
        refusal = error
    # Without remedies, it may still be unrolled, take a number as a constant, or be plain Python.
    try:
        return _search(f, name, arguments, slots, strategy._replace(plan=Plan(is_open=False)))
    except StagingError as error:
        refusal.inputs |= error.inputs
        is_better = isinstance(error, RunEagerly) and not isinstance(refusal, RunEagerly)
        raise (RunEagerly(*refusal.args) if is_better else refusal) from None


def _search(
    f: Callable[..., Any],
    name: str,
    arguments: Arguments,
    slots: Sequence[Slot | None],
    strategy: Strategy,
) -> tuple[TraceRecord, dict[int, Any]]:
    """Trace until a strategy works."""
    first_error: BaseException | None = None
    working = strategy
    while True:
        trace = Trace(_FRONT_END, strategy, arguments.leaves)
        try:
            with planning(strategy.plan):
                return _record(trace, f, name, arguments, slots)
        except Retrace as retrace:
            strategy = retrace.strategy
            working = working if trace.strategy.whole_loops else strategy
        except _Aliased:
            # The tensors themselves go in, and are captured like any others from outside.
            pairs = zip(slots, arguments.leaves, strict=True)
            slots = [None if type(leaf) is Tensor else slot for slot, leaf in pairs]
        except Exception as error:
            if strategy.whole_loops:  # It worked with their first trips in Python.
                strategy = working._replace(whole_loops={})
                continue
            remedy = _remedy(error, trace)
            if remedy and (names := strategy.flattenable.intersection(remedy.flattened)):
                raise FlattenArguments(names) from None
            if strategy.plan.apply(remedy):
                continue
            _name_needed_inputs(error)
            is_refusal = isinstance(error, StagingError | RecursionError)
            is_refusal = is_refusal and not isinstance(error, RunEagerly)
            if outer := _arrays_to_guard(trace, error):
                strategy = strategy._replace(exact=strategy.exact | outer)
            elif is_refusal and trace.took_chances and not strategy.cautious:
                # Staging a long Python loop, or a recursion on numbers, may fail only further on.
                strategy, first_error = strategy._replace(cautious=True), error
            elif is_refusal and first_error is not None:
                raise first_error from None
            else:
                raise
        finally:
            # A trace has cycles, and the user's objects must not have to wait for the collector.
            trace.heap.clear()
            trace.sources.values.clear()


def _remedy(error: Exception, trace: Trace) -> Remedy | None:
    remedy = take_remedy(error)
    if remedy and any(trace.heap.site(kind) for kind in (*remedy.varying, *remedy.pooled)):
        return None  # The function defines the class, and so each trace has another.
    return generators_to_push(error, trace) or remedy


def _name_needed_inputs(error: Exception) -> None:
    if isinstance(error, StagingError) and (symbol := vars(error).pop("needed", None)) is not None:
        is_ours = isinstance(symbol.builder, Region)
        error.inputs = frozenset(symbol.builder.inputs_behind(symbol.value) if is_ours else ())


def _arrays_to_guard(trace: Trace, error: Exception) -> set[Hashable]:
    """The outer arrays that were inputs, and that may do better as constants."""
    outer = guardable_arrays(trace)
    return outer & error.inputs if isinstance(error, StagingError) and error.inputs else outer


def _record(
    trace: Trace,
    f: Callable[..., Any],
    name: str,
    arguments: Arguments,
    slots: Sequence[Slot | None],
) -> tuple[TraceRecord, dict[int, Any]]:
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
            leaves, getters = _enter_leaves(trace, arguments, slots)
            args, kwargs = arguments.structure.build(leaves)
            _enter_containers((args, kwargs), arguments.structure, (), arguments, heap)
            _name_arguments(trace, arguments, (args, kwargs))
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
            _guard_arguments(trace, arguments, slots)
            require_faithful_inputs(trace)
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
    _guard_aliases(trace, arguments, slots)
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


def _enter_leaves(
    trace: Trace, arguments: Arguments, slots: Sequence[Slot | None]
) -> tuple[list[Any], dict[Value, Getter]]:
    """The leaves as the function sees them, and how each call finds those that are parameters."""
    leaves, getters = list(arguments.leaves), {}
    needs_guard = [slot is None and not arguments.is_constant(n) for n, slot in enumerate(slots)]
    names = arguments.names() if any(needs_guard) else []
    for position, (slot, leaf) in enumerate(zip(slots, arguments.leaves, strict=True)):
        if slot is not None:
            symbol = trace.root.parameter(slot.type, slot.weak)
            getters[symbol.value] = from_arguments(position)
            leaves[position] = _argument(trace, position, leaf, symbol)
        elif type(leaf) is Structure:
            leaves[position] = flatten(names[position], partial(_root_at, position), leaf.root)
        elif needs_guard[position]:
            trace.sources.guard(position, names[position], operator.itemgetter(position), leaf)
    return leaves, getters


def _root_at(position: int, leaves: Sequence[Any]) -> Any:
    return leaves[position].root


def _name_arguments(trace: Trace, arguments: Arguments, copies: Any) -> None:
    """Let a remedy say which argument is to be flattened."""
    given = arguments.by_name(*arguments.structure.build(arguments.leaves))
    for name, copy in arguments.by_name(*copies).items():
        if name in trace.strategy.flattenable and type(given[name]) is not Structure:
            flatten_if_linked(name, given[name])
            for part in reachable(copy, _MAX_DEPTH, _children):
                trace.heap[part].name = name


def _children(value: Any) -> Sequence[Any]:
    return (tree.split(value) or ((), ()))[1]


def _argument(trace: Trace, position: int, leaf: Any, parameter: Symbol) -> Any:
    """What the function sees for a leaf that is a parameter."""
    get = from_arguments(position)
    if isinstance(leaf, np.ndarray | StagedArray):
        seen: Any = input_array(
            trace, ("argument", position), parameter, CallersArray(get, leaf, True)
        )
    elif _numpy_type(leaf) is not None:
        seen = as_kind(NumpyScalar, parameter)
    elif isinstance(leaf, int | float):
        seen, trace.sources.input_names[parameter.value] = parameter, position
    else:
        trace.heap.attach(parameter, CertainTensor())
        trace.heap.attach(parameter, TensorArgument(position, leaf))
        return parameter
    trace.heap.attach(seen, StandIn(get, leaf, True))
    return seen


def _enter_containers(
    copy: Any, structure: tree.Structure, path: tuple[int, ...], arguments: Arguments, heap: Heap
) -> None:
    if structure.kind is None or (parts := tree.split(copy)) is None:
        return
    if len(path) > 1 and (parts[1] or type(copy) is not tuple):  # All empty tuples are one.
        get = arguments.container_at(path)
        heap[copy].origin = Origin.ARGUMENT
        heap.attach(copy, PassedIn(get, get(arguments.leaves, ())))
    for position, (child, inner) in enumerate(zip(parts[1], structure.children, strict=True)):
        _enter_containers(child, inner, (*path, position), arguments, heap)


def _guard_arguments(trace: Trace, arguments: Arguments, slots: Sequence[Slot | None]) -> None:
    """Guard what the key of a trace leaves open, where the function has turned out to see it."""
    heap = trace.heap
    if trace.shows_types:
        positions = [n for n, slot in enumerate(slots) if slot is not None and not slot.weak]
        kinds = [_numpy_type(arguments.leaves[n]) for n in positions]
        trace.sources.require(
            "which arguments are NumPy's",
            lambda leaves, _: [_numpy_type(leaves[n]) for n in positions] == kinds,
        )
    if trace.sees_layouts:
        guard_layouts(trace)
    written = [store.place.owner for store in heap.stores.values() if not store.is_incidental]
    written += [items for items, _ in heap.all_with(AppendOnly)]
    for copy, passed in heap.all_with(PassedIn):
        if isinstance(copy, dict) and any(type(key) is not str for key in passed.original):
            # A structure goes by `==`, to which 1, 1.0 and True are the same key.
            trace.sources.require(
                "the keys of a dict", partial(_has_keys, passed.get, [*passed.original])
            )
    for copy, _ in heap.all_with(PassedIn) if written else ():
        if any(type(x) is type(copy) and trace.sources.are_same(x, copy) for x in written):
            raise run_eagerly(
                f"a {type(copy).__name__} that is an argument is changed under another name",
                "reach it in one way only",
            )


def _has_keys(get: Getter, keys: list[Any], leaves: Sequence[Any], sources: Sequence[Any]) -> bool:
    return all(map(alike, get(leaves, sources), keys))


def _numpy_type(leaf: Any) -> type | None:
    if isinstance(leaf, np.ndarray | np.generic | StagedArray):
        return type(leaf)
    # Under an eager `grad` of NumPy code, an element of an array is a tensor.
    is_element = isinstance(leaf, Tensor) and not (leaf.ndim or leaf.weak)
    return np.generic if is_element and shadows.get() is not None else None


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


def _guard_aliases(trace: Trace, arguments: Arguments, slots: Sequence[Slot | None]) -> None:
    if not trace.sees_identity:
        return
    tensors = [n for n, slot in enumerate(slots) if slot is not None and not slot.weak]
    is_aliased = trace.sources.guard_aliases(arguments.leaves, tensors)
    if is_aliased and any(type(arguments.leaves[n]) is Tensor for n in tensors):
        raise _Aliased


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
