"""`tf.Module` and `tf.name_scope`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from tigon.core import tree, variable
from tigon.tf._checkpoint.tracking import Trackable

scope_prefix = ContextVar("tigon.tf.name_scope", default="")


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[str]:
    """Puts this before the names of summaries. Ops have no names here, only source lines."""
    token = scope_prefix.set(name if name.endswith("/") else f"{scope_prefix.get()}{name}/")
    try:
        yield name
    finally:
        scope_prefix.reset(token)


class Module(Trackable):
    """A holder of variables and of other modules, which it finds among its attributes."""

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            self._name = name

    @property
    def name(self) -> str:
        """The name that it was given, or else its class's in lower case."""
        default = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()
        return getattr(self, "_name", default)

    @property
    def name_scope(self) -> contextlib.AbstractContextManager[str]:
        """`name_scope` with the module's name."""
        return name_scope(self.name)

    @classmethod
    def with_name_scope(cls, method: Any) -> Any:
        """The method as it is, since ops have no names."""
        return method

    def _members(self, seen: set[int]) -> Iterator[Any]:
        """In TensorFlow's order: by attribute name, and a module's own before its modules'."""
        found = []
        for leaf in tree.flatten(_sorted(vars(self)))[0]:
            if isinstance(leaf, Module | variable.Variable) and id(leaf) not in seen:
                seen.add(id(leaf))
                found.append(leaf)
        yield from found
        for member in found:
            if isinstance(member, Module):
                yield from member._members(seen)

    @property
    def variables(self) -> tuple[variable.Variable, ...]:
        """The variables of this module and of those inside it."""
        return tuple(m for m in self._members({id(self)}) if isinstance(m, variable.Variable))

    @property
    def trainable_variables(self) -> tuple[variable.Variable, ...]:
        """Those of `variables` that are trainable."""
        return tuple(v for v in self.variables if v.trainable)

    @property
    def non_trainable_variables(self) -> tuple[variable.Variable, ...]:
        """The rest of `variables`."""
        return tuple(v for v in self.variables if not v.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        """The modules inside this one, at any depth."""
        return tuple(m for m in self._members({id(self)}) if isinstance(m, Module))


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return [_sorted(value[key]) for key in sorted(value, key=str)]
    return list(map(_sorted, value)) if isinstance(value, list | tuple) else value
