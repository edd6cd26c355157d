"""The part of a SavedModel that runs without Python, as in TensorFlow Serving.

A server does not read the graph of objects. It runs the top level of the graph: a saver's ops
restore the variables, and each `SignatureDef` names the placeholders and results of one call.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tigon.backends.tensorflow.graph_writer import RESOURCE, STRING, Edge, Graph
from tigon.core.variable import Variable
from tigon.export.saved_model import describe_tensor
from tigon.export.saved_traces import WrittenTrace

_SAVER_VERSION = 2


def _write_saver(graph: Graph, saver: Any, held: Mapping[str, tuple[Edge, Variable]]) -> None:
    """`held` has a handle and a variable for each key of the checkpoint."""
    scope, dtypes = graph.scope, [variable.type.dtype for _, variable in held.values()]
    prefix = scope.op("Placeholder", result=STRING, dtype=STRING, shape=())
    keys = scope.constant([key.encode() for key in held], STRING)
    where = [prefix, keys, scope.constant([b""] * len(held), STRING)]
    handles = [handle for handle, _ in held.values()]
    for handle, x in zip(
        handles, scope.run("RestoreV2", where, dtypes, dtypes=dtypes), strict=True
    ):
        scope.run("AssignVariableOp", [handle, x], [], dtype=x.dtype)
    saver.restore_op_name = scope.node("NoOp", [], {}, ordered=True)
    scope.last_effect = None
    values = [
        handle.then("ReadVariableOp", result=dtype, dtype=dtype)
        for handle, dtype in zip(handles, dtypes, strict=True)
    ]
    scope.run("SaveV2", [*where, *values], [], dtypes=dtypes)
    saver.save_tensor_name = scope.after_effects(prefix).name
    saver.filename_tensor_name, saver.version = prefix.name, _SAVER_VERSION


def write_signature_defs(
    graph: Graph, meta: Any, signatures: Mapping[str, WrittenTrace], keys: Mapping[int, str]
) -> None:
    """`keys` has the checkpoint's key for each variable, by its `id`."""
    scope, held = graph.scope, dict[str, tuple[Edge, Variable]]()

    def handle_of(variable: Variable) -> Edge:
        if (key := keys[id(variable)]) not in held:
            dtype, shape, _ = variable.type
            attrs = {"dtype": dtype, "shape": shape, "shared_name": f"variable_{len(held)}"}
            held[key] = scope.op("VarHandleOp", result=RESOURCE, **attrs), variable
        return held[key][0]

    for key, trace in signatures.items():
        definition, args = meta.signature_def[key], []
        definition.method_name = "tensorflow/serving/predict"
        for name, spec in sorted(trace.inputs[1].items()):
            shape = {} if spec.shape is None else {"shape": spec.shape}
            args.append(scope.op("Placeholder", result=spec.dtype, dtype=spec.dtype, **shape))
            describe_tensor(definition.inputs[name], args[-1], spec.shape)
        results = scope.call(trace.function, [*args, *map(handle_of, trace.variables)])
        for (name, spec), edge in zip(sorted(trace.result.items()), results, strict=True):
            describe_tensor(definition.outputs[name], edge, spec.shape)
        scope.last_effect = None  # Each signature runs by itself.
    if held:
        _write_saver(graph, meta.saver_def, held)
