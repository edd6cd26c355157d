"""Which names a piece of syntax reads and binds, and helpers that write syntax."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

GENERATED = "tg:"
"""Begins each name that conversion adds. No source text can spell it, so none can clash."""
HOOKS = f"{GENERATED}hooks"

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)

_TYPE_ALIAS: Any = getattr(ast, "TypeAlias", ())  # From Python 3.12 on.
_PLACED = "is_placed"
_LOCATED = (ast.expr, ast.stmt, ast.keyword, ast.arg, ast.excepthandler, ast.pattern)

Block = list[ast.stmt]
N = TypeVar("N", bound=ast.AST)


def children(node: ast.AST) -> list[ast.AST]:
    """All but operators and contexts. Conversion would spend half its time in `ast`'s version."""
    found: list[ast.AST] = []
    for part in node.__dict__.values():
        if type(part) is list:
            found += [each for each in part if isinstance(each, ast.AST)]
        elif isinstance(part, ast.AST) and part._fields:
            found.append(part)
    return found


def walk(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """These nodes and all below them."""
    found = list(nodes)
    for node in found:
        found += children(node)
    return found


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all below them, except the bodies of nested functions and classes."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]  # Its target is its own.
        elif isinstance(node, FUNCTIONS):
            defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            pending += [*defaults, *getattr(node, "decorator_list", ())]
        elif isinstance(node, ast.ClassDef):
            pending += [*node.decorator_list, *node.bases, *node.keywords]
        elif isinstance(node, _TYPE_ALIAS):
            pending.append(node.name)  # Its parameters are its own.
        else:
            pending += children(node)


def bound(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str | None] = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names.add(node.rest)
        else:  # Definitions, handlers and capture patterns.
            names.add(getattr(node, "name", None))
    return {name for name in names if isinstance(name, str)}


def read(nodes: Iterable[ast.AST]) -> set[str]:
    """Every name that may be read, at any depth."""
    names = set()
    for inner in walk(nodes):
        if isinstance(inner, ast.Name) and not isinstance(inner.ctx, ast.Store):
            names.add(inner.id)
        elif isinstance(inner, ast.AugAssign) and isinstance(inner.target, ast.Name):
            names.add(inner.target.id)
    return names


def declared(nodes: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in nodes if isinstance(node, kind) for name in node.names}


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    starred = [arg for arg in (arguments.vararg, arguments.kwarg) if arg]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


def hook(name: str, *args: ast.expr) -> ast.expr:
    return ast.Call(hook_value(name), list(args), [])


def hook_value(name: str) -> ast.expr:
    return ast.Attribute(load(HOOKS), name, ast.Load())


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr | bool) -> ast.stmt:
    expression = ast.Constant(value) if isinstance(value, bool) else value
    return ast.Assign([ast.Name(name, ast.Store())], expression)


def signature(names: Iterable[str] = ()) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def define(name: str, arguments: ast.arguments, body: Block) -> ast.FunctionDef:
    definition: Any = ast.parse("def f(): pass").body[0]
    del definition.lineno
    definition.name, definition.args, definition.body = name, arguments, body
    return definition  # type: ignore[no-any-return]


def thunk(body: ast.expr) -> ast.expr:
    return ast.Lambda(signature(), body)


def mention(names: Iterable[str]) -> ast.expr:
    """A lambda whose closure gives the hooks the cells of these variables."""
    loads = list(map(load, sorted(names)))
    return thunk(ast.Tuple(loads, ast.Load())) if loads else ast.Constant(None)


def placed(node: N) -> N:
    """Note that all of this tree has positions, so that `at` need not walk it again."""
    setattr(node, _PLACED, True)
    return node


def at(model: ast.AST, node: N) -> N:
    """Put new syntax on the first line of `model`."""
    pending: list[ast.AST] = [node]
    while pending:
        inner = pending.pop()
        if not hasattr(inner, _PLACED):
            pending += children(inner)
        if isinstance(inner, _LOCATED) and not hasattr(inner, "lineno"):
            _place(inner, model)
    return node


def completed(module: ast.Module) -> ast.Module:
    """Give each node that still has no position that of its parent."""
    pending: list[tuple[ast.AST, ast.AST]] = [(node, module) for node in module.body]
    while pending:
        node, parent = pending.pop()
        if isinstance(node, _LOCATED):
            if not hasattr(node, "lineno"):
                _place(node, parent)
            parent = node
        if not hasattr(node, _PLACED):
            pending += [(child, parent) for child in children(node)]
    return module


def _place(node: Any, model: ast.AST) -> None:
    node.lineno = node.end_lineno = getattr(model, "lineno", 1)
    node.col_offset = node.end_col_offset = getattr(model, "col_offset", 0)
