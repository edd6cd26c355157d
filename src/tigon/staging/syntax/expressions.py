"""Routes names, attributes, calls and short-circuiting operators through the hooks."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tigon.staging.syntax.chains import LONGEST_NEST
from tigon.staging.syntax.names import (
    GENERATED,
    HOOKS,
    at,
    bound,
    hook,
    hook_value,
    in_scope,
    load,
    mention,
    parameters,
    placed,
    signature,
    thunk,
    walk,
)

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}

# These use up a generator, so they may as well be given a list, whose length can be staged.
_CONSUMERS = ("sum", "min", "max", "list")
_ADD, _ITEMS, _LEFT = (f"{GENERATED}{name}" for name in ("add", "items", "left"))


class LexicalScope(NamedTuple):
    """A function, lambda or comprehension that is being converted."""

    local: set[str]
    outer: set[str] = set()  # noqa: RUF012
    """The names that it declares `global` or `nonlocal`."""
    is_plain: bool = True
    """Whether its expressions may move into lambdas. Those with `yield` may not."""
    first_parameter: str | None = None


class ExpressionConverter(ast.NodeTransformer):
    def __init__(self, class_name: str | None) -> None:
        self._class_name = class_name
        self.namespaces: list[LexicalScope] = []
        self._appended: set[ast.AST] = set()
        """The `x` of each `x.append`, and the `table` of each `table[key].append`."""
        self.updated: set[ast.AST] = set()
        """The second `a[k]` of each `a[k] = a[k] + x`."""
        self.statement: ast.expr | None = None
        """The expression of the expression statement that is being visited."""

    @contextmanager
    def inside(self, namespace: LexicalScope) -> Iterator[None]:
        self.namespaces.append(namespace)
        yield
        self.namespaces.pop()

    def visit(self, node: ast.AST) -> Any:
        new = super().visit(node)
        if isinstance(new, ast.expr) and new is not node:
            return placed(ast.copy_location(at(node, new), node))
        return new

    def mangled(self, name: str) -> ast.expr:
        owner = (self._class_name or "").lstrip("_")
        is_private = owner and name.startswith("__") and not name.endswith("__")
        return ast.Constant(f"_{owner}{name}" if is_private else name)

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth is used, so its operands need not agree in type."""
        if isinstance(node, ast.BoolOp) and self._can_defer(node):
            return at(
                node, self._short_circuit(node, lambda value: hook("as_test", self.test(value)))
            )
        converted: ast.expr = self.visit(node)
        return converted

    def with_plain_test(self, node: ast.If | ast.While | ast.IfExp) -> ast.AST:
        """For a construct that stays Python's, as in a generator."""
        self.generic_visit(node)
        node.test = at(node, hook("as_test", node.test))
        return node

    def _can_defer(self, node: ast.expr) -> bool:
        """Whether parts of the expression can be wrapped in lambdas."""
        has_walrus = any(isinstance(inner, ast.NamedExpr) for inner in in_scope([node]))
        pauses = any(isinstance(n, ast.Yield | ast.YieldFrom | ast.Await) for n in in_scope([node]))
        return not pauses and (not has_walrus or self.namespaces[-1].is_plain)

    def bound_locally(self, node: ast.AST) -> set[str]:
        return bound([node]) - self.namespaces[-1].outer

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load) or node.id in (HOOKS, "super", "__class__"):
            return node
        if any(node.id in namespace.local for namespace in self.namespaces):
            return hook("load", node)
        return self._read(node, "outer", thunk(node), ast.Constant(node.id))

    def _read(self, node: ast.expr, name: str, *args: ast.expr) -> ast.expr:
        flags = [ast.keyword("to_append", ast.Constant(True))] if node in self._appended else []
        return ast.Call(hook_value(name), list(args), flags)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        name, namespace = node.target.id, self.namespaces[-1]
        if not namespace.is_plain:
            return self.generic_visit(node)
        if name in namespace.outer:
            return hook("rebind", thunk(load(name)), ast.Constant(name), self.visit(node.value))
        return hook("bind", mention([name]), self.visit(node.value))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if isinstance(node.value, ast.Name) and node.value.id == HOOKS:
            return node
        if node.attr == "append":
            self._appended.add(node.value)
        target, name = self.visit(node.value), self.mangled(node.attr)
        if isinstance(node.ctx, ast.Load):
            return hook("load", self._read(node, "get_attribute", target, name))
        return ast.Subscript(hook("Attributes", target), name, node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if node in self._appended and not isinstance(node.slice, ast.Slice | ast.Tuple):
            self._appended.add(node.value)
            return hook("load", hook("item_to_append", *map(self.visit, (node.value, node.slice))))
        self.generic_visit(node)
        node.value = hook("Items", node.value)
        if node in self.updated:
            key = ast.Subscript(hook_value("KEYS"), node.slice, ast.Load())
            return hook("load", at(node, hook("item_to_update", node.value, key)))
        return hook("load", at(node, node)) if isinstance(node.ctx, ast.Load) else at(node, node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        if any(name in namespace.local for namespace in self.namespaces):
            name = None  # It is not the built-in.
        first = next((n.first_parameter for n in self.namespaces[::-1] if n.first_parameter), None)
        if name == "super" and not node.args and first and self._class_name:
            node.args = [load("__class__"), load(first)]  # It may now be inside a block's function.
        generator = node.args[0] if name in _CONSUMERS and node.args else None
        if isinstance(generator, ast.GeneratorExp) and (name == "list" or not _is_map(generator)):
            node.args[0] = ast.copy_location(
                ast.ListComp(generator.elt, generator.generators), generator
            )
        if node in self._appended and _is_setdefault(node):
            table, given = node.func.value, map(self.visit, node.args)  # type: ignore[attr-defined]
            self._appended.add(table)
            return hook("load", hook("default_to_append", self.visit(table), *given))
        flags = [ast.Constant(True)] if node is self.statement else []
        self.generic_visit(node)
        if node.args or node.keywords:
            node.func = at(node, hook("resolve", node.func, *flags))
        else:
            here = thunk(ast.Constant(None))
            node.func = at(node, hook("resolve_nullary", node.func, here, *flags))
        return hook("load", node)

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = at(node, hook("iterable", node.value))
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.generic_visit(node)
        if node.arg is None:
            node.value = at(node, hook("mapping", node.value))
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.generic_visit(node)
        if node.exc is not None:
            operands = [node.exc, node.cause] if node.cause else [node.exc]
            node.exc, node.cause = at(node, hook("raised", *operands)), None
        return node

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        node.value = at(node, hook("iterable", self.visit(node.value)))
        return node

    def _display(self, node: ast.List | ast.Dict | ast.Set) -> ast.AST:
        self.generic_visit(node)
        is_target = isinstance(node, ast.List) and not isinstance(node.ctx, ast.Load)
        return node if is_target else hook("fresh", node)

    visit_List = _display

    def visit_Set(self, node: ast.Set) -> ast.AST:
        if _has_computed_keys(node.elts):
            return self._filled("set", [[key] for key in node.elts])
        display = self._display(node)
        node.elts = list(map(_inspected, node.elts))
        return display

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        if _has_computed_keys(node.keys):
            return self._filled("dict", zip(node.keys, node.values, strict=True))
        display = self._display(node)
        pairs = zip(node.keys, node.values, strict=True)
        node.values = [value if key else at(node, hook("mapping", value)) for key, value in pairs]
        node.keys = [key and _inspected(key) for key in node.keys]
        return display

    def _filled(self, kind: str, items: Iterable[Any]) -> ast.expr:
        rows = [ast.Tuple(list(map(self.visit, item)), ast.Load()) for item in items]
        return hook("filled", ast.Constant(kind), *rows)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        if len(chain) > LONGEST_NEST and self._can_defer(node):
            first = self.visit(chain[-1].left)
            return hook("binary_chain", first, *map(self._link, reversed(chain)))
        self.generic_visit(node)
        return hook("binary", operator_name(node.op), node.left, node.right)

    def _link(self, node: ast.BinOp) -> ast.expr:
        """A lambda that applies this operator and its right operand to the result so far."""
        applied = hook("binary", operator_name(node.op), load(_LEFT), self.visit(node.right))
        return at(node.right, ast.Lambda(signature([_LEFT]), applied))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return hook("not_", self.test(node.operand))
        if isinstance(node.operand, ast.Constant):
            return node
        return hook("unary", operator_name(node.op), self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return (
            self._short_circuit(node, self.visit)
            if self._can_defer(node)
            else self.generic_visit(node)
        )

    def _short_circuit(self, node: ast.BoolOp, operand: Any) -> ast.expr:
        assigned, name = self.bound_locally(node), "and_" if isinstance(node.op, ast.And) else "or_"

        def joined(values: list[ast.expr]) -> ast.expr:
            if len(values) == 1:
                return values[0]
            # The operators are associative, so a long chain may be a shallow tree.
            cut = len(values) // 2 if len(node.values) > LONGEST_NEST else 1
            return hook(name, joined(values[:cut]), thunk(joined(values[cut:])), mention(assigned))

        return joined(list(map(operand, node.values)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not self._can_defer(node):
            return self.with_plain_test(node)
        assigned = self.bound_locally(node)
        sides = [thunk(as_optional(self.visit(side))) for side in (node.body, node.orelse)]
        scope = mention(assigned), mention(assigned)
        return hook("load", hook("if_", self.test(node.test), *sides, *scope))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        can_defer, assigned = self._can_defer(node), mention(self.bound_locally(node))
        self.generic_visit(node)
        asks_identity = isinstance(node.ops[0], ast.Is | ast.IsNot)
        left = as_optional(node.left) if asks_identity else node.left
        names = [ast.Constant(type(op).__name__) for op in node.ops]
        if len(names) == 1:
            return hook("compare", names[0], left, node.comparators[0])
        if not can_defer:
            node.left, *node.comparators = map(_inspected, [node.left, *node.comparators])
            return node
        pairs = zip(names, node.comparators, strict=True)
        links = [ast.Tuple([name, thunk(right)], ast.Load()) for name, right in pairs]
        return hook("compare_chain", left, assigned, *links)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        def part(value: ast.expr) -> ast.expr:
            if not isinstance(value, ast.FormattedValue):
                return value
            spec = self.visit(value.format_spec) if value.format_spec else ast.Constant("")
            return ast.Tuple(
                [self.visit(value.value), ast.Constant(value.conversion), spec], ast.Load()
            )

        return hook("f_string", *map(part, node.values))

    def visit_TemplateStr(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return hook("t_string", node)

    def visit_defaults(self, arguments: ast.arguments) -> None:
        arguments.defaults = [self.visit(default) for default in arguments.defaults]
        arguments.kw_defaults = [
            default and self.visit(default) for default in arguments.kw_defaults
        ]

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.visit_defaults(node.args)
        local = {parameter.arg for parameter in parameters(node.args)} | bound([node.body])
        with self.inside(LexicalScope(local, is_plain=False)):
            node.body = self.visit(node.body)
        return node

    def _comprehension(self, node: Comprehension) -> ast.expr:
        first, outer = node.generators[0], self.namespaces[-1]
        is_simple = _is_simple(node)
        iterable, first.iter = self.visit(first.iter), ast.Constant(None)
        local = bound(generator.target for generator in node.generators)
        with self.inside(outer._replace(local=local, first_parameter=None)):
            if is_simple and not isinstance(node, ast.GeneratorExp):
                return self._collect(node, iterable)
            if is_simple and _is_map(node) and isinstance(node, ast.GeneratorExp):
                return hook("generate", iterable, *_for_item(first.target, self.visit(node.elt)))
            push = is_simple and self._clauses(copy.deepcopy(node), load(_ITEMS), "each_until")
            self.generic_visit(node)
        is_apart = push or not any(map(_is_asynchronous, walk([node])))
        first.iter = load(_ITEMS) if is_apart else iterable
        for clause in node.generators:
            clause.iter = clause.iter if clause.is_async else items_for(clause.target, clause.iter)
            clause.ifs = [at(test, hook("as_test", test)) for test in clause.ifs]
        if not push:
            return hook("fresh", _in_own_scope(node, iterable) if is_apart else node)
        forms = ast.Lambda(signature([_ITEMS]), node), ast.Lambda(signature([_ADD, _ITEMS]), push)
        return hook("generator", *forms, iterable)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def _collect(self, node: Comprehension, iterable: ast.expr) -> ast.expr:
        clauses = ast.Lambda(signature([_ADD]), self._clauses(node, iterable, "each"))
        return hook("collect", clauses, ast.Constant(type(node).__name__[: -len("Comp")].lower()))

    def _clauses(self, node: Comprehension, iterable: ast.expr, loop: str) -> ast.expr:
        """Nested loops and branches, which call a function with each element."""
        element = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        step: ast.expr = ast.Call(load(_ADD), list(map(self.visit, element)), [])
        skip = ast.Constant(None) if loop == "each" else thunk(ast.Constant(False))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                step = hook("if_", self.test(test), thunk(step), copy.deepcopy(skip))
            items = iterable if clause is node.generators[0] else self.visit(clause.iter)
            step = hook(loop, items, *_for_item(clause.target, step))
        return step


def _is_asynchronous(node: ast.AST) -> bool:
    return isinstance(node, ast.Await) or getattr(node, "is_async", False)


def _in_own_scope(node: Comprehension, iterable: ast.expr) -> ast.expr:
    """Compute a comprehension over `_ITEMS` where no other code has a name of its targets.

    From Python 3.12 on, it shares the frame of the code around it. If a lambda captures its target,
    and that code has a free variable of the same name, as a block has, CPython confuses the two.
    """
    if not any(isinstance(inner, ast.NamedExpr) for inner in in_scope([node])):
        return ast.Call(ast.Lambda(signature([_ITEMS]), node), [iterable], [])
    # A walrus binds through a generator expression, and not through a lambda.
    only = ast.Tuple([iterable], ast.Load())
    once = ast.GeneratorExp(node, [ast.comprehension(ast.Name(_ITEMS, ast.Store()), only, [], 0)])
    return ast.Subscript(
        ast.List([ast.Starred(once, ast.Load())], ast.Load()), ast.Constant(0), ast.Load()
    )


def _has_computed_keys(keys: Sequence[ast.expr | None]) -> bool:
    has_stars = any(key is None or isinstance(key, ast.Starred) for key in keys)
    return not has_stars and not all(isinstance(key, ast.Constant) for key in keys)


def operator_name(operator: ast.AST) -> ast.expr:
    return ast.Constant(_OPERATORS[type(operator)])


def layout_of(target: ast.expr) -> Any:
    """For a list of targets, a tuple of their layouts. For any other, whether it has a star."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(layout_of, target.elts))
    return isinstance(target, ast.Starred)


def items_for(target: ast.expr, items: ast.expr) -> ast.expr:
    """What a `for` that stays Python's iterates over."""
    if layout := layout_of(target):
        return at(items, hook("each_unpacked", items, ast.Constant(layout)))
    return at(items, hook("iterable", items))


def _is_setdefault(call: ast.Call) -> bool:
    is_named = isinstance(call.func, ast.Attribute) and call.func.attr == "setdefault"
    has_stars = any(isinstance(arg, ast.Starred) for arg in call.args)
    return is_named and len(call.args) == 2 and not (has_stars or call.keywords)


def _inspected(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Starred):
        return at(
            node, ast.Starred(_inspected(at(node, ast.Tuple([node], ast.Load()))), ast.Load())
        )
    return node if isinstance(node, ast.Constant) else at(node, hook("inspected", node))


def _for_item(target: ast.expr, body: ast.expr) -> list[ast.expr]:
    """A lambda with the target's names as its parameters, and whether to unpack each item."""
    names = [name.id for name in getattr(target, "elts", [target])]
    names = [
        name if name not in names[n + 1 :] else f"{GENERATED}{n}" for n, name in enumerate(names)
    ]
    return [ast.Lambda(signature(names), body), ast.Constant(hasattr(target, "elts"))]


def _is_map(node: Comprehension) -> bool:
    return len(node.generators) == 1 and not node.generators[0].ifs


def _is_simple(node: Comprehension) -> bool:
    """Whether the comprehension means the same with its targets as the parameters of lambdas."""
    targets = [
        t for clause in node.generators for t in getattr(clause.target, "elts", [clause.target])
    ]
    special = (ast.Lambda, ast.NamedExpr, ast.Await)
    return (
        not any(clause.is_async for clause in node.generators)
        and all(isinstance(target, ast.Name) for target in targets)
        and not any(isinstance(inner, special) for inner in ast.walk(node))
    )


def as_optional(node: ast.expr) -> ast.expr:
    """Let a converted expression give a value that is None on some paths, as it is."""
    is_load = isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "load"
    if is_load and isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        node.func.attr = "load_optional"
    return node
