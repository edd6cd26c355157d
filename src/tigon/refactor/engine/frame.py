"""The state of one run of one context, and the few operations that touch the record."""

import ast
import contextlib
from collections.abc import Iterator
from typing import Any

from tigon.refactor.engine.heap import (
    Bound,
    Cell,
    Container,
    Instance,
    LibraryObject,
    Object,
    Wrapper,
)
from tigon.refactor.engine.record import Certainty, Context, Control, Event, Region, Write
from tigon.refactor.engine.solver import Solver
from tigon.refactor.engine.values import (
    ANY_OR_TENSOR,
    ANYTHING,
    NONE,
    PASSED,
    SETTING,
    STAGED_INT,
    UNKNOWN,
    UNREADABLE,
    Atom,
    Tensor,
    Value,
)
from tigon.refactor.knowledge import Effect

Locals = dict[str, Value]

_TOP = Region()
_record = tuple.__new__  # a named tuple's own constructor takes three times as long


class Frame:
    def __init__(self, solver: Solver, context: Context) -> None:
        self.solver, self.context, self.scope = solver, context, context.scope
        self.locals: Locals = dict(context.parameters)
        self.region = _TOP
        self.live = True  # false after a `return`, `raise`, `break` or `continue`
        self.node: ast.AST = context.scope.node  # the expression being interpreted
        self.statement: ast.AST = context.scope.node  # and the statement
        self.breaks: list[Locals] = []
        self.continues: list[Locals] = []
        self.returns: list[tuple[Value, Control | None]] = []
        self.loop: ast.AST | None = None  # the innermost
        self.loop_control: Control | None = None  # set if that loop runs on a tensor
        self.after_exit: Control | None = None  # a tensor decided whether we got this far
        self.unmergeable: dict[str, tuple[Control, str]] = {}  # AutoGraph cannot carry these
        self.after_choice: tuple[ast.AST, bool] | None = None  # a Python argument decided that
        self.missed: set[str] = set()  # locals read before any assignment
        self.resizing: set[ast.AST] = set()  # expressions that change a tensor's shape
        self.item_counts: set[ast.AST] = set()  # calls of `len` on a Python container
        self.trips: float = 1  # of all the Python loops around this line, multiplied
        self.through = ""  # the library's model, or the constructor, that is being interpreted
        self.assignment: ast.AST | None = None
        self.calling: list[Atom] = []  # library objects being called, to cut their cycles
        self.watched: list[Cell] | None = None  # collects the cells that a test reads

    def read(self, cell: Cell) -> Value:
        context = self.context
        cell.readers[context] = context.runs
        if cell not in context.reads:
            context.reads[cell] = self.node
        if self.watched is not None:
            self.watched.append(cell)
        return cell.value

    def peek(self, cell: Cell) -> Value:
        """Depend on a cell that the program itself does not read."""
        cell.readers[self.context] = self.context.runs
        return cell.value

    def write(self, cell: Cell, value: Value, counted: bool = True, certain: bool = True) -> None:
        self.solver.grow(cell, value)
        node = self.assignment or self.node
        local = bool(self.scope.fresh) and self._is_fresh(self.node)
        fields = cell, self.context, node, self.region, value, counted, local, certain
        self.context.writes[cell, node] = _record(Write, fields)

    def write_opaque(self, owner: Atom, name: str, value: Value) -> None:
        """Objects that we cannot tell apart share their attributes and items by name."""
        is_plain = all(atom.plain or atom is NONE or atom is SETTING for atom in value)
        self.write(
            self.solver.library_state(name), () if is_plain or owner is not SETTING else (UNKNOWN,)
        )

    def note(
        self,
        effect: Effect,
        detail: str = "",
        certainty: Certainty = Certainty.CERTAIN,
        subject: Any = None,
    ) -> None:
        fields = effect, self.context, self.node, self.region, certainty, detail, subject
        self.context.events[effect, self.node, subject] = _record(Event, fields)

    def note_if_traced(self, effect: Effect, value: Value, detail: str) -> Certainty | None:
        if certainty := traced(value):
            self.note(effect, detail, certainty)
        return certainty

    @contextlib.contextmanager
    def inside(self, **changes: Any) -> Iterator[None]:
        outer = self.region
        self.region = outer._replace(**changes)
        yield
        self.leave(outer)

    def repeating(self, **changes: Any) -> contextlib.AbstractContextManager[None]:
        """For what a library may do many times."""
        return self.inside(loop=self.region.loop or self.node, **changes)

    def leave(self, outer: Region) -> None:
        if self.after_exit and not outer.control:
            outer = outer._replace(control=self.after_exit)
        if self.after_choice and not outer.choice:
            outer = outer._replace(choice=self.after_choice)
        self.region = outer

    def container(self, kind: str, tag: Any = None) -> Container:
        key = (self.node, kind, tag)
        made = self.context.objects.get(key)
        if not isinstance(made, Container):
            made = self.context.objects[key] = Container(
                self.site, self.region.loop is not None, kind
            )
        return made

    def instance(self, role: str | None, tag: Any = None) -> Instance:
        key = (self.node, role, tag)
        made = self.context.objects.get(key)
        if not isinstance(made, Instance):
            made = self.context.objects[key] = LibraryObject(self.site, self.in_loop, None, role)
        return made

    def wrapper(self, kind: str, maker: str, target: Value, tag: Any = None) -> Wrapper:
        key = (self.node, kind, maker, tag)
        made = self.context.objects.get(key)
        if not isinstance(made, Wrapper):
            made = self.context.objects[key] = Wrapper(self.site, kind, maker)
            made.loop = self.loop
        self.solver.grow(made.rest, target)
        return made

    def bound(self, function: Atom, receiver: Atom) -> Bound:
        return self.solver.intern(Bound, function, receiver)

    def fill(self, owner: Object, key: Any, value: Value) -> None:
        """Give a new object its contents, which is not a change."""
        cell = owner.cells.get(key)
        if cell is None:
            if owner.rest.readers:
                self.solver.wake(owner.rest)
            cell = owner.cells[key] = Cell(owner, key)
            cell.value = value
        elif cell.value != value or value is ANYTHING or value is ANY_OR_TENSOR:
            self.solver.grow(cell, value)

    @property
    def drops_result(self) -> bool:
        """Whether this call is a whole statement, and so is made for its effect."""
        return isinstance(self.statement, ast.Expr) and self.statement.value is self.node

    @property
    def site(self) -> tuple[Context, ast.AST]:
        return self.context, self.node

    @property
    def in_loop(self) -> bool:
        return self.region.loop is not None

    @property
    def repeats(self) -> bool:
        """Whether this line is in a loop, here or in a caller."""
        return self.context.repeats or self.region.loop is not None

    def _is_fresh(self, node: Any) -> bool:
        node = node.func if isinstance(node, ast.Call) else node
        target = node.value if isinstance(node, (ast.Attribute, ast.Subscript)) else node
        return isinstance(target, ast.Name) and self.scope.is_fresh(target.id)


def traced(value: Value) -> Certainty | None:
    """Whether `value` would be a symbolic tensor in a trace."""
    found = None
    mixed = False
    for atom in value:
        if type(atom) is Tensor:
            if atom.kind != "array":
                found = Certainty.CERTAIN
            elif atom.flags & PASSED:
                found = found or Certainty.IF_ARRAYS
            else:
                mixed = True
        elif atom is STAGED_INT:
            found = Certainty.CERTAIN
        elif atom is UNKNOWN or atom is UNREADABLE:
            found, mixed = max(found or Certainty.POSSIBLE, Certainty.POSSIBLE), True
        elif atom is not NONE:
            mixed = True
    return Certainty.POSSIBLE if mixed and found is Certainty.CERTAIN else found
