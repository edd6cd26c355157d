"""Which decorators stage a function, with which options; and what its annotations mention."""

import ast
from dataclasses import dataclass, field

from tigon.refactor import knowledge
from tigon.refactor.engine.heap import ProjectModule, Wrapper
from tigon.refactor.engine.solver import Solver
from tigon.refactor.engine.values import Library, Value
from tigon.refactor.knowledge import tensorflow, tigon
from tigon.refactor.source.scopes import Scope, bound_name, dotted_name
from tigon.refactor.source.text import SourceError, parse

_STAGERS = ("tf.function", "tigon.function", "tigon.tf.function", "tigon.batch")


@dataclass
class Decorator:
    """One that stages its function. An option's value is empty if the `def` never runs."""

    node: ast.expr
    maker: str
    options: dict[str, Value] = field(default_factory=dict)
    wrappers: list[Wrapper] = field(default_factory=list)
    certain: bool = True  # False when the expression may also be something else
    direct: bool = True  # False when it is an alias that already holds options


def staging_decorators(solver: Solver, scope: Scope) -> list[Decorator]:
    found = []
    for node in scope.node.decorator_list:
        callee = node.func if isinstance(node, ast.Call) else node
        names = [name for name in library_names(solver, scope.parent, callee) if _stages(name)]
        made = solver.decorators.get(node, ())
        wrappers = [
            atom
            for atom in made
            if isinstance(atom, Wrapper) and atom.kind == "staged" and atom.site[1] is node
        ]
        if wrappers:
            options = {k: cell.value for w in wrappers for k, cell in w.cells.items()}
            certain = len(wrappers) == len(made)
            found.append(
                Decorator(node, wrappers[0].maker, options, wrappers, certain, bool(names))
            )
        elif names and not made:
            found.append(
                Decorator(node, names[0], dict.fromkeys(_spelled_options(node, names[0]), ()))
            )
    return found


def hinted_parameters(solver: Solver, scope: Scope) -> list[str]:
    spec = scope.node.args
    return [
        arg.arg
        for arg in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs)
        if arg.annotation
        and arg.arg != scope.receiver
        and _mentions_tensor(solver, scope, arg.annotation)
    ]


def library_names(solver: Solver, scope: Scope | None, node: ast.AST) -> list[str]:
    """What a dotted name may stand for, found without running the scope that it is in."""
    dotted = dotted_name(node)
    if dotted is None or scope is None:
        return []
    first, *rest = dotted.split(".")
    owner = scope.owner_of(first)
    if owner.kind != "module":
        imported = imported_as(solver, owner).get(first)
        return [knowledge.fully_canonical(".".join([imported, *rest]))] if imported else []
    variables = solver.module_context(owner).variables
    value = variables[first].value if first in variables else ()
    if not value and "*" in variables:
        value, rest = variables["*"].value, [first, *rest]
    while rest and value and isinstance(value[0], ProjectModule):
        module = solver.project.module_at(value[0].place)
        cell = (
            module
            and module.scope
            and solver.module_context(module.scope).variables.get(rest.pop(0))
        )
        value = cell.value if cell else ()
    names = [atom.name for atom in value if isinstance(atom, Library)]
    for part in rest:
        names = [knowledge.canonical(f"{name}.{part}") for name in names]
    return names


def imported_as(solver: Solver, scope: Scope) -> dict[str, str]:
    """The names that a scope binds to things from outside the project."""
    names = {}
    for node in scope.imports:
        for alias in node.names:
            if isinstance(node, ast.Import):
                target = alias.name if alias.asname else bound_name(alias)
            else:
                target = "" if node.level else f"{node.module}.{alias.name}"
            if target and solver.project.find(scope.module, target.partition(".")[0]) is None:
                names[bound_name(alias)] = target
    return names


def _stages(name: str) -> bool:
    api = knowledge.lookup(name)
    return name in _STAGERS or (api is not None and api.model == "stage")


def _spelled_options(node: ast.expr, maker: str) -> list[str]:
    if not isinstance(node, ast.Call):
        return []
    table = tigon if maker == "tigon.function" else tensorflow
    return [*table.FUNCTION_PARAMETERS[: len(node.args)], *(k.arg or "**" for k in node.keywords)]


def _mentions_tensor(solver: Solver, scope: Scope, annotation: ast.AST) -> bool:
    for node in ast.walk(annotation):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            try:
                if _mentions_tensor(solver, scope, parse(node.value[:200])):
                    return True
            except (SyntaxError, SourceError):
                continue
        last = node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)
        if last in tensorflow.TENSOR_CLASSES and any(
            n.startswith(("tf.", "tigon.")) for n in library_names(solver, scope.parent, node)
        ):
            return True
    return False
