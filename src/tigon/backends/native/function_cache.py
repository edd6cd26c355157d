"""Cache entries that are keyed on a traced function, and so spare the passes as well as LLVM.

An entry names a module entry, and holds the errors, host calls and constants that go with that
code, as JSON beside raw arrays.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.backends.native.emit.frame import ErrorSite
from tigon.backends.native.emit.timers import Section
from tigon.backends.native.fingerprint import Fingerprint, Indescribable, is_ours, name_of
from tigon.backends.native.toolchain import settings
from tigon.backends.native.toolchain.cache import keys, store
from tigon.backends.native.toolchain.jit import ObjectCode
from tigon.backends.native.toolchain.target import Target
from tigon.backends.optimism import is_optimistic, stack_budget
from tigon.core.dtypes import Array
from tigon.core.errors import Location
from tigon.core.primitive import PRIMITIVES
from tigon.core.types import TensorType
from tigon.graph.ir import Function, Node, Value


class Metadata(NamedTuple):
    """What Python needs in order to run a function's machine code."""

    param_types: Sequence[TensorType]
    result_types: Sequence[TensorType]
    sites: Sequence[ErrorSite]
    host_nodes: Sequence[Node]
    constants: Sequence[Array]
    numpy_symbols: Sequence[str]
    sections: Sequence[Section]


class FunctionEntry:
    """The place of one traced function in the cache. Not every function can have one."""

    def __init__(self, function: Function, target: Target, options: object) -> None:
        """The options, as text, are part of the key."""
        self._key = None
        if settings.cache_bytes() and not settings.passes_are_observed():
            try:
                self._traced = Fingerprint(function)
            except Indescribable:
                return
            text = keys.environment() + self._traced.text + ascii(options)
            text += ascii((stack_budget(), is_optimistic(function)))
            self._key = keys.key("function", text, target)

    def read(self) -> tuple[ObjectCode, Metadata] | None:
        if not (self._key and (parts := store.read(self._key))):
            return None
        module_key, metadata = json.loads(parts[0])
        if not (files := store.read(module_key)):
            return None
        try:
            return ObjectCode(files, module_key), _Decoder(self._traced, parts[1:]).value(metadata)
        except KeyError:  # It names an op or a class that only the passes would have loaded.
            return None

    def write(self, objects: ObjectCode, metadata: Metadata) -> None:
        if self._key and objects.key and keys.match_loaded_sources():
            encoder = _Encoder(self._traced)
            try:
                text = json.dumps([objects.key, encoder.value(metadata)])
            except Indescribable:
                return
            store.write(self._key, [text.encode(), *encoder.arrays])


class _Encoder:
    """What JSON has no type for becomes a list: a `_Decoder` method's name, then its arguments."""

    def __init__(self, traced: Fingerprint) -> None:
        self._traced = traced
        self.arrays: list[bytes] = []

    def value(self, value: Any) -> Any:
        """Raises `Indescribable` for what another process could not build again."""
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if id(value) in self._traced.positions:
            return ["traced", self._traced.positions[id(value)]]
        if kind in (tuple, list):
            return [f"{kind.__name__}_of", *map(self.value, value)]
        if isinstance(value, np.dtype):
            return ["dtype", value.str]
        if kind is np.ndarray:
            self.arrays.append(value.tobytes())
            return ["array", len(self.arrays) - 1, value.dtype.str, value.shape]
        if kind is Node:
            attrs = {name: self.value(each) for name, each in value.attrs.items()}
            types = [[each.type for each in side] for side in (value.inputs, value.outputs)]
            return ["node", name_of(value.primitive), attrs, self.value([*types, value.location])]
        if kind is Location and value not in self._traced.locations:
            raise Indescribable  # It is the line of this process's first call.
        is_record = is_ours(kind) and hasattr(kind, "_fields")
        is_standard = kind.__module__ == "builtins" or kind is np.linalg.LinAlgError
        is_error = is_standard and isinstance(value, Exception) and not vars(value)
        if not (is_record or is_error):
            raise Indescribable
        parts = value if is_record else value.args
        return ["instance", kind.__module__, kind.__qualname__, *map(self.value, parts)]


class _Decoder:
    """Undoes `_Encoder`. It builds only Tigon's own records, and exceptions."""

    def __init__(self, traced: Fingerprint, arrays: Sequence[bytes]) -> None:
        self._traced, self._arrays = traced, arrays

    def value(self, encoded: Any) -> Any:
        return getattr(self, encoded[0])(*encoded[1:]) if type(encoded) is list else encoded

    def traced(self, position: int) -> Any:
        return self._traced.objects[position]

    def tuple_of(self, *parts: Any) -> tuple[Any, ...]:
        return tuple(map(self.value, parts))

    def list_of(self, *parts: Any) -> list[Any]:
        return list(map(self.value, parts))

    def dtype(self, name: str) -> np.dtype[Any]:
        return np.dtype(name)

    def array(self, position: int, dtype: str, shape: Sequence[int]) -> Array:
        return np.frombuffer(self._arrays[position], dtype).reshape(shape)

    def node(self, name: str, attrs: dict[str, Any], rest: Any) -> Node:
        *types, location = self.value(rest)
        inputs, outputs = (list(map(Value, side)) for side in types)
        attrs = {key: self.value(each) for key, each in attrs.items()}
        return Node(PRIMITIVES[name], inputs, attrs, outputs, location)

    def instance(self, module: str, name: str, *parts: Any) -> Any:
        kind = vars(sys.modules[module])[name]
        if not (issubclass(kind, Exception) or (is_ours(kind) and issubclass(kind, tuple))):
            raise KeyError(name)
        return kind(*map(self.value, parts))
