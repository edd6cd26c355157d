"""Turns each read of outer state into a source and a guard, while a trace lasts.

A tensor that is found so is an input of the compiled function, and only its type is guarded. A
container is guarded with all that it holds, and any other object by its identity. A number that has
been seen to vary is *widened*: it becomes an input too, and any number of its type will do.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.builder import Symbol
from tigon.graph.ir import Value
from tigon.staging.trace.annotations import CarriedAnnotation
from tigon.staging.trace.guards import Guards, Source, Test
from tigon.staging.trace.heap import Heap, Origin
from tigon.staging.trace.models import Check, model_of, reference_to, same_constant
from tigon.staging.trace.recipes import Getter, from_sources

_MAX_WIDENED_DEPTH = 4


class StandIn(NamedTuple):
    """The state of an input that stands for a Python number or a NumPy array."""

    get: Getter
    value: Any
    """What it stands for in the call that is being traced."""
    is_argument: bool


class PassedIn(NamedTuple):
    """The state of the trace's copy of a container among the arguments."""

    get: Getter
    """Finds the caller's own container."""
    original: Any


class TensorArgument(NamedTuple):
    """The state of a parameter that stands for a tensor among the leaves of the arguments."""

    position: int
    value: Any


@dataclass
class _Items:
    """The state of an outer container."""

    sources: dict[bool, dict[Hashable, int]] = field(default_factory=dict)
    """Of its items: once as exact values, and once as values that may be widened."""
    as_seen: Any = None
    """The container, or a copy of it with inputs in place of the widened numbers."""


