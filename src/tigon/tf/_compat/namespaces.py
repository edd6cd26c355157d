"""The small parts of TensorFlow's tree of names, such as `tf.config.threading`."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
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


def lazy_names(
    namespace: dict[str, Any], /, **places: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`, which import each name when it is first used.

    A place is "module" or "module:name".
    """

    def get(name: str) -> Any:
        if name not in places:
            path = namespace["__name__"].removeprefix("tigon.")
            raise AttributeError(f"Tigon does not have `{path}.{name}`", name=name)
        return namespace.setdefault(name, pkgutil.resolve_name(places[name]))

    return get, lambda: sorted({*namespace, *places})
