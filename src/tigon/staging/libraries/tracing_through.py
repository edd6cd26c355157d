"""Library calls that are made once, while tracing, with guards for what they may read."""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from tigon.autodiff.functional import takes_arrays
from tigon.core import tree
from tigon.core.errors import staging_error
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.graph.builder import Symbol
from tigon.staging.arrays.computing import as_numpy, leaves, map_leaves
from tigon.staging.arrays.constants import as_staged, can_be_staged
from tigon.staging.arrays.numpy_calls import call_numpy, may_be_views
from tigon.staging.arrays.staged_array import (
    NumpyScalar,
    StagedArray,
    is_numpy,
    is_staged,
    is_true_tensor,
)
from tigon.staging.arrays.structured import has_only_numbers
from tigon.staging.control.raising import refusal_behind
from tigon.staging.libraries.call_templates import label_of, owner_of
from tigon.staging.libraries.object_states import ObjectStates, may_change_out_of_sight
from tigon.staging.pools.pool import address_of
from tigon.staging.trace.models import model_of, reachable, snapshot
from tigon.staging.trace.prelude import PreludeCall
from tigon.staging.trace.purity import is_ours, is_pure, module_of
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.user_code import is_users_function
from tigon.staging.values.arrays import guard_as_array
from tigon.staging.values.calling import resolve
from tigon.staging.values.dispatching import as_one_tensor
from tigon.staging.values.dynamic.sequences import DynamicList
from tigon.staging.values.folded_warnings import with_staged_warnings
from tigon.staging.values.functions import is_converted
from tigon.staging.values.inspection import inspected
from tigon.staging.values.iterators import IteratorModel, will_advance
from tigon.staging.values.library_objects import LibraryObjectModel
from tigon.staging.values.mutation import allocate_unknown, will_mutate
from tigon.staging.values.operations import load
from tigon.staging.values.random_states import is_generator, without_draws
from tigon.staging.values.records import DataclassModel, RecordModel
from tigon.staging.values.staged_lists import StagedList
from tigon.staging.values.tensors import certain_tensor
from tigon.staging.values.unconverted import guard_special_methods

_MAX_DEPTH = 6
_ROUTINES = (types.FunctionType, types.MethodType, types.BuiltinFunctionType)
_COPIERS = (dict, copy.copy, operator.or_)
_NUMERICAL = ("numpy", "scipy")
_GROWING = (StagedList, DynamicList)
_GETTERS = (operator.attrgetter, operator.methodcaller)
# The rest of the standard library may keep a function, or look into it.
_CALLING_BACK = ("bisect", "heapq", "itertools", "json", "re")
_OWN_OPERATIONS = ("builtins", "_operator", "operator")


