"""Reads an untrusted graph, and refuses whatever tracing could not have made."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any

from tigon.core.dtypes import Array
from tigon.core.primitive import Primitive
from tigon.export import vocabulary
from tigon.export.migration import migrate
from tigon.formats import FormatError, tensors
from tigon.formats.graphs import GraphReader
from tigon.graph.control import call_p
from tigon.graph.ir import Function, Node, Value
from tigon.graph.verifier import VerificationError, open_cycle, verify

MAX_FUNCTIONS = 10_000
MAX_NODES = 250_000


def bare_name(path: str) -> str:
    """A source file's name without its folders, in brackets that keep Python from opening it."""
    return f"<{PureWindowsPath(path).name.strip('<>')}>"


def check_counts(graph: Any) -> None:
    functions = graph.library.function
    if len(functions) > MAX_FUNCTIONS:
        raise FormatError(f"it has {len(functions)} functions, over the limit of {MAX_FUNCTIONS}")
    if (nodes := len(graph.node) + sum(len(each.node_def) for each in functions)) > MAX_NODES:
        raise FormatError(f"it has {nodes} nodes, over the limit of {MAX_NODES}")


class ValidatingReader(GraphReader):
    """The elements of the arrays are in `data`, in the order in which the graph is read."""

    def __init__(self, graph: Any, data: memoryview, version: int) -> None:
        check_counts(graph)
        super().__init__(graph)
        self._data, self._version = data, version

    def entry(self) -> tuple[Function, dict[str, Any]]:
        """Read every function, and then check the graph as a whole."""
        found = super().entry()
        if self._data:
            raise FormatError(f"{len(self._data)} bytes belong to no array")
        functions = list(self.functions.values())
        if any(type.linear for f in functions for type in f.param_types):
            raise FormatError("a function takes a stack, which only the compiler may make")
        _check_nesting(functions)
        named = {f"{function.name} ({key})": function for key, function in self.functions.items()}
        try:
            verify(named)
        except VerificationError as error:
            raise FormatError(f"the graph does not verify {error}") from None
        return found

    def array(self, message: Any) -> Array:
        dtype, shape = tensors.read_array_type(message)
        size = math.prod(shape) * dtype.itemsize
        own, self._data = self._data[:size], self._data[size:]
        return tensors.array_from_bytes(own, dtype, shape)

    def admit(self, primitive: Primitive) -> None:
        vocabulary.check_op(primitive)

    def accept(self, node: Node) -> tuple[Sequence[Node], Sequence[Value]]:
        vocabulary.check_as_traced(node)
        return migrate(node, self._version)

    def file_name(self, path: str) -> str:
        return bare_name(path)


def _bodies(function: Function) -> Iterable[Function]:
    """The functions that are compiled into this one, once for each node that has them."""
    return [f for node in function.nodes if node.primitive is not call_p for f in node.functions]


def _check_nesting(functions: Sequence[Function]) -> None:
    """Only a `call` may recur, and a small file must not expand to a huge program."""
    try:
        order = list(graphlib.TopologicalSorter({f: _bodies(f) for f in functions}).static_order())
    except graphlib.CycleError as error:
        raise FormatError(f"the function {error.args[1][0].name!r:.80} contains itself") from None
    sizes: dict[Function, int] = {}
    for function in order:
        sizes[function] = len(function.nodes) + sum(sizes[f] for f in _bodies(function))
        if sizes[function] > MAX_NODES:
            raise FormatError(f"its branches and loops expand to over {MAX_NODES} nodes")
    if (node := open_cycle(*functions)) is not None:
        raise FormatError(f"a `{node.primitive}` node runs the function that it is in")
