"""What a trace knows of each Python object that it meets, and the journal of its writes."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from tigon.core.errors import Location
from tigon.staging.trace.places import Place

S = TypeVar("S")


class AllocationSite(Protocol):
    """The region of a trace in which an object was made."""

    @property
    def runs_at_most_once(self) -> bool: ...

    def ancestry(self) -> Iterator[Any]: ...


class Origin(enum.Enum):
    OUTER = enum.auto()
    """It was there before the call. That is assumed of whatever is not shown to be new."""
    ALLOCATED = enum.auto()
    """The trace made it, so each run of its allocation site stands for a new one."""
    ARGUMENT = enum.auto()
    """The trace's copy of a container that was passed in."""
    PRELUDE = enum.auto()
    """A library gives it, before each call. It may be new each time, or always the same."""


@dataclass(eq=False, slots=True)
class HeapObject:
    value: Any
    """Held so that its `id` cannot be used again while the trace lasts."""
    origin: Origin = Origin.OUTER
    source: int | None = None
    """The number of the guard's source that finds it again in a later call."""
    site: AllocationSite | None = None
    time: int = -1
    """When it was allocated."""
    location: Location | None = None
    """For an object that the trace has made, the user's line that made it."""
    may_alias: bool = False
    """Whether on some paths it is the same object as another, of which it is only a copy."""
    has_escaped: bool = False
    """Whether compiled code has handed a copy of it to Python, which a change would not reach."""
    is_reordered: bool = False
    """Whether on some paths it has its keys in another order."""
    tags: frozenset[Hashable] = frozenset()
    """For a container that the trace has made: its tag, or those of all that it may copy."""
    name: str | None = None
    """For an argument or an outer value that could be flattened, what it is called."""
    writers: set[Any] = field(default_factory=set)
    """The regions that have written one of its places."""
    states: dict[type, Any] = field(default_factory=dict)
    """What models keep about it, by the class of each state."""


class OuterStore(NamedTuple):
    """A place from outside that the function assigns to, and that each call must commit."""

    place: Place
    source: int | None
    """Of its owner, if that may be another object in a later call."""
    restore: Callable[[], None]
    is_incidental: bool = False
    """Whether a saved function can do without it, as it only changes a cache or a temporary."""
    location: Location | None = None


class Mark(NamedTuple):
    """A moment in the life of a heap."""

    time: int
    writes: int
    mutations: int


class Heap:
    def __init__(self) -> None:
        self._objects: dict[int, HeapObject] = {}
        self._with_state: dict[type, list[HeapObject]] = {}
        self._clock = itertools.count()
        self.journal: list[tuple[Place, Any]] = []
        """Each place that has been written, with the value that undoes the write."""
        self._mutations: list[HeapObject] = []
        """The objects that were changed in ways that the journal cannot undo."""
        self.stores: dict[Hashable, OuterStore] = {}

    def clear(self) -> None:
        for table in (self._objects, self._with_state, self.journal, self._mutations, self.stores):
            table.clear()

    def __contains__(self, value: object) -> bool:
        return id(value) in self._objects

    def __getitem__(self, value: object) -> HeapObject:
        """The entry of any object. One that is met for the first time counts as outer."""
        if (entry := self._objects.get(id(value))) is None:
            entry = self._objects[id(value)] = HeapObject(value)
        return entry

    def things(self) -> list[Any]:
        return [entry.value for entry in self._objects.values()]

    def origin(self, value: object) -> Origin:
        entry = self._objects.get(id(value))
        return Origin.OUTER if entry is None else entry.origin

    def source(self, value: object) -> int | None:
        entry = self._objects.get(id(value))
        return None if entry is None else entry.source

    def site(self, value: object) -> Any:
        """The region that made the object, or None if the trace did not."""
        entry = self._objects.get(id(value))
        return None if entry is None else entry.site

    def allocate(self, value: object, site: AllocationSite) -> None:
        """Note that the trace has made this object. Only the first note counts."""
        entry = self[value]
        if entry.site is None:
            entry.origin, entry.site, entry.time = Origin.ALLOCATED, site, next(self._clock)

    def state(self, value: object, kind: type[S]) -> S | None:
        entry = self._objects.get(id(value))
        return None if entry is None else entry.states.get(kind)

    def attach(self, value: object, state: S) -> S:
        """Keep a model's state for an object, in place of any earlier one of that class."""
        entry = self[value]
        if type(state) not in entry.states:
            self._with_state.setdefault(type(state), []).append(entry)
        entry.states[type(state)] = state
        return state

    def detach(self, value: object, kind: type) -> None:
        del self[value].states[kind]
        self._with_state[kind].remove(self[value])

    def all_with(self, kind: type[S]) -> list[tuple[Any, S]]:
        """Each object that has a state of this class, and that state, oldest first."""
        return [(entry.value, entry.states[kind]) for entry in self._with_state.get(kind, ())]

    def is_stored(self, owner: object, name: Hashable) -> bool:
        """Whether the trace has assigned this attribute or item of an outer object."""
        return (id(owner), name) in self.stores

    def stored_places(self) -> list[Place]:
        return [store.place for store in self.stores.values()]

    def note_mutation(self, value: object) -> None:
        self._mutations.append(self[value])

    def mark(self) -> Mark:
        return Mark(next(self._clock), len(self.journal), len(self._mutations))

    def undo(self, mark: Mark) -> None:
        while len(self.journal) > mark.writes:
            place, value = self.journal.pop()
            place.set(value)

    def mutated_since(self, mark: Mark) -> list[HeapObject]:
        """The objects that are older than the mark, and have had a change that cannot be undone."""
        return [entry for entry in self._mutations[mark.mutations :] if entry.time < mark.time]

    def has_changed_since(self, mark: Mark) -> bool:
        """Whether an object that is older than the mark has changed in any way."""
        owners = [self[place.owner] for place, _ in self.journal[mark.writes :]]
        return any(entry.time < mark.time for entry in [*self.mutated_since(mark), *owners])
