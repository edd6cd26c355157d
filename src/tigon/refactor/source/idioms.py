"""How a training loop is written: what opens a tape, what updates weights, what is for Python."""

import ast
from collections.abc import Iterable

from tigon.refactor.source import liveness
from tigon.refactor.source.liveness import Names, reads, stores
from tigon.refactor.source.scopes import dotted_name

_UPDATES = {"apply_gradients", "apply", "minimize", "assign", "assign_add", "assign_sub"}
_MUTATORS = {*dir(list), *dir(dict), *dir(set), *_UPDATES}
# Calls that mark a statement as one for Python, by their first or last name.
EAGER_FUNCTIONS = {"print", "float", "int", "str", "np", "numpy", "time", "timeit", "logging"}
_EAGER_METHODS = {"numpy", "item", "tolist", "format", "info", "debug", "write"}
# What means something else, or nothing, in another function.
_IMMOVABLE = (
    *(ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith),
    *(ast.Break, ast.Continue, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.NamedExpr),
)


def opens_tape(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.With) and all(
        (dotted_name(getattr(item.context_expr, "func", item)) or "").endswith("GradientTape")
        for item in statement.items
    )


def units(statements: Iterable[ast.stmt]) -> list[ast.stmt]:
    """The statements, with the body of each tape in its place."""
    return [unit for s in statements for unit in (getattr(s, "body", []) if opens_tape(s) else [s])]


def extent(block: list[ast.stmt]) -> tuple[list[ast.stmt], ast.stmt | None]:
    """The statements up to the last use of a tape or update from its gradients; and that one."""
    tapes: Names = {}
    derived: Names = {}
    count, last, has_updated = 0, None, False
    for offset, statement in enumerate(block):
        if any(_is_immovable(node) for node in ast.walk(statement)):
            break
        if isinstance(statement, ast.With) and opens_tape(statement):
            if has_updated:
                break
            tapes |= stores(*statement.items)
        for unit in units([statement]):
            used = reads(unit).keys()
            if used.isdisjoint(tapes | derived) or (is_eager(unit) and used.isdisjoint(tapes)):
                continue
            is_carried = stores(unit).keys() & used & liveness.flow(block[:1])[0].keys()
            is_update = bool(is_carried or _UPDATES.intersection(_methods(unit)))
            derived |= stores(unit)
            has_updated |= is_update
            if is_update or used & tapes.keys():
                count, last = offset + 1, unit
    return block[:count], last


def _is_immovable(node: ast.AST) -> bool:
    return isinstance(node, _IMMOVABLE) or getattr(node, "id", "") in ("super", "__class__", "vars")


def is_eager(statement: ast.stmt) -> bool:
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
    names = {(dotted_name(call.func) or "").partition(".")[0] for call in calls}
    is_record = isinstance(statement, ast.Expr) and "append" in _methods(statement)
    return is_record or bool(names & EAGER_FUNCTIONS or _EAGER_METHODS & _methods(statement))


def computed(statements: list[ast.stmt]) -> Names:
    """The variables that they assign new values, which no update can change."""
    aliases = (ast.Name, ast.Attribute, ast.Subscript)
    copies = stores(*(u for u in statements if isinstance(getattr(u, "value", None), aliases)))
    return {name: None for name in stores(*statements) if name not in copies}


def is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(is_literal, node.elts))
    return isinstance(node, ast.Constant) or (isinstance(node, ast.List) and not node.elts)


def _methods(statement: ast.stmt) -> set[str]:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return {call.func.attr for call in calls if isinstance(call.func, ast.Attribute)}


def receivers(*statements: ast.stmt) -> Names:
    """The variables whose objects the statements may change in place."""
    found: Names = {}
    for node in (node for statement in statements for node in ast.walk(statement)):
        if (
            isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load)
        ) or (isinstance(node, ast.Attribute) and node.attr in _MUTATORS):
            found |= reads(node.value)
    return found


def objects(body: list[ast.stmt]) -> Names:
    """The variables that hold models, optimizers and weights, to judge by their use."""
    found: Names = {}
    for call in (node for s in body for node in ast.walk(s) if isinstance(node, ast.Call)):
        found[(dotted_name(call.func) or "").partition(".")[0]] = None
        if getattr(call.func, "attr", "") == "gradient":
            found |= reads(*call.args[1:2])
    watches = (
        n
        for s in body
        for n in ast.walk(s)
        if getattr(getattr(n, "func", 0), "attr", "") == "watch"
    )
    watched = reads(*watches)
    return {name: None for name in found if name not in watched}


def always_read(statements: list[ast.stmt]) -> Names:
    """The variables without which the step would raise, on every path."""
    simple = (
        unit for unit in statements if isinstance(unit, (ast.Assign, ast.AugAssign, ast.Expr))
    )
    choices = (ast.IfExp, ast.BoolOp, ast.Lambda)
    return reads(*(s for s in simple if not any(isinstance(n, choices) for n in ast.walk(s))))


def suggested_name(statements: list[ast.stmt]) -> str:
    """`critic_step` for a step that only `critic_optimizer` applies, and otherwise `train_step`."""
    calls = (n for unit in statements for n in ast.walk(unit) if isinstance(n, ast.Attribute))
    owners = {
        (dotted_name(n.value) or "").rpartition(".")[2] for n in calls if n.attr.startswith("apply")
    }
    prefix, _, last = owners.pop().rpartition("_") if len(owners) == 1 else ("", "", "")
    is_named = prefix.isidentifier() and prefix[0] != "_" and last in ("optimizer", "optim", "opt")
    return f"{prefix}_step" if is_named else "train_step"


def counter_of(loop: ast.AST) -> str | None:
    """The variable that counts the trips of a `for` over `range` or `enumerate`."""
    if isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call):
        counts = dotted_name(loop.iter.func) in ("range", "enumerate")
        return dotted_name(getattr(loop.target, "elts", [loop.target])[0]) if counts else None
    return None
