"""Staged functions as TensorFlow 2's SavedModels hold them, with variables as captured inputs."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.backends.tensorflow.errors import raise_if
from tigon.backends.tensorflow.graph_writer import (
    RESOURCE,
    Body,
    Edge,
    FunctionRef,
    Graph,
    GraphBody,
)
from tigon.core import tree
from tigon.core.dispatch import EAGER, handled_by
from tigon.core.dtypes import bool_, int32, int64
from tigon.core.errors import staging_error
from tigon.core.tensor import ArrayMethods
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.export.function_library import as_graph_function
from tigon.export.importing.structures import SavedSpec
from tigon.export.interface import Parameter
from tigon.export.saving import refuse_stores
from tigon.export.trainable_graphs import TrainableEmitter, WrittenGradient, prepared
from tigon.formats import tensors
from tigon.ops.base.conversion import asarray
from tigon.staging.api.function import ConcreteFunction
from tigon.staging.trace.templates import Hole, Maybe, Rows
from tigon.transforms.replay import transforming

_SCALAR_FIELDS = {
    bool: "bool_value",
    int: "int64_value",
    float: "float64_value",
    str: "string_value",
}


class _ResultEdge:
    def __init__(self, edge: Edge, type: TensorType) -> None:
        self.edge, self.type = edge, type


class WrittenTrace(NamedTuple):
    """A function that takes the tensors in `inputs`, then a resource for each variable."""

    function: FunctionRef
    inputs: tuple[tuple[Any, ...], dict[str, Any]]
    """Positional and keyword arguments, with a `SavedSpec` for each tensor, as the result has."""
    result: Any
    variables: Sequence[Variable]


def encode(message: Any, value: Any, name: str = "") -> None:
    """Fill a `StructuredValue`. A spec is named after the key that leads to it."""
    if value is None:
        message.none_value.SetInParent()
    elif type(value) in _SCALAR_FIELDS:
        setattr(message, _SCALAR_FIELDS[type(value)], value)
    elif isinstance(value, SavedSpec):
        spec = message.tensor_spec_value
        spec.name, spec.dtype = name, tensors.DTYPE_NUMBERS[value.dtype]
        tensors.write_shape(spec.shape, value.shape)
    elif isinstance(value, Mapping) and all(type(key) is str for key in value):
        message.dict_value.SetInParent()
        for key, item in value.items():
            encode(message.dict_value.fields[key], item, key)
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        message.named_tuple_value.name = type(value).__name__
        for key, item in zip(value._fields, value, strict=True):
            encode(message.named_tuple_value.values.add(key=key).value, item)
    elif isinstance(value, list | tuple):
        sequence = message.list_value if isinstance(value, list) else message.tuple_value
        sequence.SetInParent()
        for item in value:
            encode(sequence.values.add(), item)
    else:
        raise TypeError(f"the signature of a saved function cannot hold {value!r:.60}")


def encode_signature(message: Any, signature: inspect.Signature) -> None:
    """Fill a `FunctionSpec`."""
    parameter = inspect.Parameter

    def named(*kinds: Any) -> list[str]:
        return [name for name, p in signature.parameters.items() if p.kind in kinds]

    given = {n: p.default for n, p in signature.parameters.items() if p.default is not p.empty}
    positional = named(parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    keywords = named(parameter.KEYWORD_ONLY)
    names = inspect.FullArgSpec(
        positional,
        next(iter(named(parameter.VAR_POSITIONAL)), None),
        next(iter(named(parameter.VAR_KEYWORD)), None),
        tuple(given[name] for name in positional if name in given) or None,
        keywords,
        {name: given[name] for name in keywords if name in given} or None,
        {},
    )
    encode(message.fullargspec, names)
    encode(message.input_signature, None)


def _in_order(value: Any, kind: type) -> list[Any]:
    """The leaves of this kind, as TensorFlow flattens them: a dict goes by its sorted keys."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _in_order(item, kind)]
    return [value] if isinstance(value, kind) else []


def _constant(scope: GraphBody, value: Any) -> _ResultEdge:
    tensor = asarray(value)
    return _ResultEdge(scope.constant(tensor._numpy(), tensor.dtype), tensor.type)


def _filled(template: Any, outputs: Iterator[_ResultEdge], scope: GraphBody) -> Any:
    """The function's result, with a `_ResultEdge` for each tensor."""

    def fill(leaf: Any) -> Any:
        if isinstance(leaf, Maybe | Rows):
            raise staging_error(
                "cannot save a function whose result has a structure that depends on its data",
                cause="it is None on some paths, or is a list that a staged loop fills",
                fix="return a value on every path, and `stack` such a list",
            )
        if isinstance(leaf, ArrayMethods | np.ndarray | np.generic):
            return _constant(scope, leaf)
        return next(outputs) if isinstance(leaf, Hole) else leaf

    return tree.map_leaves(fill, template)


def _with_specs(value: Any) -> Any:
    def spec(leaf: Any) -> Any:
        is_tensor = isinstance(leaf, Parameter | _ResultEdge)
        return SavedSpec(leaf.type.dtype, leaf.type.shape) if is_tensor else leaf

    return tree.map_leaves(spec, value)


