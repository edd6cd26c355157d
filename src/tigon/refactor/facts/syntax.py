"""The syntax that AutoGraph converts. On any other it gives up, for the callees too."""

import ast
from typing import Any

from tigon.refactor.source.scopes import Scope, dotted_name

_CONVERTED = (
    *(ast.FunctionDef, ast.Lambda, ast.Return, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr),
    *(ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.Pass, ast.With, ast.Raise),
    *(ast.Assert, ast.Delete, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom),
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Starred, ast.Call),
    *(ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.JoinedStr),
    *(ast.FormattedValue, ast.List, ast.Tuple, ast.Set, ast.Dict),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)
_WORDS = {
    ast.NamedExpr: "`:=`",
    ast.Match: "`match`",
    ast.Try: "`try`",
    ast.Yield: "an inner generator",
    ast.YieldFrom: "an inner generator",
    ast.ClassDef: "an inner class",
}


def unconverted(scope: Scope) -> tuple[str, ast.AST] | None:
    """Something in a function that AutoGraph is not known to convert, in words and as a node."""
    if scope.is_generator:
        return None  # it is called as it is, which has a rule of its own
    if _has_false_continuation(scope):
        return "a backslash at the end of a comment, or within a string", scope.node
    if not _may_be_unconverted(scope):
        return None
    for node in ast.walk(scope.node):
        if isinstance(node, (ast.stmt, ast.expr)) and not isinstance(node, _CONVERTED):
            return _WORDS.get(type(node), f"`{type(node).__name__}`"), node
        if isinstance(node, (ast.For, ast.While)) and node.orelse:
            return "a loop with `else`", node
        if isinstance(node, (ast.For, ast.While)) and (closure := _late_closure(node, scope)):
            return "a closure over a variable of a loop", closure
        if isinstance(node, ast.Attribute) and _is_private(node.attr):
            return f"the private name `{node.attr}`", node
        if isinstance(node, ast.Name) and _is_private(node.id) and _is_in_class(scope):
            return f"the private name `{node.id}`", node
    return None


def _has_false_continuation(scope: Scope) -> bool:
    """AutoGraph joins each line that ends in a backslash to the next, before it parses them."""
    document = scope.module.document
    lines = document.lines[scope.node.lineno - 1 : scope.node.end_lineno] if document else []
    continued = [line for line in lines if line.rstrip("\r\n").endswith("\\")]
    has_block = bool(continued) and any('"""' in line or "'''" in line for line in lines)
    return has_block or any("#" in line for line in continued)


def _may_be_unconverted(scope: Scope) -> bool:
    """A quick test, by what is known of the scope without a walk."""
    names = (*scope.mentions, *scope.bindings, *scope.stored_attributes)
    kinds = (kind for kind in scope.syntax if issubclass(kind, (ast.stmt, ast.expr)))
    return (
        scope.has_inner_functions
        or any("__" in name for name in names)
        or any(kind in (ast.For, ast.While) or kind not in _CONVERTED for kind in kinds)
    )


def has_twin(scope: Scope) -> bool:
    """Whether it is a lambda that AutoGraph cannot tell from another one on the same line."""
    node: Any = scope.node
    return scope.kind == "lambda" and any(
        other is not scope
        and other.kind == "lambda"
        and other.parameters == scope.parameters
        and other.node.lineno <= node.lineno <= other.node.end_lineno
        for other in scope.module.scopes.values()
    )


def _late_closure(loop: ast.For | ast.While, scope: Scope) -> ast.AST | None:
    """A function that may outlive a trip of the loop, and that reads a variable which it sets.

    AutoGraph makes the body a function, so each trip has variables of its own.
    """
    nodes = list(ast.walk(loop))
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    calls = (n for n in nodes if isinstance(n, ast.Call))
    used_at_once = {
        a for c in calls if (dotted_name(c.func) or "").startswith("tf.") for a in c.args
    }
    for node in nodes:
        inner = scope.module.scopes.get(node)
        if inner and node not in used_at_once and (inner.mentions - inner.bindings.keys()) & stored:
            return node
    return None


def _is_private(name: str) -> bool:
    return name.startswith("__") and not name.endswith("__")


def _is_in_class(scope: Scope) -> bool:
    return scope.parent is not None and (scope.parent.kind == "class" or _is_in_class(scope.parent))
