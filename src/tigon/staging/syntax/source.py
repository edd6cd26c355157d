"""Finds the syntax tree of a function, and makes sure that it is the code that Python loaded.

A file may have been edited since it was imported, and `linecache` may hold it as it was before a
reload. So a text is believed only if it compiles to the function's own code object.
"""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import linecache
import sys
import textwrap
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_FILES_KEPT = 32
_TIMED = ("<timed exec>", "<timed eval>")

# The text that each file had before it was last read again. Older functions may still be in use.
_earlier_texts: dict[str, str] = {}


class NoSource(Exception):
    """The message says why."""


def definition_of(code: CodeType, namespace: dict[str, Any]) -> tuple[Definition, str | None]:
    """A copy of the function's tree, and the name of the class that it is written in."""
    has_text = False
    for text in filter(None, _texts(code, namespace)):
        has_text = True
        try:
            with warnings.catch_warnings(action="ignore"):  # Python has given them once.
                found = _find(code, text, namespace.get("__loader__"))
        except (SyntaxError, ValueError):
            continue
        if found is not None:
            return _copied(found[0]), found[1]
    if has_text:
        raise NoSource("its source is not available, or has changed since it was imported")
    raise NoSource("its source is not available; define it in a file or a notebook")


def future_flags(code: CodeType) -> int:
    """The `from __future__` imports that it was compiled under, perhaps in an earlier cell."""
    return code.co_flags & __future__.annotations.compiler_flag


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def _texts(code: CodeType, namespace: dict[str, Any]) -> Iterator[str]:
    """The texts that the code may have been compiled from, the cheapest first."""
    file = code.co_filename
    if file == "<string>" and sys.argv[:1] == ["-c"] and len(sys.argv) < len(sys.orig_argv):
        command = sys.orig_argv[-len(sys.argv)].removeprefix("-c")
        yield from (command, textwrap.dedent(command))  # Python 3.14 dedents it.
    if file.startswith("<") and hasattr(linecache, "_getlines_from_code"):
        yield "".join(linecache._getlines_from_code(code))  # The prompt of Python 3.13 and later.
    if file in _TIMED:
        yield from _timed_texts(namespace)
    cached = "".join(linecache.getlines(file, namespace))
    yield cached
    yield _earlier_texts.get(file, "")
    if cached and (fresh := _read_again(file, namespace)) not in ("", cached):
        _earlier_texts[file] = cached
        yield fresh


def _timed_texts(namespace: dict[str, Any]) -> Iterator[str]:
    """What IPython's `%time` and `%%time` have run. Only its history of cells has those texts."""
    for cell in reversed(namespace.get("_ih", ())):
        try:
            nodes = ast.walk(ast.parse(cell)) if "_magic('time'" in cell else ()
        except SyntaxError:
            continue
        for node in nodes:
            match node:
                case ast.Call(args=[ast.Constant("time"), *_, ast.Constant(str(text))]):
                    yield namespace["get_ipython"]().transform_cell(text)


def _read_again(file: str, namespace: dict[str, Any]) -> str:
    """`checkcache` would miss an edit that keeps the size and the time, and any in an archive."""
    entry = linecache.cache.pop(file, None)
    lines = linecache.getlines(file, namespace)
    if not lines and entry is not None:
        linecache.cache[file] = entry  # A notebook's cell is nowhere else.
    return "".join(lines)


def _find(code: CodeType, text: str, loader: Any) -> tuple[Definition, str | None] | None:
    """The definition in this text that compiles to the code, with the name of its class."""
    line = code.co_firstlineno
    candidates = [pair for pair in _definitions(_parsed(text), line) if _begins(pair[0], code)]
    if not candidates:
        return None
    for compiled in _compilations(code, text, loader):
        rivals = [other for other in nested_code(compiled) if other.co_firstlineno == line]
        twins = [other for other in rivals if _is_same(other, code)]
        if twins:
            return candidates[0] if len(candidates) == 1 else _lambda_of(twins[0], candidates)
    return None


