"""Writes TensorFlow's nodes and functions, with operators so that formulas read as usual."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tigon.core.dtypes import DType, bool_, int32, int64
from tigon.core.errors import Location
from tigon.core.types import Shape
from tigon.formats import GraphDef, tensors
from tigon.formats.messages import DATA_TYPES

STRING, RESOURCE = np.dtype("S"), np.dtype("V")
"""They stand for TensorFlow's dtypes of these names."""

_TYPES = {
    **tensors.DTYPE_NUMBERS,
    STRING: DATA_TYPES["DT_STRING"],
    RESOURCE: DATA_TYPES["DT_RESOURCE"],
}
_MAX_SHARED_CONSTANT = 64  # Equal constants of up to so many elements become one node.
_PRODUCER = 1882  # TensorFlow 2.17, which has every op that is used here.

# A ConfigProto that sets `graph_options.rewrite_options.disable_meta_optimizer`. A call takes no
# notice of its session's, and the optimiser treats floats as real numbers.
_NO_OPTIMISER = bytes.fromhex("52 05 52 03 98 01 01")

# Inside a function, a result is named as its op's definition names it. The usual name is "output".
_OUTPUTS = {
    op: name
    for name, ops in {
        "y": """Abs Acos Acosh Asin Asinh Atan Atanh Cast Ceil Cos Cosh Erf Erfc Exp Expm1 Floor
            Invert Log Log1p Neg Rint Sin Sinh Sqrt Tan Tanh Transpose""",
        "z": """AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Equal FloorDiv FloorMod LeftShift Less
            LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul NotEqual Pow RealDiv RightShift
            Sub""",
        "out": "Complex Cumprod Cumsum",
        "index": "Where",
        "value": "ReadVariableOp",
    }.items()
    for op in ops.split()
}
# The attributes that give the types of an op's leading inputs. The usual one is "T".
# TensorFlow's gradients of these fail unless the axes are int32.
_TAKE_AXES = {"ConcatV2", "Cumprod", "Cumsum", "Max", "Min", "Prod", "Sum"}
_TYPE_ATTRS = {
    op: names.split()
    for names, ops in {
        "": """AssignVariableOp Assert Case Const If LogicalAnd LogicalOr NoOp
            Placeholder PrintV2 PyFunc ReadVariableOp RestoreV2 SaveV2 StatefulPartitionedCall
            StringFormat StringJoin VarHandleOp While""",
        "SrcT": "Cast",
        "_ T": "SelectV2",
        "T Tshape": "Reshape",
        "T Tidx": "BroadcastTo Cumprod Cumsum Max Min Prod Sum",
        "_ Tidx": "All Any",
        "Tidx": "Range",
        "T Tperm": "Transpose",
        "T Tdim": "ExpandDims",
        "T Index": "Slice",
        "T Tpaddings": "Pad",
        "Tparams Tindices Taxis": "GatherV2",
        "T Tindices": "TensorScatterAdd TensorScatterUpdate",
        "T Tindices Tnumsegments": "UnsortedSegmentMax",
        "Tcomplex": "FFT",
    }.items()
    for op in ops.split()
}


def _operator(op: str, on_flags: str = "", swapped: bool = False) -> Callable[[Edge, Any], Edge]:
    def method(self: Edge, other: Any) -> Edge:
        a, b = (self.like(other), self) if swapped else (self, self.like(other))
        name = on_flags if on_flags and self.dtype == bool_ else op
        is_test = op in ("Less", "LessEqual", "Equal", "NotEqual")
        return self.scope.op(name, a, b, result=bool_ if is_test else self.dtype)

    return method


