"""A call from staged code into a library.

| The call                                              | What happens                       |
| ----------------------------------------------------- | ---------------------------------- |
| Is Tigon's or Keras's                                 | It is traced through               |
| Is known to be pure, on values that guards can see    | It is folded, or traced through    |
| Takes tensors                                         | It is traced through, with guards  |
| Takes none                                            | It is made again before each call  |
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import io
import operator
import random
import sys
import time
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tigon.core.errors import staging_error
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.graph.builder import Symbol
from tigon.staging.libraries.repeating import NeedsTrace, is_stand_in, repeat
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of, reachable, snapshot
from tigon.staging.trace.prelude import Call
from tigon.staging.trace.purity import is_ours, is_pure, module_of
from tigon.staging.trace.refusals import unrepeatable
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.user_code import entering, is_forwarding, is_users_function
from tigon.staging.values.arrays import guard_as_array
from tigon.staging.values.calling import resolve
from tigon.staging.values.inspection import inspected
from tigon.staging.values.iterators import IteratorModel, will_advance
from tigon.staging.values.mutation import allocate_unknown, will_mutate
from tigon.staging.values.operations import load
from tigon.staging.values.output import LOG_LEVELS, call_later, staged_warning
from tigon.staging.values.random_states import is_generator, without_draws
from tigon.staging.values.records import RecordModel
from tigon.staging.values.tensors import certain_tensor
from tigon.staging.values.unconverted import guard_special_methods

_MAX_DEPTH = 6  # To which the arguments are searched for tensors and opaque objects.
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
# Made before the compiled code, these would measure nothing, or wait at the wrong moment.
_TIMED = [
    *[getattr(time, name + suffix) for name in _CLOCKS for suffix in ("", "_ns")],
    *(time.sleep, datetime.datetime.now, datetime.datetime.today, datetime.date.today, input),
]
_SEEDABLE = (
    "default_rng",
    "Generator",
    "RandomState",
    "SeedSequence",
    "MT19937",
    "PCG64",
    "Philox",
)
_GETTERS = (operator.attrgetter, operator.methodcaller)
_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_OWN_OPERATIONS = ("builtins", "_operator", "operator")


def resolve_library(function: Any, is_statement: bool) -> Callable[..., Any]:
    """What to call in place of a function that is not the user's."""
    module = module_of(function)
    if is_ours(module):
        if is_forwarding(function):
            return function  # type: ignore[no-any-return]
        return entering(function, functools.partial(_call_ours, function))
    name, owner = _name_and_owner(function)
    if isinstance(function, types.BuiltinFunctionType) and function in _TIMED:
        raise unrepeatable(f"`{name}` is called")
    if module == "logging" and name in LOG_LEVELS:
        return lambda *args, **options: call_later(*inspected((function, args, options)))
    if function is warnings.warn:
        return staged_warning
    if type(owner).__module__ in ("queue", "_queue"):  # Slow to import for this alone.
        will_mutate(owner, f"`{name}` changes a {type(owner).__name__}")
        return function  # type: ignore[no-any-return]
    return lambda *args, **kwargs: _call(Call(function, args, kwargs), module, is_statement)


def _name_and_owner(function: Any) -> tuple[str, Any]:
    is_bound = isinstance(function, _BOUND)
    return (getattr(function, "__name__", ""), function.__self__) if is_bound else ("", None)


