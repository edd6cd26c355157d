"""Loads a SavedModel that has only `SignatureDef`s, as TensorFlow 1's have."""

from __future__ import annotations

import functools
import inspect
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tigon.core.variable import Variable
from tigon.export.importing.reading import MAX_FILLED_BYTES, Reader, reference
from tigon.export.importing.running import run
from tigon.export.importing.saved_functions import LoadedSignature, SavedTrace
from tigon.formats import tensors
from tigon.formats.bundles import Bundle
from tigon.formats.messages import INIT_SIGNATURE, message_class

_VARIABLE_OPS = ("VarHandleOp", "VariableV2")


class _Signature(LoadedSignature):
    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in self._names])


def _describe(structure: Any, infos: Mapping[str, Any]) -> list[str]:
    """Fill a `StructuredValue` with a dict of specs. Gives the tensors' names, in its order."""
    structure.dict_value.SetInParent()
    for key, info in infos.items():
        spec = structure.dict_value.fields[key].tensor_spec_value
        spec.dtype = info.dtype
        spec.shape.CopyFrom(info.tensor_shape)
    return [infos[key].name for key in sorted(infos)]


class SignatureLoader:
    """Anything that does not fit raises ValueError or LookupError."""

    def __init__(
        self, folder: str, meta_graph: Any, variable_class: Callable[..., Variable]
    ) -> None:
        self._definitions, self._nodes = meta_graph.signature_def, meta_graph.graph_def.node
        self._reader = Reader(meta_graph.graph_def, False)
        prefix = os.path.join(folder, "variables", "variables")
        bundle = Bundle(prefix) if os.path.exists(f"{prefix}.index") else None
        unread, unset, allowance = set(bundle.names if bundle else ()), set(), MAX_FILLED_BYTES
        self.variables: dict[str, Variable] = {}
        """By the name of the node."""
        for node in [node for node in self._nodes if node.op in _VARIABLE_OPS]:
            name = node.attr["shared_name"].s.decode() or node.name
            dtype = tensors.read_dtype(node.attr["dtype"].type)
            if bundle and name in unread:
                unread.remove(name)
                value = bundle.array(name)
            else:
                shape = [size or 0 for size in tensors.read_shape(node.attr["shape"].shape)]
                if (allowance := allowance - math.prod(shape) * dtype.itemsize) < 0:
                    raise ValueError(f"its unsaved variables have over {MAX_FILLED_BYTES} bytes")
                value = np.zeros(shape, dtype)
                unset.add(node.name)
            self.variables[node.name] = variable_class(value, name=name)
        if unset:
            self._initialise(unset)

    def _initialise(self, unset: set[str]) -> None:
        """By the op that TensorFlow runs after it has loaded a model."""
        assigned = set()
        if INIT_SIGNATURE in self._definitions:
            root = self._definitions[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name
            body = self._reader.body(self._nodes, list(self.variables), [root], whole=False)
            # The op would run whatever it names, a loop too. It only has to assign constants.
            if any(step.op not in ("Const", "AssignVariableOp", "NoOp") for step in body.steps):
                raise ValueError("its variables are set by ops other than assignments")
            try:
                run(body._replace(results=()), list(self.variables.values()))
            except TypeError as error:
                raise ValueError(error) from None
            assigned = {x.inputs[0].node for x in body.steps if x.op == "AssignVariableOp"}
        if missing := unset - assigned:
            raise LookupError(f"the value of the variable {min(missing)!r:.80}")

    def signatures(self, backend: str) -> dict[str, LoadedSignature]:
        keys = sorted(set(self._definitions) - {INIT_SIGNATURE})
        return {key: self._signature(key, self._definitions[key], backend) for key in keys}

    def _signature(self, key: str, definition: Any, backend: str) -> LoadedSignature:
        message = message_class("SavedConcreteFunction")()
        call = message.canonicalized_input_signature.tuple_value.values
        call.add().tuple_value.SetInParent()
        inputs = _describe(call.add(), definition.inputs)
        outputs = _describe(message.output_signature, definition.outputs)

        def read() -> Any:
            params = [*[reference(name).node for name in inputs], *self.variables]
            return self._reader.body(self._nodes, params, outputs, whole=False)

        trace = SavedTrace(key, message, list(self.variables.values()), read, backend)
        names = sorted(definition.inputs)
        return _Signature(
            message_class("SavedBareConcreteFunction")(argument_keywords=names), trace
        )
