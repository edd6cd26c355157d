"""Attributes that a library ties to single tensors, as Keras does with masks."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tigon.core.dispatch import is_staging
from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor


class Annotation:
    """An attribute that any tensor may be given. Tensors have no room, so it is kept here."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._values: dict[int, tuple[Any, weakref.ref[Any]]] = {}

    def __get__(self, tensor: Any, kind: type | None = None) -> Any:
        if tensor is None:
            return self
        if (entry := self._values.get(id(tensor))) is None:
            raise AttributeError(f"this tensor has no `{self.name}`", name=self.name)
        return entry[0]

    def __set__(self, tensor: Any, value: Any) -> None:
        values, key = self._values, id(tensor)
        values[key] = value, weakref.ref(tensor, lambda _: values.pop(key, None))

    def __delete__(self, tensor: Any) -> None:
        self.__get__(tensor)
        del self._values[id(tensor)]


class TiedValue(NamedTuple):
    """What a carried annotation ties to a tensor."""

    value: Any
    exists: Tensor | None = None
    """Whether it is there, if that depends on the path that staged code has taken."""


class CarriedAnnotation(Annotation):
    """One that holds a tensor of its owner's type, as the logits of probabilities are.

    It goes with its owner into and out of staged functions, branches and loops.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        carried.append(self)

    def __get__(self, tensor: Any, kind: type | None = None) -> Any:
        if tensor is None:
            return self
        if (link := self.link(tensor)) is None:
            raise AttributeError(f"this tensor has no `{self.name}`", name=self.name)
        if link.exists is not None:
            raise StagingError(f"this tensor has `{self.name}` on some paths only")
        return link.value

    def own(self, tensor: Any) -> Any:
        """What this very object has been given, or None."""
        entry = self._values.get(id(tensor))
        return None if entry is None else entry[0]

    def link(self, tensor: Any) -> TiedValue | None:
        """The same, but a tensor that comes into a trace has what its original has."""
        value, find = self.own(tensor), _from_outside.get()
        if isinstance(value, TiedValue):
            return value
        if find is not None and (value is None or type(tensor) is Tensor):
            value = find(tensor, self)
        return None if value is None else TiedValue(value)

    def tie(self, tensor: Tensor, outputs: Iterator[Tensor], is_certain: bool) -> None:
        """Give it the next output. Unless that `is_certain`, one more says whether it exists."""
        link = TiedValue(next(outputs), None if is_certain else next(outputs))
        if link.exists is not None and is_staging():
            self.__set__(tensor, link)
        elif link.exists is None or link.exists:
            self.__set__(tensor, link.value)


carried: list[CarriedAnnotation] = []

_from_outside: ContextVar[Callable[[Any, CarriedAnnotation], Any] | None] = ContextVar(
    "tigon.annotations", default=None
)


@contextmanager
def finding_annotations(find: Callable[[Any, CarriedAnnotation], Any]) -> Iterator[None]:
    """In this block, `find` gives the annotations of tensors that may have come from outside."""
    token = _from_outside.set(find)
    try:
        yield
    finally:
        _from_outside.reset(token)


def links_of(value: Any) -> dict[CarriedAnnotation, bool]:
    """The carried annotations of a value, and whether each is there on all paths."""
    if not (carried and isinstance(value, Tensor)) or value.weak or value.dtype.kind != "f":
        return {}
    return {each: link.exists is None for each in carried if (link := each.link(value))}
