"""What a trace sees in place of the arguments, and the guards that their uses need."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.graph.ir import Value
from tigon.staging.arrays.inputs import (
    guard_layouts,
    input_array,
)
from tigon.staging.arrays.own import OwnArrays
from tigon.staging.arrays.shadows import shadows
from tigon.staging.arrays.staged_array import NumpyScalar, StagedArray, as_kind
from tigon.staging.arrays.storage import CallersArray
from tigon.staging.arrays.structured_making import can_be_input
from tigon.staging.dispatch.signatures import Arguments, ArraySpec
from tigon.staging.trace.heap import Heap, Origin
from tigon.staging.trace.models import reachable
from tigon.staging.trace.patterns import Slot
from tigon.staging.trace.prelude import alike
from tigon.staging.trace.recipes import Getter, from_arguments
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Trace
from tigon.staging.trace.sources import PassedIn, StandIn, TensorArgument
from tigon.staging.values.attributes import AppendOnly
from tigon.staging.values.dynamic.flattening import (
    Structure,
    flatten,
    flatten_if_linked,
)
from tigon.staging.values.tensors import CertainTensor

_MAX_DEPTH = 4
_NUMPYS = (np.ndarray, np.generic, StagedArray, ArraySpec)


class Aliased(Exception):
    """Arguments that were traced as distinct tensors are one, and the function can tell."""


def enter_arguments(
    trace: Trace, arguments: Arguments, slots: Sequence[Slot | None]
) -> tuple[Any, Any, dict[Value, Getter]]:
    """The arguments by position and by name, and how each call finds those that are parameters."""
    leaves, getters = _enter_leaves(trace, arguments, slots)
    args, kwargs = arguments.structure.build(leaves)
    _enter_containers((args, kwargs), arguments.structure, (), arguments, trace.heap)
    _name_arguments(trace, arguments, (args, kwargs))
    return args, kwargs, getters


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
        elif can_be_input(leaf):
            get = operator.itemgetter(position)
            leaves[position] = trace.sources.read(position, names[position], get, leaf)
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
    if type(leaf) is ArraySpec:
        own = trace.heap.state(trace, OwnArrays) or trace.heap.attach(trace, OwnArrays("save"))
        return own.holding(parameter, is_numpy=True)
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


def guard_arguments(trace: Trace, arguments: Arguments, slots: Sequence[Slot | None]) -> None:
    """Guard what the key of a trace leaves open, where the function has turned out to see it."""
    heap = trace.heap
    if (own := heap.state(trace, OwnArrays)) is not None:
        own.require_read()
    if trace.shows_types:
        positions = [n for n, slot in enumerate(slots) if slot is not None and not slot.weak]
        expected = [(n, _numpy_type(arguments.leaves[n])) for n in positions]

        def holds(leaves: Sequence[Any], _: object) -> bool:
            for n, kind in expected:
                if type(leaves[n]) is not kind and _numpy_type(leaves[n]) is not kind:
                    return False
            return True

        trace.sources.require("which arguments are NumPy's", holds)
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
    if isinstance(leaf, _NUMPYS):
        return type(leaf)
    # Under an eager `grad` of NumPy code, an element of an array is a tensor.
    is_element = isinstance(leaf, Tensor) and not (leaf.ndim or leaf.weak)
    return np.generic if is_element and shadows.get() is not None else None


def guard_aliases(trace: Trace, arguments: Arguments, slots: Sequence[Slot | None]) -> None:
    if not trace.sees_identity:
        return
    tensors = [n for n, slot in enumerate(slots) if slot is not None and not slot.weak]
    is_aliased = trace.sources.guard_aliases(arguments.leaves, tensors)
    if is_aliased and any(type(arguments.leaves[n]) is Tensor for n in tensors):
        raise Aliased
