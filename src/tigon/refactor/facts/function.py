"""Everything that the rules may ask about one function."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tigon.refactor.engine.heap import Class, Closure, Container, Instance, Object, Wrapper
from tigon.refactor.engine.record import Call, Certainty, Context, Event, Write
from tigon.refactor.engine.solver import Solver
from tigon.refactor.engine.values import (
    NEST,
    UNKNOWN,
    UNREADABLE,
    Atom,
    Const,
    Library,
    Scalar,
    Tensor,
    Value,
    join,
    join_all,
    varies,
)
from tigon.refactor.facts import decorators
from tigon.refactor.facts.callgraph import (
    CallGraph,
    Follows,
    NearestMarks,
    traced_with_caller,
    way_down,
)
from tigon.refactor.facts.escapes import Escapes
from tigon.refactor.facts.evidence import Chain, step
from tigon.refactor.facts.state import State, cells_of, describe, inside
from tigon.refactor.knowledge import Effect
from tigon.refactor.memo import cached_property
from tigon.refactor.settings import Settings
from tigon.refactor.source.scopes import Module, Scope

_SUREST_FIRST = sorted(Certainty, reverse=True)
_STEP_NAME = re.compile(r".*(train|test).*_step|.*inference|run_model")


class Found(NamedTuple):
    """Something a rule found. Only a `certain` one is held against an existing decorator."""

    detail: str
    chain: Chain = ()
    certain: bool = True


@dataclass
class ProgramFacts:
    """What is worked out once for the whole program."""

    solver: Solver
    settings: Settings
    graph: CallGraph
    state: State
    escapes: Escapes
    unreadable_users: dict[Module, Module]


class Function:
    """`wrappers` narrows the view to the calls that go through one `tf.function(f)`."""

    def __init__(
        self, program: ProgramFacts, scope: Scope, wrappers: Iterable[Wrapper] = ()
    ) -> None:
        self.program, self.scope, self.graph = program, scope, program.graph
        self.contexts = program.graph.contexts.get(scope, [])
        self.wrappers = list(wrappers)
        self._arguments: dict[int, dict[str, Value]] = {}
        if self.wrappers:
            self.contexts = list(dict.fromkeys(call.callee for call in self.all_calls))
        self.effects = frozenset[Effect]().union(*(self.graph.effects[c] for c in self.contexts))

    # How it is declared

    @cached_property
    def decorators(self) -> list[decorators.Decorator]:
        return decorators.staging_decorators(self.program.solver, self.scope)

    @cached_property
    def hybrid(self) -> bool | None:
        if self.decorators and not any(decorator.certain for decorator in self.decorators):
            return None
        return bool(self.decorators)

    @cached_property
    def options(self) -> dict[str, Value]:
        if self.wrappers:
            return {k: cell.value for wrapper in self.wrappers for k, cell in wrapper.cells.items()}
        return {k: value for decorator in self.decorators for k, value in decorator.options.items()}

    @cached_property
    def is_tigon(self) -> bool:
        """Whether it is, or would be, staged by Tigon and not by TensorFlow."""
        if makers := [stager.maker for stager in self.wrappers or self.decorators]:
            return makers[0].startswith("tigon.")
        return self.find(Effect.TIGON_WORK) is not None

    # How it is called

    @cached_property
    def all_calls(self) -> list[Call]:
        calls = [call for context in self.contexts for call in self.graph.callers[context]]
        return [c for c in calls if c.region.stager in self.wrappers] if self.wrappers else calls

    @cached_property
    def calls(self) -> list[Call]:
        """The calls from outside its own recursion."""
        if not self.recursion:
            return self.all_calls
        return [c for c in self.all_calls if c.caller not in self.below] or self.all_calls

    def arguments(self, call: Call) -> dict[str, Value]:
        """What a call passes, other than `self`, with the defaults that stand in for the rest."""
        if id(call) not in self._arguments:
            defaults = call.callee.closure.defaults.cells if call.callee.closure else {}
            given = {name: cell.value for name, cell in defaults.items()} | call.arguments
            given.pop(self.scope.receiver or "", None)
            self._arguments[id(call)] = given
        return self._arguments[id(call)]

    def passed(self, wanted: Callable[[Atom], object]) -> Iterator[tuple[str, Call]]:
        """The parameters that get a `wanted` atom, at any depth, and a call that passes it."""
        return ((name, call) for (name, atom), call in self._passed.items() if wanted(atom))

    @cached_property
    def _passed(self) -> dict[tuple[str, Atom], Call]:
        found: dict[tuple[str, Atom], Call] = {}
        seen: set[tuple[str, Value]] = set()
        for call in self.calls:
            for name, value in self.arguments(call).items():
                if (name, value) not in seen:
                    seen.add((name, value))
                    for atom in inside([value]):
                        found.setdefault((name, atom), call)
        return found

    @cached_property
    def tensor_arguments(self) -> list[tuple[str, Call]]:
        return list(self.passed(lambda atom: isinstance(atom, Tensor)))

    @property
    def tensor_argument(self) -> tuple[str, Call] | None:
        return self.tensor_arguments[0] if self.tensor_arguments else None

    @cached_property
    def takes_arrays(self) -> bool:
        return any(self.passed(lambda atom: isinstance(atom, Tensor) and atom.kind == "array"))

    @cached_property
    def unknown_argument(self) -> tuple[str, Call] | None:
        empty = ((n, c) for c in self.calls for n, value in c.arguments.items() if not value)
        return next(self.passed(lambda atom: atom is UNKNOWN or atom is UNREADABLE), None) or next(
            empty, None
        )

    @cached_property
    def hints(self) -> list[str]:
        if self.program.settings.type_hints or "experimental_follow_type_hints" in self.options:
            return decorators.hinted_parameters(self.program.solver, self.scope)
        return []

    @cached_property
    def name_suggests_tensors(self) -> bool:
        if not self.program.settings.name_guess or not self.takes_arguments:
            return False
        if self.scope.name in ("call", "__call__"):
            return self.scope.is_method and "Model" in self._ancestor_names()
        return _STEP_NAME.fullmatch(self.scope.name) is not None

    @property
    def takes_arguments(self) -> bool:
        spec = self.scope.node.args
        named = [name for name in self.scope.parameters if name != self.scope.receiver]
        return bool(named or spec.vararg or spec.kwarg)

    # The facts

    @cached_property
    def unreadable_dependency(self) -> Found | None:
        if user := self.program.unreadable_users.get(self.scope.module):
            return Found(f"`{user.path.name}` cannot be read, and seems to import this module")
        for name, call in self.passed(lambda atom: atom is UNREADABLE):
            return Found(
                f"`{name}` comes from a file that cannot be read", self.graph.path_to(call)
            )
        if found := self.find(Effect.UNREADABLE):
            return found._replace(detail="it uses code from a file that cannot be read")
        return None

    @cached_property
    def tensor_parameter(self) -> bool | None:
        if self.tensor_argument or self.hints or self.name_suggests_tensors:
            return True
        if not self.takes_arguments:
            return False
        return (
            None
            if not self.contexts or self.unknown_argument or self.unreadable_dependency
            else False
        )

    @cached_property
    def primitive_parameter(self) -> bool | None:
        supplied = {name for call in self.all_calls for name in call.arguments}
        values = {
            v for call in self.all_calls for n, v in self.arguments(call).items() if n in supplied
        }
        if any(value and all(map(_is_primitive, value)) for value in values):
            return True
        return self._unless_unknown(False)

    @cached_property
    def side_effects(self) -> bool | None:
        counted = any(write.counted and write.certain for write in self.lasting_writes)
        printing = self.find(Effect.PRINT, follows=traced_with_caller, once=True)
        return True if counted or printing else self._unless_unknown(False)

    @cached_property
    def recursion(self) -> Call | None:
        """A call from it that leads back to it."""
        for context in self.contexts:
            for call in context.calls.values():
                if call.callee.scope is self.scope or self.graph.on_cycle(call):
                    return call
        if len(self.contexts) > 1:  # a short cycle may be unrolled into several contexts
            for context in self.contexts:
                for call in filter(traced_with_caller, context.calls.values()):
                    if call.callee in self.above:
                        return call
        return None

    @cached_property
    def recursive(self) -> bool | None:
        return True if self.recursion else self._unless_unknown(False)

    @cached_property
    def varying_argument(self) -> Found | None:
        """A Python argument that is not the same at every call, so each new value is traced."""
        seen: dict[tuple[object, str], Value] = {}
        judged = set()
        for call in self.calls:
            for name, value in self.arguments(call).items():
                key = (call.callee.receiver, name)  # each object's methods are traced apart
                if (key, value, call.region.must_fail) in judged:
                    continue
                judged.add((key, value, call.region.must_fail))
                seen[key] = join(seen.get(key, ()), tuple(filter(_is_traced_by_value, value)))
                if self._varies(seen[key], call):
                    return Found(
                        f"`{name}` is a Python value that varies", self.graph.path_to(call)
                    )
        return None

    # What it leads to

    @cached_property
    def below(self) -> dict[Context, Call | None]:
        return self.graph.below(self.contexts)

    @cached_property
    def lasting_writes(self) -> list[Write]:
        state = self.program.state
        if not any(context in state.writers for context in self.contexts):
            return []
        return list(state.lasting_writes(self.contexts, self.below))

    @cached_property
    def repeated_writes(self) -> list[Write]:
        """The lasting writes, less those to scratch attributes and those made just once."""
        if not self.lasting_writes:
            return []
        state = self.program.state
        always = self.graph.below(self.contexts, state.every_call)
        return [
            write
            for write in self.lasting_writes
            if write.context in always
            and not state.runs_once(write.context, write.region)
            and not state.is_scratch(write.cell)
        ]

    def found_write(self, write: Write) -> Found:
        what = f"changes {describe(write.cell)}"
        chain = (*way_down(self.below, write.context), step(write.context, write.node, what))
        # Variables stored under some test are most likely made once, on purpose.
        lazy = write.region.branch is not None and Effect.CREATES_VARIABLE in (
            event.effect for event in write.context.events.values()
        )
        owner = write.cell.owner
        known = owner is not None and not getattr(owner, "lost", False)
        if isinstance(owner, Container) and owner.kind == "iterator":  # it may be a dataset's
            known &= UNKNOWN not in inside([owner.rest.value]) and NEST not in owner.rest.value
        return Found(
            f"it {what}, which outlives the call", chain, write.certain and known and not lazy
        )

    def find(
        self,
        *effects: Effect,
        where: Callable[[Event], object] | None = None,
        follows: Follows | None = None,
        once: bool = False,
    ) -> Found | None:
        """The surest event of these kinds in it or its callees. `once` admits guarded code.

        `where` and `follows` must be the same objects from one function to the next: the search
        is made once for the whole program.
        """
        if self.effects.isdisjoint(effects):
            return None
        state = self.program.state
        follows = follows or (traced_with_caller if once else state.every_call)
        for certainty in _SUREST_FIRST:
            if certainty is Certainty.IF_ARRAYS and not self.takes_arrays:
                continue

            def search(certainty: Certainty = certainty) -> NearestMarks[Event]:
                events = (event for effect in effects for event in self.graph.events[effect])
                marks = (
                    (event.context, event)
                    for event in events
                    if event.certainty is certainty
                    and (where is None or where(event))
                    and (once or not state.runs_once(event.context, event.region))
                )
                return NearestMarks(self.graph, marks, follows)

            reach = self.graph.memo((effects, where, follows, once, certainty), search)
            if found := reach.find(self.contexts):
                event, chain = found
                last = step(event.context, event.node, "here")
                return Found(event.detail, (*chain, last), certainty is Certainty.CERTAIN)
        return None

    def events(self, effect: Effect) -> list[Event]:
        """All events of a kind in it or its callees."""
        if effect not in self.effects or not self.find(effect, once=True):
            return []
        by_context = self.graph.memo(
            ("events", effect),
            lambda: _grouped(self.graph.events[effect], lambda event: event.context),
        )
        return [event for context in self.below for event in by_context.get(context, ())]

    def nearby(self, effect: Effect) -> list[Event]:
        """All events of a kind in the program that it belongs to."""

        def index() -> dict[object, list[Event]]:
            return _grouped(self.graph.events[effect], lambda e: e.context.scope.module.program)

        return self.graph.memo(("nearby", effect), index).get(self.scope.module.program, [])

    def found_event(self, event: Event, detail: str, certain: bool = True) -> Found:
        chain = (*way_down(self.below, event.context), step(event.context, event.node, "here"))
        return Found(detail, chain, certain and event.certainty is Certainty.CERTAIN)

    @cached_property
    def result(self) -> Value:
        return join_all(context.result.value for context in self.contexts)

    def within(self, name: str, marked: Callable[[Call], bool]) -> Call | None:
        """A `marked` call within which it runs. `name` stands for `marked` across functions."""
        under = self.graph.under(name, marked)
        return next((under[context] for context in self.contexts if context in under), None)

    @property
    def outer_tape(self) -> Call | None:
        """A call under a gradient tape within which it runs."""
        return self.within("taped", lambda call: call.region.taped)

    @property
    def runs_often(self) -> bool:
        return any(context in self.graph.repeated for context in self.contexts)

    def is_made_often(self, made: Object) -> bool:
        """Whether the place that makes an object can run again while this function lives."""
        context = made.site[0]
        if made.in_loop:
            return not self._is_defined_in_loop_of(context)
        return context in self.graph.repeated and not self._is_nested_in(context)

    def _is_nested_in(self, context: Context) -> bool:
        return (
            self.scope.parent is not None
            and self.scope.parent.kind == "function"
            and all(own.parent is context for own in self.contexts)
        )

    def _is_defined_in_loop_of(self, context: Context) -> bool:
        return all(c.closure and c.closure.in_loop and c.parent is context for c in self.contexts)

    @cached_property
    def above(self) -> set[Context]:
        """Its own contexts, and all that lead to them."""
        found = set(self.contexts)
        pending = list(found)
        while pending:
            for call in self.graph.callers[pending.pop()]:
                if call.caller not in found and traced_with_caller(call):
                    found.add(call.caller)
                    pending.append(call.caller)
        return found

    def _unless_unknown(self, fact: bool) -> bool | None:
        return fact if self.contexts and not self.unreadable_dependency else None

    def _varies(self, value: Value, call: Call) -> bool:
        """TensorFlow keys its traces on numbers, on what containers hold, and on objects."""
        if self.is_tigon or call.region.must_fail:
            return False  # Tigon widens numbers that change
        if varies(value):
            return True
        if lists := [atom for atom in value if isinstance(atom, Container)]:
            slots: dict[object, Value] = {}
            for held in inside([tuple(lists)]):
                for cell in cells_of(held) if isinstance(held, Container) else ():
                    slot = cell.name if held in lists and cell.name is not None else cell
                    items = tuple(filter(_is_traced_by_value, cell.value))
                    slots[slot] = join(slots.get(slot, ()), items)
                    grows = cell.name is None and cell in self.program.state.writes
                    if varies(slots[slot]) and (
                        cell.name is not None or grows or _has_counter(items)
                    ):
                        return True
        objects = (
            a for a in value if isinstance(a, (Instance, Closure)) and not getattr(a, "role", None)
        )
        return any(made.in_loop and self.is_made_often(made) for made in objects)

    def _ancestor_names(self) -> set[str]:
        owner = self.scope.parent
        names = (
            {ast.unparse(base).rpartition(".")[2] for base in owner.node.bases} if owner else set()
        )
        homes = self.graph.contexts.get(owner.parent, []) if owner and owner.parent else []
        for context in homes:
            if owner and isinstance(cls := context.objects.get(owner.node), Class):
                for entry in cls.order[1:]:
                    if isinstance(entry, Library):
                        names.add(entry.last)
                    elif entry.scope:
                        names.add(entry.scope.name)
        return names


def _is_number_or_text(atom: Atom) -> bool:
    return atom.plain not in (None, "bool")


def _is_primitive(atom: Atom) -> bool:
    return any(map(_is_number_or_text, inside([(atom,)], attributes=True)))


def _is_traced_by_value(atom: Atom) -> bool:
    """Booleans and None are left out: they cost two or three traces at most."""
    return not isinstance(atom, (Const, Scalar)) or _is_number_or_text(atom)


def _has_counter(value: Value) -> bool:
    return any(isinstance(atom, Scalar) and atom.varies for atom in value)


def _grouped(events: list[Event], key: Callable[[Event], object]) -> dict[object, list[Event]]:
    groups: dict[object, list[Event]] = {}
    for event in events:
        groups.setdefault(key(event), []).append(event)
    return groups
