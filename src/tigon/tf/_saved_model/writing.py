"""Writes an object, its variables and its functions as a SavedModel of TensorFlow 2."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tigon.backends.tensorflow.graph_writer import Graph
from tigon.core.variable import Variable
from tigon.export.container import write_atomically
from tigon.export.importing.structures import SavedSpec
from tigon.export.saved_traces import (
    WrittenTrace,
    encode,
    encode_signature,
    write_dispatch_by_rank,
    write_trace,
)
from tigon.export.trainable_graphs import WrittenGradient
from tigon.formats import FormatError, tensors
from tigon.formats.messages import SavedModel
from tigon.staging.api.function import ConcreteFunction
from tigon.tf._checkpoint import files, tracking
from tigon.tf._checkpoint.saved import Saved
from tigon.tf._ops.functions import Function
from tigon.tf._saved_model.serving import write_signature_defs
from tigon.tf._saved_model.traces import NotASignature, as_signature, signature_of, traces_of

_MAX_GRAPH_BYTES = 2**31 - 1
_WEIGHT_LISTS = ("variables", "trainable_variables", "non_trainable_variables")


def _is_saved(value: Any, seen: tuple[int, ...] = ()) -> bool:
    if tracking.is_stateful(value) or isinstance(value, Function | ConcreteFunction):
        return True
    inner = [] if id(value) in seen else tracking.items(value)
    return any(_is_saved(item, (*seen, id(value))) for _, item in inner)


def _attributes(thing: Any) -> dict[str, Any]:
    """Its own, and its staged methods. Of Keras's objects: the public ones, and the weights."""
    found = dict(vars(thing))
    if not isinstance(thing, tracking.Trackable):
        found = {name: value for name, value in found.items() if not name.startswith("_")}
        found |= {name: list(getattr(thing, name, ())) for name in _WEIGHT_LISTS}
    for name in dir(type(thing)):
        if name not in found and isinstance(inspect.getattr_static(thing, name, None), Function):
            found[name] = getattr(thing, name)
    return found


