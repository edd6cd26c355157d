"""Writes down all that can be seen of some values, in a form that two runs can compare."""

import collections
import configparser
import enum
import functools
import io
import itertools
import random
import types

import numpy as np

import tigon as tg
from tigon.staging.api.function import StagedFunction

PROGRAM = "random_program"  # The name of a program's module.


class Text(str):
    """Output, in which numbers may be rounded."""


def describe(roots):
    """For the path to each value that can be reached from these, its type and what it holds."""
    found, seen = {}, {}

    def visit(path, value):
        if isinstance(value, StagedFunction):
            value = value.__wrapped__
        kind = type(value).__name__
        if _has_identity(value) and seen.setdefault(id(value), (path, value))[0] != path:
            found[path] = kind, f"the same object as {seen[id(value)][0]}"
            return
        contents, parts = _open(value)
        found[path] = kind, contents
        for name, part in parts.items():
            visit(f"{path}.{name}", part)

    for name, value in roots.items():
        visit(name, value)
    return found


def _is_programs(value):
    return getattr(value, "__module__", None) == PROGRAM


def _has_identity(value):
    is_container = isinstance(value, list | dict | set | collections.deque | tg.Variable)
    return is_container or (_is_programs(value) and not isinstance(value, tuple | enum.Enum))


def _open(value):
    """What a value holds itself, and its parts by name."""
    match value:
        case enum.Enum():
            return value.name, {}
        case Text() | None | bool() | int() | float() | complex():
            return value, {}
        case str():
            return Text(value), {}
        case np.ma.MaskedArray():
            return None, {"data": value.filled(0), "mask": np.ma.getmaskarray(value).tolist()}
        case np.ndarray() | np.generic():
            return np.array(value), {}
        case tg.Tensor() | tg.Variable():
            return np.array(value.numpy()), {}
        case list() | tuple() | collections.deque():
            return len(value), dict(enumerate(value))
        case dict():
            return list(map(repr, value)), {str(key): part for key, part in value.items()}
        case set() | frozenset():
            return sorted(map(repr, value)), {}
        case io.StringIO():
            return Text(value.getvalue()), {}
        case configparser.ConfigParser():
            return {name: dict(section) for name, section in value.items()}, {}
        case random.Random():
            return hash(value.getstate()[1]), {"gauss": value.getstate()[2]}
        case np.random.Generator():
            return value.bit_generator.state, {}
        case np.random.RandomState():
            _, key, *rest = value.get_state()
            return (hash(key.tobytes()), rest), {}
        case itertools.count():
            return repr(value), {}
        case functools.partial():
            return None, {"args": value.args, "keywords": value.keywords}
        case types.FunctionType() if _is_programs(value):
            cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
            return None, {name: cell.cell_contents for name, cell in cells} | vars(value)
        case type():
            members = vars(value).items() if _is_programs(value) else ()
            return None, {name: x for name, x in members if name[0] != "_" and not callable(x)}
    if _is_programs(type(value)) or isinstance(value, types.SimpleNamespace):
        slots = [name for base in type(value).__mro__ for name in getattr(base, "__slots__", ())]
        fields = {name: getattr(value, name) for name in slots if hasattr(value, name)}
        return None, fields | getattr(value, "__dict__", {})
    return None, {}
