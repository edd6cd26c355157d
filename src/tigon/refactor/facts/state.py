"""State that outlives a call: what a function changes, and what it reads that others change."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from tigon.refactor import knowledge
from tigon.refactor.engine.heap import Bound, Cell, Class, Container, Instance, Object
from tigon.refactor.engine.operators import ANY_ARRAY
from tigon.refactor.engine.record import Call, Context, Guard, Region, Via, Write
from tigon.refactor.engine.solver import Solver
from tigon.refactor.engine.values import MANY, SETTING, Atom, Tensor, Value
from tigon.refactor.facts import order
from tigon.refactor.facts.callgraph import CallGraph, NearestMarks, traced_with_caller
from tigon.refactor.facts.escapes import Escapes
from tigon.refactor.knowledge import Effect
from tigon.refactor.source.scopes import Scope, blocks, dotted_name, encloses

_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")


def held(atom: Atom) -> Object | None:
    """The object that can be changed through `atom`."""
    if isinstance(atom, Tensor):
        return atom.origin if atom.kind == "array" and atom.origin is not MANY else None
    if isinstance(atom, Bound):
        return held(atom.receiver)
    return atom if isinstance(atom, Object) else None


def cells_of(owner: Object) -> list[Cell]:
    return [owner.rest, *owner.cells.values()]


def inside(values: Iterable[Value], attributes: bool = False) -> dict[Atom, None]:
    """The atoms of `values`, and those in their containers; or also in plain objects."""
    found = dict.fromkeys(atom for value in values for atom in value)
    pending = list(found)
    while pending:
        atom = pending.pop()
        if isinstance(atom, Container) or (
            attributes and isinstance(atom, Instance) and not atom.role
        ):
            for cell in cells_of(atom):
                for inner in cell.value:
                    if inner not in found:
                        found[inner] = None
                        pending.append(inner)
    return found


def describe(cell: Cell) -> str:
    owner = cell.owner
    if isinstance(owner, Context) or (owner is not None and not isinstance(owner, Container)):
        return (
            f"`{cell.name}`"
            if isinstance(cell.name, str) and cell.name.isidentifier()
            else "an object"
        )
    if isinstance(owner, Container):
        kind = {"memory": "an array", "iterator": "an iterator"}.get(owner.kind, f"a {owner.kind}")
        return kind if cell.name is None else f"item {cell.name!r} of {kind}"
    name = str(cell.name)
    if name.startswith("["):
        return "an item of a mapping"
    if name.startswith(".") or name == "trainable":
        return f"`{name.lstrip('.')}`"
    if name in (ANY_ARRAY, "cache"):
        return "an array" if name == ANY_ARRAY else "a cache of tensors"
    if name in ("statistic", "generator"):
        return "a layer's adapted statistics" if name == "statistic" else "the global generator"
    return f"a setting of a Keras {name}"


class State:
    def __init__(self, solver: Solver, graph: CallGraph, escapes: Escapes) -> None:
        self.graph, self._solver, self._escapes = graph, solver, escapes
        self._scratch: dict[Cell, bool] = {}
        self._any_array = solver.library_state(ANY_ARRAY)
        self._any_item = solver.library_state("[]")  # of data that was parsed or loaded
        self.writes: dict[Cell, list[Write]] = {}
        for context in graph.callers:
            for write in context.writes.values():
                self.writes.setdefault(write.cell, []).append(write)
        self._guards: dict[tuple[Context, ast.AST], bool] = {}
        self._holders: dict[Object, set[Any]] = {}
        self._moments: dict[Cell | tuple[Context, ast.AST], order.Moments] = {}
        self._constructing: dict[Context, bool] = {}
        self._variables: dict[Context, list[Cell]] = {}
        self._nonlocal: dict[Context, list[Write]] = {}

    def runs_once(self, context: Context, region: Region) -> bool:
        """Whether this is under `if self.weights is None:`, which then makes the variables."""
        if region.guard is None:
            return False
        key = (context, region.guard.node)
        if key not in self._guards:
            self._guards[key] = self._holds(context, region.guard)
        return self._guards[key]

    def every_call(self, call: Call) -> bool:
        return traced_with_caller(call) and not self.runs_once(call.caller, call.region)

    @cached_property
    def writers(self) -> NearestMarks[Write]:
        marks = ((c, w) for c in self.graph.callers for w in self._outliving(c)[:1])
        return NearestMarks(self.graph, marks, traced_with_caller)

    def lasting_writes(self, contexts: list[Context], below: Iterable[Context]) -> Iterator[Write]:
        """Changes made in `below` to what exists outside a call of `contexts`."""
        below = dict.fromkeys(below)
        roots: set[Any] | None = None
        for context in below:
            for write in self._outliving(context):
                owner = write.cell.owner
                if not isinstance(owner, Object):
                    if owner not in below:
                        yield write
                elif not self.initialises(write) or any(
                    c.receiver is owner and self._constructs(c) for c in contexts
                ):
                    roots = self._roots(contexts, below) if roots is None else roots
                    if owner.site[0] not in below or not roots.isdisjoint(self.holders(owner)):
                        yield write

    def is_scratch(self, cell: Cell) -> bool:
        """Whether it is an attribute that each call sets before anything reads it.

        Then no value passes through it from one call to the next, or out of a call.
        """
        if cell not in self._scratch:
            owner, readers = cell.owner, self._reading.get(cell, [])
            self._scratch[cell] = (
                isinstance(owner, Instance)
                and owner.cls is not None
                and bool(readers)
                and "reflected" not in owner.traits
                and not (
                    owner.lost or owner in self._escapes.unseen or owner in self._escapes.saved
                )
                and not (owner.role and knowledge.lookup(f"<{owner.role}>.{cell.name}"))
                and f".{cell.name}" not in self._unfollowed_mentions
                and all(self._is_set_before(cell, c, c.reads[cell], set()) for c in readers)
            )
        return self._scratch[cell]

    def _is_set_before(self, cell: Cell, context: Context, node: Any, seen: set[Context]) -> bool:
        """Whether `self.name = ...` always runs before `node`, here or in each calling method."""
        if context.receiver is not cell.owner or context in seen or self._constructs(context):
            return self._constructs(context) and context.receiver is cell.owner
        for write in self.writes[cell]:
            statement: Any = write.node
            if (
                write.context is context
                and isinstance(statement, ast.Assign)
                and statement in context.scope.node.body
                and (statement.end_lineno or 0) < node.lineno
                and f"{context.scope.receiver}.{cell.name}" in map(ast.unparse, statement.targets)
            ):
                return True
        return all(
            self._is_set_before(cell, call.caller, call.node, seen | {context})
            and not self._constructs(call.caller)
            for call in self.graph.callers[context]
        )

    @cached_property
    def _reading(self) -> dict[Cell, list[Context]]:
        index: dict[Cell, list[Context]] = {}
        for context in self.graph.callers:
            for cell in context.reads:
                if cell in self.writes:
                    index.setdefault(cell, []).append(context)
        return index

    @cached_property
    def _unfollowed_mentions(self) -> set[str]:
        """The attributes that uncalled functions name, or that are read on unknown objects."""
        names = {name for scope in self.graph.uncalled for name in scope.mentions}
        cells = (cell for context in self.graph.callers for cell in context.reads)
        return names | {cell.name for cell in cells if cell.owner is None}

    def initialises(self, write: Write) -> bool:
        """Whether a constructor, or a helper that only it calls, is setting up its own object."""
        return write.cell.owner is write.context.receiver and self._constructs(write.context)

    @cached_property
    def readers(self) -> NearestMarks[Cell]:
        """Who leads to a read of something that is ever changed."""
        marks = ((c, cell) for c in self.graph.callers for cell in self._changeable_reads(c))
        return NearestMarks(self.graph, marks, traced_with_caller)

    def stale_reads(
        self, contexts: list[Context], below: dict[Context, Any]
    ) -> Iterator[tuple[Context, ast.AST, Write]]:
        """Reads in `below` of something that others can change between two calls of `contexts`."""
        calls = [c for x in contexts for c in self.graph.callers[x] if c.caller not in below]
        when = order.moments(
            self.graph, ((c.caller, order.span_of(c.node, c.region)) for c in calls)
        )
        roots = self._roots(contexts, below)
        outer = {root for root in roots if isinstance(root, Cell)}
        passed = inside(v for c in contexts for v in c.parameters.values())
        judged: set[Cell] = set()
        for context in below:
            for cell, node in self._changeable_reads(context).items():
                if cell in judged:
                    continue
                judged.add(cell)
                owner = cell.owner
                if isinstance(owner, Context) and owner in below:
                    continue
                if isinstance(owner, Object):
                    holders = self.holders(owner)
                    if owner.site[0] in below and roots.isdisjoint(holders):
                        continue  # made anew by each call
                    if (
                        isinstance(owner, Container)
                        and outer.isdisjoint(holders)
                        and (owner.kind == "memory" or owner in passed)
                        and not any(
                            isinstance(h, (Instance, Class)) and h in passed for h in holders
                        )
                    ):
                        continue  # an argument: TensorFlow looks into it at each call
                for write in self._changes[cell]:
                    if write.context not in below and self._between(write, when, contexts):
                        yield context, node, write
                        break

    def holders(self, target: Object) -> set[Any]:
        """The object, and every object and variable through which it can be reached."""
        if target not in self._holders:
            found: set[Any] = {target}
            pending = [target]
            while pending:
                for cell in self._cells_holding.get(pending.pop(), ()):
                    holder = cell.owner if isinstance(cell.owner, Object) else cell
                    if holder not in found:
                        found.add(holder)
                        pending += [holder] if isinstance(holder, Object) else []
            self._holders[target] = found
        return self._holders[target]

    def unseen_changer(self, cell: Cell) -> Scope | None:
        """A function that nothing calls, and that would assign this variable or attribute."""
        for scope in self._uncalled.get(cell.name, ()):
            owner = cell.owner
            if isinstance(owner, Context):
                if cell.name in scope.declared and scope.owner_of(cell.name) is owner.scope:
                    return scope
            elif isinstance(owner, Instance) and owner.cls and cell.name in scope.stored_attributes:
                related = (getattr(entry, "scope", None) for entry in owner.cls.order)
                nearby = owner.site[0].scope.module.program is scope.module.program
                if scope.parent in related if scope.is_method else nearby:
                    return scope
        return None

    def blind_write(self, cell: Cell) -> Write | None:
        """An assignment to an attribute of this name, on an object that could be any."""
        if isinstance(cell.owner, (Instance, Class, Context)) and cell.name is not None:
            home: Context = cell.owner if isinstance(cell.owner, Context) else cell.owner.site[0]
            if home is cell.owner and home.scope.kind != "module":
                return None
            program = home.scope.module.program
            writes = self.writes.get(self._solver.library_state(f".{cell.name}"), ())
            return next((w for w in writes if w.context.scope.module.program is program), None)
        return None

    @cached_property
    def _uncalled(self) -> dict[str, list[Scope]]:
        by_name: dict[str, list[Scope]] = {}
        for scope in self.graph.uncalled:
            if scope.name not in (*_CONSTRUCTORS, "build"):
                for name in {*scope.declared, *scope.stored_attributes}:
                    by_name.setdefault(name, []).append(scope)
        return by_name

    @cached_property
    def _changes(self) -> dict[Cell, list[Write]]:
        built = self.graph.under("build", lambda call: call.region.via is Via.BUILD)
        changes = {}
        for cell, writes in self.writes.items():
            if len(writes) == 1 and cell.owner is writes[0].context and not writes[0].region.loop:
                continue  # a variable that is assigned once
            later = [
                write
                for write in writes
                if not self.initialises(write)
                and not (write.context in built and cell.owner is write.context.receiver)
                and not self.runs_once(write.context, write.region)
            ]
            if later and not self.is_scratch(cell):
                changes[cell] = later
        return changes

    def _changeable_reads(self, context: Context) -> dict[Cell, ast.AST]:
        def collect() -> dict[Cell, ast.AST]:
            found = {}
            for cell, node in context.reads.items():
                if cell.owner is context:
                    continue
                if cell in self._changes:
                    found[cell] = node
                for atom in cell.value:
                    if atom is SETTING and self._any_item in self._changes:
                        found[self._any_item] = node
                    elif atom.is_array and isinstance(atom, Tensor):
                        found |= dict.fromkeys(self._changed_memory(atom), node)
            return found

        return self.graph.memo(("reads", context), collect)

    def _changed_memory(self, array: Tensor) -> list[Cell]:
        if array.origin is MANY:
            return self._changed_arrays
        cells = [self._any_array, *([array.origin.rest] if array.origin else [])]
        return [cell for cell in cells if cell in self._changes]

    @cached_property
    def _changed_arrays(self) -> list[Cell]:
        arrays = (cell for cell in self._changes if getattr(cell.owner, "kind", None) == "memory")
        return [*arrays, *([self._any_array] if self._any_array in self._changes else [])]

    def _between(self, write: Write, when: order.Moments, contexts: list[Context]) -> bool:
        if all(self._is_defined_anew(context, write) for context in contexts):
            return False
        key = (write.context, write.node)
        if key not in self._moments:
            place = (write.context, order.span_of(write.node, write.region))
            self._moments[key] = order.moments(self.graph, [place])
        then = self._moments[key]
        # Each run of a function has its own variables, and its own copies of its inner functions.
        own = write.cell.owner is write.context and write.context.scope.kind != "module"
        within = write.context if own else None
        if own and write.context not in when:
            return False
        return order.may_precede(when, then, within) and order.may_precede(then, when, within)

    def _is_defined_anew(self, context: Context, write: Write) -> bool:
        """Whether the `def` runs again between `write` and any later call of the function.

        for rate in rates:       # the write
            def step(x): ...     # from here
            for x in data:
                step(x)          # to here, `rate` stays as it is
        """
        definition: Any = context.scope.node
        if write.context is not context.parent or not (context.closure and context.closure.in_loop):
            return False
        block = next((b for b in blocks(write.context.scope.node) if definition in b), [])
        later = block[block.index(definition) + 1 :] if block else []
        users = []
        for call in self.graph.callers[context]:
            node: Any = call.node
            holder = next((s for s in later if encloses(s, node)), None)
            by_name = dotted_name(getattr(node, "func", node)) == context.scope.name
            if call.caller is not write.context or holder is None or not by_name:
                return False
            users.append(later.index(holder))
        lifetime = later[: max(users, default=0) + 1]
        return not any(encloses(statement, write.node) for statement in lifetime)

    def _roots(self, contexts: list[Context], below: Iterable[Context]) -> set[Any]:
        """What a call starts from: its arguments, and the outer variables that it reads."""
        roots: set[Any] = {held(a) for c in contexts for v in c.parameters.values() for a in v}
        members = set(below)
        variables = set[Cell]().union(*map(self._variables_read, members))
        return roots | {cell for cell in variables if cell.owner not in members}

    def _variables_read(self, context: Context) -> list[Cell]:
        """Those that may hold an object."""
        if context not in self._variables:
            self._variables[context] = [
                cell
                for cell in context.reads
                if not isinstance(cell.owner, Object) and any(map(held, cell.value))
            ]
        return self._variables[context]

    def _outliving(self, context: Context) -> list[Write]:
        """Its writes, less those to its own variables and to containers that it has just made."""
        if context not in self._nonlocal:
            self._nonlocal[context] = list(filter(_may_last, context.writes.values()))
        return self._nonlocal[context]

    @cached_property
    def _cells_holding(self) -> dict[Object, list[Cell]]:
        index: dict[Object, list[Cell]] = {}
        cells = set(self.writes)
        for context in self.graph.callers:
            cells.update(context.reads)
            for made in context.objects.values():
                cells.add(made.rest)
                cells.update(made.cells.values())
        for cell in cells:
            for atom in cell.value:
                if not atom.plain and (target := held(atom)) is not None:
                    index.setdefault(target, []).append(cell)
        return index

    def _constructs(self, context: Context) -> bool:
        if context not in self._constructing:
            is_constructor = context.scope.name in _CONSTRUCTORS
            self._constructing[context] = is_constructor  # for a cycle of calls
            if context.receiver is not None:
                # `thing.__init__()` sets up an object again, unless its constructor says so.
                self._constructing[context] = all(
                    call.caller.receiver is context.receiver and self._constructs(call.caller)
                    for call in self.graph.callers[context]
                    if not is_constructor or _names_constructor(call)
                )
        return self._constructing[context]

    def _holds(self, context: Context, guard: Guard) -> bool:
        def guarded(region: Region) -> bool:
            return region.guard is not None and region.guard.node is guard.node

        below = self.graph.below(c.callee for c in context.calls.values() if guarded(c.region))
        writes = [w for w in context.writes.values() if guarded(w.region)]
        effects = {e.effect for e in context.events.values() if guarded(e.region)}
        for inner in below:
            writes += filter(_may_last, inner.writes.values())
            effects |= {event.effect for event in inner.events.values()}
        # TensorFlow traces again once the variables exist, and runs only that second graph. So
        # an update under the guard would be lost, and a tensor stored there would be dead.
        stored = inside(write.value for write in writes if _may_last(write))
        return (
            any(write.cell in guard.cells for write in writes)
            and Effect.CREATES_VARIABLE in effects
            and Effect.UPDATES_VARIABLE not in effects
            and not any(
                isinstance(a, Tensor) and a.kind not in ("variable", "array") for a in stored
            )
        )


def _names_constructor(call: Call) -> bool:
    return getattr(getattr(call.node, "func", None), "attr", None) in _CONSTRUCTORS


def _may_last(write: Write) -> bool:
    return not write.local and write.cell.owner is not write.context
