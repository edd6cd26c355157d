"""The Python state that a trace read, and the check that it still holds.

Each *source* is a way to get a value: an argument, a global or closure variable, or an attribute or
item of an earlier source. Tensors and variables found so are inputs of the compiled function, and
only their types are guarded. A container is guarded with all that it holds.
"""

from __future__ import annotations

import operator
import weakref
from collections import deque
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core.tensor import ArrayMethods
from tigon.graph.builder import Symbol
from tigon.staging.patterns import same_constant, slot_for

MISSING: Any = object()
"""The value of an attribute that is not there."""

_CONSTANTS = (int, float, complex, str, bytes, range, frozenset, np.generic, np.dtype, type(None))


class Source(NamedTuple):
    name: str
    parent: int | None
    get: Callable[[Any], Any]
    """From the parent's value, or from the leaves of the arguments."""
    holds: Callable[[Any, Sequence[Any]], bool]
    """Given the value, and the values of the earlier sources."""
    expected: str


def reference_to(thing: Any) -> Callable[[], Any]:
    """A reference that does not keep the thing alive, if it allows one."""
    try:
        return weakref.ref(thing)
    except TypeError:
        return lambda: thing


class Guards:
    def __init__(self, widened: Container[object] = ()) -> None:
        self.sources: list[Source] = []
        self._widened = widened
        self._numbers: dict[int, int] = {}
        self._values: list[Any] = []
        self._known: dict[Hashable, int] = {}
        self._by_identity: dict[int, int] = {}

    def index_of(self, value: Any) -> int | None:
        """The source of an object, if it came from outside."""
        return self._by_identity.get(id(value))

    def seal(self) -> None:
        """Let go of the values that were seen while tracing."""
        self._values, self._known, self._by_identity = [], {}, {}

    def is_widened(self, index: int) -> bool:
        return index in self._numbers

    def add(
        self,
        key: Hashable,
        name: str,
        get: Callable[[Any], Any],
        value: Any,
        parent: int | None = None,
        may_widen: bool = False,
    ) -> int:
        """Guard a value, unless its `key` is guarded already. Gives the number of its source."""
        if key in self._known:
            return self._known[key]
        index = self._known[key] = len(self.sources)
        self._values.append(value)
        if may_widen and name in self._widened and type(value) in (int, float) and slot_for(value):
            self._numbers[index], kind = index, type(value)
            check = (lambda new, _: type(new) is kind and slot_for(new) is not None), kind.__name__
        elif isinstance(value, _CONSTANTS):
            check = (lambda new, _: same_constant(new, value)), f"{value!r:.40}"
        elif (twin := self.index_of(value)) is not None:
            check = (lambda new, seen: new is seen[twin]), f"the same as {self.sources[twin].name}"
        else:
            check = self._first_sight(value)
            self._by_identity[id(value)] = index
        self.sources.append(Source(name, parent, get, *check))
        if self.index_of(value) == index and isinstance(value, list | tuple | deque | dict):
            for item in value if isinstance(value, dict) else range(len(value)):
                getter = operator.itemgetter(item)
                self.add((index, "item", item), f"{name}[{item!r}]", getter, value[item], index)
        return index

    def _first_sight(self, value: Any) -> tuple[Callable[[Any, Sequence[Any]], bool], str]:
        kind = type(value)
        if isinstance(value, ArrayMethods) and not isinstance(value, Symbol):
            array_type, trainable = value.type, getattr(value, "trainable", None)
            twins = [i for i in self._by_identity.values() if type(self._values[i]) is kind]

            def holds(new: Any, seen: Sequence[Any]) -> bool:
                if type(new) is not kind or new.type != array_type:
                    return False
                is_new = not any(new is seen[twin] for twin in twins)
                return is_new and getattr(new, "trainable", None) == trainable

            return holds, f"a {kind.__name__} of {array_type}"
        if isinstance(value, np.ndarray):
            form, data = (kind, value.dtype, value.shape), value.tobytes()
            return (
                lambda new, _: (
                    type(new) is kind
                    and (kind, new.dtype, new.shape) == form
                    and new.tobytes() == data
                )
            ), "an array with the same values"
        if isinstance(value, list | tuple | deque):
            length = len(value)
            return (lambda new, _: type(new) is kind and len(new) == length), f"{length} long"
        if isinstance(value, dict | set):
            keys = list(value)
            return (lambda new, _: type(new) is kind and list(new) == keys), "with the same keys"
        same = reference_to(value)
        return (lambda new, _: new is same() and new is not None), f"the same {kind.__name__}"

    def values_of(self, leaves: Sequence[Any]) -> list[Any]:
        seen: list[Any] = []
        for source in self.sources:
            seen.append(source.get(leaves if source.parent is None else seen[source.parent]))
        return seen

    def check(self, leaves: Sequence[Any]) -> list[Any] | Source:
        """The value of every source, or else the first source that has changed."""
        seen: list[Any] = []
        for source in self.sources:
            try:
                value = source.get(leaves if source.parent is None else seen[source.parent])
            except NameError:
                return source
            if not source.holds(value, seen):
                return source
            seen.append(value)
        return seen
