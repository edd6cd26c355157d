"""The Python state that a trace read, and the check that it still holds.

Each *source* is a way to get a value: an argument, a global or closure variable, or an attribute or
item of an earlier source. A tensor found so is an input of the compiled function, and only its type
is guarded. A container is guarded with all that it holds, and any other object by its identity.
"""

from __future__ import annotations

import operator
import weakref
from collections import deque
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.staging.trace.patterns import same_constant, slot_for

MISSING: Any = object()
"""The value of an attribute that is not there."""

CONSTANTS = (int, float, complex, str, bytes, range, frozenset, np.generic, np.dtype, type(None))
_SEQUENCES = (list, tuple, deque)
_MANY_ITEMS = 64  # So many constants are checked in one go, and never become inputs.

Test: TypeAlias = Callable[[Any, Sequence[Any]], bool]
"""Given a source's value, and the values of the earlier sources."""


class Source(NamedTuple):
    name: str
    parent: int | None
    get: Callable[[Any], Any]
    """From the parent's value, or from the leaves of the arguments."""
    holds: Test
    expected: str


def reference_to(thing: Any) -> Callable[[], Any]:
    """A reference that does not keep the thing alive, if it allows one."""
    try:
        return weakref.ref(thing)
    except TypeError:
        return lambda: thing