class Sources:
    """`widened` has the names of the sources that are to be inputs, if their models allow it."""

    def __init__(
        self,
        heap: Heap,
        widened: Collection[object],
        parameter: Callable[[TensorType, bool], Symbol],
        leaves: Sequence[Any],
    ) -> None:
        self._leaves = leaves
        self.input_names: dict[Value, Hashable] = {}
        """For each input that could be a guard instead: its position, or its source's name."""
        self._seen_as: dict[int, Any] = {}
        self.guards = Guards()
        self.values: list[Any] = []
        self.inputs: dict[int, Tensor] = {}
        """The parameter for each widened source that has been read."""
        self._heap, self._widened, self._parameter = heap, widened, parameter
        self._known: dict[Hashable, int] = {}
        self._wide: set[int] = set()
        self._objects: list[int] = []
        """The first source of each object."""

    @property
    def is_widening(self) -> bool:
        return bool(self._widened)

    def name(self, source: int) -> str:
        return self.guards.sources[source].name

    def has_read(self, owner: Any, name: str) -> bool:
        """Whether this attribute, item or variable has a guard."""
        source = self._heap.source(owner)
        keys = (source, name), (source, "item", name), (id(owner), name)
        return any((key, may_widen) in self._known for key in keys for may_widen in (False, True))

    def add(self, source: Source, value: Any = None) -> int:
        self.values.append(value)
        return self.guards.add(source)

    def require(
        self, name: str, holds: Test, details: Callable[[], list[str]] | None = None
    ) -> None:
        """Add a test of the arguments' leaves. `details` names what has changed, if it fails."""
        self.values.append(None)
        self.guards.add(Source(name, None, lambda leaves: leaves, holds, "as before"), details)

    def keep(self, name: str, describe: Getter) -> None:
        """Guard something that is computed from the arguments and the sources so far."""
        expected = describe(self._leaves, self.values)

        def holds(leaves: Sequence[Any], seen: Sequence[Any]) -> bool:
            try:
                return bool(describe(leaves, seen) == expected)
            except AttributeError:  # A value of another type, which an earlier guard has noticed.
                return False

        self.require(name, holds)

    def exact(self, kind: type) -> list[int]:
        """The sources of the objects of this class that are not inputs."""
        return [source for source in self._objects if issubclass(type(self.values[source]), kind)]

    def guard(
        self,
        key: Hashable,
        name: str,
        get: Callable[[Any], Any],
        value: Any,
        parent: int | None = None,
        may_widen: bool = False,
        origin: Origin | None = None,
    ) -> int:
        """Guard a value, unless its `key` is guarded already. Gives the number of its source.

        By default it has the origin of its parent.
        """
        if (key, may_widen) in self._known:
            return self._known[key, may_widen]
        if origin is None:
            origin = Origin.OUTER if parent is None else self._heap.origin(self.values[parent])
        model, is_from_prelude = model_of(value), origin is Origin.PRELUDE
        twin = None if model.is_constant else self._heap.source(value)
        is_wide = may_widen and twin is None
        if is_wide := is_wide and (
            model.starts_as_input(value, name)
            or (name in self._widened and model.may_widen(value, name))
        ):
            check = model.input_check(value, name) or _any_like(value)
        elif twin is not None:
            check = Check(lambda new, seen: new is seen[twin], f"the same as {self.name(twin)}")
        else:
            check = model.check(value, is_from_prelude)
        source = self._known[key, may_widen] = self.add(Source(name, parent, get, *check), value)
        if is_wide:
            self._wide.add(source)
            if is_from_prelude and not model.is_constant:
                self._heap[value].origin = origin
        elif not model.is_constant:
            if twin is None:
                self._introduce(value, source, origin)
            self._guard_items(value, source, may_widen)
        return source

    def _introduce(self, value: Any, source: int, origin: Origin) -> None:
        entry = self._heap[value]
        entry.source = source
        if origin is Origin.PRELUDE:
            entry.origin = origin
        self._objects.append(source)
        model_of(value).on_source(value, source)

    def _guard_items(self, container: Any, source: int, may_widen: bool) -> None:
        keys = list(model_of(container).guarded_items(container))
        # What the trace has assigned is no outer state, and the items that it replaced have guards.
        outer = [key for key in keys if not self._heap.is_stored(container, key)]
        if not outer:
            return
        may_widen = may_widen and len(outer) == len(keys)
        state = self._heap.state(container, _Items) or self._heap.attach(container, _Items())
        if may_widen in state.sources:
            return
        items = state.sources[may_widen] = {}
        for key in outer:
            label = repr(key) if model_of(key).is_constant else type(key).__name__
            name, get = f"{self.name(source)}[{label}]", operator.itemgetter(key)
            items[key] = self.guard(
                (source, "item", key), name, get, container[key], source, may_widen
            )

    def read(
        self,
        key: Hashable,
        name: str,
        get: Callable[[Any], Any],
        value: Any,
        parent: int | None = None,
        origin: Origin | None = None,
    ) -> Any:
        """Guard a value, and give it as converted code sees it: with inputs for what is widened."""
        may_widen = _can_be_copied(value, _MAX_WIDENED_DEPTH)
        return self._as_seen(self.guard(key, name, get, value, parent, may_widen, origin), value)

    def _as_seen(self, source: int, value: Any) -> Any:
        if source in self._wide:
            return self.input_for(source)
        items = self._heap.state(value, _Items)
        if not self._wide or items is None or True not in items.sources:
            return value
        if items.as_seen is None:
            items.as_seen, model = value, model_of(value)
            if (parts := model.split(value)) is not None:
                seen = [self._as_seen(n, value[key]) for key, n in items.sources[True].items()]
                if any(map(operator.is_not, seen, parts[1])):
                    items.as_seen = model.build(type(value), parts[0], seen)
                    copy, original = self._heap[items.as_seen], self._heap[value]
                    copy.origin, copy.source = original.origin, original.source
        return items.as_seen

    def input_for(self, source: int) -> Any:
        if source not in self._seen_as:
            value = self.values[source]
            if (as_tensor := model_of(value).as_tensor(value)) is None:
                self._seen_as[source] = model_of(value).as_input(value, None, source)
                return self._seen_as[source]
            self.inputs[source] = parameter = self._parameter(as_tensor.type, as_tensor.weak)
            self.input_names[parameter.value] = self.name(source)
            seen = self._seen_as[source] = model_of(value).as_input(value, parameter, source)
            self._heap.attach(seen, StandIn(from_sources(source), value, False))
        return self._seen_as[source]

    def source_of(self, thing: Any, name: str) -> int | None:
        """The source of an object that the trace did not make. One that came unseen is held."""
        if self._heap.origin(thing) in (Origin.ALLOCATED, Origin.ARGUMENT):
            return None
        if (source := self._heap.source(thing)) is not None:
            return source
        return self.guard(("held", id(thing)), name, lambda _: thing, thing)

    def pin(self, thing: Any) -> None:
        """Guard the identity of an object whose own guard would let another one pass."""
        if (source := self._heap.source(thing)) is not None and ("pin", source) not in self._known:
            same = reference_to(self.values[source])
            expected = f"the same {type(thing).__name__}"
            pinned = Source(
                self.name(source), source, lambda x: x, lambda new, _: new is same(), expected
            )
            self._known["pin", source] = self.add(pinned, thing)

    def _finder(self, thing: Any) -> PassedIn | None:
        if (source := self._heap.source(thing)) is not None:
            return PassedIn(from_sources(source), self.values[source])
        if self._heap.origin(thing) is Origin.OUTER:
            same = reference_to(thing)
            return PassedIn(lambda leaves, sources: same(), thing)
        return self._heap.state(thing, PassedIn)

    def are_same(self, a: Any, b: Any) -> bool:
        """`a is b`, for objects that the trace may see as copies, or guard by what they hold."""
        first, second = self._finder(a), self._finder(b)
        if a is b or first is None or second is None:
            return a is b
        get_a, get_b, answer = first.get, second.get, first.original is second.original
        models = model_of(a), model_of(b)
        if type(a) is type(b) and all(model.is_mutable or model.is_container for model in models):
            self.require(
                "which objects are the same", lambda *x: (get_a(*x) is get_b(*x)) == answer
            )
        return answer

    def annotation(self, tensor: Any, annotation: CarriedAnnotation) -> Any:
        """Guard and give an annotation of a tensor, if that is an argument or an outer one."""
        key, name = (id(tensor), annotation), f"a tensor's `{annotation.name}`"
        if (argument := self._heap.state(tensor, TensorArgument)) is not None:
            position, value = argument.position, annotation.own(argument.value)
            self.guard(key, name, lambda leaves: annotation.own(leaves[position]), value)
            return value
        value = annotation.own(tensor)
        if (source := self._heap.source(tensor)) is not None:
            self.guard(key, name, annotation.own, value, source)
        return value

    def guard_aliases(self, leaves: Sequence[Any], positions: Sequence[int]) -> bool:
        """Guard which of these arguments are the same tensor as others. Says whether any is."""
        tensors = [source for source in self._objects if type(self.values[source]) is Tensor]

        def aliases(leaves: Sequence[Any], seen: Sequence[Any]) -> list[int]:
            known = [*[id(leaves[n]) for n in positions], *[id(seen[n]) for n in tensors]]
            firsts: dict[int, int] = {}
            return [firsts.setdefault(identity, n) for n, identity in enumerate(known)]

        found, count = aliases(leaves, self.values), len(positions)
        self.require("which tensors are the same", lambda *now: aliases(*now) == found)
        return any(first < min(count, n) for n, first in enumerate(found))

    def first_changed(self) -> str | None:
        """The name of an attribute or an item that is no longer as the trace has read it."""
        for (name, parent, get, holds, _), old in zip(
            self.guards.sources, self.values, strict=True
        ):
            if parent is not None and parent >= 0 and self.values[parent] is not None:
                try:
                    new = get(self.values[parent])
                except LookupError:
                    return name
                if not holds(new, self.values) or (
                    model_of(old).is_constant and not same_constant(new, old)
                ):
                    return name
        return None

    def exact_values(self) -> dict[int, Any]:
        """The values of the inputs, as the trace found them."""
        found = {source: self.values[source] for source in self._wide}
        return found | {n: x for n in self._objects if type(x := self.values[n]) is Tensor}

    def finish(self) -> Guards:
        """The guards, with one more: objects that were distinct must stay so, where it can show.

        A tape tells tensors apart by identity, and a store shows through every alias.
        """

        def matters(value: Any) -> bool:
            is_written = bool(self._heap.stores) and model_of(value).is_mutable
            return is_written or type(value) is Tensor

        distinct = [source for source in self._objects if matters(self.values[source])]
        if (count := len(distinct)) > 1:
            pick = operator.itemgetter(*distinct)
            self.require(
                "which objects are the same", lambda _, seen: len({*map(id, pick(seen))}) == count
            )
        return self.guards


def _any_like(value: Any) -> Check:
    model, kind = model_of(value), type(value)
    wanted = model.as_tensor(value)
    return Check(
        lambda new, _: type(new) is kind and model.as_tensor(new) == wanted, f"any {kind.__name__}"
    )


def _can_be_copied(value: Any, depth: int) -> bool:
    """Whether `_as_seen` can copy every container in it."""
    model = model_of(value)
    if not model.is_container or not model.guarded_items(value):
        return True
    parts = model.split(value)
    return depth > 0 and parts is not None and all(_can_be_copied(x, depth - 1) for x in parts[1])
