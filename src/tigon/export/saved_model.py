"""Writes a function as a TensorFlow SavedModel with one signature."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tigon.backends.tensorflow.emitter import FunctionEmitter
from tigon.backends.tensorflow.graph_writer import RESOURCE, Edge, Graph, GraphBody
from tigon.backends.tensorflow.pipeline import SAVED_MODEL_PIPELINE
from tigon.core import tree
from tigon.core.dispatch import EAGER, handled_by
from tigon.core.errors import staging_error
from tigon.core.tensor import ArrayMethods
from tigon.core.types import Shape
from tigon.core.variable import Variable
from tigon.export.container import write_atomically
from tigon.export.function_library import Concrete, as_graph_function
from tigon.export.graph_function import GraphFunction
from tigon.export.interface import Parameter
from tigon.export.saved_model_effects import export_effect
from tigon.export.saving import refuse_stores, refuse_while_staging
from tigon.formats import FormatError, tensors
from tigon.formats.messages import INIT_SIGNATURE, SavedModel
from tigon.graph.ir import Node, all_nodes
from tigon.ops.base.conversion import asarray
from tigon.ops.base.effects import effect_p
from tigon.staging.trace.templates import Hole, Maybe, Rows
from tigon.transforms.replay import transforming

_MAX_CONSTANT_BYTES = 2**31 - 2**26  # A protocol buffer holds 2 GiB, with the nodes.


def export_saved_model(concrete_function: Concrete, path: str | os.PathLike[str]) -> None:
    """Write a SavedModel of standard ops into the folder `path`. It needs no TensorFlow.

    `tf.saved_model.load(path).signatures["serving_default"]` takes the tensor arguments by name
    and gives a dict. An op that cannot be exported raises a `StagingError` that names its line.
    """
    function = as_graph_function(concrete_function, "export_saved_model", "concrete_function")
    folder = Path(path)
    refuse_while_staging("export_saved_model")
    refuse_stores(function, "export")
    with handled_by(EAGER), transforming:
        data = _Exporter(function).model().SerializeToString(deterministic=True)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "saved_model.pb", [data])


def export_fallback(
    scope: GraphBody, node: Node, inputs: Sequence[Edge], reason: str
) -> Sequence[Edge]:
    if node.primitive is effect_p and export_effect(scope, node, inputs):
        return []
    raise staging_error(
        f"cannot export the op `{node.attrs.get('op', node.primitive)}`",
        cause=reason,
        fix="compute it outside the function and pass it in, or use `tigon.save`",
        location=node.location,
    )


class _Exporter:
    def __init__(self, function: GraphFunction) -> None:
        self._function, self._bindings = function, function._interface.bindings
        self._graph = Graph()
        self._scope = self._graph.scope

    def model(self) -> Any:
        """The `SavedModel` message. Its graph reads the placeholders and variables, calls the
        function, and assigns the variables before any result is given."""
        ir, scope = SAVED_MODEL_PIPELINE.run(self._function._ir), self._scope
        self._check_size([n.attrs["value"] for n in all_nodes(ir) if "value" in n.attrs])
        model = SavedModel(saved_model_schema_version=1)
        meta = model.meta_graphs.add(meta_info_def={"tags": ["serve"]})
        signature = meta.signature_def["serving_default"]
        signature.method_name = "tensorflow/serving/predict"
        handles = self._variables(meta)
        edges, parameters = {}, self._function._interface.parameters()
        for parameter, name in zip(parameters, _keys(parameters.values()), strict=True):
            dtype, shape, _ = parameter.type
            attrs = {"dtype": dtype, "shape": shape, "name": f"input_{name}"}
            edges[id(parameter)] = scope.op("Placeholder", result=dtype, **attrs)
            describe_tensor(signature.inputs[name], edges[id(parameter)], shape)
        for key, (handle, dtype) in handles.items():
            edges[key] = handle.then("ReadVariableOp", result=dtype, dtype=dtype, ordered=True)
        args = [edges.get(id(x)) or self._constant(x)[0] for x in self._bindings.inputs]
        outputs = FunctionEmitter(self._graph, export_fallback).call(ir, args)
        remaining = zip(outputs, [type.shape for type in ir.result_types], strict=True)
        results = list(self._results(self._bindings.result, "output", remaining, True))
        for variable, (value, _) in zip(self._bindings.written, remaining, strict=True):
            scope.run("AssignVariableOp", [handles[id(variable)][0], value], [], dtype=value.dtype)
        # TensorFlow runs only what a result needs, so there has to be one.
        results = results or [("done", *self._constant(True))]
        for name, (_, edge, shape) in zip(_keys(r[0] for r in results), results, strict=True):
            describe_tensor(signature.outputs[name], scope.after_effects(edge), shape)
        meta.graph_def.CopyFrom(self._graph.message)
        return model

    def _check_size(self, constants: Sequence[Any]) -> None:
        held = [asarray(x)._numpy() for x in self._bindings.inputs if not isinstance(x, Parameter)]
        if (size := sum(x.nbytes for x in (*constants, *held))) > _MAX_CONSTANT_BYTES:
            raise FormatError(
                f"cannot export `{self._function.name}`: its constants and variables have {size} "
                f"bytes, and a graph holds under 2 GiB; pass the largest as arguments"
            )

    def _constant(self, value: Any) -> tuple[Edge, Shape]:
        array = asarray(value)._numpy()
        return self._scope.constant(array, array.dtype), array.shape

    def _variables(self, meta: Any) -> dict[int, tuple[Edge, Any]]:
        """A TensorFlow variable for each one that is assigned to, set when the model is loaded."""
        scope, handles, prefix = self._scope, {}, secrets.token_hex(8)
        for number, variable in enumerate(self._bindings.written):
            if not isinstance(variable, Variable):
                name = self._function._interface.parameters()[variable]
                raise staging_error(
                    f"cannot export `{self._function.name}`, which assigns to `{name}`",
                    cause="the signature of a SavedModel takes only tensors",
                    fix="return the new value, or close over the variable",
                )
            dtype, shape, _ = variable.type
            attrs = {"dtype": dtype, "shape": shape, "shared_name": f"tigon_{prefix}_{number}"}
            handle = scope.op("VarHandleOp", result=RESOURCE, **attrs)
            scope.run("AssignVariableOp", [handle, self._constant(variable)[0]], [], dtype=dtype)
            handles[id(variable)] = handle, dtype
        if handles:
            initialiser = meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE]
            initialiser.name = scope.node("NoOp", [], {}, ordered=True)
            scope.last_effect = None
        return handles

    def _results(
        self, template: Any, name: str, outputs: Iterator[tuple[Edge, Shape]], is_root: bool = False
    ) -> Iterator[tuple[str, Edge, Shape]]:
        """The tensors and numbers in the result, each named by the keys that lead to it."""
        if (parts := tree.split(template)) is not None:
            keys = parts[0] or getattr(template, "_fields", ())
            for key, child in zip(keys or range(len(parts[1])), parts[1], strict=True):
                own = key if is_root and isinstance(key, str) else f"{name}_{key}"
                yield from self._results(child, own, outputs)
        elif isinstance(template, Rows):
            yield from self._results(template.element, name, outputs)
        elif isinstance(template, Maybe):
            raise staging_error(
                f"cannot export `{self._function.name}`, whose result is None on some paths",
                cause="the signature of a SavedModel always gives the same tensors",
                fix="return a flag, and a value on every path",
            )
        elif isinstance(template, Hole):
            yield name, *next(outputs)
        elif isinstance(template, ArrayMethods | np.ndarray | np.generic | int | float | complex):
            yield name, *self._constant(template)


def _keys(names: Iterable[str]) -> list[str]:
    """Distinct identifiers, since TensorFlow makes keyword arguments of them."""
    keys: list[str] = []
    for name in names:
        key = "_".join(re.findall(r"[A-Za-z0-9_]+", name)) or "x"
        key = f"x{key}" if key[0].isdigit() else key
        while key in keys:
            key += "_"
        keys.append(key)
    return keys


def describe_tensor(info: Any, edge: Edge, shape: Shape | None) -> None:
    info.name, info.dtype = edge.name, tensors.DTYPE_NUMBERS[edge.dtype]
    tensors.write_shape(info.tensor_shape, shape)
