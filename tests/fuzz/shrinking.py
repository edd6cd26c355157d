"""Makes a failing program small, by cutting its syntax tree while it fails in the same way."""

import ast
import contextlib
import importlib
import multiprocessing
import signal
import warnings

from tigon.backends import _MODULES

from .generators import GENERATORS

_CPU_SECONDS = 10  # A cut may make a loop endless.


def _report(generator, source, backend, pipe):
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    warnings.simplefilter("ignore", SyntaxWarning)
    try:
        grade, detail = generator.judge(source, [backend])[backend]
    except Exception:  # The cut has broken the program's top level.
        grade, detail = None, ""
    pipe.send((grade, generator.symptom(detail)))


def _symptom(generator, source, backend):
    """From a child process, which may crash."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_report, args=(generator, source, backend, theirs))
    child.start()
    child.join()
    return child.exitcode or ours.recv()


def _parts(node):
    """What might stand in for a node, as lists."""
    if isinstance(node, ast.stmt):
        is_control = isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Try)
        blocks = [getattr(node, field, None) for field in ("body", "orelse")] if is_control else []
        return [[], *filter(None, blocks)]
    if isinstance(node, ast.Name | ast.Constant | ast.Attribute | ast.Slice | ast.Starred):
        return []
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [[child] for child in children if isinstance(child, ast.expr)]


def _cuts(node):
    """Change the tree in place, and yield. Whoever goes on has the change undone."""
    for field, value in ast.iter_fields(node):
        children = value if isinstance(value, list) else [value]
        for position, child in reversed(list(enumerate(children))):
            for part in _parts(child) if isinstance(child, ast.stmt | ast.expr) else ():
                changed = [*children[:position], *part, *children[position + 1 :]]
                setattr(node, field, changed if isinstance(value, list) else changed[0])
                yield
                setattr(node, field, value)
        for child in children:
            is_input = getattr(child, "name", None) == "arguments"
            if isinstance(child, ast.AST) and not is_input:
                yield from _cuts(child)


def _candidates(generator, source):
    tree = ast.parse(source)
    yield from generator.simplifications(tree)
    for _ in _cuts(tree):
        with contextlib.suppress(ValueError):  # A cut may leave an f-string malformed.
            yield ast.unparse(tree)


def _import_for(source):
    for node in ast.parse(source).body:
        for alias in node.names if isinstance(node, ast.Import) else ():
            importlib.import_module(alias.name)


def shrink(name, source, backend):
    """A small program on which the generator of this name gives the same kind of verdict."""
    generator = GENERATORS[name]
    importlib.import_module(_MODULES[backend])  # Once, for all the children.
    _import_for(source)
    symptom, skipped, has_changed = _symptom(generator, source, backend), 0, False
    source = ast.unparse(ast.parse(source))
    while True:
        for number, candidate in enumerate(_candidates(generator, source)):
            is_new = number >= skipped and len(candidate) < len(source)
            if is_new and _symptom(generator, candidate, backend) == symptom:
                source, skipped, has_changed = candidate, number, True
                break
        else:
            if not has_changed:
                return source
            skipped, has_changed = 0, False
