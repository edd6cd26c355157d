"""Rewrites a function so that its control flow, calls and effects go through hooks.

    if x > limit:           def block0():
        x = f(x)                nonlocal x
                                x = hooks.resolve(hooks.outer(lambda: f, "f"))(hooks.load(x))
                            hooks.if_(hooks.compare("Gt", ...), block0, ...)

The new function keeps the closure cells, globals, file name and line numbers of the old.
"""

from __future__ import annotations

import ast
import inspect
import sys
import warnings
import weakref
from types import CellType, CodeType, FunctionType
from typing import Any

from tigon.core.errors import Location, staging_error
from tigon.core.locks import freed_by_fork
from tigon.staging.syntax.names import GENERATED, HOOKS, completed, define, signature
from tigon.staging.syntax.source import (
    Definition,
    NoSource,
    definition_of,
    future_flags,
    nested_code,
)
from tigon.staging.syntax.statements import Converter

__all__ = ["NoSource", "convert"]

_CONVERTED = f"{GENERATED}converted"

# By identity: code objects from different files can be equal.
_conversions: dict[int, CodeType | None] = {}
_converting = freed_by_fork()  # In Python 3.11, `ast.parse` fails if two threads are in it.


def convert(function: FunctionType, hooks: object) -> FunctionType:
    """`hooks` has an attribute for each name that the new code uses as `hooks.<name>`."""
    original = function.__code__
    if id(original) not in _conversions:
        with _converting:
            converted = _convert_code(original, function.__globals__)
        _remember(original, converted)
        for nested in nested_code(converted):
            if HOOKS in nested.co_freevars:
                _remember(nested, None)
    if (code := _conversions[id(original)]) is None:
        return function
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[HOOKS] = CellType(hooks)
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _remember(code: CodeType, converted: CodeType | None) -> None:
    _conversions[id(code)] = converted
    weakref.finalize(code, _conversions.pop, id(code), None)


def _convert_code(code: CodeType, namespace: dict[str, object]) -> CodeType:
    try:
        module = _module_for(code, *definition_of(code, namespace))
        with warnings.catch_warnings(action="ignore"):  # Python has given them once.
            compiled = compile(module, code.co_filename, "exec", future_flags(code), True)
    except RecursionError:
        if _stack_depth() > sys.getrecursionlimit() // 2:
            raise  # The calls that led here are to blame.
        raise staging_error(
            f"`{code.co_name}` is nested too deeply to be staged",
            cause="converting it passed Python's recursion limit",
            fix="split its longest expression or deepest block into several statements",
            location=Location(code.co_filename, code.co_firstlineno, code.co_name),
        ) from None
    found = next(c for c in nested_code(compiled) if c.co_name == _CONVERTED)
    return _renamed(found, code.co_name, code.co_qualname)


def _stack_depth() -> int:
    return len(inspect.getouterframes(sys._getframe(), 0))


def _module_for(code: CodeType, definition: Definition, class_name: str | None) -> ast.Module:
    """The converted function in a factory, which makes its free variables free again."""
    body = [Converter(class_name).convert(definition, _CONVERTED)]
    if class_name is not None:  # The class mangles private names.
        holder: Any = ast.parse(f"class {class_name}: pass").body[0]
        holder.body = body
        body = [holder] if class_name in code.co_freevars else [ast.Global([class_name]), holder]
    factory = define(f"{GENERATED}factory", signature([HOOKS, *code.co_freevars]), body)
    return completed(ast.Module([factory], []))


def _renamed(code: CodeType, name: str, qualified: str) -> CodeType:
    """Tracebacks name the user's function, also for the functions made from its blocks."""
    if not code.co_name.startswith(GENERATED):
        name, qualified = code.co_name, f"{qualified}.<locals>.{code.co_name}"
    constants = [
        _renamed(c, name, qualified) if isinstance(c, CodeType) else c for c in code.co_consts
    ]
    return code.replace(co_name=name, co_qualname=qualified, co_consts=tuple(constants))
