"""Statements that do not branch: assignments, imports, `with`, and definitions."""

import ast

from tigon.refactor.engine import (
    attributes,
    calls,
    classes,
    containers,
    iteration,
    names,
    operators,
    shapes,
)
from tigon.refactor.engine.expressions import assign, evaluate, make_closure
from tigon.refactor.engine.flow import executes, resizes, run
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Class, Closure, Container, Instance, Wrapper
from tigon.refactor.engine.values import (
    NONE,
    UNKNOWN,
    UNREADABLE,
    VARIES,
    Atom,
    Library,
    Tensor,
    Value,
    join,
    join_all,
    library,
)
from tigon.refactor.knowledge import Effect, lookup
from tigon.refactor.source.scopes import Definition, bound_name, dotted_name

_EXPECTS_FAILURE = ("assertRaises", "assert_raises", "raises")


@executes(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Constant):
        evaluate(frame, node.value)


@executes(ast.Assign, ast.AnnAssign)
def _assign(frame: Frame, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        outer = frame.region
        if _is_lazy(node.value):  # it runs whenever the rest of the body draws from it
            frame.region = outer._replace(loop=frame.scope.node)
        value = evaluate(frame, node.value)
        frame.region, frame.assignment = outer, node
        if outer.control and not value:  # such as arithmetic on None, on a side that never runs
            frame.note(Effect.UNSETTLED_BRANCH, certainty=outer.control.certainty)
        elif outer.control and node.value in frame.resizing and outer.control.side is not None:
            value = shapes.flagged(value, shapes.opened(frame) & ~VARIES)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            grows = frame.loop and resizes(frame, node, getattr(target, "id", ""))
            assign(frame, target, shapes.flagged(value, VARIES) if grows else value)
        frame.assignment = None


def _is_lazy(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id in ("map", "filter")
    return isinstance(node, ast.GeneratorExp)


@executes(ast.AugAssign)
def _augment(frame: Frame, node: ast.AugAssign) -> None:
    old, change = evaluate(frame, node.target), evaluate(frame, node.value)
    frame.node, frame.assignment = node.target, node
    mutable = tuple(
        a for a in old if isinstance(a, Container) and a.kind in ("list", "set", "dict")
    )
    for container in mutable:
        is_dict = container.kind == "dict"
        added = containers.leaves(frame, change) if is_dict else iteration.elements(frame, change)
        containers.add(frame, container, added)
    # On an array argument this changes the caller's array, but on a tensor it makes a new one.
    operators.overwrite(frame, old)
    frame.node = node
    others = tuple(atom for atom in old if atom not in mutable)
    name = operators.NAMES[type(node.op)]
    for atom in others:
        if isinstance(atom, Instance) and (own := classes.own_method(frame, atom, f"__i{name}__")):
            calls.call_with(frame, own, change)
    new = operators.binary(frame, name, others, change, (node.target, node.value))
    arrays = tuple(atom for atom in old if isinstance(atom, Tensor) and atom.kind == "array")
    if arrays and all(isinstance(atom, Tensor) and atom.kind == "array" for atom in new):
        new = arrays
    assign(frame, node.target, join(mutable, new))
    frame.assignment = None


@executes(ast.Delete)
def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, (ast.Attribute, ast.Subscript)):
            owner = evaluate(frame, target.value)
            frame.node = target
            if isinstance(target, ast.Attribute):
                attributes.store(frame, owner, target.attr, ())
            for atom in owner:
                if isinstance(atom, Container):
                    containers.disorder(frame, atom)


@executes(ast.Import)
def _import(frame: Frame, node: ast.Import) -> None:
    frame.node = node
    for alias in node.names:
        module = names.import_module(frame, alias.name)
        if alias.asname is None:
            module = names.import_module(frame, bound_name(alias))
        names.store(frame, bound_name(alias), module)


@executes(ast.ImportFrom)
def _import_from(frame: Frame, node: ast.ImportFrom) -> None:
    frame.node = node
    module = names.import_module(frame, node.module or "", node.level)
    for alias in node.names:
        if alias.name == "*":
            frame.solver.grow(frame.context.variable(names.STAR_IMPORTS), module)
        else:
            names.store(frame, bound_name(alias), attributes.load(frame, module, alias.name))


@executes(ast.With, ast.AsyncWith)
def _with(frame: Frame, node: ast.With) -> None:
    outer = frame.region
    managers: Value = ()
    for item in node.items:
        manager = evaluate(frame, item.context_expr)
        managers = join(managers, manager)
        frame.node = item.context_expr
        entered = join_all(_enter(frame, atom) for atom in manager)
        if item.optional_vars:
            assign(frame, item.optional_vars, entered)
        called = getattr(item.context_expr, "func", None)
        name = (called and dotted_name(called)) or ""
        if name.rpartition(".")[2].startswith(_EXPECTS_FAILURE):
            frame.region = frame.region._replace(must_fail=True, handler=item.context_expr)
        elif any(getattr(atom, "role", None) == "tape" for atom in manager):
            frame.region = frame.region._replace(taped=True)
        elif name.endswith("suppress"):
            frame.region = frame.region._replace(handler=item.context_expr)
        elif any(map(_may_swallow, manager)):
            frame.region = frame.region._replace(tried=True)
    run(frame, node.body)
    frame.live |= frame.region.must_fail
    frame.leave(outer)
    frame.node = node
    for atom in managers:
        if isinstance(atom, Instance) and (leave := classes.own_method(frame, atom, "__exit__")):
            calls.call_with(frame, leave, (NONE,), (NONE,), (NONE,))


def _may_swallow(manager: Atom) -> bool:
    """Whether a context manager may catch an error of its block."""
    if isinstance(manager, Container):  # from `contextlib.contextmanager`
        return ast.ExceptHandler in manager.site[0].scope.syntax
    if isinstance(manager, Instance) and manager.cls:
        methods = (
            entry.cells.get("__exit__") for entry in manager.cls.order if isinstance(entry, Class)
        )
        scopes = (a.scope for cell in methods if cell for a in cell.value if isinstance(a, Closure))
        return any(ast.Return in scope.syntax for scope in scopes)
    return manager is UNKNOWN


def _enter(frame: Frame, manager: Atom) -> Value:
    if isinstance(manager, Instance) and (enter := classes.own_method(frame, manager, "__enter__")):
        return calls.call_with(frame, enter)
    if isinstance(manager, Container):  # from `contextlib.contextmanager`
        return containers.contents(frame, manager)
    return (manager,)


@executes(ast.FunctionDef, ast.AsyncFunctionDef)
def _function(frame: Frame, node: Definition) -> None:
    _define(frame, node, make_closure(frame, node))


@executes(ast.ClassDef)
def _class(frame: Frame, node: ast.ClassDef) -> None:
    scope = frame.scope.module.scopes[node]
    cls = frame.context.objects.get(node)
    if not isinstance(cls, Class):
        cls = frame.context.objects[node] = Class((frame.context, node), scope)
    bases = join_all(evaluate(frame, base) for base in node.bases)
    if library("typing.NamedTuple") in bases:
        cls.record_kind = "namedtuple"
    classes.set_bases(frame, cls, bases)
    cls.fields = tuple(
        line.target.id
        for line in node.body
        if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name)
    )
    body = Frame(frame.solver, frame.context)
    body.scope, body.locals, body.region = scope, {}, frame.region
    run(body, node.body)
    for name, value in body.locals.items():
        frame.solver.grow(cls.cell(name), value)
    _define(frame, node, cls)


def _define(frame: Frame, node: Definition | ast.ClassDef, made: Atom) -> None:
    value: Value = (made,)
    for expression in reversed(node.decorator_list):
        decorator = evaluate(frame, expression)
        frame.node = expression
        value = join_all(_decorate(frame, atom, value, node) for atom in decorator or (UNKNOWN,))
        known = frame.solver.decorators
        known[expression] = join(known.get(expression, ()), value)
    frame.node = node
    names.store(frame, node.name, value)


def _decorate(frame: Frame, decorator: Atom, target: Value, node: ast.AST) -> Value:
    unknown = isinstance(decorator, Library) and lookup(decorator.name) is None
    if unknown or decorator is UNKNOWN or decorator is UNREADABLE:
        # Nearly every decorator calls what it wraps; the rules count that as a guess.
        if isinstance(node, ast.ClassDef):
            return target
        maker = "<unreadable>" if decorator is UNREADABLE else "<unknown>"
        return (frame.wrapper("opaque", maker, target),)
    result = calls.call_with(frame, (decorator,), target)
    for atom in result:
        if isinstance(atom, Wrapper) and atom.site == (frame.context, frame.node):
            atom.decorates = frame.scope.module.scopes[node]
    return result
