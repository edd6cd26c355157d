"""Modules and their scopes: which names each binds, and what else its syntax alone tells."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tigon.refactor.memo import cached_property
from tigon.refactor.source.text import Document, SourceError

MAX_DEPTH = 500  # of the syntax tree; a chain of `elif` or `+` counts one level a link
MAX_STATES = 10_000_000  # one scope's variables times its branches, each of which copies them

Definition = ast.FunctionDef | ast.AsyncFunctionDef
Kind = Literal["module", "class", "function", "lambda"]

_FRESH = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_BRANCHING = {ast.If, ast.For, ast.While, ast.Try, ast.match_case, ast.ListComp, ast.DictComp}
_SCOPES = {ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef}
_OPERATIONS = {ast.Expr, ast.keyword, ast.BinOp, ast.Subscript, ast.Tuple, ast.List}
# The fields, and the nodes, that hold no syntax to look into.
_LEAVES = {
    *("ctx", "op", "ops", "type_comment", "arg", "name", "conversion"),
    *("simple", "rest", "kwd_attrs", "str"),
}
_CHILDLESS = {ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal, ast.MatchSingleton}
_CHILD_FIELDS: dict[type, tuple[str, ...]] = {}


@dataclass(eq=False)
class InlineStep:
    """Statements of a loop that could be a function. `source.steps` finds them."""

    name: str
    parameters: list[str]
    results: list[str]
    statements: list[ast.stmt]  # from the `with` that opens the tape, to the last update
    deferred: list[ast.stmt]  # among them, or in a `with` among them, but to stay in the loop
    block: list[ast.stmt]  # that holds `statements`
    loop: ast.For | ast.While  # before which the function is defined
    loop_block: list[ast.stmt]


@dataclass(eq=False)
class Module:
    """A source file. It has no `scope` when it could not be read."""

    path: Path
    checked: bool  # False for a file that is read only to understand the checked ones
    document: Document | None = None
    scope: "Scope | None" = None
    error: SourceError | None = None
    program: "Module | None" = None  # stands for all the modules that imports connect it to
    program_size: int = 0  # syntax nodes in them
    scopes: "dict[ast.AST, Scope]" = field(default_factory=dict)
    imports: list[ast.Import | ast.ImportFrom] = field(default_factory=list)
    exported: set[str] = field(default_factory=set)  # names that its importers may read
    steps: dict[ast.AST, InlineStep] = field(default_factory=dict)  # by the `def` made for each

    @cached_property
    def stored_attributes(self) -> set[str]:
        return {name for scope in self.scopes.values() for name in scope.stored_attributes}

    @cached_property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def is_test(self) -> bool:
        name = self.path.name
        return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py"))


@dataclass(eq=False)
class Scope:
    kind: Kind
    name: str
    node: Any  # the ast.Module, ClassDef, FunctionDef or Lambda
    module: Module
    parent: "Scope | None"
    bindings: dict[str, int] = field(default_factory=dict)  # how many places bind each name
    declared: dict[str, str] = field(default_factory=dict)  # "global" or "nonlocal"
    shared: set[str] = field(default_factory=set)  # rebound from an inner scope
    fresh: dict[str, int] = field(default_factory=dict)  # how many bind it to a new container
    mentions: set[str] = field(default_factory=set)  # names, and `.attributes`, that it reads
    stored_attributes: set[str] = field(default_factory=set)
    result_attributes: set[str] = field(default_factory=set)  # read as in `make().attribute`
    imports: list[ast.Import | ast.ImportFrom] = field(default_factory=list)
    positional: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()  # positional and keyword-only
    owners: "dict[str, Scope]" = field(default_factory=dict)  # a memo of `owner_of`
    syntax: set[type] = field(default_factory=set)  # its kinds of node, but for the commonest
    has_inner_functions: bool = False
    is_generator: bool = False
    branches: int = 0
    size: int = 0
    depth: int = 0

    @cached_property
    def dotted(self) -> str:
        if self.parent is None or self.parent.kind == "module":
            return self.name
        return f"{self.parent.dotted}.{self.name}"

    @cached_property
    def is_method(self) -> bool:
        return self.parent is not None and self.parent.kind == "class" and self.kind == "function"

    @cached_property
    def receiver(self) -> str | None:
        """The name of `self` or `cls`."""
        if not self.is_method or not self.positional:
            return None
        static = any(dotted_name(node) == "staticmethod" for node in self.node.decorator_list)
        return None if static else self.positional[0]

    @property
    def step(self) -> InlineStep | None:
        """If the function is not in the source, the statements that it stands for."""
        return self.module.steps.get(self.node)

    def owner_of(self, name: str) -> "Scope":
        """The scope whose variable `name` is when it is used here; the module if none binds it."""
        scope = self
        while scope.parent is not None:
            if scope.declared.get(name) == "global":
                return self.module.scope or scope
            if name in scope.bindings and (scope is self or scope.kind != "class"):
                break
            scope = scope.parent
        return scope

    def is_fresh(self, name: str) -> bool:
        """Whether the local `name` only ever holds containers made in this very call."""
        return self.kind != "module" and self.fresh.get(name, -1) == self.bindings.get(name)

    def bind(self, name: str) -> None:
        if name not in self.declared or self.parent is None:
            self.bindings[name] = self.bindings.get(name, 0) + 1


def dotted_name(node: ast.AST) -> str | None:
    """`a.b.c` for an expression of that form."""
    ending = ""
    while isinstance(node, ast.Attribute):
        ending = f".{node.attr}{ending}"
        node = node.value
    return node.id + ending if isinstance(node, ast.Name) else None


def encloses(outer: Any, inner: Any) -> bool:
    """Whether the text of `inner` lies within that of `outer`."""
    if not hasattr(inner, "lineno"):
        return False
    starts = (outer.lineno, outer.col_offset) <= (inner.lineno, inner.col_offset)
    return starts and (inner.end_lineno, inner.end_col_offset) <= (
        outer.end_lineno,
        outer.end_col_offset,
    )


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Each list of statements in `node`, at any depth."""
    pending = [node]
    for parent in pending:
        for name in ("body", "orelse", "finalbody", "handlers", "cases"):
            children = getattr(parent, name, None)
            if isinstance(children, list):
                pending += children
                if name not in ("handlers", "cases"):
                    yield children


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def build_scopes(module: Module, tree: ast.Module) -> None:
    """Find the module's scopes, level by level and without recursion. Raises if it is too large."""
    top = Scope("module", module.path.stem, tree, module, None)
    pending = [(top, list[Any](tree.body), 0)]
    scopes = [top]
    while pending:
        scope, level, base = pending.pop()
        while level:
            scope.size += len(level)
            scope.depth += 1
            if base + scope.depth > MAX_DEPTH:
                line = next((node.lineno for node in level if hasattr(node, "lineno")), 1)
                raise SourceError(f"the code is nested more than {MAX_DEPTH} levels deep", line)
            below: list[Any] = []
            for node in level:
                kind = type(node)  # the four commonest are dealt with here, to save a call
                if kind is ast.Name:
                    if type(node.ctx) is ast.Load:
                        scope.mentions.add(node.id)
                    else:
                        scope.bind(node.id)
                elif kind is ast.Constant:
                    continue
                elif kind is ast.Attribute:
                    _note_attribute(node, scope)
                    below.append(node.value)
                elif kind is ast.Call:
                    below += (node.func, *node.args, *node.keywords)
                elif (inner := _visit(node, scope, below)) is not None:
                    scopes.append(inner)
                    body = node.body if isinstance(node.body, list) else [node.body]
                    pending.append((inner, body, base + scope.depth))
            level = below
        if len(scope.bindings) * scope.branches > MAX_STATES:
            limit = f"its variables times its branches exceed {MAX_STATES:,}"
            raise SourceError(
                f"`{scope.name}` is too large: {limit}", getattr(scope.node, "lineno", 1)
            )
    module.scope, module.scopes, module.imports = top, {}, []
    for scope in scopes:
        module.scopes[scope.node] = scope
        module.imports += scope.imports
        for name in scope.declared:
            if scope is not top:
                scope.bindings.pop(name, None)
                scope.owner_of(name).shared.add(name)
        if scope.is_method and scope.parent is not None:
            scope.parent.stored_attributes |= scope.stored_attributes


