"""Finds the syntax tree of a function, and makes sure that it is the code that was imported."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# How calls and jumps are compiled depends on the surrounding module; these do not.
_TELLING = ("BINARY", "COMPARE", "UNARY", "STORE", "IS_OP", "CONTAINS", "LOAD_CONST", "LOAD_FAST")


class NoSource(Exception):
    """The message says why."""


def definition_of(code: CodeType, namespace: dict[str, Any]) -> tuple[Definition, str | None]:
    """A copy of the function's tree, and the name of the class that it is written in."""
    text = "".join(linecache.getlines(code.co_filename, namespace))
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        text = sys.orig_argv[-len(sys.argv)].removeprefix("-c")
    try:
        module, compiled = _parsed(text)
    except (SyntaxError, ValueError):
        text = ""
    if not text:
        raise NoSource("its source is not available; define it in a file or a notebook")
    candidates = _definitions(module, None, code.co_firstlineno)
    matches = [(node, owner) for node, owner in candidates if _is_at(node, code)]
    # pytest rewrites `assert` statements as it imports.
    is_rewritten = any(name.startswith("@py") for name in (*code.co_names, *code.co_varnames))
    if not matches or not (is_rewritten or _is_among(code, compiled)):
        raise NoSource("its source is not available, or has changed since it was imported")
    node, owner = matches[-1]  # Of nested lambdas, the innermost.
    return _copied(node), owner


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> tuple[ast.Module, list[CodeType]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = ast.parse(text)
        pending = [compile(module, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    for code in pending:
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return module, pending


def _is_among(code: CodeType, compiled: Sequence[CodeType]) -> bool:
    place = code.co_name, code.co_firstlineno
    rivals = [other for other in compiled if (other.co_name, other.co_firstlineno) == place]
    return code in rivals or _fingerprint(code) in map(_fingerprint, rivals)


def _copied(part: Any) -> Any:
    """Several times quicker than `copy.deepcopy`."""
    if type(part) is list:
        return list(map(_copied, part))
    if not isinstance(part, ast.AST):
        return part
    return type(part)(**{name: _copied(value) for name, value in vars(part).items()})


def _fingerprint(code: CodeType) -> Any:
    steps = [
        (step.opname, step.argrepr)
        for step in dis.get_instructions(code)
        if step.opname.startswith(_TELLING) and not isinstance(step.argval, CodeType | frozenset)
    ]
    # The annotations of inner functions compile differently under `from __future__`.
    has_inner = any(isinstance(constant, CodeType) for constant in code.co_consts)
    operators = [step for step in steps if not step[0].startswith(("LOAD", "BINARY_SUBSCR"))]
    return (operators,) if has_inner else (steps, frozenset(code.co_names))


def _definitions(
    node: ast.AST, owner: str | None, line: int
) -> Iterator[tuple[Definition, str | None]]:
    """Those that may begin on this line."""
    if isinstance(node, ast.stmt):
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        if not first <= line <= (node.end_lineno or line):
            return
    if isinstance(node, Definition):
        yield node, owner
    for child in ast.iter_child_nodes(node):
        yield from _definitions(child, node.name if isinstance(node, ast.ClassDef) else owner, line)


def _is_at(node: Definition, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first = min(part.lineno for part in (node, *node.decorator_list))
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if ("<lambda>", node.lineno) != (code.co_name, code.co_firstlineno):
        return False
    # Several lambdas may share a line. Each instruction lies within the right one's body.
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [
        ((at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
        for step in dis.get_instructions(code)
        if (at := step.positions) and at.end_col_offset and step.opname != "RETURN_VALUE"
    ]
    return all(start <= first and last <= end for first, last in spans)
