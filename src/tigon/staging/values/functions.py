"""Functions, bound methods and partials, as values that are passed around."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from operator import attrgetter
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from tigon.staging.syntax.names import HOOKS
from tigon.staging.trace.models import Check, Keys, Maker, reference_to
from tigon.staging.trace.places import Name
from tigon.staging.trace.plan import current_plan
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.user_code import is_users_function
from tigon.staging.values.attributes import guard_fields
from tigon.staging.values.objects import ObjectModel
from tigon.staging.values.unconverted import guard_attributes, guard_unconverted


def is_converted(function: Any) -> bool:
    """Whether it is converted code, as every function is that converted code defines."""
    return isinstance(function, FunctionType) and HOOKS in function.__code__.co_freevars


def _captured(function: FunctionType) -> list[Name]:
    names = map(Name, function.__closure__ or (), function.__code__.co_freevars)
    return [name for name in names if name.name != HOOKS]


class FunctionModel(ObjectModel):
    """One that the trace has defined consists of its closure and its defaults."""

    types = (FunctionType,)

    def parts(self, value: Any) -> Sequence[Any]:
        if not is_converted(value):
            return ()
        return [value.__defaults__, value.__kwdefaults__, *[n.get() for n in _captured(value)]]

    def maker(self, value: Any) -> Maker:
        if not is_converted(value):
            return super().maker(value)
        code, namespace = value.__code__, value.__globals__
        hooks = value.__closure__[code.co_freevars.index(HOOKS)]

        def make(parts: Sequence[Any]) -> Any:
            closure = tuple(hooks if name == HOOKS else CellType() for name in code.co_freevars)
            new = FunctionType(code, namespace, None, None, closure)
            new.__defaults__, new.__kwdefaults__, *held = parts
            for name, part in zip(_captured(new), held, strict=True):
                name.set(part)
            return new

        return make

    def same_shell(self, a: Any, b: Any) -> bool:
        return a.__code__ is b.__code__

    def check(self, value: Any, may_be_new: bool) -> Check:
        """IPython's autoreload puts new code into the old function."""
        same, code = reference_to(value), value.__code__
        return Check(
            lambda new, _: new is same() and new is not None and new.__code__ is code,
            "the same function",
        )

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        if names is None and is_users_function(value) and not is_converted(value):
            guard_unconverted(value)
        return ()


class MethodModel(ObjectModel):
    """Each read of a method makes a new one, so it is known by its function and its owner."""

    types = (MethodType, BuiltinMethodType, MethodWrapperType)

    def parts(self, value: Any) -> Sequence[Any]:
        is_bound = not isinstance(value.__self__, ModuleType | type | None)
        return [value.__self__] if is_bound else ()

    def maker(self, value: Any) -> Maker:
        if not self.parts(value):
            return super().maker(value)
        function = _function_of(value)
        if isinstance(value, MethodType):
            return lambda parts: MethodType(function, parts[0])
        return lambda parts: getattr(parts[0], function)

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]] | None:
        may_vary = type(value) is MethodType and MethodType in current_plan.get().varying
        return ((value.__func__,), [value.__self__]) if may_vary else None

    def build(self, kind: type, keys: Keys, children: Sequence[Any]) -> Any:
        return MethodType(keys[0], children[0])

    def same_shell(self, a: Any, b: Any) -> bool:
        return bool(_function_of(a) == _function_of(b))

    def check(self, value: Any, may_be_new: bool) -> Check:
        if not self.parts(value):
            return Check(lambda new, _: new is value or _is_equal(new, value), "the same function")
        kind, function = type(value), _function_of(value)
        return Check(
            lambda new, _: type(new) is kind and _function_of(new) == function, "the same method"
        )

    def on_source(self, value: Any, source: int) -> None:
        for owner in self.parts(value):
            sources, get = current_region().trace.sources, attrgetter("__self__")
            sources.guard((source, "__self__"), sources.name(source), get, owner, source)

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        if names is None and is_users_function(getattr(value, "__func__", None)):
            guard_unconverted(value.__func__)
            guard_attributes(value.__self__, [value.__name__])
        return self.parts(value)


def _is_equal(new: Any, method: Any) -> bool:
    return type(new) is type(method) and bool(new == method)


def _function_of(method: Any) -> Any:
    return method.__func__ if isinstance(method, MethodType) else method.__name__


class PartialModel(ObjectModel):
    types = (functools.partial,)

    def parts(self, value: Any) -> Sequence[Any]:
        return value.func, value.args, value.keywords

    def maker(self, value: Any) -> Maker:
        return lambda parts: functools.partial(parts[0], *parts[1], **parts[2])

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        if names is not None:
            return ()
        guard_fields(value, "func", "args", "keywords")
        return self.parts(value)
