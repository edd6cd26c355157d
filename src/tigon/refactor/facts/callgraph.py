"""The final call graph, indexed so that each question costs one pass for the whole program."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Generic, TypeVar

from tigon.refactor.engine.record import Call, Context, Event, Via
from tigon.refactor.engine.solver import Solver
from tigon.refactor.facts.evidence import Chain, call_step
from tigon.refactor.knowledge import Effect
from tigon.refactor.source.scopes import Scope

T = TypeVar("T")
_UNTRACED = (Via.IMPORT, Via.BUILD, Via.DETACHED)
Follows = Callable[[Call], bool]


def traced_with_caller(call: Call) -> bool:
    """Whether staging the caller changes how the callee runs."""
    return call.region.via not in _UNTRACED


def any_call(call: Call) -> bool:
    return call.region.via is not Via.IMPORT


class NearestMarks(Generic[T]):
    """For each context, the nearest of some marked things that it leads to, and the way there."""

    def __init__(self, graph: "CallGraph", marks: Iterable[tuple[Context, T]], follows: Follows):
        self._found: dict[Context, tuple[T, Call | None]] = {}
        for context, mark in marks:
            self._found.setdefault(context, (mark, None))
        pending = deque(self._found)
        while pending:
            context = pending.popleft()
            for call in graph.callers[context]:
                if call.caller not in self._found and follows(call):
                    self._found[call.caller] = self._found[context][0], call
                    pending.append(call.caller)

    def __contains__(self, context: Context) -> bool:
        return context in self._found

    def find(self, contexts: Iterable[Context]) -> tuple[T, Chain] | None:
        for context in contexts:
            if context in self._found:
                mark, call = self._found[context]
                steps = []
                while call is not None:
                    steps.append(call_step(call))
                    call = self._found[call.callee][1]
                return mark, tuple(steps)
        return None


class CallGraph:
    def __init__(self, solver: Solver) -> None:
        self.roots = list(solver.modules.values())
        self.callers: dict[Context, list[Call]] = {root: [] for root in self.roots}
        self._first_call: dict[Context, Call] = {}
        pending = deque(self.roots)
        while pending:  # contexts that only an earlier run called are left out
            for call in pending.popleft().calls.values():
                if call.callee not in self.callers:
                    self.callers[call.callee] = []
                    self._first_call[call.callee] = call
                    pending.append(call.callee)
                self.callers[call.callee].append(call)
        self.calls = [call for calls in self.callers.values() for call in calls]
        self.contexts: dict[Scope, list[Context]] = {}
        self.events: dict[Effect, list[Event]] = {effect: [] for effect in Effect}
        for context in self.callers:
            self.contexts.setdefault(context.scope, []).append(context)
            for event in context.events.values():
                self.events[event.effect].append(event)
        self._memo: dict[Hashable, object] = {}

    def memo(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]  # type: ignore[return-value]

    def path_to(self, call: Call) -> Chain:
        """A shortest chain of calls from an entry point that ends with `call`."""
        calls = [call]
        while (earlier := self._first_call.get(calls[-1].caller)) is not None:
            calls.append(earlier)
        return tuple(call_step(link) for link in reversed(calls))

    def below(
        self, contexts: Iterable[Context], follows: Follows = traced_with_caller
    ) -> dict[Context, Call | None]:
        """All that `contexts` lead to, themselves included, each with the call that reaches it."""
        found: dict[Context, Call | None] = dict.fromkeys(contexts)
        pending = deque(found)
        while pending:
            for call in pending.popleft().calls.values():
                if call.callee not in found and follows(call):
                    found[call.callee] = call
                    pending.append(call.callee)
        return found

    def under(self, key: Hashable, marked: Callable[[Call], bool]) -> dict[Context, Call]:
        """Each context that runs within some marked call, with that call."""

        def spread() -> dict[Context, Call]:
            found = {call.callee: call for call in filter(marked, self.calls)}
            pending = list(found)
            while pending:
                context = pending.pop()
                for call in filter(any_call, context.calls.values()):
                    if call.callee not in found:
                        found[call.callee] = found[context]
                        pending.append(call.callee)
            return found

        return self.memo(("under", key), spread)

    @cached_property
    def effects(self) -> dict[Context, frozenset[Effect]]:
        """The kinds of event in each context and its callees, to rule most searches out at once."""
        found = {c: frozenset(event.effect for event in c.events.values()) for c in self.callers}
        pending = dict.fromkeys(self.callers)  # taken from the end, so callees tend to go first
        while pending:
            context = pending.popitem()[0]
            for call in self.callers[context]:
                if traced_with_caller(call) and not found[context] <= found[call.caller]:
                    found[call.caller] |= found[context]
                    pending[call.caller] = None
        return found

    @cached_property
    def uncalled(self) -> list[Scope]:
        scopes = (scope for root in self.roots for scope in root.scope.module.scopes.values())
        return [s for s in scopes if s.kind == "function" and s not in self.contexts]

    def uncalled_user(self, function: Scope) -> Scope | None:
        """A function that nothing calls, and that seems to refer to this one."""

        def index() -> dict[tuple[object, str], list[Scope]]:
            users: dict[tuple[object, str], list[Scope]] = {}
            for scope in self.uncalled:
                for name in scope.mentions:
                    users.setdefault((scope.module.program, name), []).append(scope)
            return users

        users, name, home = self.memo("mentions", index), function.name, function.parent
        for user in (
            users.get((function.module.program, name), ()) if not function.is_method else ()
        ):
            if user.owner_of(name) is home or (
                user.module is not function.module and home and home.kind == "module"
            ):
                return user
        reachable = (
            home is not None and home.kind != "function" and name not in ("call", "__call__")
        )
        return (
            next(iter(users.get((function.module.program, f".{name}"), ())), None)
            if reachable
            else None
        )

    @cached_property
    def repeated(self) -> dict[Context, Call]:
        """Contexts that may run more than once."""

        def repeats(call: Call) -> bool:
            several = call.region.loop is not None or len(self.callers[call.callee]) > 1
            return several and any_call(call)

        return self.under("repeated", repeats)

    @cached_property
    def cycles(self) -> dict[Context, int]:
        """A number for each context, shared by those that can reach one another (Kosaraju)."""
        finished: list[Context] = []
        seen: set[Context] = set()
        for start in self.callers:
            stack: list[tuple[Context, Iterator[Call]]] = []
            if start not in seen:
                seen.add(start)
                stack.append((start, iter(start.calls.values())))
            while stack:
                call = next((c for c in stack[-1][1] if c.callee not in seen and any_call(c)), None)
                if call is None:
                    finished.append(stack.pop()[0])
                else:
                    seen.add(call.callee)
                    stack.append((call.callee, iter(call.callee.calls.values())))
        numbers: dict[Context, int] = {}
        for number, start in enumerate(reversed(finished)):
            pending = [start] if start not in numbers else []
            while pending:
                context = pending.pop()
                numbers[context] = number
                pending += [
                    c.caller
                    for c in self.callers[context]
                    if c.caller not in numbers and any_call(c)
                ]
        return numbers

    def on_cycle(self, call: Call) -> bool:
        return any_call(call) and self.cycles[call.caller] == self.cycles[call.callee]


def way_down(found: dict[Context, Call | None], context: Context) -> Chain:
    """The calls by which `CallGraph.below` reached `context`."""
    calls = []
    while (call := found[context]) is not None:
        calls.append(call)
        context = call.caller
    return tuple(call_step(call) for call in reversed(calls))
