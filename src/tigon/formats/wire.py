"""A `GraphDef` as bytes, and back, whichever implementation of protobuf is in use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.protobuf.internal import api_implementation
from google.protobuf.message import DecodeError, Message

from tigon.formats.messages import GraphDef, message_class


class FormatError(ValueError):
    """A file or a graph is damaged, is too new or too large, or uses what cannot be read."""


def parse(data: bytes) -> Any:
    try:
        return GraphDef.FromString(data)
    except (DecodeError, UnicodeDecodeError):  # The second is from the pure-Python parser.
        raise FormatError("the graph is not a well-formed protocol buffer") from None


def serialize(graph: Any) -> bytes:
    if api_implementation.Type() == "python":  # It takes exponential time on nested maps.
        graph, original = message_class("GraphDef", maps=False)(), graph
        _copy(original, graph)
    data: bytes = graph.SerializeToString(deterministic=True)
    return data


def _copy(source: Any, target: Any) -> None:
    """Into a message whose maps are lists."""
    for field, value in source.ListFields():
        if isinstance(value, Mapping):
            for key in sorted(value):
                _set(getattr(target, field.name).add(key=key), "value", value[key])
        elif isinstance(value, Message | str | bytes | int | float):
            _set(target, field.name, value)
        elif field.message_type is None:
            getattr(target, field.name).extend(value)
        else:
            for item in value:
                _copy(item, getattr(target, field.name).add())


def _set(target: Any, name: str, value: Any) -> None:
    if isinstance(value, Message):
        getattr(target, name).SetInParent()
        _copy(value, getattr(target, name))
    else:
        setattr(target, name, value)
