"""Gives a generator its second, pushed form. `values/generators.py` says what that is for."""

from __future__ import annotations

import ast
import copy
from typing import Any

from tigon.staging.syntax.names import (
    FUNCTIONS,
    GENERATED,
    Block,
    at,
    define,
    hook,
    in_scope,
    load,
    parameters,
    signature,
)

EMIT, PULL, _PUSH = (f"{GENERATED}{name}" for name in ("emit", "pull", "push"))
_YIELDS = (ast.Yield, ast.YieldFrom)


def can_be_pushed(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Not if it is sent values, nor if its handlers would see the errors of its consumer."""
    inner = list(in_scope(node.body))
    yields = sum(isinstance(each, _YIELDS) for each in inner)
    statements = sum(isinstance(x, ast.Expr) and isinstance(x.value, _YIELDS) for x in inner)
    handlers = [x for x in inner if isinstance(x, ast.Try | ast.TryStar | ast.With)]
    is_handled = any(isinstance(each, _YIELDS) for each in in_scope(handlers))
    is_plain = isinstance(node, ast.FunctionDef) and node.name != PULL
    return is_plain and 0 < yields == statements and not is_handled


def with_both_forms(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Block:
    """A body that defines the two forms, and hands them and its arguments to a hook."""
    names = [parameter.arg for parameter in parameters(node.args)]
    pushing = [_Pushing().visit(statement) for statement in copy.deepcopy(node.body)]
    body = [*[new for part in pushing for new in (part if isinstance(part, list) else [part])]]
    return [
        at(node, statement)
        for statement in (
            define(PULL, signature(names), node.body),
            define(_PUSH, signature([EMIT, *names]), [*body, ast.Return(ast.Constant(False))]),
            ast.Return(hook("generator", load(PULL), load(_PUSH), *map(load, names))),
        )
    ]


class _Pushing(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*FUNCTIONS, ast.ClassDef)) else super().visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if isinstance(node.value, ast.Yield):
            stops: ast.expr = ast.Call(load(EMIT), [node.value.value or ast.Constant(None)], [])
        elif isinstance(node.value, ast.YieldFrom):
            stops = hook("emit_all", load(EMIT), node.value.value)
        else:
            return node
        return at(node, ast.If(stops, [ast.Return(ast.Constant(True))], []))

    def visit_Return(self, node: ast.Return) -> Block:
        computed = [ast.Expr(node.value)] if node.value else []
        return [at(node, each) for each in (*computed, ast.Return(ast.Constant(False)))]
