"""Makes a failing program small, by cutting its syntax tree while it fails in the same way."""

import ast
import signal

from .judging import judge

_CPU_SECONDS = 10  # A cut may make a loop endless.


class _TooLong(BaseException):
    pass


def _stop(*_):
    raise _TooLong


def _symptom(source, backend):
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        grade, detail = judge(source, [backend])[backend]
    except (Exception, _TooLong):
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return grade, "".join(filter(str.isalpha, detail))[:9]


def _parts(node):
    """What might stand in for a node, as lists."""
    if isinstance(node, ast.stmt):
        is_control = isinstance(node, ast.If | ast.For | ast.While)
        return [[], *([node.body, node.orelse] if is_control else [])]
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


def _bypasses(tree):
    """Programs whose entry is an inner layer."""
    names = [getattr(s, "name", None) or ast.unparse(s).split(" = ")[0] for s in tree.body]
    text = ast.unparse(tree)
    layers = [n for n in names if n.startswith(("main", "staged", "reverse", "forward", "taped"))]
    for inner in layers:
        for outer in layers[layers.index(inner) + 1 :]:
            head, _, tail = text.rpartition(outer)
            yield head + inner + tail


def _candidates(source):
    tree = ast.parse(source)
    yield from _bypasses(tree)
    for _ in _cuts(tree):
        yield ast.unparse(tree)


def shrink(source, backend):
    symptom, skipped, has_changed = _symptom(source, backend), 0, False
    source = ast.unparse(ast.parse(source))
    while True:
        for number, candidate in enumerate(_candidates(source)):
            is_new = number >= skipped and len(candidate) < len(source)
            if is_new and _symptom(candidate, backend) == symptom:
                source, skipped, has_changed = candidate, number, True
                break
        else:
            if not has_changed:
                return source
            skipped, has_changed = 0, False
