"""Values, nodes, functions and libraries."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tigon.core import subnormals
from tigon.core.dtypes import Array
from tigon.core.errors import Location
from tigon.core.primitive import Attrs, Primitive
from tigon.core.type_rules import (
    check_attribute,
)
from tigon.core.types import TensorType


def _infer_const(*, value: Array) -> TensorType:
    check_attribute("const", "value", isinstance(value, np.ndarray))
    return TensorType(value.dtype, value.shape)


const_p = Primitive("const", infer=_infer_const, numpy=lambda *, value: value)


@dataclass(eq=False, slots=True)
class Value:
    """A parameter, or a result of the node `producer`."""

    type: TensorType
    producer: Node | None = field(default=None, repr=False)

    @property
    def constant(self) -> Array | None:
        node = self.made_by(const_p)
        return None if node is None else node.attrs["value"]

    def made_by(self, primitive: Primitive) -> Node | None:
        node = self.producer
        return node if node is not None and node.primitive is primitive else None


@dataclass(eq=False, slots=True)
class Node:
    primitive: Primitive
    inputs: Sequence[Value]
    attrs: Attrs
    outputs: Sequence[Value]
    location: Location | None
    device: str | None = None
    """Where the user asked for it to run. None leaves that to whoever runs its function."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """What a back end's pass has found out for its later ones. A replay drops them."""

    @property
    def functions(self) -> tuple[Function, ...]:
        """The functions that a control node runs; none for any other node."""
        functions: tuple[Function, ...] = self.attrs.get("functions", ())
        return functions

    def compute(self, inputs: Sequence[Array]) -> list[Array]:
        """Run the primitive's NumPy kernel."""
        assert self.primitive.numpy is not None, f"{self.primitive} has no kernel"
        if subnormals.are_flushed and not self.primitive.foreign:
            result = subnormals.flushing(self.primitive.numpy, *inputs, **self.attrs)
        else:
            result = self.primitive.numpy(*inputs, **self.attrs)
        return list(map(np.asarray, self.primitive.results(result)))

    @property
    def may_raise(self) -> bool:
        # Only the compiler makes linear values, and it indexes them within bounds.
        return self.primitive.raises and not any(x.type.linear for x in self.inputs[:1])


@dataclass(eq=False, repr=False)
class Function:
    """A pure function. Its types are declared before its body, so that it can call itself."""

    name: str
    param_types: Sequence[TensorType]
    result_types: Sequence[TensorType]
    params: Sequence[Value] = ()
    nodes: Sequence[Node] = ()
    results: Sequence[Value] = ()
    defined: bool = False
    derived: dict[Hashable, Any] = field(default_factory=dict)
    """What analyses and transforms have worked out about this function."""

    def __repr__(self) -> str:
        return f"<function {self.name}>"

    def define(
        self, params: Sequence[Value], nodes: Sequence[Node], results: Sequence[Value]
    ) -> None:
        self.params, self.nodes, self.results, self.defined = params, nodes, results, True
        self.param_types = [param.type for param in params]
        self.result_types = [result.type for result in results]

    def callees(self) -> list[Function]:
        return [callee for node in self.nodes for callee in node.functions]

    def is_recursive(self) -> bool:
        return self in reachable(self.callees())


def reachable(roots: Sequence[Function]) -> list[Function]:
    """These functions and all that they may run, callers before callees."""
    found = dict.fromkeys(roots)
    queue = list(found)
    for function in queue:
        for callee in function.callees():
            if callee not in found:
                found[callee] = None
                queue.append(callee)
    return queue


def all_nodes(function: Function) -> Iterator[Node]:
    """The nodes of a function and of all that it may run."""
    return (node for each in reachable([function]) for node in each.nodes)


def with_inner_nodes(nodes: Sequence[Node]) -> list[Node]:
    """These nodes, and those of every function that they may run."""
    functions = reachable([function for node in nodes for function in node.functions])
    return [*nodes, *[node for function in functions for node in function.nodes]]


class Library(Mapping[str, Function]):
    """An entry function and all that it may run, each under a name of its own."""

    def __init__(self, entry: Function) -> None:
        self.entry = entry
        self._functions: dict[str, Function] = {}
        self._names: dict[Function, str] = {}
        counts: dict[str, int] = {}
        for function in reachable([entry]):
            count = counts[function.name] = counts.get(function.name, 0) + 1
            name = function.name if count == 1 else f"{function.name}#{count}"
            self._functions[name], self._names[function] = function, name

    def name_of(self, function: Function) -> str:
        return self._names[function]

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)
