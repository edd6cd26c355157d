"""A call from staged code into a library.

| The call                                              | What happens                       |
| ----------------------------------------------------- | ---------------------------------- |
| Is Tigon's or Keras's                                 | It is traced through               |
| Is known to be pure, on values that guards can see    | It is folded, or traced through    |
| Takes tensors, and is known to compute with them      | It is traced through, with guards  |
| Takes tensors, and is not known                       | It is converted, as the user's is  |
| Takes none                                            | It is made again before each call  |
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import random
import time
import types
import warnings
from collections.abc import Callable
from typing import Any

from tigon.core.errors import StagingError
from tigon.core.tensor import ArrayMethods
from tigon.ops.random.streams import BIT_GENERATORS
from tigon.staging.arrays.inputs import guard_outer_arrays_behind
from tigon.staging.arrays.staged_array import is_staged, is_true_tensor
from tigon.staging.arrays.structured import StructuredArray
from tigon.staging.arrays.structured_making import call_with_structured, of_staged_shape
from tigon.staging.libraries.cached_helpers import call_cached, is_cached_users_function
from tigon.staging.libraries.call_templates import is_stand_in, label_of, owner_of
from tigon.staging.libraries.effects import defer
from tigon.staging.libraries.reads import generators_in
from tigon.staging.libraries.repeating import NeedsTrace, repeat
from tigon.staging.libraries.tracing_through import call_ours, trace_through
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.prelude import PreludeCall
from tigon.staging.trace.purity import is_ours, is_pure, is_unknown, module_of
from tigon.staging.trace.refusals import RunEagerly, reads_the_stack, run_eagerly, unrepeatable
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.user_code import entering, is_forwarding
from tigon.staging.values.library_objects import LibraryObjectModel, hides_state
from tigon.staging.values.mutation import allocate_unknown, will_mutate
from tigon.staging.values.output import LOG_LEVELS, staged_log, staged_warning
from tigon.staging.values.random_states import global_generators, is_generator
from tigon.staging.values.records import RecordModel
from tigon.staging.values.streams import require_in_step, staged_generators
from tigon.staging.values.text import parts_but_text

_MAX_DEPTH = 6  # To which the arguments are searched for tensors and opaque objects.
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType)
_WRITERS_OF_TEXT = ("csv", "_csv")  # Like `print`, they only show the tensors that they are given.
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
# Made before the compiled code, these would measure nothing, or wait at the wrong moment.
_TIMED = [
    *[getattr(time, name + suffix) for name in _CLOCKS for suffix in ("", "_ns")],
    *(time.sleep, datetime.datetime.now, datetime.datetime.today, datetime.date.today, input),
]
_STACK_READERS = (
    "logging.exception",
    "sys.exc_info",
    "sys.exception",
    "sys._getframe",
    "inspect.currentframe",
    "inspect.stack",
)
_DRAWING = ("numpy.random", "random", "_random")
_SEEDABLE = ("default_rng", "Generator", "RandomState", "SeedSequence", *BIT_GENERATORS)


def resolve_library(function: Any, is_statement: bool) -> Callable[..., Any]:
    """What to call in place of a function that is not the user's."""
    module = module_of(function)
    if is_ours(module):
        if is_forwarding(function):
            return function  # type: ignore[no-any-return]
        return entering(function, functools.partial(call_ours, function))
    owner = owner_of(function)
    name = function.__name__ if owner is not None or isinstance(function, _FUNCTIONS) else ""
    if isinstance(function, types.BuiltinFunctionType) and function in _TIMED:
        raise unrepeatable(f"`{name}` is called")
    if module == "traceback" or f"{module}.{name}" in _STACK_READERS:
        raise reads_the_stack(f"`{name or module}`")
    if module == "logging" and name in LOG_LEVELS:
        return functools.partial(staged_log, function)
    if function is warnings.warn:
        return staged_warning
    if type(owner).__module__ in ("queue", "_queue") and name not in (
        "empty",
        "full",
        "qsize",
    ):  # Slow to import for this alone.
        will_mutate(owner, f"`{name}` changes a {type(owner).__name__}")
        return function  # type: ignore[no-any-return]
    return lambda *args, **kwargs: _call(PreludeCall(function, args, kwargs), module, is_statement)


