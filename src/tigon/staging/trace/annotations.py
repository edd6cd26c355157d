"""Attributes that a library ties to single tensors, as Keras does with masks."""

from __future__ import annotations

import weakref
from typing import Any


class Annotation:
    """An attribute that any tensor may be given. Tensors have no room, so it is kept here."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._values: dict[int, tuple[Any, weakref.ref[Any]]] = {}

    def __get__(self, tensor: Any, kind: type | None = None) -> Any:
        if tensor is None:
            return self
        if (entry := self._values.get(id(tensor))) is None:
            raise AttributeError(f"this tensor has no `{self._name}`", name=self._name)
        return entry[0]

    def __set__(self, tensor: Any, value: Any) -> None:
        values, key = self._values, id(tensor)
        values[key] = value, weakref.ref(tensor, lambda _: values.pop(key, None))

    def __delete__(self, tensor: Any) -> None:
        self.__get__(tensor)
        del self._values[id(tensor)]
