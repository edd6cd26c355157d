"""What the interpreter records, and the rules later read: contexts, calls, events and writes."""

from __future__ import annotations

import ast
import enum
from typing import Any, NamedTuple

from tigon.refactor.engine.heap import Cell, Closure, Object, Wrapper
from tigon.refactor.engine.values import Atom, Value
from tigon.refactor.knowledge import Effect
from tigon.refactor.source.scopes import Scope


class Certainty(enum.IntEnum):
    """How sure we are that a value is a tensor once its function is staged."""

    IF_ARRAYS = 1  # it is an array from an argument: a tensor if the staged function takes arrays
    POSSIBLE = 2
    CERTAIN = 3


class Via(enum.Enum):
    """How control reaches a callee."""

    __hash__ = object.__hash__  # Enum's own is slow

    CALL = enum.auto()
    IMPORT = enum.auto()
    BUILD = enum.auto()  # Keras runs `build` once, staged or not
    STAGED = enum.auto()  # the callee is traced
    DETACHED = enum.auto()  # the callee runs eagerly even from a graph
    UNKNOWN = enum.auto()  # it was handed to code that we cannot see


class Control(NamedTuple):
    """Control flow on a tensor. `side` tells the branches of an `if` apart; a loop has none."""

    node: ast.AST
    certainty: Certainty
    side: bool | None


class Guard(NamedTuple):
    """`if self.weights is None:` and its kin. It holds only if its body then fills `cells`."""

    node: ast.AST
    cells: tuple[Cell, ...]


class Region(NamedTuple):
    """What surrounds a line within its own function."""

    loop: ast.AST | None = None  # the outermost
    control: Control | None = None
    choice: tuple[ast.AST, bool] | None = None  # the outermost branch on a Python argument
    branch: ast.AST | None = None  # the innermost `if`
    guard: Guard | None = None
    handler: ast.AST | None = None  # one that could catch an op's error
    must_fail: bool = False  # inside `assertRaises` or `pytest.raises`
    tried: bool = False  # inside a `try` or `with` that may catch some error
    taped: bool = False  # a gradient tape is recording
    replicated: bool = False  # inside `strategy.run`
    via: Via = Via.CALL
    stager: Wrapper | None = None
    training: bool = False  # Keras has been told which mode this call runs in
    rehearsed: bool = False  # Keras may first run this call only to build the layers in it
    unconverted: bool = False  # AutoGraph leaves the callee alone


class Event(NamedTuple):
    effect: Effect
    context: Context
    node: ast.AST
    region: Region
    certainty: Certainty
    detail: str
    subject: Any


class Write(NamedTuple):
    """A change to something that already exists.

    `counted` is true of the kinds that the `side_effects` fact counts: assignment and `append`.
    """

    cell: Cell
    context: Context
    node: ast.AST
    region: Region
    value: Value
    counted: bool
    local: bool  # the target was plainly made by this very call
    certain: bool


class Call(NamedTuple):
    caller: Context
    callee: Context
    node: ast.AST
    region: Region
    arguments: dict[str, Value]  # only those that the caller supplies
    through: str = ""  # unless the caller spells it out: a library's model, or "syntax"


class Context:
    """One function (or module) as it runs for some of its callers."""

    def __init__(self, scope: Scope, closure: Closure | None, receiver: Atom | None) -> None:
        self.scope, self.closure, self.receiver = scope, closure, receiver
        self.parent: Context | None = closure.site[0] if closure else None
        self.parameters: dict[str, Value] = {}
        self.variables: dict[str, Cell] = {}
        self.globals: dict[str, Cell] = {}  # a memo of the module's variables that it reads
        self.result = Cell(self, None)
        self.objects: dict[Any, Object] = {}
        self.callees: dict[Any, Context] = {}
        self.loop_states: dict[ast.AST, dict[str, Value]] = {}
        self.blurred = False  # several calls share it, so its values mix those of all of them
        self.repeats = False  # some call of it, or of a caller, is in a loop
        self.stale = True
        self.running = False
        self.queued = False
        self.runs = 0
        # Those of the latest run.
        self.calls: dict[Any, Call] = {}
        self.events: dict[Any, Event] = {}
        self.reads: dict[Cell, ast.AST] = {}
        self.writes: dict[Any, Write] = {}

    def variable(self, name: str) -> Cell:
        cell = self.variables.get(name)
        if cell is None:
            cell = self.variables[name] = Cell(self, name)
        return cell
