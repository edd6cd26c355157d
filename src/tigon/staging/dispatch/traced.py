"""One trace of a function: its IR, the state that it assumed, and how to call it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tigon.autodiff.watching import Watcher
from tigon.core import tree
from tigon.core.dispatch import EAGER, chain, handled_by
from tigon.core.errors import StagingError, staging_error
from tigon.core.observers import active
from tigon.core.placement import placement
from tigon.core.tensor import Tensor, shape_of, wrap
from tigon.graph.ir import Function, Library, Value, all_nodes
from tigon.graph.printer import format_library
from tigon.graph.verifier import open_cycle
from tigon.ops.base.conversion import asarray
from tigon.staging.control.branches import load
from tigon.staging.control.raising import DeadEnd, PendingWrites, Raise, refusal_behind, stage_raise
from tigon.staging.control.recursion import room_to_recur
from tigon.staging.dispatch.results import Result, from_arguments, from_sources, getter_for
from tigon.staging.dispatch.signatures import Arguments
from tigon.staging.dispatch.sparse_updates import Patch, with_patches
from tigon.staging.python.calls import resolve
from tigon.staging.trace.callee import StagedCallee
from tigon.staging.trace.guards import Guards
from tigon.staging.trace.patterns import Slot
from tigon.staging.trace.regions import OuterStore, Region, Trace
from tigon.staging.values.mutation import RunEagerly
from tigon.staging.values.outer_state import refuse_iterator
from tigon.staging.values.unconverted import guard_new_object


class _Aliased(Exception):
    """Arguments that were traced as distinct tensors are one, and the function can tell."""


class Store(NamedTuple):
    """An assignment to Python state, which is made when the compiled code has returned."""

    name: str
    template: Any
    set: Callable[[Any], None]


class Bindings(NamedTuple):
    """What a trace's IR function takes and gives, for one state of the world."""

    inputs: Sequence[Any]
    """The value of each parameter: a leaf of the arguments, a variable, a tensor or a number."""
    variables: Sequence[Any]
    """Those among the inputs, as a `Raise` numbers them."""
    result: Any
    """The template that the first outputs fill. Those of the `stores` follow, then `written`."""
    stores: Sequence[Store]
    written: Sequence[Any]