def evaluate(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of Python's own operations, which depend on their arguments alone."""
    if not kwargs and all(model_of(arg).is_plain_operand for arg in args):
        return allocate_unknown(function(*args))
    return _call(PreludeCall(function, args, kwargs), "builtins", False, is_known_pure=True)


def _call(call: PreludeCall, module: str, is_statement: bool, is_known_pure: bool = False) -> Any:
    if is_cached_users_function(call):
        return call_cached(call)
    is_foldable = is_known_pure or is_pure(call.function, module) or _stays_in_trace(call, module)
    parts = list(reachable(tuple(call), _MAX_DEPTH, _data_parts if is_foldable else None))
    if any(type(part) is StructuredArray for part in parts):
        return call_with_structured(*call)
    if (structured := of_staged_shape(*call)) is not None:
        return structured
    if module.startswith(_DRAWING):
        from tigon.staging.libraries.draws import stage_draw  # Few programs need it.

        drawn = stage_draw(call, takes_tensors=not _takes_no_tensor(call, parts, False))
        if drawn is not NotImplemented:
            return drawn
    _require_generators_in_step(call, parts, is_foldable)
    opaque = [part for part in parts if model_of(part).is_opaque(part)]
    is_convertible = not is_foldable and is_unknown(module)
    may_hold_tensors = is_convertible and any(map(_is_made_by_trace, parts))
    is_repeatable = (opaque or not is_foldable) and not may_hold_tensors
    if is_repeatable and _takes_no_tensor(call, parts, is_statement):
        with contextlib.suppress(NeedsTrace):
            return repeat(call, is_statement)
    elif is_statement and module in _WRITERS_OF_TEXT:
        return defer(call, current_region(), may_take_tensors=True)
    front_end = current_region().trace.front_end
    if is_convertible and (converted := front_end.convert_library(call.function)) is not None:
        return _call_converted(converted, call)
    if not is_foldable and not any(map(is_true_tensor, parts)):
        guard_outer_arrays_behind(parts)  # The library may keep what it is given.
    if opaque and not is_foldable:
        _require_values_of_numbers(call, parts)
    return trace_through(call, module, is_foldable, parts, opaque)


def _is_made_by_trace(value: Any) -> bool:
    is_librarys = isinstance(model_of(value), LibraryObjectModel) and hides_state(type(value))
    return is_librarys and current_region().heap.origin(value) is Origin.ALLOCATED


def _call_converted(converted: Callable[..., Any], call: PreludeCall) -> Any:
    """The user cannot mend a library, so what would be refused in it runs as plain Python."""
    try:
        return converted(*call.args, **call.kwargs)
    except StagingError as error:
        if isinstance(error, RunEagerly) or error.needed is not None:
            raise
        problem = f"{label_of(call)} cannot be staged: {str(error).splitlines()[0]}"
    raise run_eagerly(problem, "return the tensors, and make the call outside")


def _require_generators_in_step(call: PreludeCall, parts: list[Any], is_foldable: bool) -> None:
    """A library may draw from any generator that it can reach, and from the global ones."""
    if staged_generators():
        is_draw = is_generator(owner_of(call.function))
        hidden = [] if is_foldable or is_draw else [*global_generators(), *generators_in(call)]
        require_in_step([*parts, *hidden], label_of(call))


def _require_values_of_numbers(call: PreludeCall, parts: list[Any]) -> None:
    """An object that is given nothing but Python numbers may keep them, and must get real ones."""
    tensors = [part for part in parts if isinstance(part, ArrayMethods)]
    trace = current_region().trace
    is_optional = any(r.is_optional for r in current_region().ancestry())
    could_be_static = trace.sources.is_widening or trace.took_chances or is_optional
    if could_be_static and tensors and all(getattr(x, "weak", False) for x in tensors):
        raise StagingError(f"{label_of(call)} needs the values of Python numbers")


def _takes_no_tensor(call: PreludeCall, parts: list[Any], is_statement: bool) -> bool:
    """An input counts as the number it stands for, and an effect can take any number or text.

    A tensor from outside counts only as an argument, and not where an object merely holds it.
    """
    given = reachable(tuple(call), _MAX_DEPTH, _data_parts)
    tensors = [part for part in given if isinstance(part, ArrayMethods)]
    tensors += [part for part in parts if is_staged(part)]
    if all(map(is_stand_in, tensors)):
        return True
    outside_text = {id(x) for x in reachable(tuple(call), _MAX_DEPTH, parts_but_text)}
    return is_statement and all(
        is_stand_in(x) or getattr(x, "weak", False) or id(x) not in outside_text for x in tensors
    )


def _data_parts(value: Any) -> Any:
    """A pure function gets into the user's objects and functions only by calling their code."""
    model = model_of(value)
    is_code = isinstance(value, types.FunctionType) or type(model) is RecordModel
    return () if is_code else model.parts(value)


def _stays_in_trace(call: PreludeCall, module: str) -> bool:
    """Whether it makes a generator from a seed, or uses an object that a pure call has made."""
    function, args, kwargs = call
    owner = owner_of(function)
    if is_generator(owner):
        return current_region().heap.origin(owner) is Origin.ALLOCATED
    is_seedable = (
        module.startswith("numpy.random") and getattr(function, "__name__", "") in _SEEDABLE
    )
    seeds = [seed for seed in (*args, *kwargs.values()) if seed is not None]
    has_seed = bool(seeds) and not any(isinstance(seed, ArrayMethods) for seed in seeds)
    return has_seed and (is_seedable or function is random.Random)
