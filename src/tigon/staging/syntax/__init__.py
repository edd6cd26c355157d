"""Rewrites a function so that its control flow, calls and effects go through hooks.

    if x > limit:           def _tg_block0():
        x = f(x)                nonlocal x
                                x = _tg_.resolve(_tg_.outer(lambda: f, "f"))(_tg_.load(x))
                            _tg_.if_(_tg_.compare("Gt", ...), _tg_block0, ...)

The new function keeps the closure cells, globals, file name and line numbers of the old.
"""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType

from tigon.staging.syntax.names import HOOKS
from tigon.staging.syntax.source import NoSource, definition_of
from tigon.staging.syntax.statements import Converter

__all__ = ["NoSource", "convert"]

# By identity: code objects from different files can be equal.
_conversions: dict[int, CodeType | None] = {}


def convert(function: FunctionType, hooks: object) -> FunctionType:
    """`hooks` has an attribute for each name that the new code uses as `_tg_.<name>`."""
    original = function.__code__
    if id(original) not in _conversions:
        converted = _convert_code(original, function.__globals__)
        _remember(original, converted)
        for nested in _nested_code(converted):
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


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)


def _convert_code(code: CodeType, namespace: dict[str, object]) -> CodeType:
    definition, class_name = definition_of(code, namespace)
    # The factory makes the free variables free again, and the class mangles private names.
    factory = f"def factory({', '.join([HOOKS, *code.co_freevars])}):\n"
    if class_name is None:
        factory += " pass"
    else:
        scope = "" if class_name in code.co_freevars else f" global {class_name}\n"
        factory += f"{scope} class {class_name}: pass"
    module = ast.parse(factory)
    holder: ast.FunctionDef | ast.ClassDef = module.body[0]  # type: ignore[assignment]
    if class_name is not None:
        holder = holder.body[-1]  # type: ignore[assignment]
    holder.body = [Converter(class_name).convert(definition, "_tg_converted")]
    compiled = compile(
        ast.fix_missing_locations(module), code.co_filename, "exec", dont_inherit=True
    )
    found = next(c for c in _nested_code(compiled) if c.co_name == "_tg_converted")
    return _renamed(found, code.co_name, code.co_qualname)


def _renamed(code: CodeType, name: str, qualified: str) -> CodeType:
    """Tracebacks name the user's function, also for the functions made from its blocks."""
    if not code.co_name.startswith("_tg_"):
        name, qualified = code.co_name, f"{qualified}.<locals>.{code.co_name}"
    constants = [
        _renamed(c, name, qualified) if isinstance(c, CodeType) else c for c in code.co_consts
    ]
    return code.replace(co_name=name, co_qualname=qualified, co_consts=tuple(constants))