class Traced:
    def __init__(
        self,
        f: Callable[..., Any],
        name: str,
        arguments: Arguments,
        slots: Sequence[Slot | None],
        widened: Container[object],
        backend: str,
    ) -> None:
        self._name, self.slots, self._backend = name, slots, backend
        try:
            function = self._best_trace(f, arguments, widened)
        except _Aliased:
            # The tensors themselves go in, and are captured like any others from outside.
            pairs = zip(slots, arguments.leaves, strict=True)
            self.slots = [None if type(leaf) is Tensor else slot for slot, leaf in pairs]
            function = self._best_trace(f, arguments, widened)
        self.callee = StagedCallee(function, backend)
        patched = with_patches(function, self._old_values)
        self._patched = patched and (StagedCallee(patched[0], backend), patched[1])

    def _best_trace(
        self, f: Callable[..., Any], arguments: Arguments, widened: Container[object]
    ) -> Function:
        trace = self._start(widened, cautious=False)
        try:
            return self._trace(trace, f, arguments)
        except (StagingError, RecursionError) as error:
            if not trace.took_chances or isinstance(error, RunEagerly):
                raise
            try:
                return self._trace(self._start(widened, cautious=True), f, arguments)
            except (StagingError, RecursionError):
                raise error from None

    @property
    def gives_one_tensor(self) -> bool:
        return self._result.is_one_tensor and not (self._written or self._setters)

    @property
    def writes_in_place(self) -> bool:
        return self._patched is not None

    @property
    def may_commit_writes(self) -> bool:
        """Whether it may raise an error that carries assignments."""
        return any(
            isinstance(n.attrs.get("action"), Raise) for n in all_nodes(self.callee.function)
        )

    def _start(self, widened: Container[object], cautious: bool) -> Trace:
        self.guards = Guards(widened)
        trace = Trace(self.guards, resolve, load, cautious)
        trace.root = Region("function", trace)
        self.guards.on_new_object = partial(guard_new_object, trace)
        return trace

    def _trace(self, trace: Trace, f: Callable[..., Any], arguments: Arguments) -> Function:
        root, getters, leaves = trace.root, {}, list(arguments.leaves)
        for position, slot in enumerate(self.slots):
            if slot is not None:
                leaves[position] = root.parameter(slot.type, slot.weak)
                getters[root.params[-1]] = from_arguments(position)
            elif not arguments.is_constant(position):
                name = arguments.names()[position]
                self.guards.add(position, name, operator.itemgetter(position), leaves[position])
        try:
            with handled_by(root), room_to_recur():
                results = self._record(trace, f, arguments.structure, leaves)
        finally:
            root.closed = True
            for store in trace.outer_stores.values():
                store.restore()
        for variable, symbol in trace.variable_inputs:
            getters[root.value_of(symbol)] = getter_for(variable, self.guards)
        for index, symbol in trace.number_inputs.items():
            getters[root.value_of(symbol)] = from_sources(index)
        self.inputs = [getters[param] for param in root.params]
        self.inputs += [getter_for(tensor, self.guards) for tensor in root.captured]
        self._variables = [getter_for(v, self.guards) for v, _ in trace.variable_inputs]
        function = root.finish(Function(self._name, (), ()), results, root.captured)
        _check_whole(function, trace)
        tensors = [n for n, slot in enumerate(self.slots) if slot is not None and not slot.weak]
        is_aliased = trace.sees_identity and self.guards.guard_aliases(arguments.leaves, tensors)
        if is_aliased and any(type(arguments.leaves[n]) is Tensor for n in tensors):
            raise _Aliased
        self.guards.seal()
        return function

    def _record(
        self, trace: Trace, f: Callable[..., Any], structure: tree.Structure, leaves: list[Any]
    ) -> list[Value]:
        """Run the function. The compiled one gives its result, its stores, then its variables."""
        for leaf in leaves:
            refuse_iterator(leaf)
        args, kwargs = structure.build(leaves)
        trace.argument_copies = {id(copy): copy for copy in _containers((args, kwargs), structure)}
        self._result = Result(_run(trace.root, f, args, kwargs), trace)
        stores = trace.outer_stores.values()
        self._stored = Result([store.place.get() for store in stores], trace)
        self._setters = [_setter(store) for store in stores]
        self._store_names = [store.place.name for store in stores]
        written, self._appends = trace.written_variables(), trace.appends
        self._written = [getter_for(variable, self.guards) for variable in written]
        old = {id(variable): trace.root.value_of(x) for variable, x in trace.variable_inputs}
        self._old_values = [old.get(id(variable)) for variable in written]
        outputs = [*self._result.tensors, *self._stored.tensors]
        outputs += [trace.variables[id(variable)] for variable in written]
        self._result.tensors, self._stored.tensors = [], []
        return [trace.root.value_of(tensor) for tensor in outputs]

    def check_sizes(self, leaves: Sequence[Any]) -> None:
        """A number that has become an input may be a size, which not every back end can take."""
        sources = self.guards.survey(leaves)[0]
        values = [get(leaves, sources) for get in self.inputs]
        self.callee.check_sizes([shape_of(value) for value in values])

    def run(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        if self._appends and active(Watcher):
            raise RunEagerly("a tape must see how the appended tensors were made")
        # With no tape to keep them, arrays are only read while the call lasts, and need no copy.
        borrows = chain.get() is EAGER
        callee, patches = (borrows and self._patched) or (self.callee, ())
        values = (get(leaves, sources) for get in self.inputs)
        try:
            outputs = callee(
                [wrap(x) if borrows and type(x) is np.ndarray else asarray(x) for x in values]
            )
        except PendingWrites as pending:
            raise pending.commit([get(leaves, sources) for get in self._variables]) from None
        return self.finish(iter(outputs), leaves, sources, patches)

    def finish(
        self,
        outputs: Iterator[Tensor],
        leaves: Sequence[Any],
        sources: Sequence[Any],
        patches: Sequence[Patch | None] = (),
    ) -> Any:
        """Make the result from the outputs of the compiled code, and commit what it assigned."""
        result = self._result.build(outputs, leaves, sources)
        if self._setters:
            values = self._stored.build(outputs, leaves, sources)
            for store, value in zip(self._setters, values, strict=True):
                store(sources, value)
        writes = []
        for get, patch in itertools.zip_longest(self._written, patches):
            variable = get(leaves, sources)
            writes.append((variable, patch.applied(variable, outputs) if patch else next(outputs)))
        try:
            _assign(writes)
        except BaseException:  # Such as Ctrl-C, which must not leave only some of them made.
            _assign(writes)
            raise
        return result

    def bindings(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Bindings:
        inputs, variables, written = (
            [get(leaves, sources) for get in getters]
            for getters in (self.inputs, self._variables, self._written)
        )
        setters = [partial(store, sources) for store in self._setters]
        stores = map(Store, self._store_names, self._stored.template(leaves, sources), setters)
        result = self._result.template(leaves, sources)
        return Bindings(inputs, variables, result, list(stores), written)

    def explain(self) -> str:
        from tigon.backends.inspection import describe_compiled  # It loads the passes.

        guards = [f"  {source.name}: {source.expected}" for source in self.guards.sources]
        callee = self._patched[0] if self._patched else self.callee
        return "\n".join(
            [
                "guards:" if guards else "guards: none",
                *guards,
                *[f"calls into Python: {op}" for op in callee.host_calls],
                "",
                format_library(Library(self.callee.function)),
                *[f"\n{listing}" for listing in describe_compiled(callee.function, self._backend)],
            ]
        )


def _assign(writes: Sequence[tuple[Any, Tensor]]) -> None:
    handler = chain.get()
    if handler is EAGER and placement.get().is_plain:  # The tensors are new, and no tape saw them.
        for variable, value in writes:
            variable._value = value
    else:
        for variable, value in writes:
            handler.write(variable, value)


def _run(root: Region, f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        return resolve(f)(*args, **kwargs)
    except DeadEnd:
        return None
    except Exception as error:
        if (refusal := refusal_behind(error)) is not None:
            raise refusal from None
        if not (root.has_acted() or root.trace.written_variables()) or root.trace.outer_stores:
            raise
        stage_raise(error)
        return None


def _containers(value: Any, structure: tree.Structure) -> Iterator[Any]:
    if structure.kind is not None and (parts := tree.split(value)) is not None:
        yield value
        for pair in zip(parts[1], structure.children, strict=True):
            yield from _containers(*pair)


def _setter(store: OuterStore) -> Callable[[Sequence[Any], Any], None]:
    source, set_in = store.source, store.place.setter()
    owner = store.place.owner if source is None else None
    return lambda sources, value: set_in(owner if source is None else sources[source], value)


def _check_whole(function: Function, trace: Trace) -> None:
    """Refuse what shows only once the whole function has been traced."""
    if (node := open_cycle(function)) is not None:
        raise staging_error(
            "a function takes a derivative of a call to itself",
            cause="each level of the recursion would need a derivative of one order more",
            fix="take the derivative outside the recursion",
            location=node.location,
        )
    for items in trace.append_only.values():
        if (index := trace.guards.index_of(items)) is not None:
            name = trace.guards.sources[index].name
            raise staging_error(
                f"a staged function both reads `{name}` and appends to it",
                cause="it is read while the function is traced, but grows when the function runs",
                fix="pass in what is read, or return what is appended",
            )