def evaluate(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of Python's own operations, which depend on their arguments alone."""
    if not kwargs and all(model_of(arg).is_plain_operand for arg in args):
        return allocate_unknown(function(*args))
    return _call(Call(function, args, kwargs), "builtins", False, is_known_pure=True)


def _call_ours(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not all(model_of(arg).is_plain_operand for arg in (*args, *kwargs.values())):
        # Our functions take dataclasses apart, and leave other objects to converted code.
        for part in reachable((args, kwargs), _MAX_DEPTH, _children):
            if isinstance(model := model_of(part), RecordModel) and model.split(part) is not None:
                model.inspect(part, None)
            elif isinstance(model, RecordModel):
                guard_special_methods(part)
    region = current_region()
    converts = not isinstance(
        _name_and_owner(function)[1], Tensor
    )  # An array has such methods too.
    region.trace.calls_of_ours += converts
    try:
        result = function(*args, **kwargs)
    finally:
        region.trace.calls_of_ours -= converts
    if converts and region.trace.may_hold_numpy and isinstance(result, Symbol):
        result = certain_tensor(result)
    return _noted(function, result, containers_only=True)


def _children(value: Any) -> Any:
    return (model_of(value).split(value) or ((), ()))[1]


def _data_parts(value: Any) -> Any:
    """A pure function gets into the user's objects and functions only by calling their code."""
    model = model_of(value)
    is_code = isinstance(value, types.FunctionType) or type(model) is RecordModel
    return () if is_code else model.parts(value)


def _noted(function: Any, result: Any, containers_only: bool = False) -> Any:
    region = current_region()
    is_constructed = type(result) is function and type(function).__call__ is type.__call__
    if is_constructed and not model_of(result).is_constant and result not in region.heap:
        for part in model_of(result).parts(result):
            allocate_unknown(part, containers_only)
        region.allocate(result)
    return allocate_unknown(result, containers_only)


def _call(call: Call, module: str, is_statement: bool, is_known_pure: bool = False) -> Any:
    if _is_cached_users_function(call.function):
        return _call_cached(call)
    is_foldable = is_known_pure or is_pure(call.function, module) or _stays_in_trace(call, module)
    parts = list(reachable(tuple(call), _MAX_DEPTH, _data_parts if is_foldable else None))
    tensors = [part for part in parts if isinstance(part, ArrayMethods)]
    opaque = [part for part in parts if model_of(part).is_opaque(part)]
    if not is_foldable or opaque:
        are_numbers = is_statement and all(getattr(x, "weak", False) for x in tensors)
        if are_numbers or all(map(is_stand_in, tensors)):
            with contextlib.suppress(NeedsTrace):
                return repeat(call, is_statement)
    return _trace_through(call, module, is_foldable, parts, opaque)


def _stays_in_trace(call: Call, module: str) -> bool:
    """Whether it makes a generator from a seed, or uses an object that a pure call has made."""
    function, args, kwargs = call
    owner = _name_and_owner(function)[1]
    if is_generator(owner):
        return current_region().heap.origin(owner) is Origin.ALLOCATED
    is_seedable = (
        module.startswith("numpy.random") and getattr(function, "__name__", "") in _SEEDABLE
    )
    has_seed = any(seed is not None for seed in (*args, *kwargs.values()))
    return has_seed and (is_seedable or function is random.Random)


def _is_cached_users_function(function: Any) -> bool:
    inner = (
        getattr(function, "__func__", function) if type(function) is types.MethodType else function
    )
    return type(inner) is functools._lru_cache_wrapper and is_users_function(inner.__wrapped__)


def _call_cached(call: Call) -> Any:
    """The cache is filled and read by plain Python, so that it never holds a staged tensor."""
    function, args, kwargs = call
    given = [
        part for part in reachable((args, kwargs), 2, _children) if isinstance(part, ArrayMethods)
    ]
    if all(map(is_stand_in, given)):
        return repeat(call, is_statement=False, may_use_variables=True)
    if isinstance(function, types.MethodType):
        args = function.__self__, *args
        function = function.__func__
    return resolve(function.__wrapped__)(*args, **kwargs)  # type: ignore[attr-defined]


def _trace_through(
    call: Call, module: str, is_foldable: bool, parts: list[Any], opaque: list[Any]
) -> Any:
    """Make the call once, with guards for all that it may read of its arguments."""
    function, args, kwargs = call
    name, owner = _name_and_owner(function)
    if is_generator(owner) or isinstance(owner, io.IOBase):
        will_mutate(owner, f"`{name}` changes a {type(owner).__name__}")
    for given in (owner, *args, *kwargs.values()):
        if type(model_of(given)) is IteratorModel:
            will_advance(given)
    is_own_operation = module in _OWN_OPERATIONS and type(function) not in _GETTERS
    inspected(tuple(call), () if is_own_operation else None)
    for part in opaque:
        inspected(part, None)
        guard_as_array(part)
    if module.partition(".")[0].lstrip("_") not in sys.stdlib_module_names:
        _require_known_types(function, module, args)
        args, kwargs = [*map(_as_callback, args)], {k: _as_callback(v) for k, v in kwargs.items()}
    if module.startswith("numpy") or any(isinstance(x, np.ndarray) for x in args):
        current_region().trace.may_hold_numpy |= any(map(_is_staged_number, args))
    with contextlib.ExitStack() as stack:
        if not is_foldable or any(_may_run_users_code(part) for part in parts):
            stack.enter_context(without_draws("a library call"))
        if not is_own_operation:
            stack.enter_context(_noticing_changes([owner, *args, *kwargs.values()]))
        result = function(*args, **kwargs)
    return _noted(function, result, containers_only=not is_foldable)


def _may_run_users_code(value: Any) -> bool:
    return is_users_function(value) or isinstance(model_of(value), RecordModel)


def _as_callback(value: Any) -> Any:
    """The user's functions run converted, also when a library calls them."""
    is_method = isinstance(value, types.MethodType)
    if not is_users_function(value.__func__ if is_method else value):
        return value
    return functools.wraps(value)(lambda *args, **kwargs: load(resolve(value)(*args, **kwargs)))


def _require_known_types(function: Any, module: str, args: Any) -> None:
    """NumPy hands a staged number to us only from some functions. The rest would misjudge it."""
    hands_over = isinstance(function, np.ufunc | type(np.sum))
    if module.startswith("numpy") and not hands_over and any(_is_staged_number(x) for x in args):
        raise staging_error(
            f"Python needs the value of a Python number, for `{getattr(function, '__name__', '')}`",
            cause="staged control flow changes it, so it has no value until the compiled code runs",
            fix="use tigon's functions on it",
        )


def _is_staged_number(value: Any) -> bool:
    return isinstance(value, ArrayMethods) and getattr(value, "weak", False)


@contextlib.contextmanager
def _noticing_changes(arguments: list[Any]) -> Iterator[None]:
    """For a library function that changes its argument, as `heappush` or `out=` does."""
    models = [(value, model_of(value)) for value in arguments]
    watched = [(x, snapshot(x)) for x, model in models if model.is_container and model.is_mutable]
    yield
    for container, before in watched:
        model = model_of(container)
        if not model.same_contents(container, before):
            after = snapshot(container)
            model.overwrite(container, before)
            will_mutate(container, f"a library function changes a {type(container).__name__}")
            model.overwrite(container, after)
