"""Staged functions as TensorFlow 2's SavedModels hold them, with variables as captured inputs."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tigon.backends.tensorflow.graph_writer import RESOURCE, Edge, Graph, GraphBody
from tigon.backends.tensorflow.pipeline import SAVED_MODEL_PIPELINE
from tigon.core import tree
from tigon.core.dispatch import EAGER, handled_by
from tigon.core.errors import staging_error
from tigon.core.tensor import ArrayMethods
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.export.function_library import as_graph_function
from tigon.export.interface import Parameter
from tigon.export.saved_model import export_fallback
from tigon.export.saving import refuse_stores
from tigon.export.trainable_graphs import TrainableEmitter, with_markers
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


def encode(message: Any, value: Any, name: str = "") -> None:
    """Fill a `StructuredValue`. A spec is named after the key that leads to it."""
    if value is None:
        message.none_value.SetInParent()
    elif type(value) in _SCALAR_FIELDS:
        setattr(message, _SCALAR_FIELDS[type(value)], value)
    elif isinstance(value, Parameter | _ResultEdge):
        spec = message.tensor_spec_value
        spec.name, spec.dtype = name, tensors.DTYPE_NUMBERS[value.type.dtype]
        tensors.write_shape(spec.shape, value.type.shape)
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


def write_trace(
    graph: Graph, concrete: ConcreteFunction, traces: Any
) -> tuple[str, list[Variable]]:
    """Add a function to the graph, and its signature to `traces`, under the name that this gives.

    Its parameters are its tensor arguments, and then a resource for each variable that this gives.
    """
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

        ir = SAVED_MODEL_PIPELINE.run(with_markers(function._ir))
        emitter = TrainableEmitter(graph, export_fallback)
        results = emitter.call(ir, list(map(operand, bindings.inputs)), scope)
        outputs = map(_ResultEdge, results, ir.result_types)
        result = _filled(bindings.result, outputs, scope)
        for variable, new in zip(bindings.written, outputs, strict=True):
            scope.run("AssignVariableOp", [edges[id(variable)], new.edge], [], dtype=new.edge.dtype)
        return [leaf.edge for leaf in _in_order(result, _ResultEdge)]

    with handled_by(EAGER), transforming:
        dtypes = [*[x.type.dtype for x in parameters], *[RESOURCE] * len(variables)]
        name = graph.function(dtypes, body).name
    (message,) = [f for f in graph.message.library.function if f.signature.name == name]
    for argument, variable in zip(message.signature.input_arg[::-1], variables[::-1], strict=False):
        held = argument.handle_data.add(dtype=tensors.DTYPE_NUMBERS[variable.type.dtype])
        tensors.write_shape(held.shape, variable.type.shape)
    for shape in [*[x.type.shape for x in parameters], *[()] * len(variables)]:
        tensors.write_shape(message.attr["_input_shapes"].list.shape.add(), shape)
    encode(traces[name].canonicalized_input_signature, inputs)
    encode(traces[name].output_signature, result)
    return name, variables
