"""Tigon's IR as a `GraphDef`, and back.

Each function is a `FunctionDef`, whose nodes have primitives for ops and come in program order.
The graph's one node names the entry. Types of parameters and results are written, and all others
are inferred again.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tigon.core.errors import Location, StagingError, staging_error
from tigon.core.portable import NotPortable, expect
from tigon.core.primitive import PRIMITIVES, Attrs, Primitive
from tigon.core.types import TensorType
from tigon.formats import tensors
from tigon.formats.messages import GraphDef
from tigon.formats.values import NEWER, AttrReader, AttrWriter
from tigon.formats.wire import FormatError, parse, serialize
from tigon.graph import control, stacks  # noqa: F401  (they register their primitives)
from tigon.graph.ir import Function, Node, Value

_LOCATION = "_location"
_MALFORMED = (TypeError, ValueError, LookupError, ArithmeticError)


def encode(function: Function) -> bytes:
    """The function and all that it may run. What is not data raises a `StagingError`."""
    return serialize(GraphWriter().graph(function))


def decode(data: bytes) -> Function:
    """The inverse of `encode`, for data from a trusted source. `tigon.load` is for any other."""
    return GraphReader(parse(data)).entry()[0]


def cannot_serialize(what: object, location: Location | None = None) -> StagingError:
    return staging_error(
        f"cannot serialize {what}",
        cause="a serialized function holds only data, and no Python code",
        fix="use tensors, Tigon's own ops, `print` and built-in exceptions here",
        location=location,
    )


class GraphWriter(AttrWriter):
    def __init__(self) -> None:
        super().__init__(self.name_of)
        self.message = GraphDef()
        self._names: dict[Function, str] = {}
        self._pending: list[tuple[Function, str]] = []
        self._strings: dict[str, int] = {}

    @property
    def functions(self) -> Iterable[Function]:
        """Those that have been mentioned so far."""
        return self._names.keys()

    def name_of(self, function: Function) -> str:
        """A name that TensorFlow would accept, under which `flush` writes the function."""
        if function not in self._names:
            label = re.sub(r"[^A-Za-z0-9]", "_", function.name)[:60]
            self.add(function, f"f{len(self._names)}_{label}")
        return self._names[function]

    def add(self, function: Function, name: str) -> None:
        self._names.setdefault(function, name)
        self._pending.append((function, name))

    def graph(self, entry: Function, attrs: Attrs | None = None) -> Any:
        node = self.message.node.add(name="entry", op=self.name_of(entry))
        self._attributes(node, attrs or {}, None)
        self.flush()
        return self.message

    def flush(self) -> None:
        for function, name in self._pending:  # It grows as functions are mentioned.
            self._function(self.message.library.function.add(signature={"name": name}), function)
        self._pending.clear()

    def file_name(self, path: str) -> str:
        return path

    def _function(self, message: Any, function: Function) -> None:
        signature = message.signature
        types = {"params": tuple(function.param_types), "results": tuple(function.result_types)}
        self._attributes(message, {"name": function.name, **types}, None)
        names = {param: f"p{number}" for number, param in enumerate(function.params)}
        for param, name in names.items():
            signature.input_arg.add(name=name, type=tensors.DTYPE_NUMBERS[param.type.dtype])
        for number, node in enumerate(function.nodes):
            self._node(message.node_def.add(name=f"n{number}"), node, names)
            names.update({y: f"n{number}:output:{n}" for n, y in enumerate(node.outputs)})
        for number, y in enumerate(function.results):
            signature.output_arg.add(name=f"r{number}", type=tensors.DTYPE_NUMBERS[y.type.dtype])
            message.ret[f"r{number}"] = names[y]

    def _node(self, message: Any, node: Node, names: Mapping[Value, str]) -> None:
        if node.primitive.foreign:
            op = node.attrs.get("op", node.primitive)
            raise cannot_serialize(f"the op `{op}`, which is Python code", node.location)
        message.op, message.device = node.primitive.name, node.device or ""
        message.input.extend(names[value] for value in node.inputs)
        self._attributes(message, node.attrs, node.location)
        if node.location is not None:
            file, line, function = node.location
            place = self._string(self.file_name(file)), line or 0, self._string(function)
            self.write(message.attr[_LOCATION], place)

    def _attributes(self, message: Any, attrs: Attrs, location: Location | None) -> None:
        for name in sorted(attrs):
            try:
                self.write(message.attr[name], attrs[name])
            except NotPortable as error:
                raise cannot_serialize(error, location) from None

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self.message.debug_info.files.append(text.encode(errors="replace").decode())
        return self._strings[text]


class GraphReader(AttrReader):
    """Checks that the graph is well formed and well typed. A subclass may ask for more."""

    def __init__(self, graph: Any) -> None:
        super().__init__(self._named)
        self._graph, self._strings = graph, list(graph.debug_info.files)
        self.functions: dict[str, Function] = {}

    def entry(self) -> tuple[Function, dict[str, Any]]:
        """The entry function, and the attributes that were written with it."""
        messages = self._graph.library.function
        for message in messages:
            _within(f"the function {message.signature.name!r:.80}", self._declare, message)
        if len(self._graph.node) != 1:
            raise FormatError(f"expected one entry, found {len(self._graph.node)}")
        (node,) = self._graph.node
        found = _within("the entry", lambda: (self._named(node.op), self._attributes(node)))
        for message in messages:
            function = self.functions[message.signature.name]
            _within(f"the function {function.name!r:.80}", self._define, function, message)
        return found  # type: ignore[no-any-return]

    def admit(self, primitive: Primitive) -> None:
        """Raise ValueError for an op that the graph must not hold."""

    def accept(self, node: Node) -> tuple[Sequence[Node], Sequence[Value]]:
        """The nodes that take the place of a well-typed one, and their results. It may raise."""
        return [node], node.outputs

    def file_name(self, path: str) -> str:
        return path

    def _named(self, name: str) -> Function:
        if name not in self.functions:
            raise ValueError(f"unknown function {name!r:.80}")
        return self.functions[name]

    def _attributes(self, message: Any) -> dict[str, Any]:
        return {name: self.read(message.attr[name]) for name in sorted(message.attr)}

    def _declare(self, message: Any) -> None:
        if message.signature.name in self.functions:
            raise ValueError("it is defined twice")
        attrs = self._attributes(message)
        self.functions[message.signature.name] = Function(
            expect("its name", attrs.get("name"), str),
            list(expect("its list of parameters", attrs.get("params"), tuple, TensorType)),
            list(expect("its list of results", attrs.get("results"), tuple, TensorType)),
        )

    def _define(self, function: Function, message: Any) -> None:
        params = list(map(Value, function.param_types))
        values = _Values({f"p{number}": param for number, param in enumerate(params)})
        nodes: list[Node] = []
        for number, each in enumerate(message.node_def):
            made, outputs = _within(f"node {number} ({each.op:.60})", self._node, each, values)
            nodes += made
            values.update({f"n{number}:output:{n}": y for n, y in enumerate(outputs)})
        results = [values[message.ret.get(f"r{number}")] for number in range(len(message.ret))]
        if [result.type for result in results] != list(function.result_types):
            raise TypeError("its results do not have the types that it declares")
        function.define(params, nodes, results)

    def _node(
        self, message: Any, values: Mapping[str, Value]
    ) -> tuple[Sequence[Node], Sequence[Value]]:
        """Read one node, whose result types follow from its type rule."""
        if (primitive := PRIMITIVES.get(message.op)) is None or primitive.foreign:
            raise ValueError(f"unknown op; {NEWER}")
        inputs, attrs = [values[name] for name in message.input], self._attributes(message)
        location = self._location(*attrs.pop(_LOCATION)) if _LOCATION in attrs else None
        self.admit(primitive)
        try:
            types = primitive.infer([value.type for value in inputs], attrs)
        except (TypeError, ValueError) as error:
            raise ValueError(f"it does not verify: {error}") from None
        node = Node(primitive, inputs, attrs, (), location, message.device or None)
        node.outputs = [Value(type, node) for type in types]
        nodes, outputs = self.accept(node)
        for output in (*node.outputs, *outputs):
            tensors.check_shape(output.type.shape)
        return nodes, outputs

    def _location(self, file: int, line: int, function: int) -> Location:
        line = expect("a location", line, int)
        return Location(self.file_name(self._strings[file]), line, self._strings[function])


class _Values(dict[str, Value]):
    def __missing__(self, name: object) -> Value:
        raise ValueError(f"the value {name!r:.60} is not defined before its use")


def _within(where: str, step: Callable[..., Any], *args: Any) -> Any:
    try:
        return step(*args)
    except _MALFORMED as error:
        raise FormatError(f"{where}: {error}") from None
