"""Calls of the user's classes, with `__new__`, `__init__` and `__post_init__` converted."""

from __future__ import annotations

import copy
import dataclasses
import types
from typing import Any

from tigon.core.parameters import signature_of
from tigon.staging.pools.instances import initialising, new_instance
from tigon.staging.trace.plan import current_plan
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.user_code import class_attribute, is_library_class, is_users_function
from tigon.staging.values.attributes import guard_definition
from tigon.staging.values.calling import library_call, resolve
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import allocate_unknown, fresh
from tigon.staging.values.operations import get_attribute


def _users_new(kind: type) -> types.FunctionType | None:
    """A named tuple's `__new__` is made from text, and is not the user's."""
    new = getattr(class_attribute(kind, "__new__"), "__func__", None)
    is_generated = new is not None and not new.__globals__.get("__builtins__")
    return new if is_users_function(new) and not is_generated else None


def _is_made_by_dataclass(init: Any) -> bool:
    code = getattr(init, "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__.")


def runs_users_code(kind: type) -> bool:
    """Whether `type.__call__` makes its instances, and with code of the user's."""
    if type(kind).__call__ is not type.__call__ or is_library_class(kind):
        return False
    if kind in current_plan.get().pooled:
        return True
    methods = [class_attribute(kind, name) for name in ("__init__", "__del__")]
    return any(map(is_users_function, methods)) or _users_new(kind) is not None


def new_class(kind: type) -> type:
    """After a `class` statement, which makes a class with its own data each time that it runs."""
    if active_region() is not None:
        for member in vars(fresh(kind)).values():
            allocate_unknown(member, containers_only=True)
    return kind


def construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`type.__call__`."""
    if is_users_function(class_attribute(kind, "__del__")) and active_region() is not None:
        problem = f"a {kind.__name__} is made, which has a `__del__`"
        raise run_eagerly(problem, "make it outside the staged function")
    if active_region() is not None and kind in current_plan.get().pooled:
        with initialising(instance := new_instance(kind)):
            return _initialise(instance, args, kwargs)
    if (new := _users_new(kind)) is not None:
        instance = resolve(new)(kind, *args, **kwargs)
    elif kind.__new__ is object.__new__:
        instance = fresh(object.__new__(kind))
    else:
        instance = fresh(kind.__new__(kind, *args, **kwargs))
    return _initialise(instance, args, kwargs) if isinstance(instance, kind) else instance


def _initialise(instance: Any, args: Any, kwargs: Any) -> Any:
    init = class_attribute(type(instance), "__init__")
    guard_definition(type(instance), init)
    if _is_made_by_dataclass(init):
        _initialise_dataclass(instance, init, args, kwargs)
    elif init is not object.__init__:
        resolve(init)(instance, *args, **kwargs)
    return instance


class _Fields:
    """Takes the place of a dataclass while its own `__init__` sorts out the arguments."""

    def __post_init__(self, *init_vars: Any) -> None:
        vars(self)["__post_init__"] = init_vars


def _initialise_dataclass(instance: Any, init: Any, args: Any, kwargs: Any) -> None:
    kind, fields = type(instance), _Fields()
    made = [field for field in dataclasses.fields(kind) if callable(field.default_factory)]
    if made:
        given = signature_of(init).bind(fields, *args, **kwargs).arguments
        missing = [field for field in made if field.init and field.name not in given]
        kwargs = {**kwargs, **{field.name: resolve(field.default_factory)() for field in missing}}
    if active_region() is not None and not all(field.init for field in made):
        for field in made:
            inspected(field.default_factory, None)  # `init` calls those that it takes no value for.
    init(fields, *args, **kwargs)
    init_vars = vars(fields).pop("__post_init__", None)
    is_frozen = kind.__dataclass_params__.frozen
    for name, value in vars(fields).items():
        resolve(object.__setattr__ if is_frozen else setattr)(instance, name, value)
    for field in made:
        if not field.init:
            fresh(vars(fields)[field.name])
    if init_vars is not None:
        resolve(instance.__post_init__)(*init_vars)


def copy_replacing(instance: Any, /, **changes: Any) -> Any:
    """`copy.replace`, of Python 3.13 and later."""
    method = class_attribute(type(instance), "__replace__")
    if method is vars(dataclasses)["_replace"]:
        return replace(instance, **changes)
    if not is_users_function(method):
        return library_call(vars(copy)["replace"])(instance, **changes)
    guard_definition(type(instance), method)
    return resolve(method)(instance, **changes)


def replace(instance: Any, /, **changes: Any) -> Any:
    """`dataclasses.replace`."""
    fields = dataclasses.fields(instance) if dataclasses.is_dataclass(type(instance)) else None
    if fields is None or any(not field.init and field.name in changes for field in fields):
        return dataclasses.replace(instance, **changes)  # Which raises.
    kept = [field.name for field in fields if field.init and field.name not in changes]
    return resolve(type(instance))(
        **{name: get_attribute(instance, name) for name in kept}, **changes
    )
