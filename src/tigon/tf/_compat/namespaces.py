"""The small parts of TensorFlow's tree of names, such as `tf.config.threading`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any


class Namespace(SimpleNamespace):
    """Names what it lacks by its whole path."""

    __slots__ = ("_path",)

    def __init__(self, path: str, /, **members: Any) -> None:
        super().__init__(**members)
        self._path = path

    def __getattr__(self, name: str) -> Any:
        path = object.__getattribute__(self, "_path")
        raise AttributeError(f"Tigon does not have `{path}.{name}`", name=name)