def _write_function(
    graph: Graph, specs: Sequence[SavedSpec], variables: Sequence[Variable], body: Body
) -> FunctionRef:
    """With the shapes of its parameters, and the types of its variables."""
    number = len(graph.message.library.function)
    function = graph.function([*[x.dtype for x in specs], *[RESOURCE] * len(variables)], body)
    message = graph.message.library.function[number]
    for argument, variable in zip(
        message.signature.input_arg[len(specs) :], variables, strict=True
    ):
        held = argument.handle_data.add(dtype=tensors.DTYPE_NUMBERS[variable.type.dtype])
        tensors.write_shape(held.shape, variable.type.shape)
    for shape in [*[x.shape for x in specs], *[()] * len(variables)]:
        tensors.write_shape(message.attr["_input_shapes"].list.shape.add(), shape)
    return function


def write_trace(
    graph: Graph, concrete: ConcreteFunction, gradients: list[WrittenGradient]
) -> WrittenTrace:
    """Add a function to the graph, and its custom gradients to `gradients`."""
    function = as_graph_function(concrete, "save", "function")
    refuse_stores(function, "save")
    interface, bindings = function._interface, function._interface.bindings
    count, values = interface.positional, interface.arguments
    inputs = tuple(values[:count]), dict(zip(interface.names[count:], values[count:], strict=True))
    parameters: list[Parameter] = _in_order(inputs, Parameter)
    used = [x for x in (*bindings.inputs, *bindings.written) if isinstance(x, Variable)]
    variables, result = list({id(x): x for x in used}.values()), None

    def body(scope: GraphBody, *params: Edge) -> Sequence[Edge]:
        nonlocal result
        edges = dict(zip(map(id, [*parameters, *variables]), params, strict=True))

        def operand(x: Any) -> Edge:
            if isinstance(x, Variable):
                dtype = x.type.dtype
                return edges[id(x)].then("ReadVariableOp", result=dtype, dtype=dtype, ordered=True)
            return edges[id(x)] if isinstance(x, Parameter) else _constant(scope, x).edge

        ir = prepared(function._ir)
        emitter = TrainableEmitter(graph, gradients)
        results = emitter.call(ir, list(map(operand, bindings.inputs)), scope)
        outputs = map(_ResultEdge, results, ir.result_types)
        result = _filled(bindings.result, outputs, scope)
        for variable, new in zip(bindings.written, outputs, strict=True):
            scope.run("AssignVariableOp", [edges[id(variable)], new.edge], [], dtype=new.edge.dtype)
        return [leaf.edge for leaf in _in_order(result, _ResultEdge)]

    with handled_by(EAGER), transforming:
        written = _write_function(graph, _with_specs(parameters), variables, body)
    return WrittenTrace(written, _with_specs(inputs), _with_specs(result), variables)


def _is_spec(value: Any) -> bool:
    return isinstance(value, SavedSpec)


def _joined(nests: Sequence[Any]) -> Any:
    """With any rank for each tensor whose shape is not the same in all. The rest must agree."""
    flattened = [tree.flatten(nest, _is_spec) for nest in nests]

    def join(first: Any, *others: Any) -> Any:
        if all(other == first for other in others):
            return first
        if not all(_is_spec(x) and x.dtype == first.dtype for x in (first, *others)):
            raise ValueError("cannot save a function whose result's type depends on a rank")
        return SavedSpec(first.dtype, None)

    if len({structure for _, structure in flattened}) > 1:
        raise ValueError("cannot save a function whose result's structure depends on a rank")
    return flattened[0][1].build(map(join, *[leaves for leaves, _ in flattened]))


def write_dispatch_by_rank(graph: Graph, traces: Sequence[WrittenTrace]) -> WrittenTrace:
    """A function that runs the one of these traces whose ranks its arguments have."""
    inputs, result = _joined([x.inputs for x in traces]), _joined([x.result for x in traces])
    specs: list[SavedSpec] = _in_order(inputs, SavedSpec)
    variables = list({id(x): x for trace in traces for x in trace.variables}.values())
    places = {id(variable): place for place, variable in enumerate(variables, len(specs))}

    def branch(trace: WrittenTrace) -> FunctionRef:
        def call(scope: GraphBody, *params: Edge) -> Sequence[Edge]:
            handles = [params[places[id(variable)]] for variable in trace.variables]
            return scope.call(trace.function, [*params[: len(specs)], *handles])

        return _write_function(graph, specs, variables, call)

    def body(scope: GraphBody, *params: Edge) -> Sequence[Edge]:
        ranks = [x.then("Rank", result=int32) for x in params[: len(specs)]]
        index = scope.constant(-1, int64)
        for number, trace in enumerate(traces):
            fits = scope.constant(True, bool_)
            for rank, spec in zip(ranks, _in_order(trace.inputs, SavedSpec), strict=True):
                fits &= rank.eq(len(spec.shape))
            index = fits.select(number, index)
        raise_if(index < 0, ValueError("the function was not saved for arguments of these ranks"))
        return scope.branch(index, list(map(branch, traces)), params)

    return WrittenTrace(_write_function(graph, specs, variables, body), inputs, result, variables)
