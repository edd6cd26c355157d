"""What callers do with a function's result: whether they could tell a tensor from a number."""

import ast
import functools
from collections.abc import Iterator

from tigon.refactor.engine.heap import Container
from tigon.refactor.engine.record import Call
from tigon.refactor.engine.values import Atom, Value
from tigon.refactor.facts.function import Function
from tigon.refactor.facts.state import cells_of, inside
from tigon.refactor.source.scopes import Scope, dotted_name

# These give the same answer for a Python number and for the tensor made of it.
_CONVERSIONS = ("int", "float", "bool")


def observed(function: Function, calls: list[Call]) -> Iterator[tuple[Atom, Call]]:
    """The parts of the function's result that one of `calls` may look at as they are."""
    for call in calls:
        scope, value = call.caller.scope, call.callee.result.value
        uses = function.graph.memo(("uses", scope), functools.partial(_Uses, scope))
        parts = (
            uses.looked_at(call.node, value, set()) if isinstance(call.node, ast.Call) else [value]
        )
        for atom in inside(parts):
            if not isinstance(atom, Container):
                yield atom, call


class _Uses:
    """Follows a value through the names that one scope gives it."""

    def __init__(self, scope: Scope) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.loads: dict[str, list[ast.Name]] = {}
        self.declared = scope.declared
        pending = [scope.node]
        for parent in pending:
            for child in ast.iter_child_nodes(parent):
                pending.append(child)
                self.parents[child] = parent
                if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Load):
                    self.loads.setdefault(child.id, []).append(child)

    def looked_at(self, node: ast.AST, value: Value, seen: set[str]) -> list[Value]:
        parent = self.parents.get(node)
        if isinstance(parent, ast.Expr):
            return []
        if isinstance(parent, ast.Call) and dotted_name(parent.func) in _CONVERSIONS:
            return []
        if isinstance(parent, ast.FormattedValue) and parent.format_spec:
            return []
        if isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Constant):
            return self.looked_at(parent, _item(value, parent.slice.value), seen)
        if isinstance(parent, ast.Assign):
            return [part for target in parent.targets for part in self._bound(target, value, seen)]
        return [value]

    def _bound(self, target: ast.expr, value: Value, seen: set[str]) -> list[Value]:
        if (
            isinstance(target, ast.Name)
            and target.id not in seen
            and target.id not in self.declared
        ):
            uses = self.loads.get(target.id, [])
            return [part for use in uses for part in self.looked_at(use, value, seen | {target.id})]
        parts = getattr(target, "elts", None)
        if parts is None or any(isinstance(part, ast.Starred) for part in parts):
            return [value]
        return [v for i, part in enumerate(parts) for v in self._bound(part, _item(value, i), seen)]


def _item(value: Value, key: object) -> Value:
    items: Value = ()
    for atom in value:
        if not isinstance(atom, Container):
            items += (atom,)
        else:
            cells = [atom.rest, atom.cells[key]] if key in atom.cells else cells_of(atom)
            items += tuple(item for cell in cells for item in cell.value)
    return items
