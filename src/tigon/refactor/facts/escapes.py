"""Where the program's functions and objects go, other than into calls that we follow."""

from collections.abc import Iterable
from functools import cached_property

from tigon.refactor.engine.heap import (
    Bound,
    Cell,
    Class,
    Closure,
    Instance,
    Object,
    ProjectModule,
    Wrapper,
)
from tigon.refactor.engine.record import Context, Event
from tigon.refactor.engine.solver import Solver
from tigon.refactor.engine.values import Atom
from tigon.refactor.facts.callgraph import CallGraph
from tigon.refactor.knowledge import Effect
from tigon.refactor.source.scopes import Scope

# What left, with the first event by which it did. A function is named by its scope, and a module
# by its context.
Escaped = dict[Atom | Scope | Context, Event]


class Escapes:
    def __init__(self, solver: Solver, graph: CallGraph, keras_version: int | None) -> None:
        self._solver, self._events, self._keras_version = solver, graph.events, keras_version

    @cached_property
    def handed_over(self) -> Escaped:
        """To a known library, which does not look into their attributes."""
        return self._spread(self._events[Effect.HANDS_OVER], attributes=False)

    @cached_property
    def unseen(self) -> Escaped:
        """To code that we cannot see, with all that they hold."""
        return self._spread(self._events[Effect.ESCAPES], attributes=True)

    @cached_property
    def exposed(self) -> dict[Scope, Event]:
        """The functions that reflection, or code that we cannot see, can fetch from a namespace."""
        found: dict[Scope, Event] = {}
        seen: set[object] = set()
        events = self._events[Effect.REFLECTS] + self._events[Effect.ESCAPES]
        pending = [(event.subject, event) for event in events]
        for holder, event in pending:
            if holder in seen:
                continue
            seen.add(holder)
            if isinstance(holder, ProjectModule):
                module = self._solver.project.module_at(holder.place)
                holder = module and module.scope and self._solver.module_context(module.scope)
            elif isinstance(holder, Instance) and event.effect is Effect.REFLECTS:
                holder = holder.cls
            cells: list[Cell] = []
            if isinstance(holder, Context):
                cells += holder.variables.values()
            elif isinstance(holder, Class):
                cells += (c for e in holder.order if isinstance(e, Class) for c in e.cells.values())
            elif isinstance(holder, Wrapper) and holder.kind != "staged":
                cells.append(holder.rest)
            for atom in (atom for cell in cells for atom in cell.value):
                if isinstance(atom, Closure):
                    found.setdefault(atom.scope, event)
                elif isinstance(atom, (Class, Wrapper)):
                    pending.append((atom, event))
        return found

    @cached_property
    def saves(self) -> list[Event]:
        """The lines that save a graph of each staged function that an object holds."""
        events = self._events[Effect.SAVED]
        return [event for event in events if not event.detail or self._keras_version == 2]

    @cached_property
    def saved(self) -> Escaped:
        return self._spread(self.saves, attributes=True)

    @cached_property
    def patched(self) -> dict[tuple[object, str], Event]:
        """By program and name, what a mock or an assignment to a library's member replaces."""
        events = self._events[Effect.PATCHES]
        return {(event.context.scope.module.program, event.subject): event for event in events}

    def _spread(self, events: Iterable[Event], attributes: bool) -> Escaped:
        found: Escaped = {}
        pending = [(event.subject, event) for event in events]
        for atom, event in pending:
            if atom in found:
                continue
            found[atom] = event
            if isinstance(atom, Bound):
                pending.append((atom.function, event))
            elif isinstance(atom, Closure):
                found.setdefault(atom.scope, event)
            elif isinstance(atom, ProjectModule):
                module = self._solver.project.module_at(atom.place)
                if module and module.scope:
                    found.setdefault(self._solver.module_context(module.scope), event)
            elif isinstance(atom, Wrapper):
                if atom.kind != "staged":  # what leaves is a staged function either way
                    pending += [(inner, event) for inner in atom.rest.value]
            elif attributes and isinstance(atom, Object) and not isinstance(atom, Class):
                cells = (atom.rest, *atom.cells.values())
                pending += [(inner, event) for cell in cells for inner in cell.value]
        return found


def of_receiver(escaped: Escaped, context: Context) -> Event | None:
    """How the object on which a method is called, or a class of it, left."""
    receiver = context.receiver
    cls = receiver.cls if isinstance(receiver, Instance) else receiver
    owners = (receiver, *(cls.order if isinstance(cls, Class) else ()))
    return next((escaped[owner] for owner in owners if owner in escaped), None)
