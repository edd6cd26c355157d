"""What to call in place of each thing that staged code calls."""

from __future__ import annotations

import abc
import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from tigon.autodiff.watching import Watcher
from tigon.core.dispatch import EAGER, resolver
from tigon.core.errors import StagingError, staging_error
from tigon.staging.arrays.shadows import shadows
from tigon.staging.control.recursion import call_user_function
from tigon.staging.python.builtins import COUNTERPARTS
from tigon.staging.python.construction import construct, runs_users_code
from tigon.staging.python.containers import CONTAINERS
from tigon.staging.python.eager_arrays import with_shadows
from tigon.staging.python.eager_math import carrying
from tigon.staging.python.hooks import hooks, own_hooks
from tigon.staging.python.managers import MANAGERS, call_decorated
from tigon.staging.python.names import Globals
from tigon.staging.python.numba_code import (
    python_function,
    require_no_typed_container,
    taking_numba_types,
)
from tigon.staging.python.plain_builtins import PLAIN_BUILTINS
from tigon.staging.syntax import NoSource, convert
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.eager_needs import is_carrying
from tigon.staging.trace.models import model_of
from tigon.staging.trace.prelude import falling_back
from tigon.staging.trace.purity import module_of
from tigon.staging.trace.regions import Region, active_region
from tigon.staging.trace.user_code import (
    class_attribute,
    entering,
    is_forwarding,
    is_users_function,
)
from tigon.staging.values.attributes import guard_definition, guard_fields
from tigon.staging.values.calling import unless_done
from tigon.staging.values.dispatching import for_each_option, taking_choices, without_none
from tigon.staging.values.functions import is_converted
from tigon.staging.values.mutation import allocate_unknown, fresh
from tigon.staging.values.random_states import without_draws
from tigon.staging.values.unconverted import defines_a_class, guard_unconverted

_FRAME_READERS = (eval, exec, locals)
_CALLED_IN_PLACE = (super, dir, vars, globals)  # They look at their caller.
_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_TAKE_NONE = (print, str, repr, format, isinstance, type, callable, bool, hasattr, getattr)
_STORING = ("append", "appendleft", "insert", "__setattr__")
_DISPATCHING_METHOD = getattr(functools, "_singledispatchmethod_get", None)
_NAMED = (types.BuiltinFunctionType, types.FunctionType, type)

_stays_converted: ContextVar[bool] = ContextVar("tigon.converted", default=False)
"""Whether eager code runs converted throughout. A fallback does only until its prelude ends."""

_converted_modules: set[str] = set()
"""Those of libraries that a trace has converted. A fallback must follow it into them."""


def resolve(function: Any, is_statement: bool = False) -> Callable[..., Any]:
    """The user's code, converted; else our counterpart, a model's method, or a library call.

    `is_statement` says that the result is not used.
    """
    region = active_region()
    prelude = None if region else falling_back()
    if region is None and prelude is None and not _stays_converted.get():
        return function  # type: ignore[no-any-return]
    if type(function) is Choice:
        return functools.partial(_call_chosen, without_none(function), is_statement)
    function = python_function(function)
    if (converted := _users_code(function, region, is_statement)) is not None:
        return converted
    if function is super:
        return super
    if region is None:
        if is_carrying.get() and (counterpart := carrying(function)) is not None:
            return counterpart
        if shadows.get() is not None and (counterpart := with_shadows(function)) is not None:
            return counterpart
        if issubclass(type(function), _NAMED) and function in PLAIN_BUILTINS:
            return PLAIN_BUILTINS[function]
        is_noted = prelude is not None and prelude.mentions(function)
        if is_noted:
            return functools.partial(unless_done, function)
        may_lead_to_notes = prelude is not None and module_of(function) in _converted_modules
        return (may_lead_to_notes and convert_library(function)) or function
    if issubclass(type(function), _NAMED):
        if function is id or (isinstance(function, type) and issubclass(function, Watcher)):
            region.trace.sees_identity = True
        if function in _FRAME_READERS:
            raise staging_error(
                f"`{function.__name__}` is called inside a staged function",
                cause="staging has to see in the source which names a function reads",
                fix="use the names themselves, or look them up in a dict",
            )
        if (counterpart := COUNTERPARTS.get(function)) is not None:
            stores = function in CONTAINERS or function is setattr
            return counterpart if stores else taking_choices(counterpart, function in _TAKE_NONE)
    if isinstance(function, _BOUND):
        owner = function.__self__
        name = getattr(function, "__name__", "")
        if (method := model_of(owner).method(owner, name, function)) is not None:
            stores = model_of(owner).holds_choices or name in _STORING
            return method if stores else taking_numba_types(function, taking_choices(method, True))
    require_no_typed_container(function)
    call = region.trace.front_end.resolve_library(function, is_statement)
    if is_forwarding(function):
        return call
    return taking_numba_types(function, taking_choices(call, False))


def _call_chosen(function: Any, is_statement: bool, /, *args: Any, **kwargs: Any) -> Any:
    return for_each_option(lambda one: resolve(one, is_statement)(*args, **kwargs), function)


def convert_library(function: Any) -> Callable[..., Any] | None:
    """A library's function, class or callable object, converted. None if it is not in Python."""
    _converted_modules.add(module_of(function))
    kind = type(function)
    if kind is types.FunctionType:
        return _converted(function, active_region())
    if kind is types.MethodType:
        inner = convert_library(function.__func__)
        return inner and functools.partial(inner, function.__self__)
    if type(method := class_attribute(kind, "__call__")) is types.FunctionType:
        return convert_library(types.MethodType(method, function))
    has_initialiser = issubclass(kind, type) and inspect.isfunction(function.__init__)
    return functools.partial(construct, function) if has_initialiser else None


