"""A `GraphDef` as checked steps in running order. Whatever cannot be imported is refused here."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import text_format

from tigon.export.importing.table import OPS
from tigon.formats import FormatError, GraphDef, tensors
from tigon.formats.messages import DATA_TYPES, is_message
from tigon.formats.wire import parse

MAX_BYTES = 2**31 - 1
MAX_FILLED_BYTES = 2**30
"""Of all the elements that constants leave out, because they repeat the last."""
MAX_STEPS = 1_000_000
"""With each function counted once for each use."""

_STRING, _OPAQUE = DATA_TYPES["DT_STRING"], (DATA_TYPES["DT_RESOURCE"], DATA_TYPES["DT_VARIANT"])
# Attributes that only repeat what the inputs say, or tell TensorFlow how to schedule the work.
_REDUNDANT = {
    "N",
    "output_shapes",
    "parallel_iterations",
    "config",
    "config_proto",
    "executor_type",
}
_ACTS = re.compile("Assign|Assert|If|While|Case|Stateful")
_WRAPS_TANH = 2474  # The graph version, TensorFlow 2.22's, whose `tanh` has a custom gradient.
_LATER_OUTPUTS = {"backprop": 1, "batch_mean": 1, "batch_variance": 2, "counter": 1, "indices": 1}
_LATER_OUTPUTS |= {"idx": 1, "log_abs_determinant": 1, "r": 1, "u": 1, "v": 2}
_LATER_OUTPUTS |= {f"reserve_space_{number}": 2 + number for number in (1, 2, 3)}


class NodeOutput(NamedTuple):
    node: str
    number: int = 0


class CapturedTensor(NamedTuple):
    """A tensor of a running function, which a custom gradient uses."""

    function: str
    reference: NodeOutput


class SavedGradient(NamedTuple):
    """A function of a cotangent for each operand of an `IdentityN`, and of what it captured."""

    function: str
    captured: Sequence[Any]
    given: Sequence[bool]
    """The operands for which it has a result."""


class GraphNode(NamedTuple):
    name: str
    op: str
    inputs: Sequence[NodeOutput]
    attrs: Mapping[str, Any]
    has_custom_gradient: bool
    gradient: tuple[Body, SavedGradient] | None = None
    """The custom gradient, if the file has one that can be imported."""


class Body(NamedTuple):
    params: Sequence[str]
    steps: Sequence[GraphNode]
    results: Sequence[NodeOutput]
    size: int
    name: str = ""


def read_graph(source: Any) -> Any:
    """From a message, from the bytes of either form, or from the path of a file."""
    if is_message(source, "GraphDef"):
        source = source.SerializeToString()
    elif isinstance(source, str | os.PathLike):
        _check_size(os.path.getsize(source))
        source = Path(source).read_bytes()
    elif not isinstance(source, bytes):
        raise TypeError(
            f"import_graph_def: `graph_def` must be a GraphDef, its bytes, a path or a "
            f"concrete function of TensorFlow's, got {type(source).__name__}"
        )
    _check_size(len(source))
    try:
        graph = parse(source)
    except FormatError:
        graph = GraphDef()
    if not graph.node or not all(node.op for node in graph.node):
        graph = _from_text(source)
    if not graph.node:
        raise FormatError("it has no nodes")
    return graph


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise FormatError(f"it has {size} bytes, and a protocol buffer holds under 2 GiB")


def _from_text(data: bytes) -> Any:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
        return text_format.Parse(re.sub(r"\r\n?", "\n", text), GraphDef())
    except UnicodeDecodeError:
        raise FormatError("it is truncated, corrupt or not a GraphDef") from None
    except (text_format.ParseError, ValueError) as error:
        raise FormatError(f"it is not a GraphDef, binary or text: {error!s:.200}") from None


def reference(text: str) -> NodeOutput:
    """From `node`, `node:1` or, inside a function, `node:output:1`."""
    node, *rest = text.split(":")
    if rest and not (rest[-1].isascii() and rest[-1].isdigit() and len(rest) <= 2):
        raise FormatError(f"{text!r:.80} does not name a tensor")
    return NodeOutput(node, int(rest[-1]) + _LATER_OUTPUTS.get(rest[0], 0) if rest else 0)


class Reader:
    def __init__(
        self,
        graph: Any,
        ignore_custom_gradients: bool,
        find_gradient: Callable[[str], SavedGradient] | None = None,
    ) -> None:
        """`find_gradient` takes a registered name. Only a SavedModel says what those captured."""
        self._ignores, self._producer = ignore_custom_gradients, graph.versions.producer
        self._messages = {f.signature.name: f for f in graph.library.function}
        self._bodies: dict[str, Body | None] = {}
        self._gradients = {each.function_name for each in graph.library.gradient}
        self._allowance = MAX_FILLED_BYTES
        self._find_gradient = find_gradient

    def body(
        self, nodes: Iterable[Any], params: Sequence[str], results: Sequence[str], whole: bool
    ) -> Body:
        """Unless it is run `whole`, only what the results need."""
        by_name: dict[str, Any] = {}
        for node in nodes:
            if by_name.setdefault(node.name, node) is not node:
                raise FormatError(f"two nodes are named {node.name!r:.80}")
        references = list(map(reference, results))
        roots = [*(by_name if whole else ()), *[result.node for result in references]]
        steps = [self._step(node, by_name) for node in _in_order(by_name, params, roots)]
        inner = [x for step in steps for value in step.attrs.values() for x in _bodies_in(value)]
        inner += [step.gradient[0] for step in steps if step.gradient]
        if (size := len(steps) + sum(body.size for body in inner)) > MAX_STEPS:
            raise FormatError(f"with its functions in line, it has over {MAX_STEPS} nodes")
        return Body(params, steps, references, size)

    def constant(self, node: Any) -> Any:
        """The value of a `Const`: an array, or text."""
        if node.op != "Const" or not node.attr["value"].HasField("tensor"):
            raise ValueError(f"node {node.name!r:.80} is not a constant")
        return self._value(node.attr["value"])

    def function(self, name: str) -> Body:
        if name not in self._messages:
            raise ValueError(f"the function {name!r:.80} is not in the library")
        if name not in self._bodies:
            self._bodies[name], message = None, self._messages[name]
            params = [arg.name for arg in message.signature.input_arg]
            results = [message.ret.get(arg.name, "") for arg in message.signature.output_arg]
            try:
                whole = self.body(message.node_def, params, results, whole=True)
                self._bodies[name] = whole._replace(name=name)
            except BaseException:
                del self._bodies[name]  # Another function of a SavedModel may call it too.
                raise
        if (body := self._bodies[name]) is None:
            raise ValueError(f"the function {name!r:.80} calls itself")
        return body

    def _has_custom_gradient(self, node: Any, nodes: Mapping[str, Any]) -> bool:
        marked = node.attr["_gradient_op_type"].s if "_gradient_op_type" in node.attr else b""
        if self._ignores or not marked.startswith(b"CustomGradient"):
            return not self._ignores and node.op in self._gradients
        # TensorFlow itself gives `tanh` of a float64 a custom gradient, which is the true one.
        value, *operands = [text for text in node.input if not text.startswith("^")] or [""]
        inner = nodes.get(reference(value).node)
        if inner is None or self._producer < _WRAPS_TANH:
            return True
        form = inner.op, inner.input[:1], inner.attr["T"].type
        return form != ("Tanh", operands, DATA_TYPES["DT_DOUBLE"])

    def _step(self, node: Any, nodes: Mapping[str, Any]) -> GraphNode:
        inputs = [reference(text) for text in node.input if not text.startswith("^")]
        is_custom = self._has_custom_gradient(node, nodes)
        try:
            if node.op in self._messages:
                attrs = {"f": self.function(node.op)}
                return GraphNode(node.name, "PartitionedCall", inputs, attrs, is_custom)
            if node.op == "Placeholder":
                raise ValueError("it is needed, but is not among the `inputs`")
            if node.op not in OPS:
                raise ValueError("this op is not supported")
            attrs = self._attributes(node)
            OPS[node.op].check(inputs, attrs)
            _check_branches(attrs)
        except FormatError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise FormatError(f"node {node.name!r:.80} ({node.op:.60}): {error}") from None
        gradient = self._gradient(node) if is_custom and node.op == "IdentityN" else None
        return GraphNode(node.name, node.op, inputs, attrs, is_custom, gradient)

    def _gradient(self, node: Any) -> tuple[Body, SavedGradient] | None:
        """Without it the function still runs, and only differentiating it raises."""
        if self._find_gradient is None:
            return None
        try:
            saved = self._find_gradient(node.attr["_gradient_op_type"].s.decode())
            return self.function(saved.function), saved
        except (LookupError, ValueError):
            return None

    def _attributes(self, node: Any) -> dict[str, Any]:
        definition, attrs = OPS[node.op], {}
        choices = definition.choices
        for name, message in node.attr.items():
            if name.startswith("_") or name in _REDUNDANT:
                continue
            value = self._value(message)
            if name in choices and value not in choices[name]:
                raise ValueError(f"the attribute `{name}` is {value!r:.60}, which is not supported")
            if definition.understands(name):
                attrs[name] = value
            elif name not in choices and not _gives_types(name, message):
                raise ValueError(f"the attribute `{name:.60}` is not supported")
        return attrs

    def _value(self, message: Any) -> Any:
        field = message.WhichOneof("value")
        if field != "list":
            return self._item(field, field and getattr(message, field))
        found = message.list.ListFields()
        return [self._item(each.name, item) for each, items in found for item in items]

    def _item(self, field: str | None, item: Any) -> Any:
        match field:
            case "s":
                return item.decode(errors="replace")
            case "type":
                return None if item in (_STRING, *_OPAQUE) else tensors.read_dtype(item)
            case "shape":
                return None if item.unknown_rank else tensors.read_shape(item)
            case "func":
                return self.function(item.name)
            case "tensor" if item.dtype == _STRING:  # Only an `Assert` can use it.
                return b" ".join(item.string_val).decode(errors="replace")
            case "tensor":
                array = tensors.read_array(item, self._allowance)
                self._allowance -= max(0, array.nbytes - item.ByteSize())
                return array
            case "placeholder":
                raise ValueError("a function with type parameters is not supported")
        return item


def _gives_types(name: str, message: Any) -> bool:
    """The inputs have types of their own, so such an attribute says nothing new."""
    return message.HasField("type") or bool(message.list.type) or name in ("T", "Tin", "Tout")


def _bodies_in(value: Any) -> list[Body]:
    return [x for x in (value if type(value) is list else [value]) if isinstance(x, Body)]


def _check_branches(attrs: Mapping[str, Any]) -> None:
    """Those of an `If` or a `Case`."""
    bodies = [x for name, value in attrs.items() if "branch" in name for x in _bodies_in(value)]
    if attrs.get("branches") == [] or len({len(body.results) for body in bodies}) > 1:
        raise ValueError("its branches are missing, or differ in their number of results")


def _in_order(nodes: Mapping[str, Any], params: Sequence[str], roots: Sequence[str]) -> list[Any]:
    """The roots and all that they wait for: in the order given, but each after its inputs."""
    done, entered, order = set(params), set(), []
    pending = list(reversed(roots))
    while pending:
        if (name := pending[-1]) in done:
            pending.pop()
        elif name not in nodes:
            raise FormatError(f"there is no node named {name!r:.80}")
        elif name in entered:
            done.add(name)
            order.append(nodes[name])
        else:
            entered.add(name)
            needs = [text.removeprefix("^").split(":")[0] for text in nodes[name].input]
            if any(need in entered and need not in done for need in needs):
                raise FormatError(
                    f"node {name!r:.80} is in a cycle, as in TensorFlow 1's loops; use `While`"
                )
            pending += reversed(needs)
    return order


def traced_results(nodes: Sequence[Any]) -> list[str]:
    """The unused `Identity` nodes with which `tf.function` marks its results."""
    used = {text.removeprefix("^").split(":")[0] for node in nodes for text in node.input}
    wrapped, results = set[str](), []
    for node in reversed(nodes):
        if node.op == "IdentityN":  # `tf.custom_gradient` leaves unused ones just before it.
            wrapped.update(node.input)
        is_marker = node.op == "Identity" and re.fullmatch(r"Identity(_\d+)?", node.name)
        if is_marker and node.name not in used and wrapped.isdisjoint(node.input):
            results.append(node.name)
    if not results and not any(_ACTS.match(node.op) for node in nodes):
        raise FormatError("it does not mark its results as `tf.function` does; name the `outputs`")
    return sorted(results, key=lambda name: (len(name), name))
