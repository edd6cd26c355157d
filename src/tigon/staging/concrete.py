"""One trace of a function: its IR, the state that it assumed, and how to call it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core import tree
from tigon.core.dispatch import EAGER, chain, handled_by
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor, wrap
from tigon.core.variable import Variable
from tigon.graph.builder import Symbol
from tigon.graph.ir import Function, Library, all_nodes
from tigon.graph.printer import format_library
from tigon.graph.verifier import open_cycle
from tigon.ops.conversion import asarray
from tigon.staging.branches import load
from tigon.staging.callee import StagedCallee
from tigon.staging.calls import resolve
from tigon.staging.guards import Guards
from tigon.staging.lists import StagedList, as_staged_list
from tigon.staging.mutation import StateCreated
from tigon.staging.outer_state import refuse_iterator
from tigon.staging.patterns import Slot
from tigon.staging.raising import DeadEnd, PendingWrites, Raise, refusal_behind, stage_raise
from tigon.staging.regions import Region, Trace
from tigon.staging.signatures import Arguments
from tigon.staging.text import StagedText
from tigon.transforms.effects import has_effects

Getter = Callable[[Sequence[Any], Sequence[Any]], Any]
"""Finds a value, given the leaves of the arguments and the values of the guards' sources."""


class _Output(NamedTuple):
    """A leaf of the result that the compiled code computes."""

    weak: bool
    list_element: Any = None
    """The pattern of an element, if the leaf is a staged list."""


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
        self._name, self.slots = name, slots
        trace = self._start(widened, cautious=False)
        try:
            function = self._trace(trace, f, arguments)
        except (StagingError, RecursionError) as error:
            if not trace.took_chances or isinstance(error, StateCreated):
                raise
            try:
                function = self._trace(self._start(widened, cautious=True), f, arguments)
            except (StagingError, RecursionError):
                raise error from None
        self.callee = StagedCallee(function, backend)

    @property
    def gives_one_tensor(self) -> bool:
        is_one = self._structure.kind is None and self._result == [_Output(weak=False)]
        return is_one and not self._written

    @property
    def may_commit_writes(self) -> bool:
        """Whether it may raise an error that carries assignments."""
        return any(
            isinstance(n.attrs.get("action"), Raise) for n in all_nodes(self.callee.function)
        )

    def _start(self, widened: Container[object], cautious: bool) -> Trace:
        self.guards = Guards(widened)
        trace = Trace(self.guards, resolve, cautious)
        trace.root = Region("function", trace)
        return trace

    def _trace(self, trace: Trace, f: Callable[..., Any], arguments: Arguments) -> Function:
        root, getters, leaves = trace.root, {}, list(arguments.leaves)
        for position, slot in enumerate(self.slots):
            if slot is not None:
                leaves[position] = root.parameter(slot.type, slot.weak)
                getters[root.params[-1]] = _from_arguments(position)
            elif not arguments.is_constant(position):
                name = arguments.names()[position]
                self.guards.add(position, name, operator.itemgetter(position), leaves[position])
        try:
            with handled_by(root):
                for leaf in leaves:
                    refuse_iterator(leaf)
                args, kwargs = arguments.structure.build(leaves)
                outputs = self._describe_result(trace, _run(root, f, args, kwargs))
                written = trace.written_variables()
                outputs += [trace.variables[id(variable)] for variable in written]
                results = [root.value_of(tensor) for tensor in outputs]
        finally:
            root.closed = True
        for variable, symbol in trace.variable_inputs:
            getters[root.value_of(symbol)] = self._getter(variable)
        for index, symbol in trace.number_inputs.items():
            getters[root.value_of(symbol)] = _from_sources(index)
        self.inputs = [*[getters[p] for p in root.params], *map(self._getter, root.captured)]
        self._variables = [self._getter(variable) for variable, _ in trace.variable_inputs]
        self._written = list(map(self._getter, written))
        function = root.finish(Function(self._name, (), ()), results, root.captured)
        if (node := open_cycle(function)) is not None:
            raise staging_error(
                "a function takes a derivative of a call to itself",
                cause="each level of the recursion would need a derivative of one order more",
                fix="take the derivative outside the recursion",
                location=node.location,
            )
        self.guards.seal()
        return function

    def _getter(self, thing: Any) -> Getter:
        if isinstance(thing, Symbol):
            raise thing.escaped()
        index = self.guards.index_of(thing)
        return (lambda leaves, sources: thing) if index is None else _from_sources(index)

    def _describe_result(self, trace: Trace, result: Any) -> list[Tensor]:
        def is_opaque(value: Any) -> bool:
            return isinstance(as_staged_list(value), StagedList | StagedText)

        leaves, self._structure = tree.flatten(result, is_opaque)
        self._result: list[_Output | Getter] = []
        outputs: list[Tensor] = []
        for leaf in map(load, leaves):
            if isinstance(leaf, StagedList):
                self._result.append(_Output(False, leaf.element))
                outputs += leaf.rows()
            elif isinstance(leaf, Tensor):
                self._result.append(_Output(leaf.weak))
                outputs.append(leaf)
            elif isinstance(leaf, np.ndarray):
                self._result.append(lambda leaves, sources, array=leaf: array.copy())  # type: ignore[misc]
            elif id(leaf) in trace.births or isinstance(leaf, StagedText):
                raise _unreturnable(leaf)
            else:
                self._result.append(self._getter(leaf))
        return outputs

    def run(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        # With no tape to keep them, arrays are only read while the call lasts, and need no copy.
        borrows, inputs = chain.get() is EAGER, []
        for get in self.inputs:
            value = get(leaves, sources)
            inputs.append(wrap(value) if borrows and type(value) is np.ndarray else asarray(value))
        try:
            outputs = iter(self.callee(inputs))
        except PendingWrites as pending:
            error, writes = pending.args
            for number, array in writes.items():
                self._variables[number](leaves, sources).assign(wrap(array))
            error.__notes__ = [*getattr(error, "__notes__", ()), *getattr(pending, "__notes__", ())]
            raise error from None
        return self.finish(outputs, leaves, sources)

    def finish(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        """Make the result from the outputs of the compiled code, and assign to the variables."""
        result = self._structure.build(
            [
                _leaf(p, outputs) if isinstance(p, _Output) else p(leaves, sources)
                for p in self._result
            ]
        )
        for get, value in zip(self._written, outputs, strict=True):
            chain.get().write(get(leaves, sources), value)
        return result

    def explain(self) -> str:
        guards = [f"  {source.name}: {source.expected}" for source in self.guards.sources]
        return "\n".join(
            [
                "guards:" if guards else "guards: none",
                *guards,
                "",
                format_library(Library(self.callee.function)),
            ]
        )


def _run(root: Region, f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        return resolve(f)(*args, **kwargs)
    except DeadEnd:
        return None
    except Exception as error:
        if (refusal := refusal_behind(error)) is not None:
            raise refusal from None
        # What the function did before it raised must still happen, and might raise first.
        if not (root.trace.written_variables() or any(map(has_effects, root.nodes))):
            raise
        stage_raise(error)
        return None


def _leaf(output: _Output, tensors: Any) -> Any:
    if output.list_element is None:
        return next(tensors).item() if output.weak else next(tensors)
    slots = output.list_element.slots()
    columns = [next(tensors) for _ in slots]
    return [
        output.list_element.rebuild(
            [x.item() if s.weak else x for x, s in zip(row, slots, strict=True)]
        )
        for row in zip(*columns, strict=True)
    ]


def _unreturnable(leaf: Any) -> StagingError:
    error = staging_error(
        f"a staged function returns a {type(leaf).__name__} that it made",
        cause="its Python code runs once, so every call would return that same object",
        fix="return tensors and numbers, in tuples, lists, dicts, namedtuples or dataclasses",
    )
    return StateCreated(*error.args) if isinstance(leaf, Variable) else error


def _from_arguments(position: int) -> Getter:
    return lambda leaves, sources: leaves[position]


def _from_sources(index: int) -> Getter:
    return lambda leaves, sources: sources[index]
