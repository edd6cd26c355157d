"""Describes a traced function so fully that equal descriptions compile to the same code."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import struct
from typing import Any

import numpy as np

from tigon.core.errors import Location
from tigon.core.primitive import PRIMITIVES, Primitive
from tigon.core.types import TensorType
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.ops.array.gather_scatter import is_in_bounds
from tigon.ops.base.effects import effect_p


class Indescribable(Exception):
    """Something has no description that another process could rely on."""


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("tigon.")


def name_of(primitive: Primitive) -> str:
    """The passes run the rules of a user's op, and nobody can tell whether those have changed."""
    if primitive.foreign or PRIMITIVES.get(primitive.name) is not primitive:
        raise Indescribable
    return primitive.name


class Fingerprint:
    """Raises `Indescribable` for any attribute of a kind that it does not know, such as a rule."""

    def __init__(self, entry: Function) -> None:
        self.objects: list[Any] = []
        """Arrays, errors and actions. Compiled code uses this process's own, found by position."""
        self.positions: dict[int, int] = {}
        self.locations: dict[Location | None, int] = {None: 0}
        self._types: dict[TensorType, int] = {}
        self._functions = {function: n for n, function in enumerate(reachable([entry]))}
        functions = list(map(self._function, self._functions))
        self.text = ascii((functions, list(map(self._describe, self._types)), list(self.locations)))

    def _function(self, function: Function) -> object:
        """Its parameters, nodes and results, with values, types and locations as numbers."""
        numbers: dict[Value, int] = {}

        def define(value: Value) -> int:
            numbers[value] = len(numbers)
            return self._types.setdefault(value.type, len(self._types))

        def step(node: Node) -> object:
            return (
                name_of(node.primitive),
                [numbers[value] for value in node.inputs],
                self._attributes(node),
                list(map(define, node.outputs)),
                self.locations.setdefault(node.location, len(self.locations)),
                node.device,
            )

        params, nodes = list(map(define, function.params)), list(map(step, function.nodes))
        return function.name, params, nodes, [numbers[value] for value in function.results]

    def _attributes(self, node: Node) -> object:
        attrs = node.attrs
        if node.primitive is effect_p:  # Its action is called only when the code runs.
            attrs = {**attrs, "action": self._position(attrs["action"])}
        elif is_in_bounds(attrs):
            attrs = {**attrs, "in bounds": True}
        return [(name, self._describe(value)) for name, value in attrs.items()]

    def _position(self, value: object) -> int:
        if id(value) not in self.positions:
            self.positions[id(value)] = len(self.objects)
            self.objects.append(value)
        return self.positions[id(value)]

    def _describe(self, value: Any) -> object:
        """An attribute as plain data, whose `ascii` is the same in every process."""
        kind = type(value)
        if value is None or kind in (bool, int, str, bytes):
            return value
        if kind is Function:
            if value not in self._functions:
                raise Indescribable
            return "function", self._functions[value]
        if kind is np.ndarray:
            return "array", self._position(value), value.dtype.str, value.shape, _contents(value)
        if isinstance(value, np.generic):
            return "scalar", value.dtype.str, value.tobytes()
        if isinstance(value, np.dtype):
            return "dtype", value.str
        if kind in (float, complex):
            return kind.__name__, struct.pack("dd", value.real, value.imag)
        if isinstance(value, BaseException):
            texts = [arg for arg in value.args if type(arg) is str]
            return "error", self._position(value), kind.__module__, kind.__qualname__, texts
        return kind.__module__, kind.__qualname__, list(map(self._describe, _parts(value)))


def _contents(array: np.ndarray[Any, Any]) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


def _parts(value: Any) -> list[Any]:
    kind = type(value)
    if kind in (tuple, list) or (is_ours(kind) and isinstance(value, tuple)):
        return list(value)
    if kind in (slice, range):
        return [value.start, value.stop, value.step]
    if is_ours(kind) and isinstance(value, enum.Enum):
        return [value.name]
    if is_ours(kind) and dataclasses.is_dataclass(kind) and not callable(value):
        return [getattr(value, field.name) for field in dataclasses.fields(kind)]
    raise Indescribable
