"""The worklist that runs contexts until no cell grows, and the policy that bounds their number."""

import ast
import heapq
from collections.abc import Callable
from typing import Any, TypeVar

from tigon.refactor.engine.heap import Cell, Closure
from tigon.refactor.engine.record import Context
from tigon.refactor.engine.values import Atom, Value, join
from tigon.refactor.source.project import Project
from tigon.refactor.source.scopes import Module, Scope

# In a small program, a function gets a context of its own for each call, until the copies add up
# to PRIVATE_NODES. In a large one it gets one for each class of `self`. Sizes are in syntax nodes.
SMALL_PROGRAM = 6000
PRIVATE_NODES = 300
MAX_PRIVATE_CONTEXTS = 6
# Callees run at once, which saves running their callers twice, up to this depth of syntax.
MAX_NESTING = 600
EAGER_RUNS = 1
# The analysis gives up after this many visits to each syntax node, on average.
MAX_VISITS = 300

AtomT = TypeVar("AtomT", bound=Atom)


def is_small(scope: Scope) -> bool:
    return scope.module.program_size <= SMALL_PROGRAM


class UnsettledError(Exception):
    """The program needs more work than the limit allows."""


class Solver:
    def __init__(self, project: Project, interpret: Callable[["Solver", Context], None]) -> None:
        self.project = project
        self.modules: dict[Module, Context] = {}
        self.decorators: dict[ast.AST, Value] = {}  # what each decorator made of its function
        # Memos of what depends on syntax and the tables alone.
        self.library_members: dict[tuple[str, str], Value] = {}
        self.loop_assignments: dict[ast.AST, dict[str, ast.stmt | None]] = {}
        self.constants: dict[tuple[type, Any], Value] = {}
        self._interpret = interpret
        self._queue: list[tuple[int, int, Context]] = []
        self._tickets = 0
        self._shared: dict[Any, Context] = {}
        self._private: dict[Scope, int] = {}
        self._interned: dict[Any, Any] = {}
        self._state: dict[Any, Cell] = {}
        self._nesting = 0
        scopes = (scope for module in project.modules.values() for scope in module.scopes.values())
        self._budget = MAX_VISITS * (1000 + sum(scope.size for scope in scopes))

    def module_context(self, scope: Scope) -> Context:
        context = self.modules.get(scope.module)
        if context is None:
            context = self.modules[scope.module] = Context(scope, None, None)
        return context

    def context_for(
        self, caller: Context, node: ast.AST, closure: Closure, receiver: Atom | None, wraps: bool
    ) -> Context:
        """`wraps` marks a call that may make a closure over a function, as decorators do."""
        context = caller.callees.get((node, closure, receiver))
        if context is None:
            scope = closure.scope
            used = self._private.get(scope, 0)
            affordable = used < MAX_PRIVATE_CONTEXTS and (used + 1) * scope.size <= PRIVATE_NODES
            if affordable and is_small(scope):
                self._private[scope] = used + 1
                context = Context(scope, closure, receiver)
            else:
                key = (closure, receiver, node if wraps else None)
                context = self._shared.get(key)
                if context is None:
                    context = self._shared[key] = Context(scope, closure, receiver)
                elif not is_small(scope):
                    context.blurred = True
            caller.callees[node, closure, receiver] = context
        return context

    def intern(self, kind: Callable[..., AtomT], *parts: Any) -> AtomT:
        atom: AtomT | None = self._interned.get((kind, parts))
        if atom is None:
            atom = self._interned[kind, parts] = kind(*parts)
        return atom

    def library_state(self, name: str) -> Cell:
        """One cell for all state of a kind that lives in objects we cannot tell apart."""
        cell = self._state.get(name)
        if cell is None:
            cell = self._state[name] = Cell(None, name)
        return cell

    def grow(self, cell: Cell, value: Value) -> None:
        grown = join(cell.value, value) if cell.value else value or cell.value
        if grown is not cell.value:
            cell.value = grown
            if cell.readers:
                self.wake(cell)

    def wake(self, cell: Cell) -> None:
        if cell.readers:
            for reader, run in cell.readers.items():
                if run == reader.runs:
                    self.invalidate(reader)
            cell.readers = {}

    def invalidate(self, context: Context) -> None:
        if not context.stale:
            context.stale = True
            self._enqueue(context)

    def update(self, context: Context) -> None:
        """Bring a context up to date now if possible, and otherwise later."""
        if not context.stale:
            return
        depth = context.scope.depth + 4
        # One that has run before is queued, so that its next run sees many changes at once.
        waits = self._nesting + depth > MAX_NESTING or context.runs >= EAGER_RUNS
        if context.running or (self._nesting and waits):
            self._enqueue(context)
            return
        self.spend(context.scope, context.scope.size + 1)
        context.stale, context.running = False, True
        context.runs += 1
        context.calls, context.events, context.reads, context.writes = {}, {}, {}, {}
        self._nesting += depth
        self._interpret(self, context)
        self._nesting -= depth
        context.running = False

    def spend(self, scope: Scope, visits: int) -> None:
        self._budget -= visits
        if self._budget < 0:
            raise UnsettledError(scope.module)

    def settle(self) -> None:
        while self._queue:
            context = heapq.heappop(self._queue)[-1]
            context.queued = False
            self.update(context)

    def _enqueue(self, context: Context) -> None:
        """The contexts that have cost least so far go first, so expensive ones run few times."""
        if not context.queued:
            context.queued = True
            self._tickets += 1
            heapq.heappush(self._queue, (context.runs * context.scope.size, self._tickets, context))