@dataclass(frozen=True, eq=False)
class Edge:
    """One result of a node. The other operand of an operator may be a Python number."""

    scope: GraphBody
    name: str
    dtype: DType

    __add__, __radd__ = _operator("AddV2", "LogicalOr"), _operator("AddV2", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul", "LogicalAnd"), _operator("Mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("RealDiv"), _operator("RealDiv", swapped=True)
    __floordiv__, __mod__ = _operator("FloorDiv"), _operator("FloorMod")
    __and__, __or__ = _operator("BitwiseAnd", "LogicalAnd"), _operator("BitwiseOr", "LogicalOr")
    __xor__ = _operator("BitwiseXor", "NotEqual")
    __lshift__, __rshift__ = _operator("LeftShift"), _operator("RightShift")
    __lt__, __gt__ = _operator("Less"), _operator("Less", swapped=True)
    __le__, __ge__ = _operator("LessEqual"), _operator("LessEqual", swapped=True)
    eq, ne = _operator("Equal"), _operator("NotEqual")

    def __neg__(self) -> Edge:
        return self.then("Neg")

    def __abs__(self) -> Edge:
        return self.then("Abs")

    def __invert__(self) -> Edge:
        # Not LogicalNot: whoever serves a model may make `not a < b` into `a >= b`, even for NaN.
        return self.eq(False) if self.dtype == bool_ else self.then("Invert")

    def then(self, op: str, *others: Any, **attrs: Any) -> Edge:
        """The op with this as its first input."""
        return self.scope.op(op, self, *others, **attrs)

    def like(self, value: Any) -> Edge:
        return value if isinstance(value, Edge) else self.scope.constant(value, self.dtype)

    def select(self, a: Any, b: Any) -> Edge:
        model = a if isinstance(a, Edge) else b
        return self.then("SelectV2", model.like(a), model.like(b), result=model.dtype)

    def cast(self, dtype: DType) -> Edge:
        return self if dtype == self.dtype else self.then("Cast", result=dtype, DstT=dtype)

    def bitcast(self, dtype: DType) -> Edge:
        return self.then("Bitcast", result=dtype, type=dtype)

    def reshape(self, *dims: Size) -> Edge:
        return self.then("Reshape", self.scope.vector(dims))

    def broadcast(self, dims: Sequence[Size]) -> Edge:
        return self.then("BroadcastTo", self.scope.vector(dims))

    def transpose(self, axes: Sequence[int]) -> Edge:
        return self if list(axes) == sorted(axes) else self.then("Transpose", list(axes))

    def take(self, indices: Any, axis: int = 0) -> Edge:
        return self.then("GatherV2", indices, axis)

    def shape(self) -> Edge:
        return self.then("Shape", result=int64, out_type=int64)

    def size(self) -> Edge:
        return self.then("Size", result=int64, out_type=int64)

    def dims(self, static: Shape) -> list[Any]:
        """Its dimensions: those that are static as numbers."""
        shape = self.shape() if None in static else self
        return [shape.take(axis) if dim is None else dim for axis, dim in enumerate(static)]


Size: TypeAlias = int | Edge
Body: TypeAlias = Callable[..., Sequence[Edge]]
"""Takes a function's scope and then its parameters."""


@dataclass(frozen=True)
class FunctionRef:
    """The value of an attribute that names a function."""

    name: str
    results: Sequence[DType]


class Graph:
    """A GraphDef that is being written."""

    def __init__(self) -> None:
        self.message = GraphDef(versions={"producer": _PRODUCER})
        self.scope = GraphBody(self, None)
        self.sites: list[tuple[BaseException, Location | None]] = []
        """The errors that the graph may raise, by their numbers."""
        self.origins: dict[str, Any] = {}
        """For each node by name, the `origin` that its scope had."""

    def origin_named_in(self, message: str) -> Any:
        """The origin of the node that one of TensorFlow's error messages blames, or None."""
        found = re.search(r"\{\{node (?:\S*/)?(\w+)\}\}", message)
        return self.origins.get(found[1]) if found else None

    def function(self, dtypes: Sequence[DType], body: Body, origin: Any = None) -> FunctionRef:
        """Add a function of these parameters to the graph's library, by running `body`."""
        functions = self.message.library.function
        message = functions.add(signature={"name": f"tigon_{len(functions)}", "is_stateful": True})
        scope, signature = GraphBody(self, message), message.signature
        scope.origin = origin
        for number, dtype in enumerate(dtypes):
            signature.input_arg.add(name=f"p{number}", type=_TYPES[dtype])
        results = body(scope, *[Edge(scope, f"p{n}", dtype) for n, dtype in enumerate(dtypes)])
        for number, result in enumerate(results):
            signature.output_arg.add(name=f"r{number}", type=_TYPES[result.dtype])
            # A loop's next trip waits only for the results, and must not overtake the effects.
            message.ret[f"r{number}"] = scope.after_effects(result).name
        if scope.last_effect is not None:
            signature.control_output.append("effects")
            message.control_ret["effects"] = scope.last_effect
        return FunctionRef(signature.name, [result.dtype for result in results])


class GraphBody:
    """The body of a function, or the top level of the graph."""

    def __init__(self, graph: Graph, function: Any) -> None:
        self.graph, self._function = graph, function
        self._constants: dict[object, Edge] = {}
        self.origin: Any = None
        self.last_effect: str | None = None

    def node(
        self, op: str, inputs: Sequence[Any], attrs: dict[str, Any], ordered: bool = False
    ) -> str:
        """Add a node. Inputs that are not edges are integers. `ordered` nodes run in order."""
        integer = int32 if op in _TAKE_AXES else int64
        edges = [x if isinstance(x, Edge) else self.constant(x, integer) for x in inputs]
        nodes = self.graph.message.node if self._function is None else self._function.node_def
        name = attrs.pop("name", None) or f"n{len(self.graph.origins)}"
        node = nodes.add(name=name, op=op, input=[edge.name for edge in edges])
        self.graph.origins[name] = self.origin
        types = zip(_TYPE_ATTRS.get(op, ["T"]), edges, strict=False)
        for key, value in ({key: x.dtype for key, x in types if key != "_"} | attrs).items():
            _set_attribute(node.attr[key], value)
        if ordered:
            node.input.extend([f"^{self.last_effect}"] if self.last_effect else [])
            self.last_effect = name
        return name

    def edge(self, node: str, output: str, dtype: DType, number: int = 0, at: int = 0) -> Edge:
        """Item `number` of the node's output `output`, before which lie `at` other results."""
        is_top = self._function is None
        return Edge(self, f"{node}:{at + number}" if is_top else f"{node}:{output}:{number}", dtype)

    def op(self, op: str, /, *inputs: Any, result: Any = None, **attrs: Any) -> Edge:
        """A node with one result, by default of its first input's dtype."""
        ordered = attrs.pop("ordered", False)
        dtype = inputs[0].dtype if result is None else result
        return self.edge(self.node(op, inputs, attrs, ordered), _OUTPUTS.get(op, "output"), dtype)

    def ops(self, op: str, /, *inputs: Any, results: dict[str, DType], **attrs: Any) -> list[Edge]:
        """A node with several results, whose names and dtypes `results` gives in order."""
        node = self.node(op, inputs, attrs)
        return [self.edge(node, *result, at=n) for n, result in enumerate(results.items())]

    def run(
        self, op: str, inputs: Sequence[Any], dtypes: Sequence[DType], /, **attrs: Any
    ) -> list[Edge]:
        """An ordered node with a list of results."""
        node = self.node(op, inputs, attrs, ordered=True)
        return [self.edge(node, "output", dtype, number) for number, dtype in enumerate(dtypes)]

    def call(self, callee: FunctionRef, args: Sequence[Edge]) -> list[Edge]:
        types = {"Tin": [x.dtype for x in args], "Tout": list(callee.results)}
        attrs = {"f": callee, "config_proto": _NO_OPTIMISER, **types}
        return self.run("StatefulPartitionedCall", args, callee.results, **attrs)

    def branch(
        self, index: Edge, branches: Sequence[FunctionRef], args: Sequence[Edge]
    ) -> list[Edge]:
        """An `If` for a boolean index, or else a `Case`, in which -1 picks the last branch."""
        results = list(branches[0].results)
        attrs = {"Tin": [x.dtype for x in args], "Tout": results, "_lower_using_switch_merge": True}
        if index.dtype == bool_:
            both = {"else_branch": branches[0], "then_branch": branches[1]}
            return self.run("If", [index, *args], results, Tcond=bool_, **both, **attrs)
        number = ((index < 0) | (index >= len(branches))).select(-1, index).cast(np.dtype("int32"))
        return self.run("Case", [number, *args], results, branches=list(branches), **attrs)

    def after_effects(self, x: Edge) -> Edge:
        """`x`, once the ordered nodes so far have run."""
        last = self.last_effect
        copy = x.then("Identity", ordered=True)
        self.last_effect = last
        return copy

    def constant(self, value: Any, dtype: DType) -> Edge:
        array = np.asarray(value, dtype)
        key = (
            (dtype, array.shape, array.tobytes())
            if array.size <= _MAX_SHARED_CONSTANT
            else object()
        )
        if key not in self._constants:
            self._constants[key] = self.op("Const", result=dtype, value=array, dtype=dtype)
        return self._constants[key]

    def text(self, text: str) -> Edge:
        return self.constant(text.encode(errors="backslashreplace"), STRING)

    def scalar(self, size: Size) -> Edge:
        return size if isinstance(size, Edge) else self.constant(size, int64)

    def vector(self, sizes: Sequence[Size]) -> Edge:
        if not any(isinstance(size, Edge) for size in sizes):
            return self.constant(list(sizes), int64)
        return self.op("Pack", *map(self.scalar, sizes), N=len(sizes))

    def iota(self, size: Size) -> Edge:
        return self.op("Range", 0, size, 1, result=int64)

    def concat(self, parts: Sequence[Edge], axis: int) -> Edge:
        if len(parts) == 1:
            return parts[0]
        return self.op("ConcatV2", *parts, axis, N=len(parts), Tidx=int32)


def _set_attribute(attr: Any, value: Any) -> None:
    """Fill an `AttrValue`, by the Python type of the value. A tuple is a shape."""
    if isinstance(value, list):
        attr.list.SetInParent()
        for item in value:
            if isinstance(item, FunctionRef):
                attr.list.func.add(name=item.name)
            elif isinstance(item, tuple):
                tensors.write_shape(attr.list.shape.add(), item)
            else:
                attr.list.type.append(_TYPES[item])
    elif isinstance(value, np.ndarray) and value.dtype.kind == "S":
        attr.tensor.dtype = _TYPES[STRING]
        tensors.write_shape(attr.tensor.tensor_shape, value.shape)
        attr.tensor.string_val.extend(value.ravel().tolist())
    elif isinstance(value, np.ndarray):
        tensors.write_array(attr.tensor, value)
    elif isinstance(value, np.dtype):
        attr.type = _TYPES[value]
    elif isinstance(value, tuple):
        tensors.write_shape(attr.shape, value)
    elif isinstance(value, FunctionRef):
        attr.func.name = value.name
    elif isinstance(value, str | bytes):
        attr.s = value.encode() if isinstance(value, str) else value
    else:
        setattr(attr, "b" if isinstance(value, bool) else "i", value)
