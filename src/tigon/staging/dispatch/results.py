"""Takes a traced function's result apart, and puts it together again from each call's outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tigon.core import tree
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.staging.control.branches import load_optional
from tigon.staging.trace.guards import Guards
from tigon.staging.trace.patterns import Partial, Pattern
from tigon.staging.trace.regions import Trace
from tigon.staging.trace.templates import Hole, Maybe, Rows
from tigon.staging.values.mutation import RunEagerly
from tigon.staging.values.staged_lists import StagedList, as_staged_list
from tigon.staging.values.text import StagedText

Getter: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Any]
"""Finds a value, given the leaves of the arguments and the values of the guards' sources."""


def from_arguments(position: int) -> Getter:
    return lambda leaves, sources: leaves[position]


def from_sources(index: int) -> Getter:
    return lambda leaves, sources: sources[index]


def getter_for(thing: Any, guards: Guards) -> Getter:
    if isinstance(thing, Symbol):
        raise thing.escaped()
    index = guards.index_of(thing)
    return (lambda leaves, sources: thing) if index is None else from_sources(index)


def _copy_of(array: Any) -> Getter:
    return lambda leaves, sources: array.copy()


class _Output(NamedTuple):
    """A leaf that the compiled code computes."""

    weak: bool
    list_element: Pattern | None = None
    """The pattern of an element, if the leaf is a staged list."""

    def take(self, outputs: Iterator[Tensor]) -> Any:
        if self.list_element is None:
            return next(outputs).item() if self.weak else next(outputs)
        slots = self.list_element.slots()
        columns = [next(outputs) for _ in slots]
        rows = zip(
            *[x.tolist() if s.weak else x for x, s in zip(columns, slots, strict=True)], strict=True
        )
        return list(map(self.list_element.rebuild, rows))


class _Optional(NamedTuple):
    """A leaf that is None on some paths."""

    flag_and_value: Result


class Result:
    """`tensors` is what the compiled function must return for it; empty it once they are used."""

    def __init__(self, value: Any, trace: Trace) -> None:
        def is_opaque(value: Any) -> bool:
            is_staged = isinstance(as_staged_list(value), StagedList | StagedText | Partial)
            return is_staged or trace.guards.index_of(value) is not None

        leaves, self._structure = tree.flatten(value, is_opaque)
        self.tensors: list[Tensor] = []
        self._leaves = [self._describe(load_optional(leaf), trace) for leaf in leaves]

    def _describe(self, leaf: Any, trace: Trace) -> _Output | _Optional | Getter:
        if isinstance(leaf, Partial):
            inner = Result((leaf.exists, leaf.value), trace)
            self.tensors += inner.tensors
            inner.tensors = []
            return _Optional(inner)
        if isinstance(leaf, StagedList):
            self.tensors += leaf.rows()
            return _Output(False, leaf.element)
        if isinstance(leaf, Tensor):
            self.tensors.append(leaf)
            return _Output(leaf.weak)
        if isinstance(leaf, np.ndarray) and trace.guards.index_of(leaf) is None:
            return _copy_of(leaf)
        if id(leaf) in trace.births or isinstance(leaf, StagedText):
            raise _unreturnable(leaf, trace)
        return getter_for(leaf, trace.guards)

    @property
    def is_one_tensor(self) -> bool:
        return self._structure.kind is None and self._leaves == [_Output(weak=False)]

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        def build(leaf: _Output | _Optional | Getter) -> Any:
            if isinstance(leaf, _Optional):
                exists, value = leaf.flag_and_value.build(outputs, leaves, sources)
                return value if exists else None
            return leaf.take(outputs) if isinstance(leaf, _Output) else leaf(leaves, sources)

        return self._structure.build(map(build, self._leaves))

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        """The result as data, with gaps for the outputs, and what comes from outside as it is."""

        def part(leaf: _Output | _Optional | Getter) -> Any:
            if isinstance(leaf, _Optional):
                return Maybe(*leaf.flag_and_value.template(leaves, sources))
            if not isinstance(leaf, _Output):
                return leaf(leaves, sources)
            if (element := leaf.list_element) is None:
                return Hole(leaf.weak)
            return Rows(element.rebuild(Hole(slot.weak) for slot in element.slots()))

        return self._structure.build(map(part, self._leaves))


def _unreturnable(leaf: Any, trace: Trace) -> StagingError:
    error = staging_error(
        f"a staged function returns or stores a {type(leaf).__name__} that it made",
        cause="its Python code runs once, so every call would give that same object",
        fix="use tensors and numbers, in tuples, lists, dicts, namedtuples or dataclasses",
    )
    return RunEagerly(*error.args) if trace.made_variables else error
