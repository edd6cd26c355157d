"""Running the whole program from its entry points: each module's top level, and its tests."""

import ast
from collections.abc import Mapping
from pathlib import Path

from tigon.refactor.engine import (
    attributes,
    calls,
    classes,
    containers,
    displays,
    flow,
    iteration,
    models,
    statements,
)
from tigon.refactor.engine.expressions import evaluate
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Arguments, Class, Closure, Wrapper
from tigon.refactor.engine.solver import Solver
from tigon.refactor.engine.values import NONE, UNKNOWN, Atom, Value, join_all
from tigon.refactor.source.project import Progress, Project

# Importing the modules among these registers what they interpret.
__all__ = ["displays", "interpret", "models", "statements"]

_SET_UP = ("setUpClass", "setUp", "setup_method", "setup")

# The arguments with which a run called a function: by its file, and the line of its `def`.
SeenCalls = Mapping[Path, Mapping[int, dict[str, Value]]]


def interpret(project: Project, run_tests: bool, seen: SeenCalls, progress: Progress) -> Solver:
    solver = Solver(project, lambda solver, context: _run(Frame(solver, context), run_tests, seen))
    modules = list(dict.fromkeys(project.modules.values()))
    for done, module in enumerate(modules):
        progress("Analysing", done, len(modules))
        if module.scope is not None:
            solver.update(solver.module_context(module.scope))
    solver.settle()
    return solver


def _run(frame: Frame, run_tests: bool, seen: SeenCalls) -> None:
    context, scope = frame.context, frame.scope
    if scope.has_inner_functions:
        for name, value in context.parameters.items():
            frame.solver.grow(context.variable(name), value)
    if scope.kind == "lambda":
        frame.solver.grow(context.result, evaluate(frame, scope.node.body))
        return
    if scope.is_generator:
        frame.solver.grow(context.result, (containers.collection(frame, "iterator", ()),))
    flow.run(frame, scope.node.body)
    if scope.kind == "module":
        if run_tests and scope.module.is_test:
            _run_tests(frame)
        if arguments := seen.get(scope.module.path):
            _repeat_calls(frame, arguments)
    elif not scope.is_generator:
        if frame.live:
            frame.returns.append(((NONE,), frame.region.control))
        flow.finish(frame)
        frame.solver.grow(context.result, join_all(value for value, _ in frame.returns))


def _repeat_calls(frame: Frame, arguments: Mapping[int, dict[str, Value]]) -> None:
    """Call the module's functions and methods as a run did, on objects of unknown making."""
    for node in frame.scope.node.body:
        frame.node = node
        if isinstance(node, ast.FunctionDef) and node.lineno in arguments:
            frame.node = node.body[0]  # a call made at the `def` itself would mark a test
            calls.call(frame, frame.locals.get(node.name, ()), _given(arguments[node.lineno]))
        elif isinstance(node, ast.ClassDef):
            methods = [m for m in node.body if isinstance(m, ast.FunctionDef)]
            if methods := [method for method in methods if method.lineno in arguments]:
                instance = calls.call(frame, frame.locals.get(node.name, ()), _given({}))
                for method in methods:
                    frame.node = method.body[0]
                    function = attributes.load(frame, instance, method.name)
                    calls.call(frame, function, _given(arguments[method.lineno]))


def _given(keywords: dict[str, Value]) -> Arguments:
    return Arguments([], keywords, fallback=(UNKNOWN,))


def _run_tests(frame: Frame) -> None:
    for node in frame.scope.node.body:
        frame.node = node
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            _run_test(frame, frame.locals.get(node.name, ()), node)
        elif isinstance(node, ast.ClassDef) and _is_test_class(node.name):
            for cls in frame.locals.get(node.name, ()):
                if isinstance(cls, Class) and not classes.defines(cls, "__init__"):
                    _run_test_class(frame, cls, node)


def _is_test_class(name: str) -> bool:
    return name.startswith("Test") or name.endswith("Test")


def _run_test_class(frame: Frame, cls: Class, node: ast.ClassDef) -> None:
    instance = classes.instantiate(frame, cls)
    for name in _SET_UP:
        if set_up := classes.own_method(frame, instance, name):
            calls.call_back(frame, set_up, (UNKNOWN,))
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and method.name.startswith("test"):
            frame.node = method
            _run_test(frame, attributes.load(frame, (instance,), method.name), method)


def _run_test(frame: Frame, test: Value, node: ast.FunctionDef) -> None:
    fixtures = _fixture_arguments(frame, [arg.arg for arg in node.args.args], depth=0)
    calls.call(frame, test, Arguments([], fixtures, fallback=(UNKNOWN,)))


def _fixture_arguments(frame: Frame, parameters: list[str], depth: int) -> dict[str, Value]:
    """What the module's own pytest fixtures supply."""
    supplied = {}
    for name in parameters if depth < 4 else ():
        for atom in frame.locals.get(name, ()):
            if isinstance(atom, Wrapper) and atom.kind == "fixture":
                supplied[name] = join_all(
                    _fixture_value(frame, target, depth) for target in frame.peek(atom.rest)
                )
    return supplied


def _fixture_value(frame: Frame, function: Atom, depth: int) -> Value:
    if not isinstance(function, Closure):
        return (UNKNOWN,)
    fixtures = _fixture_arguments(frame, list(function.scope.parameters), depth + 1)
    arguments = Arguments([], fixtures, fallback=(UNKNOWN,))
    value = calls.call(frame, (function,), arguments)
    return iteration.elements(frame, value) if function.scope.is_generator else value
