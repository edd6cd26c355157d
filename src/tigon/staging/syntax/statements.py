"""Turns the blocks of `if`, `while` and `for` into functions that the hooks can trace."""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tigon.staging.syntax.expressions import (
    ExpressionConverter,
    LexicalScope,
    as_optional,
    items_for,
    layout_of,
    operator_name,
)
from tigon.staging.syntax.generators import PULL, can_be_pushed, with_both_forms
from tigon.staging.syntax.jumps import JumpLowering, can_lower, jumps_out_of_finally
from tigon.staging.syntax.liveness import Liveness
from tigon.staging.syntax.names import (
    GENERATED,
    HOOKS,
    Block,
    assign,
    at,
    bound,
    declared,
    define,
    hook,
    hook_value,
    in_scope,
    load,
    mention,
    parameters,
    signature,
    thunk,
    walk,
)
from tigon.staging.syntax.source import Definition

_PAUSES = (ast.Yield, ast.YieldFrom, ast.Await)


class _Flow(NamedTuple):
    """What is known about the function whose statements are being converted."""

    live: dict[ast.stmt, set[str]]
    """A statement that is not in it stays as it is, as one that holds a `yield` must."""
    stop_flags: dict[ast.stmt, str]
    globals: set[str]


class Converter(ExpressionConverter):
    def __init__(self, class_name: str | None) -> None:
        super().__init__(class_name)
        self._flows: list[_Flow] = []
        self._numbers = itertools.count()

    def convert(self, node: Definition, name: str) -> ast.stmt:
        """The outermost function. Its decorators, defaults and annotations have been evaluated."""
        if isinstance(node, ast.Lambda):
            node = at(node, define(name, node.args, [at(node.body, ast.Return(node.body))]))
        node.name, node.decorator_list = name, []
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        node.returns = None
        for parameter in parameters(node.args):
            parameter.annotation = None
        if hasattr(node, "type_params"):
            node.type_params = []
        return self.visit_FunctionDef(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.stmt:
        node.decorator_list = [self.visit(decorator) for decorator in node.decorator_list]
        self.visit_defaults(node.args)
        if can_be_pushed(node):
            node.body = [
                *node.body[:1] * (ast.get_docstring(node) is not None),
                *with_both_forms(node),
            ]
        inner = list(in_scope(node.body))
        pauses = isinstance(node, ast.AsyncFunctionDef) or any(
            isinstance(n, _PAUSES) for n in inner
        )
        global_, nonlocal_ = declared(inner, ast.Global), declared(inner, ast.Nonlocal)
        names = [parameter.arg for parameter in parameters(node.args)]
        local = bound(node.body)
        flow = _Flow({}, {}, global_)
        docstring = node.body[:1] if ast.get_docstring(node) is not None else []
        lowering = JumpLowering()
        node.body = lowering.shallow(node.body)
        if not pauses and can_lower(node.body):
            node.body = lowering.function(node.body)
            flow = _Flow(
                Liveness(node.body, lowering.stop_flags).live, lowering.stop_flags, global_
            )
        elif pauses and node.name != PULL:
            every_name = {*local, *names}
            flow.live.update(dict.fromkeys(_self_contained(node.body), every_name))
        local = (local | bound(node.body)) - global_ - nonlocal_
        shared = declared(walk([node]), ast.Nonlocal) & {*local, *names}
        prologue: Block = [ast.Global(sorted(global_))] if global_ else []
        prologue += [ast.Nonlocal(sorted(nonlocal_))] if nonlocal_ else []
        # An annotation makes a name local, though it is now assigned only in inner functions.
        for name in sorted(local - set(names)):
            prologue.append(ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1))
        prologue += [ast.Expr(hook("own", mention(shared)))] if shared else []
        if node.args.kwarg is not None:
            prologue.append(ast.Expr(hook("fresh", load(node.args.kwarg.arg))))
        first = names[0] if names and not self.namespaces else None
        self._flows.append(flow)
        with self.inside(LexicalScope({*local, *names}, global_ | nonlocal_, True, first)):
            node.body = [at(node, statement) for statement in prologue] + self._block(node.body)
        node.body[:0] = docstring
        self._flows.pop()
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        """Its body runs as it is, and its methods are converted when they are called."""
        node.decorator_list.append(at(node, hook_value("new_class")))
        return node

    def _block(self, block: Sequence[ast.stmt]) -> Block:
        return [new for statement in block for new in self.visit(statement)] or [ast.Pass()]

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        is_compound = isinstance(
            node, ast.If | ast.While | ast.For | ast.Try | ast.With | ast.Match
        )
        checks = self._rebinding(getattr(node, "items", []) if is_compound else [node])
        new = super().visit(node)
        return [
            at(node, statement) for statement in checks + (new if isinstance(new, list) else [new])
        ]

    def _rebinding(self, nodes: Sequence[ast.AST]) -> Block:
        names = sorted(bound(nodes) & self.namespaces[-1].outer)
        return [ast.Expr(hook("will_rebind", thunk(load(n)), ast.Constant(n))) for n in names]

    def _declaration(self, node: ast.Global | ast.Nonlocal) -> ast.stmt:
        return ast.Pass()  # It has moved to the top of the function.

    visit_Global = visit_Nonlocal = _declaration

    def _passing_on(self, node: ast.Assign | ast.Return | ast.Expr) -> ast.stmt:
        self.generic_visit(node)
        node.value = node.value and as_optional(node.value)
        return node

    visit_Return = _passing_on

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        self.statement = node.value
        return self._passing_on(node)

    def visit_Assign(self, node: ast.Assign) -> Block:
        if len(node.targets) == 1 and isinstance(node.targets[0], ast.Subscript):
            written = ast.unparse(node.targets[0])
            items = [term for term in _terms(node.value) if isinstance(term, ast.Subscript)]
            self.updated.update(item for item in items if ast.unparse(item) == written)
        layouts = [layout_of(target) for target in node.targets]
        if not any(isinstance(layout, tuple) for layout in layouts):
            return [self._passing_on(node)]
        parts = walk(node.targets)
        starred = bound(part for part in parts if isinstance(part, ast.Starred))
        self.generic_visit(node)
        if len(layouts) == 1:
            node.value = hook("unpacked", node.value, ast.Constant(layouts[0]))
        return [node, *[ast.Expr(hook("fresh", load(name))) for name in sorted(starred)]]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None:
            return ast.Pass()
        return self._passing_on(ast.Assign([node.target], node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> Block:
        """`a[k] += x` computes `a` and `k` once, and keeps them in variables of its own."""
        name = operator_name(node.op)
        if isinstance(node.target, ast.Name):
            current = self.visit(at(node, load(node.target.id)))
            target, live = node.target.id, self._flows[-1].live.get(node)
            if live is not None and target not in live | self.namespaces[-1].outer:
                current = hook("updated_for_others", current, ast.Constant(target))
            return [assign(target, hook("update", name, current, self.visit(node.value)))]
        target, number = self.visit(node.target), next(self._numbers)
        holder, key = f"{GENERATED}holder{number}", f"{GENERATED}key{number}"
        current = hook("load", hook("item_to_update", load(holder), load(key)))
        updated = hook("update", name, current, self.visit(node.value))
        return [
            assign(holder, target.value),
            assign(key, ast.Subscript(hook_value("KEYS"), target.slice, ast.Load())),
            ast.Assign([ast.Subscript(load(holder), load(key), ast.Store())], updated),
        ]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Block:
        names = ["." * node.level + (node.module or ""), *[alias.name for alias in node.names]]
        here = thunk(ast.Constant(None))
        return [node, ast.Expr(hook("imported", here, *map(ast.Constant, names)))]

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        """Patterns stay as they are, so what they read is also read beforehand."""
        patterns = walk(case.pattern for case in node.cases)
        classes = [part for part in patterns if isinstance(part, ast.MatchClass)]
        names = [name for part in classes for name in part.kwd_attrs]
        names += ["__match_args__"] * any(part.patterns for part in classes)
        values = [copy.deepcopy(p.value) for p in patterns if isinstance(p, ast.MatchValue)]
        values += [copy.deepcopy(part.cls) for part in classes]
        self.generic_visit(node)
        read = list(map(self.visit, values))
        split = len(read) - len(classes)
        groups = [ast.Tuple(group, ast.Load()) for group in (read[:split], read[split:])]
        node.subject = hook("matched", node.subject, *groups, ast.Constant(tuple(names)))  # type: ignore[arg-type]
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard, node.body = node.guard and self.visit(node.guard), self._block(node.body)
        return node

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = hook("managed", item.context_expr)
        return node

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        may_swallow = jumps_out_of_finally(node)
        self.generic_visit(node)
        for handler in node.handlers:
            handler.type = handler.type and at(handler, hook("caught", handler.type))
        if node.handlers:
            kinds = [handler.type or hook_value("BaseException") for handler in node.handlers]
            guard = hook("catching", thunk(ast.Tuple(kinds, ast.Load())))
            node.body = [ast.With([ast.withitem(guard)], node.body)]
            passing = ast.ExceptHandler(hook_value("UNCATCHABLE"), None, [ast.Raise()])
            node.handlers.insert(0, ast.copy_location(passing, node))
        if node.finalbody:
            block: Block = _passing_refusals(node) if may_swallow else [node]
            return ast.With([ast.withitem(hook("cleaning_up"))], block)
        return node

    def _function(self, block: Sequence[ast.stmt], *names: str) -> ast.FunctionDef:
        assigned, global_ = bound(block), self._flows[-1].globals
        body: Block = [ast.Global(sorted(global_))] if global_ else []
        body += [ast.Nonlocal(sorted(assigned - global_))] if assigned - global_ else []
        body.append(ast.Expr(load(HOOKS)))  # By which it is known to be converted.
        return define(
            f"{GENERATED}block{next(self._numbers)}", signature(names), body + self._block(block)
        )

    def _scope(self, node: ast.stmt) -> list[ast.expr]:
        assigned = self.bound_locally(node)
        return [mention(assigned), mention(assigned & self._flows[-1].live[node])]

    def _stopped(self, node: ast.stmt) -> ast.expr:
        flag = self._flows[-1].stop_flags.get(node)
        return ast.Constant(None) if flag is None else thunk(load(flag))

    def visit_If(self, node: ast.If) -> Block | ast.AST:
        if node not in self._flows[-1].live:
            return self.with_plain_test(node)
        scope, sides = self._scope(node), [self._function(node.body), self._function(node.orelse)]
        names = [load(side.name) for side in sides]
        return [*sides, ast.Expr(hook("if_", self.test(node.test), *names, *scope))]

    def visit_While(self, node: ast.While) -> Block | ast.AST:
        if node not in self._flows[-1].live:
            return self.with_plain_test(node)
        scope, body = self._scope(node), self._function(node.body)
        tested = self.bound_locally(node.test)
        test = thunk(self.test(node.test))
        loop = hook("while_", test, load(body.name), self._stopped(node), *scope, mention(tested))
        return [body, ast.Expr(loop)]

    def visit_For(self, node: ast.For) -> Block | ast.AST:
        if node not in self._flows[-1].live:
            self.generic_visit(node)
            node.iter = items_for(node.target, node.iter)
            return node
        scope, item = self._scope(node), f"{GENERATED}item"
        with self.inside(self.namespaces[-1]._replace(local={item})):
            body = self._function(
                [at(node, ast.Assign([node.target], load(item))), *node.body], item
            )
        loop = hook("for_", self.visit(node.iter), load(body.name), self._stopped(node), *scope)
        return [body, ast.Expr(loop)]


def _self_contained(block: Block) -> list[ast.stmt]:
    """The branches and loops that neither pause nor jump, and so can be staged in a generator."""
    exits = (*_PAUSES, ast.AsyncFor, ast.AsyncWith, ast.Return, ast.Break, ast.Continue, ast.Delete)
    return [
        node
        for node in in_scope(block)
        if isinstance(node, ast.If | ast.While | ast.For)
        and (isinstance(node, ast.If) or not node.orelse)
        and not any(isinstance(inner, exits) for inner in in_scope([node]))
        and can_lower([node])
    ]


def _passing_refusals(node: ast.Try) -> Block:
    """Skip the `finally` block after an error of staging's own, which its jump would swallow."""
    refused = f"{GENERATED}refused"
    noting = ast.ExceptHandler(
        hook_value("UNCATCHABLE"), None, [assign(refused, True), ast.Raise()]
    )
    body: Block = node.body
    if node.handlers:
        body = [ast.Try(node.body, node.handlers, node.orelse, [])]
    last = ast.If(load(refused), [ast.Pass()], node.finalbody)
    return [assign(refused, False), ast.Try(body, [ast.copy_location(noting, node)], [], [last])]


def _terms(total: ast.expr) -> list[ast.expr]:
    terms = []
    while isinstance(total, ast.BinOp) and isinstance(total.op, ast.Add | ast.Sub):
        terms.append(total.right)
        total = total.left
    return [total, *terms]