def _visit(node: Any, scope: Scope, below: list[Any]) -> Scope | None:
    """Note what `node` binds, and queue its children. Returns the scope that it opens, if any."""
    kind = type(node)
    if kind in _SCOPES:
        return _open(node, scope, below)
    if kind is ast.comprehension:  # its targets belong to the comprehension
        below += [node.iter, *node.ifs]
        return None
    if kind not in _OPERATIONS:
        _note(node, scope)
    if (fields := _CHILD_FIELDS.get(kind)) is None:
        fields = _CHILD_FIELDS[kind] = (
            () if kind in _CHILDLESS else tuple(f for f in kind._fields if f not in _LEAVES)
        )
    for name in fields:
        child = getattr(node, name)
        if type(child) is list:
            below += filter(None, child)  # a dict has None for the key of `**`
        elif child is not None:
            below.append(child)
    return None


def _note_attribute(node: ast.Attribute, scope: Scope) -> None:
    if type(node.ctx) is ast.Store:
        scope.stored_attributes.add(node.attr)
    else:
        scope.mentions.add(f".{node.attr}")
        if type(node.value) is ast.Call and dotted_name(node.value.func) != "super":
            scope.result_attributes.add(node.attr)


def _note(node: Any, scope: Scope) -> None:
    kind = type(node)
    scope.syntax.add(kind)
    if kind is ast.Assign or kind is ast.AnnAssign:
        targets = node.targets if kind is ast.Assign else [node.target]
        if isinstance(node.value, _FRESH) and isinstance(targets[0], ast.Name):
            scope.fresh[targets[0].id] = scope.fresh.get(targets[0].id, 0) + 1
    elif kind in _BRANCHING:
        scope.branches += 1
    elif kind is ast.Import or kind is ast.ImportFrom:
        scope.imports.append(node)
        for alias in node.names:
            scope.bind(bound_name(alias))
    elif kind is ast.Global or kind is ast.Nonlocal:
        scope.declared |= dict.fromkeys(node.names, "global" if kind is ast.Global else "nonlocal")
    elif kind is ast.Yield or kind is ast.YieldFrom:
        scope.is_generator = True
    elif kind is ast.ExceptHandler or kind is ast.MatchAs or kind is ast.MatchStar:
        if node.name:
            scope.bind(node.name)
    elif kind is ast.MatchMapping and node.rest:
        scope.bind(node.rest)


def _open(node: Any, scope: Scope, below: list[Any]) -> Scope:
    if not isinstance(node, ast.Lambda):
        scope.bind(node.name)
        below += node.decorator_list
    scope.has_inner_functions = True
    if isinstance(node, ast.ClassDef):
        below += [*node.bases, *node.keywords]
        return Scope("class", node.name, node, scope.module, scope)
    if isinstance(node, ast.Lambda):
        inner = Scope("lambda", "<lambda>", node, scope.module, scope)
    else:
        inner = Scope("function", node.name, node, scope.module, scope)
    arguments = node.args
    below += [value for value in (*arguments.defaults, *arguments.kw_defaults) if value]
    inner.positional = tuple(arg.arg for arg in (*arguments.posonlyargs, *arguments.args))
    inner.parameters = inner.positional + tuple(arg.arg for arg in arguments.kwonlyargs)
    inner.bindings = dict.fromkeys(inner.parameters, 1)
    for packed in (arguments.vararg, arguments.kwarg):
        if packed:
            inner.bindings[packed.arg] = inner.fresh[packed.arg] = 1
    return inner