def call_converted(f: Callable[..., Any], /, *args: Any) -> Any:
    """Call a function eagerly, with the user's code converted, so that its loops run by hooks."""
    with _converting():
        return resolve(f)(*args)


@contextlib.contextmanager
def _converting() -> Iterator[None]:
    tokens = _stays_converted.set(True), resolver.set(resolve)
    try:
        yield
    finally:
        _stays_converted.reset(tokens[0])
        resolver.reset(tokens[1])


def resolve_nullary(
    function: Any, here: types.FunctionType, is_statement: bool = False
) -> Callable[..., Any]:
    """`resolve` for a call without arguments. `here` is a lambda beside it, for `globals()`."""
    if function is globals and active_region() is not None:
        return lambda: fresh(Globals(here.__globals__))
    is_in_place = any(function is each for each in _CALLED_IN_PLACE)
    return function if is_in_place else resolve(function, is_statement)


_HOOKS = hooks(resolve, resolve_nullary)
_OWN_HOOKS = own_hooks(_HOOKS, COUNTERPARTS)


def convert_own(function: types.FunctionType) -> Callable[..., Any]:
    return convert(function, _OWN_HOOKS)


def call_carrying(f: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function converted but not staged, so that derivatives pass through `math`."""
    token = is_carrying.set(True)
    try:
        with _converting():
            return EAGER.call(f, args, kwargs)
    finally:
        is_carrying.reset(token)


def _users_code(
    function: Any, region: Region | None, is_statement: bool
) -> Callable[..., Any] | None:
    """If calling this runs the user's code, or may, what to call so that it runs converted."""
    kind = type(function)
    if kind is types.FunctionType:
        if is_users_function(function) or is_converted(function):
            return entering(function, _converted(function, region))
        return _through_wrapper(function)
    if kind is types.MethodType:
        inner = _users_code(function.__func__, region, is_statement)
        return inner and functools.partial(inner, function.__self__)
    if issubclass(kind, functools.partial) and kind.__call__ is functools.partial.__call__:
        if region is not None:
            guard_fields(function, "func", "args", "keywords")
        inner = resolve(function.func, is_statement)
        return functools.partial(inner, *function.args, **function.keywords)
    if kind is _DISPATCHING_METHOD:
        return functools.partial(_dispatch_method, function)
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return functools.partial(_call_unbound, function, is_statement)
    if kind is types.MethodWrapperType and function.__objclass__ is type:
        is_call = function.__name__ == "__call__"  # From the user's metaclass.
        return functools.partial(construct, function.__self__) if is_call else None
    if is_users_function(method := class_attribute(kind, "__call__")):
        guard_definition(kind, method)
        return functools.partial(resolve(method), function)
    if issubclass(kind, type) and runs_users_code(function):
        return functools.partial(construct, function)
    return MANAGERS.get(function) if kind is abc.ABCMeta else None


def _call_unbound(method: Any, is_statement: bool, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As `list.append(items, x)`, which must be vetted as `items.append(x)` is."""
    return resolve(method.__get__(owner, type(owner)), is_statement)(*args, **kwargs)


def _through_wrapper(function: types.FunctionType) -> Callable[..., Any] | None:
    """For the standard library's decorators that do nothing but call the user's function."""
    wrapped = vars(function).get("__wrapped__")
    if not is_users_function(wrapped):
        return None
    origin = function.__code__.co_qualname.partition(".")[0]
    if origin == "contextmanager":
        manager = contextlib.contextmanager(resolve(wrapped))
        return lambda *args, **kwargs: fresh(manager(*args, **kwargs))
    if origin == "ContextDecorator":
        return functools.partial(call_decorated, function)
    if origin == "singledispatch":
        return functools.partial(_dispatch_by_type, function)
    return None


def _dispatch_by_type(function: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    return resolve(_registered_for(function, first))(first, *args, **kwargs)


def _dispatch_method(bound: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What a `singledispatchmethod` gives from Python 3.14 on, where it was a plain function."""
    method = _registered_for(bound._unbound.dispatcher, first).__get__(bound._obj, bound._cls)
    return resolve(method)(first, *args, **kwargs)


def _registered_for(function: Any, first: Any) -> Any:
    kind = resolve(type)(first)
    chosen = function.dispatch(kind)
    if (region := active_region()) is not None:
        name, dispatch = f"{function.__name__} for {kind.__name__}", function.dispatch
        region.trace.sources.guard((id(function), kind), name, lambda _: dispatch(kind), chosen)
    return chosen


def _converted(function: types.FunctionType, region: Region | None) -> Callable[..., Any]:
    if region is not None:
        guard_fields(function, "__defaults__", "__kwdefaults__")
        if defines_a_class(function):  # Its body is not converted.
            guard_unconverted(function)
    try:
        converted = convert(function, _HOOKS)
    except NoSource as reason:
        if region is None:
            return function
        guard_unconverted(function)
        return functools.partial(_call_unconverted, function, str(reason))
    if function.__code__.co_flags & inspect.CO_GENERATOR:
        return lambda *args, **kwargs: fresh(converted(*args, **kwargs))
    if region is None:
        return converted
    return functools.partial(call_user_function, function, converted)


def _call_unconverted(function: Any, reason: str, /, *args: Any, **kwargs: Any) -> Any:
    try:
        with without_draws(f"`{function.__name__}`"):
            return allocate_unknown(function(*args, **kwargs))
    except StagingError as error:
        error.args = (f"{error}\nnote:  `{function.__name__}` was not converted: {reason}",)
        raise
