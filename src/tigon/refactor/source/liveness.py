"""Which variables statements read and assign, and which are still needed after them."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

Names = dict[str, None]  # a set that keeps the order of the source

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Position(NamedTuple):
    """A statement's place in one block of the statement, or scope, around it."""

    parent: Any
    block: list[ast.stmt]
    offset: int


def reads(*nodes: ast.AST) -> Names:
    """The variables that they may read or delete."""
    return dict.fromkeys(name for node in nodes for name in _reads(node))


def stores(*nodes: ast.AST) -> Names:
    """The variables that they may assign."""
    return dict.fromkeys(name for node in nodes for name in _stores(node))


def flow(block: Sequence[ast.stmt], assigned: Iterable[str] = ()) -> tuple[Names, Names]:
    """The variables that a block may read before it assigns them, and those that it must assign.

    y = x + 1
    if y > limit:      # reads `x` and `limit` first
        z = y          # must assign `y`, but not `z`
    """
    exposed: Names = {}
    known: Names = dict.fromkeys(assigned)

    def use(names: Iterable[str]) -> None:
        exposed.update((name, None) for name in names if name not in known)

    for statement in block:
        if isinstance(statement, ast.With):
            use(reads(*statement.items))
            inner, known = flow(statement.body, known | stores(*statement.items))
            exposed |= inner
        elif isinstance(statement, ast.If):
            use(reads(statement.test))
            (first, yes), (second, no) = flow(statement.body, known), flow(statement.orelse, known)
            exposed |= first | second
            known = {name: None for name in yes if name in no}
        elif isinstance(statement, (ast.For, ast.While)):
            use(reads(statement.iter if isinstance(statement, ast.For) else statement.test))
            use(_next_trip(statement))
        else:
            use(reads(statement))
            if isinstance(statement, ast.Assign):
                known |= stores(*statement.targets)
            elif isinstance(statement, (ast.AugAssign, ast.AnnAssign)) and statement.value:
                known |= stores(statement.target)
    return exposed, known


def live_after(path: Sequence[Position]) -> Names:
    """The variables that may be read after the statement that `path` leads to."""
    live: Names = {}
    for parent, block, offset in path:
        live |= flow(block[offset + 1 :])[0]
        if isinstance(parent, (ast.For, ast.While)):
            live |= _next_trip(parent)
        elif isinstance(parent, ast.Try):
            live |= reads(*parent.handlers, *parent.orelse, *parent.finalbody)
    return live


def assigned_before(path: Sequence[Position]) -> Names:
    """The variables that are sure to have a value at the statement that `path` leads to."""
    known: Names = {}
    for parent, block, offset in path:
        if isinstance(parent, ast.For) and block is parent.body:
            known |= stores(parent.target)
        known = flow(block[:offset], known)[1]
    return known


def _next_trip(loop: ast.For | ast.While) -> Names:
    if isinstance(loop, ast.For):
        return flow(loop.body, stores(loop.target))[0] | reads(*loop.orelse)
    return reads(loop.test, *loop.orelse) | flow(loop.body)[0]


def _reads(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Store):
            yield node.id
        return
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target.id
    own: Iterable[str] = ()
    if isinstance(node, _COMPREHENSIONS):
        yield from _reads(node.generators[0].iter)
        own = stores(*(generator.target for generator in node.generators))
    elif isinstance(node, ast.Lambda):
        yield from _reads(node.args)
        own = [part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)]
    for child in ast.iter_child_nodes(node):
        yield from (name for name in _reads(child) if name not in own)


def _stores(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif name := getattr(node, "name", None) or getattr(node, "rest", None):
        yield name  # a definition, an `except ... as`, or a pattern
    if isinstance(node, (*_DEFINITIONS, ast.Lambda)):
        return
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.comprehension):
            yield from _stores(child)
        else:
            yield from stores(child.iter, *child.ifs)