def call_ours(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function of Tigon's or Keras's, which see to their own state."""
    if not all(model_of(arg).is_plain_operand for arg in (*args, *kwargs.values())):
        # Our functions take dataclasses apart, and leave other objects to converted code.
        for part in reachable((args, kwargs), _MAX_DEPTH, children_of):
            model = model_of(part)
            if isinstance(model, DataclassModel) and (address_of(part) or model.split(part)):
                model.inspect(part, None)
            elif isinstance(model, RecordModel):
                guard_special_methods(part)
    region = current_region()
    if not takes_arrays(function):
        args, kwargs = _with_tensors((args, kwargs))
    result = function(*args, **kwargs)
    # A tensor's methods are an array's too, and would give an array back.
    converts = region.trace.may_hold_numpy and not isinstance(owner_of(function), Tensor)
    if isinstance(result, Symbol) and (converts or type(result) is NumpyScalar):
        result = certain_tensor(result)
    return _noted(function, result, containers_only=True)


def _is_uninitialised(function: Any, result: Any) -> bool:
    is_maker = any(function is maker for maker in (np.empty, np.empty_like, np.ndarray))
    if not (is_maker and type(result) is np.ndarray and result.flags.owndata):
        return False
    return has_only_numbers(result.dtype) if result.dtype.names else can_be_staged(result)


def _with_tensors(call: Any) -> Any:
    """Keras's own code takes an array for a constant. What holds no staged array is not copied."""
    if isinstance(call, StagedArray):
        return call.read()
    if (parts := tree.split(call)) is None:
        return as_one_tensor(call)
    items = list(map(_with_tensors, parts[1]))
    is_same = all(map(operator.is_, items, parts[1]))
    return call if is_same else tree.assemble(type(call), parts[0], items)


def children_of(value: Any) -> Any:
    return (model_of(value).split(value) or ((), ()))[1]


def _noted(function: Any, result: Any, containers_only: bool = False) -> Any:
    """Tell the heap what is new in the result."""
    region = current_region()
    is_constructed = type(result) is function and type(function).__call__ is type.__call__
    is_constructed = is_constructed and function is not np.ndarray  # It may be given its memory.
    if is_constructed and not model_of(result).is_constant and result not in region.heap:
        for part in model_of(result).parts(result):
            allocate_unknown(part, containers_only)
        region.allocate(result)
    return allocate_unknown(result, containers_only)


def trace_through(
    call: PreludeCall, module: str, is_foldable: bool, parts: list[Any], opaque: list[Any]
) -> Any:
    """Make the call once, with guards for all that it may read of its arguments.

    `parts` are the objects in the call, and `opaque` those of them that guards cannot see into.
    """
    if module.partition(".")[0] in _NUMERICAL and any(isinstance(x, _GROWING) for x in parts):
        if call.function in (np.array, np.asarray):
            return allocate_unknown(call_numpy(*call))
        args, values = map_leaves(_list_as_array, (call.args, tuple(call.kwargs.values())))
        call = PreludeCall(call.function, args, dict(zip(call.kwargs, values, strict=True)))
        parts = [*parts, *leaves((args, values))]
    function, args, kwargs = call
    owner = owner_of(function)
    if is_generator(owner) or isinstance(owner, io.IOBase):
        will_mutate(owner, f"`{function.__name__}` changes a {type(owner).__name__}")
    _require_numpys_rules(call, module, parts, opaque)
    given = [owner, *args, *kwargs.values()]
    for value in given:
        if type(model_of(value)) is IteratorModel:
            will_advance(value)
    is_own_operation = module in _OWN_OPERATIONS and type(function) not in _GETTERS
    only_copies = any(function is copier for copier in _COPIERS)
    inspected(tuple(call), () if is_own_operation else None, only_copies)
    for part in opaque:
        inspected(part, None)
        guard_as_array(part)
    package = module.partition(".")[0].lstrip("_")
    if package in _CALLING_BACK and any(map(_is_impure_callback, given)):
        problem = f"{label_of(call)} is given a library's function that may have an effect"
        raise run_eagerly(problem, "call that from a loop of your own")
    if package not in sys.stdlib_module_names:
        args, kwargs = [*map(_as_callback, args)], {k: _as_callback(v) for k, v in kwargs.items()}
    with contextlib.ExitStack() as stack:
        if not is_foldable or any(_may_run_users_code(part) for part in parts):
            stack.enter_context(without_draws("a library call"))
        if not is_own_operation:
            stack.enter_context(_noticing_changes([*given, *map(owner_of, given)]))
        if objects := [*opaque, *filter(_is_older_object, parts)]:
            stack.enter_context(_keeping_nothing(call, objects))
        stack.enter_context(_showing_values())
        result = with_staged_warnings(
            functools.partial(_call_library, function, module, parts), *args, **kwargs
        )
    if _is_uninitialised(function, result):
        result.fill(0)  # Else whatever was in its memory would be in the cache, and in saved files.
    if isinstance(result, str) and any(isinstance(part, np.ndarray) for part in parts):
        name = "NumPy's print options"
        current_region().trace.sources.guard(name, name, _print_options, _print_options(None))
    return _noted(function, result, containers_only=not is_foldable)


def _require_numpys_rules(
    call: PreludeCall, module: str, parts: list[Any], opaque: list[Any]
) -> None:
    """NumPy leaves the work to a masked array or a table, which a tensor would just convert."""
    if not any(map(is_staged, parts)) or any(map(is_true_tensor, parts)):
        return
    asks_all = module in _OWN_OPERATIONS or isinstance(call.function, np.ufunc)
    for part in opaque:
        is_asked = asks_all or any(part is first for first in call.args[:1])
        if is_asked and hasattr(type(part), "__array_priority__"):
            problem = f"a staged value meets a {type(part).__name__}, which has rules of its own"
            raise run_eagerly(problem, "convert that with `np.asarray` first")


def _call_library(
    function: Any, module: str, parts: list[Any], /, *args: Any, **kwargs: Any
) -> Any:
    is_numerical = module.partition(".")[0] in _NUMERICAL
    staged, owner = [part for part in parts if is_staged(part)], owner_of(function)
    if not staged:
        return function(*args, **kwargs)
    if can_be_staged(owner):
        return getattr(as_staged(owner), function.__name__)(*args, **kwargs)
    is_grid = function is operator.getitem and type(args[0]).__module__.startswith("numpy")
    if is_numerical or is_grid:  # As `np.mgrid` is.
        if (result := call_numpy(function, args, kwargs)) is not NotImplemented:
            return result
        _require_known_types(function, module, args)
    try:
        result = function(*args, **kwargs)
    except (TypeError, AttributeError) as error:
        if all(map(is_true_tensor, staged)) or refusal_behind(error) is not None:
            raise
        problem = f"{label_of(PreludeCall(function, args, kwargs))} needs real numbers or arrays"
        raise run_eagerly(problem, "return them, and make the call outside") from None
    has_only_arrays = any(map(is_numpy, staged)) and not any(map(is_true_tensor, parts))
    if module in _OWN_OPERATIONS or not has_only_arrays:
        return result
    arrays = as_numpy(result)  # It has computed with the Array API, which gives tensors.
    pairs = zip(leaves(arrays), leaves(result), strict=True)
    may_be_views([new for new, old in pairs if new is not old], staged)
    return arrays


def _list_as_array(value: Any) -> Any:
    """NumPy would take a list that has grown under a tensor condition for one object."""
    return call_numpy(np.array, (value,), {}) if isinstance(value, _GROWING) else value


def _print_options(_: object) -> str:
    return repr(np.get_printoptions())


@contextlib.contextmanager
def _showing_values() -> Iterator[None]:
    trace = current_region().trace
    before, trace.shows_values = trace.shows_values, True
    try:
        yield
    finally:
        trace.shows_values = before


def _is_older_object(value: Any) -> bool:
    """Whether it is a library's, and the current region has not made it."""
    region = current_region()
    return type(model_of(value)) is LibraryObjectModel and region.heap.site(value) is not region


@contextlib.contextmanager
def _keeping_nothing(call: PreludeCall, objects: list[Any]) -> Iterator[None]:
    """A library's object that the call changes would change just once, and on every path."""
    if not may_change_out_of_sight(call):
        before = ObjectStates(objects)
        yield
        if not before.restore():
            return
    problem = f"{label_of(call)} changes a library's object while it is traced"
    raise run_eagerly(problem, "return what it needs, and make the call outside")


def _may_run_users_code(value: Any) -> bool:
    return is_users_function(value) or isinstance(model_of(value), RecordModel)


def _is_users_callback(value: Any) -> bool:
    return is_users_function(value.__func__ if isinstance(value, types.MethodType) else value)


def _is_impure_callback(value: Any) -> bool:
    """Whether it is a library's function such as `print`, `random.random` or `items.append`."""
    if not isinstance(value, _ROUTINES) or _is_users_callback(value) or is_converted(value):
        return False
    module, mutators = module_of(value), getattr(model_of(owner_of(value)), "mutators", ())
    return value.__name__ in mutators or not (is_ours(module) or is_pure(value, module))


def _as_callback(value: Any) -> Any:
    """What may have an effect is staged as if the user's code had called it."""
    if not (_is_users_callback(value) or _is_impure_callback(value)):
        return value
    return functools.wraps(value)(lambda *args, **kwargs: load(resolve(value)(*args, **kwargs)))


def _require_known_types(function: Any, module: str, args: Any) -> None:
    """NumPy hands a staged number to us only from some functions. The rest would misjudge it."""
    hands_over = not isinstance(function, types.FunctionType)
    if module.startswith("numpy") and not hands_over and any(_is_staged_number(x) for x in args):
        raise staging_error(
            f"Python needs the value of a Python number, for `{getattr(function, '__name__', '')}`",
            cause="it depends on tensors, and has no value until the compiled code runs",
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
