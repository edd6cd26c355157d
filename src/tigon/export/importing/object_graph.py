"""Loads a SavedModel that TensorFlow 2 wrote: its objects, their variables and their functions."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from tigon.core.dispatch import EAGER, handled_by
from tigon.core.variable import Variable
from tigon.export.importing.reading import (
    MAX_BYTES,
    CapturedTensor,
    Reader,
    SavedGradient,
    reference,
)
from tigon.export.importing.saved_functions import LoadedFunction, LoadedSignature, SavedTrace
from tigon.export.importing.signature_defs import SignatureLoader
from tigon.formats import FormatError
from tigon.formats.bundles import OBJECT_GRAPH, Bundle
from tigon.formats.messages import SavedModel, message_class
from tigon.ops.base.conversion import asarray

MAX_LIST_ITEMS = 2**22
"""Of all lists together, with the places that hold nothing."""

_DICTS = ("trackable_dict_wrapper", "signature_map")
_SEQUENCES = {"trackable_list_wrapper": list, "trackable_tuple_wrapper": tuple}


class LoadedObject:
    """An object of a SavedModel, with the attributes that were saved. Its class was not."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "__call__" not in vars(self):
            raise TypeError(f"no `__call__` was saved; this object has {sorted(vars(self))}")
        return vars(self)["__call__"](*args, **kwargs)


class _Loader:
    """Makes each object once. Anything that does not fit raises ValueError or LookupError."""

    def __init__(
        self,
        folder: str,
        meta_graph: Any,
        backend: str,
        object_class: type[LoadedObject],
        variable_class: Callable[..., Variable],
    ) -> None:
        self._graph = meta_graph.object_graph_def
        self._reader = Reader(meta_graph.graph_def, False, self._gradient)
        registered = meta_graph.graph_def.library.registered_gradients
        self._gradients = {each.registered_op_type: each.gradient_func for each in registered}
        self._constants = {node.name: node for node in meta_graph.graph_def.node}
        self._object_class, self._variable_class = object_class, variable_class
        self._backend = backend
        self._bundle = Bundle(os.path.join(folder, "variables", "variables"))
        # The checkpoint numbers its objects as the SavedModel does.
        graph = message_class("TrackableObjectGraph").FromString(self._bundle.text(OBJECT_GRAPH))
        self._checkpointed = graph.nodes
        self._unread = set(self._bundle.names)
        self._made: dict[int, Any] = {}
        self._traces: dict[str, SavedTrace] = {}
        self._items_left = MAX_LIST_ITEMS

    def get(self, number: int) -> Any:
        if not 0 <= number < len(self._graph.nodes):
            raise ValueError(f"it has no object {number}")
        if number not in self._made:
            self._made[number] = self._make(number, self._graph.nodes[number])
        return self._made[number]

    def _make(self, number: int, node: Any) -> Any:
        match node.WhichOneof("kind"):
            case "user_object":
                return self._holder(number, node)
            case "variable":
                return self._variable(number, node.variable)
            case "constant":
                value = self._reader.constant(self._constants[node.constant.operation])
                return value if isinstance(value, str) else asarray(value)
            case "captured_tensor":
                tensor = node.captured_tensor
                return CapturedTensor(tensor.concrete_function, reference(tensor.name))
            case "function":
                traces = list(map(self._trace, node.function.concrete_functions))
                return LoadedFunction(node.function.function_spec, traces)
            case "bare_concrete_function":
                bare = node.bare_concrete_function
                return LoadedSignature(bare, self._trace(bare.concrete_function_name))
        return self._object_class()  # A table or a file. A function that uses it is refused.

    def _holder(self, number: int, node: Any) -> Any:
        """It is noted before its children are made, since they may lead back to it."""
        kind = node.user_object.identifier
        if kind not in _SEQUENCES:
            holder = self._made[number] = {} if kind in _DICTS else self._object_class()
            members = holder if isinstance(holder, dict) else vars(holder)
            members.update({child.local_name: self.get(child.node_id) for child in node.children})
            return holder
        places = {int(c.local_name): c.node_id for c in node.children if c.local_name.isdecimal()}
        self._items_left -= (length := max(places, default=-1) + 1)
        if self._items_left < 0:
            raise ValueError(f"its lists have over {MAX_LIST_ITEMS} items")
        items = self._made[number] = [None] * length
        for place, child in places.items():
            items[place] = self.get(child)
        return items if _SEQUENCES[kind] is list else tuple(items)

    def _variable(self, number: int, message: Any) -> Variable:
        (attribute,) = self._checkpointed[number].attributes
        self._unread.remove(attribute.checkpoint_key)
        value = self._bundle.array(attribute.checkpoint_key)
        return self._variable_class(value, trainable=message.trainable, name=message.name)

    def _gradient(self, registered_name: str) -> SavedGradient:
        trace = self._trace(name := self._gradients[registered_name])
        if not isinstance(trace.outputs, list):
            raise ValueError(f"the gradient {name!r:.80} gives no list")
        return SavedGradient(name, trace.captured, [x is not None for x in trace.outputs])

    def _trace(self, name: str) -> SavedTrace:
        if name not in self._graph.concrete_functions:
            raise ValueError(f"it has no function {name!r:.80}")
        if name not in self._traces:
            message = self._graph.concrete_functions[name]
            captured = list(map(self.get, message.bound_inputs))
            read = functools.partial(self._reader.function, name)
            self._traces[name] = SavedTrace(name, message, captured, read, self._backend)
        return self._traces[name]


def _meta_graph(folder: str, tags: Any) -> Any:
    """The one with these tags; by default the only one, or that for serving."""
    if not os.path.isfile(path := Path(folder, "saved_model.pb")):
        raise FileNotFoundError(f"{folder} is not a SavedModel: it has no saved_model.pb")
    if os.path.getsize(path) > MAX_BYTES:
        raise FormatError("a protocol buffer holds under 2 GiB")
    graphs = SavedModel.FromString(path.read_bytes()).meta_graphs
    if tags is not None or len(graphs) != 1:
        wanted = {tags} if isinstance(tags, str) else set(tags or ["serve"])
        graphs = [graph for graph in graphs if set(graph.meta_info_def.tags) == wanted]
        if len(graphs) != 1:
            raise FormatError(f"it has {len(graphs)} graphs with the tags {sorted(wanted)}")
    if not (graphs[0].object_graph_def.nodes or graphs[0].signature_def):
        raise FormatError("it has neither objects nor signatures")
    return graphs[0]


def load_saved_model(
    folder: str,
    backend: str,
    object_class: type[LoadedObject] = LoadedObject,
    variable_class: Callable[..., Variable] = Variable,
    tags: Any = None,
) -> Any:
    """The root object. Damage raises FormatError; so does calling a function with an unknown op."""
    try:
        meta_graph = _meta_graph(folder, tags)
        try:
            with handled_by(EAGER):
                if meta_graph.object_graph_def.nodes:
                    return _Loader(folder, meta_graph, backend, object_class, variable_class).get(0)
                root, loader = object_class(), SignatureLoader(folder, meta_graph, variable_class)
                variables = list(loader.variables.values())
                vars(root).update(signatures=loader.signatures(backend), variables=variables)
                return root
        except (LookupError, OSError) as error:
            raise FormatError(f"a part of it is missing: {error}") from None
    except (ValueError, DecodeError) as error:
        raise FormatError(f"cannot load {folder}: {error}") from None
    except RecursionError:
        raise FormatError(f"cannot load {folder}: it is nested too deeply") from None
