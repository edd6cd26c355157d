"""Things with an identity, each standing for all that one place in the source creates."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tigon.refactor.engine.values import Atom, Library, Value
from tigon.refactor.source.scopes import Scope


class Cell:
    """A variable, attribute or item. Its value only grows, and its readers then run again."""

    __slots__ = ("name", "owner", "readers", "value")

    def __init__(self, owner: Any, name: Any) -> None:
        self.owner = owner  # a Context for a variable, an Object, or None for library state
        self.name = name
        self.value: Value = ()
        self.readers: dict[Any, int] = {}  # each context, with the run in which it last read


class Object(Atom):
    """`site` is where it is made: the context and the expression."""

    __slots__ = ("cells", "in_loop", "lost", "rest", "site")

    def __init__(self, site: tuple[Any, ast.AST], in_loop: bool) -> None:
        self.site, self.in_loop = site, in_loop
        self.cells: dict[Any, Cell] = {}
        self.rest = Cell(self, None)  # what is stored under a key that we do not know
        self.lost = False

    def lose(self) -> None:
        self.lost = True

    def cell(self, key: Any) -> Cell:
        cell = self.cells.get(key)
        if cell is None:
            cell = self.cells[key] = Cell(self, key)
        return cell


class Container(Object):
    """A list, tuple, set, dict, iterator or shape; or the memory of an array."""

    __slots__ = ("keys", "kind", "length", "record", "special", "trips", "uneven")

    def __init__(self, site: tuple[Any, ast.AST], in_loop: bool, kind: str) -> None:
        super().__init__(site, in_loop)
        self.kind = kind
        self.length: int | None = -1  # -1 until it is first filled; None once it is not known
        self.special = ""  # its class, if that only acts as its `kind` does: a deque, say
        self.uneven = False  # its length is seen to change from one time to the next
        self.trips: float = 0  # of a range and what is made from one: its length, or infinity
        self.keys = Cell(self, None)
        self.record: Class | None = None  # the class of a named tuple


class Instance(Object):
    """An object of one of the user's classes, or of a library's `role`, or of both."""

    __slots__ = ("cls", "made_by", "role", "traits")

    def __init__(
        self, site: tuple[Any, ast.AST], in_loop: bool, cls: Class | None, role: str | None
    ) -> None:
        super().__init__(site, in_loop)
        self.cls, self.role = cls, role
        self.made_by = ""  # the library's name for its class
        self.traits: set[str] = set()


class LibraryObject(Instance):
    """An instance of a library's own class. These cost little, so a value may hold many."""

    __slots__ = ()
    cheap = True


class Class(Object):
    """Its `rest` holds its bases. One made by `namedtuple` has no scope."""

    __slots__ = ("fields", "instances", "order", "record_kind", "scope")

    def __init__(self, site: tuple[Any, ast.AST], scope: Scope | None) -> None:
        super().__init__(site, False)
        self.scope = scope
        self.order: tuple[Class | Library, ...] = (self,)  # of method resolution
        self.fields: tuple[str, ...] = ()
        self.record_kind: str | None = None  # "dataclass" or "namedtuple"
        self.instances: list[Instance] = []


class Closure(Object):
    """A function of the user's, with the context that defined it. Its cells hold attributes."""

    __slots__ = ("defaults", "scope")
    is_function = True

    def __init__(self, site: tuple[Any, ast.AST], scope: Scope) -> None:
        super().__init__(site, False)
        self.scope = scope
        self.defaults = Object(site, False)


class Wrapper(Object):
    """A callable that a library made of another, which is in `rest`. Its cells hold options.

    `kind` is one of: staged, partial, transform, staticmethod, classmethod, property,
    contextmanager, custom_gradient, unconverted, command, fixture, cases, cache, opaque; or
    "decorator" for one that still waits for its function.
    `maker` is the library name that made it.
    """

    __slots__ = ("decorates", "graph_use", "kind", "loop", "maker", "makes")
    is_function = True

    def __init__(self, site: tuple[Any, ast.AST], kind: str, maker: str) -> None:
        super().__init__(site, False)
        self.kind, self.maker = kind, maker
        self.makes = kind  # of a decorator, the kind of wrapper that it makes
        self.decorates: Scope | None = None
        self.loop: ast.AST | None = None  # the innermost one in which it is made
        self.graph_use: tuple[Any, ast.AST] | None = None  # where it is used as more than a call


class Bound(Atom):
    __slots__ = ("function", "is_function", "receiver")

    def __init__(self, function: Atom, receiver: Atom) -> None:
        self.function, self.receiver = function, receiver
        self.is_function = isinstance(function, (Closure, Wrapper))

    def lose(self) -> None:
        self.function.lose()
        self.receiver.lose()


class Super(Atom):
    __slots__ = ("after", "receiver")

    def __init__(self, after: Atom, receiver: Atom) -> None:
        self.after, self.receiver = after, receiver


class ProjectModule(Atom):
    """One of the project's modules, or a package folder."""

    __slots__ = ("place",)

    def __init__(self, place: Path) -> None:
        self.place = place


@dataclass(slots=True)
class Arguments:
    positional: list[Value]
    keywords: dict[str, Value] = field(default_factory=dict)
    more: Value = ()  # from a `*` of unknown length
    more_keywords: Value = ()
    inexact: bool = False  # some of these may be absent at run time
    fallback: Value = ()  # for each parameter that would otherwise have no value

    def get(self, position: int, *names: str) -> Value:
        if 0 <= position < len(self.positional):
            return self.positional[position]
        for name in names:
            if name in self.keywords:
                return self.keywords[name]
        return (self.more or self.fallback if position == 0 else self.more) if position >= 0 else ()

    def values(self) -> list[Value]:
        values = [*self.positional, *self.keywords.values()]
        if self.more or self.more_keywords:
            values += filter(None, (self.more, self.more_keywords))
        return values

    def replace(
        self, positional: list[Value], keywords: dict[str, Value] | None = None
    ) -> Arguments:
        keywords = self.keywords if keywords is None else keywords
        return Arguments(
            positional, keywords, self.more, self.more_keywords, self.inexact, self.fallback
        )