class Guards:
    """`widened` names the numbers that are to be inputs, and not constants."""

    def __init__(self, widened: Container[object] = ()) -> None:
        self.sources: list[Source] = []
        self.numbers: set[int] = set()
        self.has_fresh_inputs = False
        """Whether reading the value of some source has an effect."""
        self.on_new_object: Callable[[int, Any], None] | None = None
        """Is given the number of each source whose object has not been seen before, and that."""
        self._widened = widened
        self._details: dict[str, Callable[[], list[str]]] = {}
        self._values: list[Any] = []
        self._known: dict[Hashable, int] = {}
        self._by_identity: dict[int, int] = {}
        self._items: dict[tuple[int, bool], dict[Any, int]] = {}

    def index_of(self, value: Any) -> int | None:
        """The source of an object, if it came from outside."""
        return self._by_identity.get(id(value))

    def widenable_items(self, container: Any) -> dict[Any, int]:
        return self._items.get((id(container), True), {})

    def seal(self) -> None:
        """Let go of the values that were seen while tracing."""
        self._values, self._known, self._by_identity, self._items = [], {}, {}, {}
        self.on_new_object = None

    def add(
        self,
        key: Hashable,
        name: str,
        get: Callable[[Any], Any],
        value: Any,
        parent: int | None = None,
        may_widen: bool = False,
    ) -> int:
        """Guard a value, unless its `key` is guarded already. Gives the number of its source.

        With `may_widen`, the caller replaces each source in `numbers` with an input.
        """
        if (key, may_widen) in self._known:
            return self._known[key, may_widen]
        index = self._known[key, may_widen] = len(self.sources)
        self._values.append(value)
        is_new = not isinstance(value, CONSTANTS) and self.index_of(value) is None
        if may_widen and name in self._widened and _is_number(value, type(value)):
            self.numbers.add(index)
            kind = type(value)
            test = (lambda new, _: _is_number(new, kind)), f"any {kind.__name__}"
        else:
            test = self._test_for(value)
        self.sources.append(Source(name, parent, get, *test))
        if is_new:
            self._by_identity[id(value)] = index
            if self.on_new_object is not None:
                self.on_new_object(index, value)
        if isinstance(value, (*_SEQUENCES, dict)) and (id(value), may_widen) not in self._items:
            items = self._items[id(value), may_widen] = {}
            for item in _keys_to_guard(value):
                label = repr(item) if isinstance(item, CONSTANTS) else type(item).__name__
                path, get = f"{name}[{label}]", operator.itemgetter(item)
                items[item] = self.add(
                    (index, "item", item), path, get, value[item], index, may_widen
                )
        return index

    def require(
        self, name: str, holds: Test, details: Callable[[], list[str]] | None = None
    ) -> None:
        """Add a test of the arguments' leaves. `details` names what has changed, if it fails."""
        self.sources.append(Source(name, None, tuple, holds, "as before"))
        self._values.append(None)
        if details is not None:
            self._details[name] = details

    def _test_for(self, value: Any) -> tuple[Test, str]:
        kind = type(value)
        if isinstance(value, CONSTANTS):
            return (lambda new, _: same_constant(new, value)), f"{value!r:.40}"
        if (twin := self.index_of(value)) is not None:
            return (lambda new, seen: new is seen[twin]), f"the same as {self.sources[twin].name}"
        if kind is Tensor:
            return self._test_for_tensor(value), f"a tensor of {value.type}"
        if isinstance(value, np.ndarray):
            form, data = (kind, value.dtype, value.shape), value.tobytes()

            def same_array(new: Any, _: object) -> bool:
                has_form = type(new) is kind and (kind, new.dtype, new.shape) == form
                return has_form and new.tobytes() == data

            return same_array, "an array with the same values"
        if isinstance(value, _SEQUENCES) and _keys_to_guard(value):
            length = len(value)
            return (lambda new, _: type(new) is kind and len(new) == length), f"{length} long"
        if isinstance(value, (*_SEQUENCES, dict, set, bytearray)):
            members = list(value)
            expected = "the same keys" if isinstance(value, dict) else "the same items"
            return (lambda new, _: type(new) is kind and _same_members(new, members)), expected
        same = reference_to(value)
        if isinstance(value, Variable):
            trainable = value.trainable
            return (
                lambda new, _: new is same() and new is not None and new.trainable == trainable
            ), "the same variable"
        return (lambda new, _: new is same() and new is not None), f"the same {kind.__name__}"

    def _test_for_tensor(self, value: Tensor) -> Test:
        # Tensors that were distinct must stay so: a tape tells them apart by identity.
        wanted, sources = value.type, self._by_identity.values()
        twins = [i for i in sources if type(x := self._values[i]) is Tensor and x.type == wanted]

        def holds(new: Any, seen: Sequence[Any]) -> bool:
            has_type = type(new) is Tensor and new.type == wanted
            return has_type and not any(new is seen[twin] for twin in twins)

        return holds

    def guard_aliases(self, leaves: Sequence[Any], positions: Sequence[int]) -> bool:
        """Guard which of these arguments are the same tensor as others. Says whether any is."""
        sources = [i for i in self._by_identity.values() if type(self._values[i]) is Tensor]

        def aliases(leaves: Sequence[Any], seen: Sequence[Any]) -> list[int]:
            known = [*[id(leaves[n]) for n in positions], *[id(seen[i]) for i in sources]]
            return [known.index(identity) for identity in known]

        found, count = aliases(leaves, self._values), len(positions)
        self.require("which tensors are the same", lambda *now: aliases(*now) == found)
        return any(first < min(count, n) for n, first in enumerate(found))

    def check(self, leaves: Sequence[Any]) -> list[Any] | None:
        """The value of every source, if all the guards hold."""
        seen: list[Any] = []
        try:
            for _, parent, get, holds, _ in self.sources:
                value = get(leaves if parent is None else seen[parent])
                if not holds(value, seen):
                    return None
                seen.append(value)
        except (NameError, ValueError):  # A global or a closure variable has been deleted.
            return None
        return seen

    def survey(self, leaves: Sequence[Any]) -> tuple[list[Any], list[str]]:
        """The value of every source that can be had, and the names of those that have changed."""
        seen: list[Any] = []
        changed: list[str] = []
        for name, parent, get, holds, _ in self.sources:
            try:
                seen.append(get(leaves if parent is None else seen[parent]))
            except (NameError, ValueError, LookupError, TypeError, AttributeError):
                seen.append(MISSING)
            if not holds(seen[-1], seen):
                changed += self._details[name]() if name in self._details else [name]
        return seen, changed


def _is_number(value: Any, kind: type) -> bool:
    is_numeric = kind in (int, float) or issubclass(kind, np.number)
    return type(value) is kind and is_numeric and slot_for(value) is not None


def _keys_to_guard(container: Any) -> Sequence[Any]:
    if isinstance(container, dict):
        return list(container)
    is_data = len(container) > _MANY_ITEMS and all(isinstance(x, CONSTANTS) for x in container)
    return () if is_data else range(len(container))


def _same_members(container: Any, members: Sequence[Any]) -> bool:
    if len(container) != len(members):
        return False
    if all(map(operator.is_, container, members)):
        return True
    pairs = zip(container, members, strict=True)
    return all(same_constant(a, b) or (type(a) is tuple and a == b) for a, b in pairs)