class _Writer:
    """The SavedModel and its checkpoint number the objects alike."""

    def __init__(self) -> None:
        self.model, self._graph = SavedModel(saved_model_schema_version=1), Graph()
        self._meta = self.model.meta_graphs.add(meta_info_def={"tags": ["serve"]})
        self._objects = self._meta.object_graph_def
        self.saved = Saved([], {})
        self._numbers: dict[int, tuple[int, Any]] = {}
        """By `id`. Each object is kept, so that no other takes its `id`."""
        self._captured: list[Variable] = []
        self._gradients: list[WrittenGradient] = []
        self._signatures: dict[str, WrittenTrace] = {}

    def _node(self) -> tuple[int, Any]:
        self.saved.edges.append({})
        return len(self._objects.nodes), self._objects.nodes.add()

    def _link(self, parent: int, name: str, child: int) -> None:
        self.saved.edges[parent][name] = child
        self._objects.nodes[parent].children.add(node_id=child, local_name=name)

    def _holder(self, number: int, kind: str, members: Mapping[str, Any]) -> None:
        holder = self._objects.nodes[number].user_object
        holder.identifier, holder.version.producer, holder.version.min_consumer = kind, 1, 1
        for name, value in members.items():
            if _is_saved(value):
                self._link(number, name, self.add(value))

    def _trace(self, by_rank: Sequence[ConcreteFunction]) -> WrittenTrace:
        traces = [write_trace(self._graph, each, self._gradients) for each in by_rank]
        trace = traces[0] if len(traces) == 1 else write_dispatch_by_rank(self._graph, traces)
        message = self._objects.concrete_functions[trace.function.name]
        encode(message.canonicalized_input_signature, trace.inputs)
        encode(message.output_signature, trace.result)
        message.bound_inputs.extend(map(self.add, trace.variables))
        self._captured += trace.variables
        return trace

    def _add_gradient(self, gradient: WrittenGradient) -> None:
        message = self._objects.concrete_functions[gradient.function]
        specs, count = [SavedSpec(dtype, None) for dtype in gradient.operands], gradient.value_count
        encode(message.canonicalized_input_signature, ((None, *specs), {}))
        encode(message.output_signature, [*[None] * count, *specs[count:]])
        for name in gradient.captured:
            number, node = self._node()
            node.captured_tensor.name, node.captured_tensor.concrete_function = name, gradient.owner
            message.bound_inputs.append(number)

    def add(self, thing: Any) -> int:
        if id(thing) in self._numbers:
            return self._numbers[id(thing)][0]
        number, node = self._node()
        self._numbers[id(thing)] = number, thing
        if isinstance(thing, Variable):
            value = self.saved.values[number] = thing._numpy()
            node.variable.dtype = tensors.DTYPE_NUMBERS[value.dtype]
            node.variable.trainable = thing.trainable
            node.variable.name = (thing.name or "Variable").removesuffix(":0")
            tensors.write_shape(node.variable.shape, value.shape)
        elif isinstance(thing, Function | ConcreteFunction):
            encode_signature(node.function.function_spec, signature_of(thing))
            for by_rank in traces_of(thing):
                node.function.concrete_functions.append(self._trace(by_rank).function.name)
        elif isinstance(thing, Mapping):
            self._holder(number, "trackable_dict_wrapper", dict(tracking.items(thing)))
        elif isinstance(thing, list | tuple):
            self._holder(number, "trackable_list_wrapper", dict(tracking.items(thing)))
        else:
            self._holder(number, "_generic_user_object", _attributes(thing))
        return number

    def add_signatures(self, signatures: Mapping[str, Sequence[ConcreteFunction]]) -> None:
        table, _ = self._node()
        self._holder(table, "signature_map", {})
        self._link(0, "signatures", table)
        for key, by_rank in signatures.items():
            trace = self._signatures[key] = self._trace(by_rank)
            names, (number, node) = sorted(trace.inputs[1]), self._node()
            bare, kind = node.bare_concrete_function, inspect.Parameter.KEYWORD_ONLY
            bare.concrete_function_name = trace.function.name
            bare.argument_keywords.extend(names)
            bare.allowed_positional_arguments = int(len(names) == 1)
            keywords = [inspect.Parameter(name, kind) for name in names]
            encode_signature(bare.function_spec, inspect.Signature(keywords))
            self._link(table, key, number)

    def finish(self) -> None:
        """A variable that only a function holds, as the random generator, needs a path too."""
        reached = self.saved.parents()
        loose = {id(x): x for x in self._captured if self._numbers[id(x)][0] not in reached}
        if loose:
            self._link(0, "_captured_variables", self.add(list(loose.values())))
        for gradient in self._gradients:
            self._add_gradient(gradient)
        by_number = files.keys_of(self.saved)
        keys = {id(x): by_number[self._numbers[id(x)][0]] for x in self._captured}
        write_signature_defs(self._graph, self._meta, self._signatures, keys)
        self._meta.graph_def.CopyFrom(self._graph.message)


def _default_signatures(root: Any) -> dict[str, list[ConcreteFunction]]:
    """As in TensorFlow: the root's function that can be a signature, if it has just one."""
    key, found = "serving_default", []
    if tracking.is_keras(root, "Model") and root.built:
        return {key: as_signature(key, root._serving_function())}
    for value in _attributes(root).values():
        if isinstance(value, Function) and value._declared_call() is not None:
            with contextlib.suppress(NotASignature):
                found.append(as_signature(key, value))
    return {key: found[0]} if len(found) == 1 else {}


def write_saved_model(root: Any, folder: str, signatures: Mapping[str, Any] | None) -> None:
    """Nothing is written unless every function can be saved."""
    if "signatures" in vars(root):
        raise ValueError("`signatures` is reserved for a SavedModel's own; rename the attribute")
    writer = _Writer()
    writer.add(root)
    if signatures is None:
        writer.add_signatures(_default_signatures(root))
    else:
        writer.add_signatures({key: as_signature(key, f) for key, f in signatures.items()})
    writer.finish()
    if writer.model.ByteSize() > _MAX_GRAPH_BYTES:
        raise FormatError("its graphs have over 2 GiB of constants; keep the largest in variables")
    files.write(os.path.join(folder, "variables", "variables"), writer.saved)
    data = writer.model.SerializeToString(deterministic=True)
    write_atomically(Path(folder, "saved_model.pb"), [data])
