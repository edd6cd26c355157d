"""A trace, and its regions: the function, and each staged branch, loop body, batch or recursion.

A region's code runs once, but stands for any number of runs. So every write to a place that is
older than the region is journalled and undone, and the staged construct decides what it holds next.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tigon.core import tree
from tigon.core.callee import invoke_p
from tigon.core.dispatch import chain, handled_by
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.graph.builder import Builder, Symbol
from tigon.graph.control import call_p
from tigon.ops.base.elementwise import assigned_p, stop_gradient_p
from tigon.staging.trace.guards import Guards
from tigon.staging.trace.patterns import Pattern, describe, slot_checks
from tigon.staging.trace.places import Entry, Place
from tigon.transforms.effects import has_effects

if TYPE_CHECKING:
    from tigon.staging.values.scans import Scan


class Birth(NamedTuple):
    thing: object
    region: Region
    time: int


class OuterStore(NamedTuple):
    """A place from outside that the function assigns to."""

    place: Place
    source: int | None
    """Of its owner, if that may be another object in a later call."""
    restore: Callable[[], None]


@dataclass
class Trace:
    guards: Guards
    call: Callable[..., Any]
    load: Callable[[Any], Any]
    cautious: bool
    """Whether to keep Python numbers and loops static wherever there is a choice."""
    took_chances: bool = False
    root: Region = field(init=False)
    births: dict[int, Birth] = field(default_factory=dict)
    """The mutable objects that were made during the trace."""
    clock: Iterator[int] = field(default_factory=itertools.count)
    journal: list[tuple[Place, Any]] = field(default_factory=list)
    irreversible: list[Birth] = field(default_factory=list)
    """Objects that were changed in ways that the journal cannot undo."""
    variables: dict[int, Tensor] = field(default_factory=dict)
    variable_inputs: list[tuple[Variable, Tensor]] = field(default_factory=list)
    number_inputs: dict[int, Tensor] = field(default_factory=dict)
    substitutes: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    """Containers from outside, and copies with inputs in place of numbers that keep changing."""
    argument_copies: dict[int, object] = field(default_factory=dict)
    outer_stores: dict[Hashable, OuterStore] = field(default_factory=dict)
    append_only: dict[int, list[Any]] = field(default_factory=dict)
    """Lists from outside that are named just to append to them, and so need no guard."""
    appends: bool = False
    raises: int = 0  # How many errors have been staged.
    guarded_code: set[Any] = field(default_factory=set)
    """The unconverted functions whose reads have guards."""
    sees_identity: bool = False
    """Whether the function can tell if two tensors are one object, as with `is` or a tape."""
    entangled: dict[int, object] = field(default_factory=dict)
    """Containers that, on some path, are the same object as another."""
    overrun: dict[int, object] = field(default_factory=dict)
    """Iterators that have been run to their ends, past a staged `break`."""
    made_variables: bool = False
    lists: dict[int, Any] = field(default_factory=dict)
    stacked: dict[int, tuple[list[Any], Tensor]] = field(default_factory=dict)
    """By its last item, each list that a scan has filled: the items, and the array of them."""
    activations: list[Any] = field(default_factory=list)
    on_cycles: set[CodeType] = field(default_factory=set)
    """The functions that a recursion of limited depth passes through."""

    def undo(self, mark: int) -> None:
        while len(self.journal) > mark:
            place, value = self.journal.pop()
            place.set(value)

    def changes_from_now(self) -> Callable[[], bool]:
        """A function that says whether any place or object that exists now has been changed."""
        now, written, mutated = next(self.clock), len(self.journal), len(self.irreversible)

        def has_changed() -> bool:
            births = [self.births.get(id(place.owner)) for place, _ in self.journal[written:]]
            return any(b is None or b.time < now for b in (*births, *self.irreversible[mutated:]))

        return has_changed

    def place_of(self, variable: Variable) -> Place:
        return Entry(self.variables, id(variable), variable.name or "a variable", variable)

    def written_variables(self) -> list[Variable]:
        """The variables from outside that have been assigned to, on the path being traced."""
        inputs = self.variable_inputs
        return [variable for variable, first in inputs if self.variables[id(variable)] is not first]


class Region(Builder):
    def __init__(self, kind: str, trace: Trace | None = None) -> None:
        super().__init__()
        self.kind, self.outer = kind, chain.get()
        self.parent = None if trace else current_region()
        self.trace: Trace = trace or self.parent.trace  # type: ignore[union-attr]
        self.counts_calls: bool = self.parent is not None and self.parent.counts_calls
        """Whether the depth of recursion has a limit here."""
        self.scan: Scan | None = None
        """For the loop that is being staged in this region, if it may fill lists."""
        self.changes: dict[Hashable, tuple[Place, Any]] = {}
        """Once the region has run: each older place that it wrote, and the last value."""
        self._earlier_raises = self.trace.raises

    def has_acted(self) -> bool:
        """Whether an error must wait for run time: what came before may print, or raise first."""
        return self.trace.raises > self._earlier_raises or any(map(has_effects, self.nodes))

    def ancestry(self) -> Iterator[Region]:
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent

    @contextmanager
    def running(self) -> Iterator[None]:
        mark = len(self.trace.journal)
        try:
            with handled_by(self):
                yield
        finally:
            journal = self.trace.journal
            journal[mark:] = [entry for entry in journal[mark:] if not self._owns(entry[0])]
            self.changes = {place.key: (place, place.get()) for place, _ in journal[mark:]}
            self.trace.undo(mark)

    def _owns(self, place: Place) -> bool:
        birth = self.trace.births.get(id(place.owner))
        return birth is not None and self in birth.region.ancestry()

    def final(self, place: Place) -> Any:
        """What the place held when the region ended. Ask before the place is assigned again."""
        return self.changes[place.key][1] if place.key in self.changes else place.get()

    def made(self, value: Any) -> bool:
        return isinstance(value, Symbol) and value.builder is self

    def pattern_of(self, value: Any) -> Pattern:
        return describe(value, self.made)

    def adopt(self, thing: object) -> None:
        self.trace.births.setdefault(id(thing), Birth(thing, self, next(self.trace.clock)))

    def rebuilt(self, pattern: Pattern, tensors: Iterator[Tensor]) -> Any:
        """`pattern.build`, with the new containers counted as made here."""

        def adopt(value: Any, pattern: Any) -> None:
            if getattr(pattern, "original", True) is None:
                self.adopt(value)
                self._entangle(value, pattern.containers)
                for child, inner in zip(tree.split(value)[1], pattern.children, strict=True):  # type: ignore[index]
                    adopt(child, inner)

        value = pattern.build(tensors)
        adopt(value, pattern)
        return value

    def _entangle(self, rebuilt: object, containers: Sequence[object]) -> None:
        for container in containers:
            birth = self.trace.births.get(id(container))
            if birth is None or birth.region in self.ancestry():
                self.trace.entangled.update({id(rebuilt): rebuilt, id(container): container})

    def parameters_for(self, pattern: Pattern) -> Any:
        return self.rebuilt(pattern, (self.parameter(slot.type) for slot in pattern.slots()))

    def will_write(self, place: Place) -> None:
        self.trace.journal.append((place, place.get()))

    def assign(self, place: Place, value: Any) -> None:
        self.will_write(place)
        place.set(value)

    def fetch(self, place: Place) -> Any:
        """`place.get`, in view of the tapes that watch variables."""
        return Variable.value(place.owner) if isinstance(place.owner, Variable) else place.get()

    def store(self, place: Place, value: Any) -> None:
        if isinstance(place.owner, Variable):
            self.write(place.owner, value)
        else:
            self.assign(place, value)

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        if primitive is invoke_p:
            primitive, attrs = call_p, {"functions": (attrs["callee"].function,)}
        return super().apply(primitive, inputs, attrs)

    def call(self, f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self.trace.load(self.trace.call(f)(*args, **kwargs))

    def read(self, variable: Variable) -> Tensor:
        if self.parent is not None:
            return self.outer.read(variable)  # So that the tapes around this region see it.
        if id(variable) not in self.trace.variables:
            if isinstance(variable._value, Symbol):
                raise variable._value.escaped()
            self.trace.variables[id(variable)] = self.parameter(variable.type)
            self.trace.variable_inputs.append((variable, self.trace.variables[id(variable)]))
        return self.trace.variables[id(variable)]

    def write(self, variable: Variable, value: Tensor) -> None:
        (new,) = self.apply(assigned_p, [value, self.read(variable)], {})
        self.assign(self.trace.place_of(variable), new)

    def create(self, variable: Variable, value: Tensor) -> None:
        (variable._value,) = self.apply(stop_gradient_p, [value], {})
        self.trace.variables[id(variable)] = variable._value
        self.trace.made_variables = True
        self.adopt(variable)


def _entangle_array(value: Any) -> None:
    if isinstance(value, np.ndarray) and (region := active_region()) is not None:
        region.trace.entangled[id(value)] = value


slot_checks.append(_entangle_array)


def active_region() -> Region | None:
    base = chain.get().base
    return base if isinstance(base, Region) else None


def current_region() -> Region:
    region = active_region()
    assert region is not None
    return region
