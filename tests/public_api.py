"""Lists the public API, one line for each name. Run this file to record it in `public_api.txt`."""

import dataclasses
import enum
import functools
import importlib
import inspect
import types
from pathlib import Path

import numpy as np
import typer

import tigon as tg
import tigon.tf as tf
from tigon.cli import app
from tigon.refactor import FunctionReport
from tigon.refactor.rules import RULES
from tigon.refactor.settings import Settings

RECORD = Path(__file__).with_suffix(".txt")
MODULES = ("tigon", "tigon.refactor", "tigon.tf", "tigon.verify")

# Classes that users never name, by the way in which they come by an instance.
RESULTS = {
    "tigon.Tensor.at[key]": "tigon.ops.array.indexing.Update",
    "tigon.__array_namespace_info__()": "tigon.ops.surface.inspection.NamespaceInfo",
    "tigon.batch()": "tigon.staging.api.batch.BatchedFunction",
    "tigon.finfo()": "tigon.ops.surface.inspection.FloatInfo",
    "tigon.function()": "tigon.staging.api.function.StagedFunction",
    "tigon.function().get_concrete_function()": "tigon.staging.api.function.ConcreteFunction",
    "tigon.iinfo()": "tigon.ops.surface.inspection.IntegerInfo",
    "tigon.linalg.eigh()": "tigon.linalg.Eigen",
    "tigon.linalg.qr()": "tigon.linalg.QR",
    "tigon.linalg.slogdet()": "tigon.linalg.SignAndLog",
    "tigon.linalg.svd()": "tigon.linalg.SVD",
    "tigon.load()": "tigon.export.graph_function.GraphFunction",
    "tigon.profile()": "tigon.debug.profiling.Profile",
    "tigon.unique_all()": "tigon.ops.array.sets.UniqueAll",
}

# Attributes that Tigon's own packages share, and that are not for users.
INTERNAL = {
    tg.Tensor | tg.Variable: ("type", "weak"),
    FunctionReport: ("module", "options", "parameters", "source"),
}


class _Shown(str):
    __repr__ = str.__str__


def _default(value):
    """The same in every process and release of Python."""
    if isinstance(value, enum.Enum):
        return _Shown(value.name)
    if isinstance(value, int | float | str | tuple | list | np.dtype | None):
        return _Shown(repr(value) if isinstance(value, str | tuple | list) else str(value))
    return _Shown(getattr(value, "__name__", "..."))


def _signature(function, bound=False):
    parameters = list(inspect.signature(function).parameters.values())
    if bound and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        del parameters[0]
    plain = [
        p.replace(
            annotation=p.empty, default=p.default if p.default is p.empty else _default(p.default)
        )
        for p in parameters
    ]
    return str(inspect.Signature(plain))


def _is_ours(kind):
    return not hasattr(kind, "DESCRIPTOR") and kind.__module__.startswith("tigon")


def _is_made_by_users(kind):
    """If not, its constructor is no part of the API."""
    is_record = dataclasses.is_dataclass(kind) and not issubclass(kind, tg.TensorSpec)
    return not (
        is_record or issubclass(kind, enum.Enum | tg.Tensor | tf.data.Dataset | tf.data.Iterator)
    )


def _members(name, kind):
    members = {}
    for base in filter(_is_ours, reversed(kind.__mro__)):
        members |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    hidden = [x for owner, names in INTERNAL.items() if issubclass(kind, owner) for x in names]
    for member, value in sorted(members.items()):
        if member.startswith("_") or member in hidden:
            continue
        if isinstance(value, staticmethod):
            yield f"{name}.{member}{_signature(value.__func__)}", value.__func__
        elif isinstance(value, classmethod | types.FunctionType):
            function = getattr(kind, member)
            yield f"{name}.{member}{_signature(function, inspect.isfunction(function))}", function
        else:
            is_computed = isinstance(value, property | functools.cached_property)
            yield f"{name}.{member}", value if is_computed else None


def _entries(name, value, seen):
    if inspect.ismodule(value) or isinstance(value, types.SimpleNamespace):
        names = value.__all__ if inspect.ismodule(value) else vars(value)
        yield name, value if inspect.ismodule(value) else None
        for member in sorted(names):
            yield from _entries(f"{name}.{member}", getattr(value, member), seen)
    elif inspect.isclass(value) and not _is_ours(value):
        yield name, None
    elif inspect.isclass(value) and seen.setdefault(value, name) != name:
        yield f"{name} = {seen[value]}", None
    elif inspect.isclass(value):
        if issubclass(value, BaseException):
            yield f"{name}: {', '.join(base.__name__ for base in value.__bases__)}", value
        elif not _is_made_by_users(value):
            yield name, value
        else:
            yield name + _signature(value), value
        yield from _members(name, value)
    elif callable(value) and not name.startswith("tigon.typing."):
        yield name + _signature(value), value
    else:
        yield name, None


def python_names():
    """Each line, with the object that needs a docstring; None for plain data."""
    seen = {}
    for name in MODULES:
        yield from _entries(name, importlib.import_module(name), seen)
    for name, path in RESULTS.items():
        module, kind = path.rsplit(".", 1)
        yield from _members(name, getattr(importlib.import_module(module), kind))


def command_line():
    group = typer.main.get_command(app)
    commands = {"tigon": group} | {f"tigon {name}": c for name, c in sorted(group.commands.items())}
    for name, command in commands.items():
        yield f"$ {name}"
        for option in command.params:
            is_choice = isinstance(option.default, enum.Enum)
            choices = "|".join(x.value for x in type(option.default)) if is_choice else ""
            default = f"(default {_default(option.default)})" if option.default else ""
            yield " ".join(filter(None, ["$", name, *option.opts, choices, default]))
    for field in dataclasses.fields(Settings):
        yield f"[tool.tigon] {field.name.replace('_', '-')}"
    yield from (f"rule {name}" for name in sorted(RULES))


def lines():
    return [*(line for line, _ in python_names()), *command_line()]


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in lines()))
