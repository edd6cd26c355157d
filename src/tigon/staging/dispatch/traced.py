"""Calls one trace of a function: gathers its inputs, runs it, and commits what it assigned."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tigon.autodiff.watching import Watcher
from tigon.core.claims import atomically
from tigon.core.dispatch import EAGER, chain, open_derivatives
from tigon.core.errors import Location, staging_error
from tigon.core.observers import active
from tigon.core.placement import placement
from tigon.core.tensor import Tensor, shape_of, wrap
from tigon.debug.profiling import is_only_profiled
from tigon.graph.builder import build
from tigon.graph.ir import Function, Library, all_nodes
from tigon.graph.printer import format_library
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.shadows import shadowed
from tigon.staging.control.raising import PendingWrites, Raise
from tigon.staging.dispatch.loans import Loans
from tigon.staging.dispatch.sparse_updates import SparseUpdate, with_sparse_updates
from tigon.staging.dispatch.tracing import TraceRecord
from tigon.staging.trace.callee import StagedCallee
from tigon.staging.trace.prelude import Prelude
from tigon.staging.trace.refusals import RunEagerly
from tigon.staging.trace.templates import holes
from tigon.staging.values.tensors import FromOutput
from tigon.transforms.replay import reapply, replay


class Store(NamedTuple):
    """An assignment to Python state, which is made when the compiled code has returned."""

    change: str
    template: Any
    set: Callable[[Any], None]
    location: Location | None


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
    def __init__(self, recording: TraceRecord, backend: str) -> None:
        self._recording, self._backend = recording, backend
        self.guards, self.slots, self.inputs = recording.guards, recording.slots, recording.inputs
        self.bailouts, self.could_be_unrolled = recording.bailouts, recording.could_be_unrolled
        self.cache_fills = recording.cache_fills
        self.assigns_variables = bool(recording.written)
        self.callee = StagedCallee(recording.function, backend)
        loans = Loans(recording) if backend == "native" and recording.arrays else None
        self.loans = loans if loans and loans.lent else None
        lent = self.loans.positions if self.loans else ()
        others = [None if n in lent else old for n, old in enumerate(recording.old_values)]
        in_place = with_sparse_updates(recording.function, others)
        self._in_place = in_place and (StagedCallee(in_place[0], backend), in_place[1])

    @property
    def only_output(self) -> FromOutput | None:
        """The result, if it is one tensor or number, and the call does nothing else."""
        recording, result = self._recording, self._recording.result
        has_effects = recording.written or recording.arrays or recording.commits
        return result if isinstance(result, FromOutput) and not has_effects else None

    @property
    def writes_in_place(self) -> bool:
        return self._in_place is not None

    @property
    def may_commit_writes(self) -> bool:
        """Whether it may raise an error that carries assignments."""
        return any(
            isinstance(n.attrs.get("action"), Raise) for n in all_nodes(self.callee.function)
        )

    def check_sizes(self, leaves: Sequence[Any], sources: Sequence[Any]) -> None:
        """A number that has become an input may be a size, which not every back end can take."""
        values = [get(leaves, sources) for get in self.inputs]
        self.callee.check_sizes([shape_of(value) for value in values])

    def to_claim(self, leaves: Sequence[Any], sources: Sequence[Any]) -> list[Any]:
        """The variables that no other thread may update, from reading the inputs to committing."""
        written = [get(leaves, sources) for get in self._recording.written]
        return [variable for variable in written if variable._is_shared]

    def run(self, leaves: Sequence[Any], sources: Sequence[Any], prelude: Prelude | None) -> Any:
        if self._recording.appends and active(Watcher):
            raise RunEagerly("a tape must see how the appended tensors were made")
        if self._recording.carries_numbers and not all(w._follows_numbers for w in active(Watcher)):
            raise RunEagerly("to TensorFlow's tape, what `float` and `math` give is a constant")
        if (states := self._recording.rule_states) and active(Watcher):
            if isinstance(states, RunEagerly):
                raise RunEagerly(*states.args)
            callee = StagedCallee(self.callee.function, self._backend)
            result = atomically(partial(self._run, callee, prelude), self.to_claim, leaves, sources)
            callee.checks = [state.check_for(leaves, sources) for state in states]
            return result
        if not self.assigns_variables:
            return self._run(self.callee, prelude, leaves, sources)
        return atomically(partial(self._run, self.callee, prelude), self.to_claim, leaves, sources)

    def _run(
        self,
        callee: StagedCallee,
        prelude: Prelude | None,
        leaves: Sequence[Any],
        sources: Sequence[Any],
    ) -> Any:
        # With no tape to keep them, arrays are only read while the call lasts, and need no copy.
        borrows = (chain.get() is EAGER or is_only_profiled()) and not open_derivatives
        updates: Sequence[Any]
        callee, updates = (borrows and self._in_place) or (callee, ())
        if (loans := self.loans) and borrows and callee.runs_here and loans.pay(leaves, sources):
            callee, updates = StagedCallee(callee.function, lent=loans.lent), loans.among(updates)
        values: Iterator[Any] = (get(leaves, sources) for get in self.inputs)
        values = values if borrows else map(shadowed, values)
        try:
            outputs = self.bailouts.applied(callee, prelude)(
                [wrap(x) if borrows and type(x) is np.ndarray else asarray(x) for x in values]
            )
        except PendingWrites as pending:
            variables = [get(leaves, sources) for get in self._recording.variables]
            raise pending.commit(variables) from None
        return self.finish(iter(outputs), leaves, sources, updates)

    def finish(
        self,
        outputs: Iterator[Tensor],
        leaves: Sequence[Any],
        sources: Sequence[Any],
        updates: Sequence[SparseUpdate | None] = (),
    ) -> Any:
        """Make the result from the outputs of the compiled code, and commit what it assigned."""
        recording = self._recording
        if recording.shares_containers:
            sources = [*sources, {}]
        result = recording.result.build(outputs, leaves, sources)
        if recording.commits:
            values = [commit.value.build(outputs, leaves, sources) for commit in recording.commits]
            for commit, value in zip(recording.commits, values, strict=True):
                commit.set(sources, value)
        if not (recording.arrays or recording.written):
            return result
        remaining = itertools.chain(updates, itertools.repeat(None))
        for array, update in zip(recording.arrays, remaining, strict=False):
            if update is None:
                array.store(next(outputs), leaves, sources)
            else:
                update.apply_to(array.get(leaves, sources), outputs)
        if not recording.written:
            return result
        writes = []
        for get, update in zip(recording.written, remaining, strict=False):
            variable = get(leaves, sources)
            writes.append(
                (variable, update.applied(variable, outputs) if update else next(outputs))
            )
        try:
            _assign(writes)
        except BaseException:  # Such as Ctrl-C, which must not leave only some of them made.
            _assign(writes)
            raise
        return result

    @cached_property
    def exported(self) -> Function:
        """The function that `bindings` describes."""
        function, links = self.callee.function, self._recording.links

        def without_links(*args: Tensor) -> list[Tensor]:
            return [y for n, y in enumerate(replay(function, args, reapply)) if n not in links]

        return build(function.name, function.param_types, without_links) if links else function

    def bindings(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Bindings:
        recording = self._recording
        if recording.handler is not None:
            raise staging_error(
                "this code would have to catch an error from compiled code",
                cause="only Python can do that, and a function that is exported runs without it",
                fix="test for the condition with `if`, or catch outside the function",
                location=recording.handler,
            )
        if recording.updates_caller:
            raise staging_error(
                "this function updates a NumPy array from outside",
                cause="a function that is exported has only values, and no caller's memory",
                fix="return the new values, or keep them in a tigon.Variable",
            )
        inputs, variables, written = (
            [get(leaves, sources) for get in getters]
            for getters in (recording.inputs, recording.variables, recording.written)
        )
        stores = []
        for change, value, set_in, is_incidental, location in recording.commits:
            template = value.template(leaves, sources)
            if holes(template) or not is_incidental:
                stores.append(Store(change, template, partial(set_in, sources), location))
        result = recording.result.template(leaves, sources)
        return Bindings(inputs, variables, result, stores, written)

    def explain(self) -> str:
        from tigon.backends.inspection import describe_compiled  # It loads the passes.

        guards = [f"  {source.name}: {source.expected}" for source in self.guards.sources]
        callee = self._in_place[0] if self._in_place else self.callee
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