def _compilations(code: CodeType, text: str, loader: Any) -> Iterator[CodeType]:
    """The text, compiled in each way in which it may have been loaded."""
    flags = future_flags(code)
    yield _compiled_text(text, flags)
    # A notebook compiles each statement alone. Calls differ then, since no import is in sight.
    statements = [node for node in _parsed(text).body if _spans(node, code.co_firstlineno)]
    yield _compiled(ast.Module(statements, []), flags)
    if type(loader).__module__ == "_pytest.assertion.rewrite":
        yield _compiled_by_pytest(text, flags, loader)


@functools.lru_cache(_FILES_KEPT)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


@functools.lru_cache(_FILES_KEPT)
def _compiled_text(text: str, flags: int) -> CodeType:
    return _compiled(text, flags)  # Python takes deeper nesting as text than as a tree.


@functools.lru_cache(_FILES_KEPT)
def _compiled_by_pytest(text: str, flags: int, loader: Any) -> CodeType:
    """pytest rewrites `assert` statements as it imports."""
    module, rewriting = ast.parse(text), sys.modules[type(loader).__module__]
    rewriting.rewrite_asserts(module, text.encode(), None, loader.config)
    return _compiled(module, flags)


def _compiled(source: str | ast.Module, flags: int) -> CodeType:
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    code: CodeType = compile(source, "", "exec", flags, dont_inherit=True)
    return code


def _is_same(first: CodeType, second: CodeType) -> bool:
    return first == second or _comparable(first) == _comparable(second)


def _comparable(constant: Any) -> Any:
    """Code without its positions, which a new comment moves. A NaN becomes equal to itself."""
    if isinstance(constant, CodeType):
        constants = _comparable(constant.co_consts)
        return constant.replace(co_linetable=b"", co_firstlineno=1, co_consts=constants)
    if isinstance(constant, tuple):
        return tuple(map(_comparable, constant))
    return constant if constant == constant else (NotImplemented, repr(constant))


def _copied(tree: Definition) -> Definition:
    """Several times quicker than `copy.deepcopy`, and for a tree of any depth."""
    pending: list[ast.AST] = []

    def shallow(part: Any) -> Any:
        if type(part) is list:
            return list(map(shallow, part))
        if isinstance(part, ast.AST):
            part = type(part)(**vars(part))
            pending.append(part)
        return part

    copy: Definition = shallow(tree)
    while pending:
        fields = vars(pending.pop())
        for name, value in fields.items():
            fields[name] = shallow(value)
    return copy


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _spans(node: ast.stmt, line: int) -> bool:
    return _first_line(node) <= line <= (node.end_lineno or line)


def _begins(node: Definition, code: CodeType) -> bool:
    name = "<lambda>" if isinstance(node, ast.Lambda) else node.name
    return (name, _first_line(node)) == (code.co_name, code.co_firstlineno)


def _definitions(module: ast.Module, line: int) -> Iterator[tuple[Definition, str | None]]:
    """Those that may begin on this line, each with the name of its class. Outer ones come first."""
    pending: list[tuple[ast.AST, str | None]] = [(module, None)]
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.stmt) and not _spans(node, line):
            continue
        if isinstance(node, Definition):
            yield node, owner
        inner = node.name if isinstance(node, ast.ClassDef) else owner
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]


def _lambda_of(
    code: CodeType, candidates: list[tuple[Definition, str | None]]
) -> tuple[Definition, str | None] | None:
    """Of the lambdas that share a line, the innermost whose body holds every instruction."""
    spans = [
        ((at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
        for step in dis.get_instructions(code)
        if (at := step.positions) and at.end_col_offset and step.opname != "RETURN_VALUE"
    ]
    if not spans:
        raise NoSource("it shares a line with another lambda, and Python has noted no columns")
    for node, owner in reversed(candidates):
        body: Any = node.body
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        if all(start <= first and last <= end for first, last in spans):
            return node, owner
    return None
