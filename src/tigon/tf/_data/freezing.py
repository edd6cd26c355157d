"""A dataset's function sees Python's state as it was when it was given, as if traced just then."""

from __future__ import annotations

import argparse
import contextlib
import dis
import functools
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from tigon.staging.trace.user_code import is_library_class, is_library_function

_MAX_DEPTH = 4
_MAX_ITEMS = 1000  # A larger container is data, and too expensive to copy for each `map`.
_STORES = {
    *("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_GLOBAL"),
    *("DELETE_ATTR", "DELETE_SUBSCR"),
}
_PYTHON_CALLS = frozenset({"numpy_function", "py_function"})
_WRITERS = {
    *("add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"),
    *("setattr", *_PYTHON_CALLS),
}


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


@functools.lru_cache(maxsize=256)
def _names(code: CodeType) -> frozenset[str]:
    return frozenset(name for part in _with_inner(code) for name in part.co_names)


@functools.lru_cache(maxsize=256)
def _may_write(code: CodeType) -> bool:
    """Whether it may change an object or call back into Python, and so needs the live objects."""
    opcodes = (op.opname for part in _with_inner(code) for op in dis.get_instructions(part))
    return not _WRITERS.isdisjoint(_names(code)) or not _STORES.isdisjoint(opcodes)


def _is_plain_object(value: Any) -> bool:
    """Whether a copy of its `__dict__` is a copy of it."""
    if type(value) in (SimpleNamespace, argparse.Namespace):
        return True
    kind: Any = type(value)
    is_simple = kind.__new__ is object.__new__ and not hasattr(kind, "__del__")
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    return is_simple and not has_slots and hasattr(value, "__dict__") and not is_library_class(kind)


def _rebound(function: FunctionType, copy: Callable[[Any], Any]) -> FunctionType:
    """The function, over copies of its globals and its closure."""
    cells = tuple(CellType() for _ in function.__closure__ or ())
    for new, old in zip(cells, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is empty.
            new.cell_contents = copy(old.cell_contents)
    namespace = dict(function.__globals__)
    for name in _names(function.__code__) & namespace.keys():
        namespace[name] = copy(namespace[name])
    result = FunctionType(function.__code__, namespace, None, function.__defaults__, cells)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


class _Copier:
    """Copies the user's functions, plain objects and small containers. All else is shared."""

    def __init__(self) -> None:
        self.code: list[CodeType] = []
        """Of the functions and the methods that it has met."""

    def copy(self, value: Any, depth: int) -> Any:
        if not depth:
            return value
        inner = functools.partial(self.copy, depth=depth - 1)
        kind: Any = type(value)
        if kind is FunctionType and not is_library_function(value):
            self.code.append(value.__code__)
            return _rebound(value, inner)
        if kind is MethodType:
            return MethodType(inner(value.__func__), inner(value.__self__))
        if kind is functools.partial:
            return kind(inner(value.func), *inner(value.args), **inner(value.keywords))
        if kind in (list, tuple) and len(value) <= _MAX_ITEMS:
            return kind(map(inner, value))
        if kind is dict and len(value) <= _MAX_ITEMS:
            return {key: inner(item) for key, item in value.items()}
        if _is_plain_object(value):
            self.code += _methods(kind)
            twin = kind.__new__(kind)
            vars(twin).update({name: inner(item) for name, item in vars(value).items()})
            return twin
        return value


def _methods(kind: type) -> list[CodeType]:
    """Those that the user wrote, but for the constructors, which only ever fill a new object."""
    return [
        member.__code__
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, FunctionType)
        and name not in ("__init__", "__post_init__")
        and not is_library_function(member)
    ]


class Frozen(NamedTuple):
    function: Callable[..., Any]
    may_write: bool
    """Whether it may change a Python object, or call back into Python."""
    calls_python: bool


def freeze(function: Callable[..., Any]) -> Frozen:
    """The function, with its globals, its closure and their attributes and items as they are now.

    A function that may write to objects keeps the live ones, and only its own names are frozen.
    """
    copier = _Copier()
    result: Callable[..., Any] = copier.copy(function, _MAX_DEPTH)
    if not any(map(_may_write, copier.code)):
        return Frozen(result, may_write=False, calls_python=False)
    result = _rebound(function, lambda x: x) if isinstance(function, FunctionType) else function
    return Frozen(result, True, any(_PYTHON_CALLS & _names(code) for code in copier.code))


def frozen(function: Callable[..., Any]) -> Callable[..., Any]:
    return freeze(function).function
