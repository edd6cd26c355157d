"""What callers do with a function's result: whether they could tell a tensor from a number."""

import ast
import functools
import struct
from collections.abc import Iterator
from typing import Any

from tigon.refactor.engine.heap import Container
from tigon.refactor.engine.record import Call
from tigon.refactor.engine.values import Atom, Const, Tensor, Value
from tigon.refactor.facts.function import Function
from tigon.refactor.facts.state import cells_of, inside
from tigon.refactor.knowledge import Effect
from tigon.refactor.source.scopes import Scope, dotted_name, encloses

# These give the same answer for a Python number and for the tensor made of it.
_CONVERSIONS = ("int", "float", "bool")
_TERMINALS = (ast.Name, ast.Constant, ast.Load, ast.Store)
_MAY_UPDATE = {
    Effect.UPDATES_VARIABLE,
    Effect.UPDATES_IN_TRAINING,
    Effect.UNKNOWN_CALL,
    Effect.EAGER_ONLY,
}


def observed(function: Function, calls: list[Call]) -> Iterator[tuple[Atom, Call]]:
    """The parts of the function's result that one of `calls` may look at as they are."""
    for call in calls:
        scope, value = call.caller.scope, call.callee.result.value
        uses = function.graph.memo(("uses", scope), functools.partial(_Uses, scope))
        parts = [value]
        if isinstance(call.node, ast.Call):
            followed = uses.followed(call.node, value, set())
            parts = [part for use, part in followed if not _is_converted(uses, use, part)]
        for atom in inside(parts):
            if not isinstance(atom, Container):
                yield atom, call


def _is_converted(uses: "_Uses", use: ast.AST, part: Value) -> bool:
    # A float would have lost digits, and a variable may have changed by the time it is converted.
    if any(_loses_digits(atom) or atom.plain == "str" for atom in part):
        return False
    if all(isinstance(a, Tensor) and a.kind == "dense" for a in part) and uses.needs_tensor(use):
        return True
    return uses.converts(use) and not any(getattr(atom, "kind", "") == "variable" for atom in part)


def _loses_digits(atom: Atom) -> bool:
    """Whether it is a Python float that a float32 may not hold."""
    if isinstance(atom, Const) and atom.plain == "float" and abs(atom.value) < 2**64:
        return bool(struct.unpack("f", struct.pack("f", atom.value))[0] != atom.value)
    return atom.plain == "float"


def is_read_at_once(function: Function, call: Call) -> bool:
    """Whether the caller only takes the values of the variables returned, before any changes.

    It then cannot tell them from the tensors that a graph returns in their place.
    """
    scope, graph, start = call.caller.scope, function.graph, call.node
    if not isinstance(start, ast.Call):
        return False
    uses = graph.memo(("uses", scope), functools.partial(_Uses, scope))
    updates = [e.node for e in call.caller.events.values() if e.effect in _MAY_UPDATE]
    updates += [c.node for c in call.caller.calls.values() if graph.effects[c.callee] & _MAY_UPDATE]
    updates = [node for node in updates if node is not start and hasattr(node, "lineno")]
    for use, value in uses.followed(start, call.callee.result.value, set()):
        if not any(getattr(atom, "kind", "") == "variable" for atom in inside([value])):
            continue
        if not uses.takes_value(use) or any(uses.may_fall_between(n, start, use) for n in updates):
            return False
    return True


class _Uses:
    """Follows a value through the names that one scope gives it."""

    def __init__(self, scope: Scope) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.loads: dict[str, list[ast.Name]] = {}
        self.declared = scope.declared
        pending = [scope.node]
        for parent in pending:
            for child in () if type(parent) in _TERMINALS else ast.iter_child_nodes(parent):
                pending.append(child)
                self.parents[child] = parent
                if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Load):
                    self.loads.setdefault(child.id, []).append(child)

    def followed(self, node: ast.AST, value: Value, seen: set[str]) -> list[tuple[ast.AST, Value]]:
        """Each expression that uses some part of `value`, through indexing and assignments."""
        parent = self.parents.get(node)
        if isinstance(parent, ast.Expr):
            return []
        if isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Constant):
            return self.followed(parent, _item(value, parent.slice.value), seen)
        if isinstance(parent, ast.Assign):
            return [use for target in parent.targets for use in self._bound(target, value, seen)]
        return [(node, value)]

    def converts(self, use: ast.AST) -> bool:
        """Whether it gives the same for a number and for the tensor made of it."""
        parent = self.parents.get(use)
        if isinstance(parent, ast.Call):
            return dotted_name(parent.func) in _CONVERSIONS
        return isinstance(parent, ast.FormattedValue) and parent.format_spec is not None

    def needs_tensor(self, use: ast.AST) -> bool:
        """Whether it would raise for a Python number."""
        return getattr(self.parents.get(use), "attr", None) in ("numpy", "shape", "dtype")

    def takes_value(self, use: ast.AST) -> bool:
        """Whether it gives the same for a variable and for the tensor that it holds."""
        parent = self.parents.get(use)
        if isinstance(parent, ast.Attribute):
            return parent.attr in ("numpy", "shape")
        if isinstance(parent, ast.Call):
            return dotted_name(parent.func) in _CONVERSIONS
        return isinstance(parent, (ast.BinOp, ast.Compare))

    def may_fall_between(self, node: Any, start: Any, use: Any) -> bool:
        """Whether `node` may run after `start` and before `use`, on any trip of their loops."""
        if encloses(node, use) or getattr(getattr(node, "func", None), "attr", None) == "numpy":
            return False
        around = self._ancestors(use)
        if any(
            isinstance(a, (ast.FunctionDef, ast.Lambda)) and not encloses(a, start) for a in around
        ):
            return True
        if _end(use) < _end(start) or _end(start) < _end(node) < _end(use):
            return True
        # Unless `start` runs before `use` on each trip, a loop brings `node` between them.
        statement = next(a for a in self._ancestors(start) if isinstance(a, ast.stmt))
        block = self.parents[statement]
        loops = (a for a in around if isinstance(a, (ast.For, ast.While)) and encloses(a, node))
        if isinstance(block, ast.If) or block not in around:
            shared = (a for a in self._ancestors(node) if isinstance(a, (ast.For, ast.While)))
            return any(encloses(loop, start) or encloses(loop, use) for loop in shared)
        return any(not encloses(loop, start) for loop in loops)

    def _ancestors(self, node: ast.AST) -> list[ast.AST]:
        found = []
        while node in self.parents:
            node = self.parents[node]
            found.append(node)
        return found

    def _bound(self, target: ast.expr, value: Value, seen: set[str]) -> list[tuple[ast.AST, Value]]:
        if isinstance(target, ast.Name) and target.id not in (*seen, *self.declared):
            loads = self.loads.get(target.id, [])
            return [use for load in loads for use in self.followed(load, value, seen | {target.id})]
        parts = getattr(target, "elts", None)
        if parts is None or any(isinstance(part, ast.Starred) for part in parts):
            return [(target, value)]
        return [v for i, part in enumerate(parts) for v in self._bound(part, _item(value, i), seen)]


def _end(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def _item(value: Value, key: object) -> Value:
    items: Value = ()
    for atom in value:
        if not isinstance(atom, Container):
            items += (atom,)
        else:
            cells = [atom.rest, atom.cells[key]] if key in atom.cells else cells_of(atom)
            items += tuple(item for cell in cells for item in cell.value)
    return items
