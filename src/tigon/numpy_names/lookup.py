"""From a function of NumPy's or SciPy's to the function that computes it on tensors.

A counterpart names only the parameters that it implements. A call that gives any other, or that
the counterpart answers with `NotCovered`, goes to the library's own function, as a call without a
counterpart does. In staged code that is a host call.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from types import MethodType
from typing import Any, TypeAlias

import numpy as np

from tigon.core.dispatch import is_staging
from tigon.core.dtypes import SUPPORTED, UnsupportedDType
from tigon.core.errors import StagingError
from tigon.numpy_names import table, ufuncs
from tigon.numpy_names.common import NotCovered, public_name, require
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.surface.numpy_values import leaves, tensors_in, with_numpy
from tigon.staging.trace.purity import distribution_of, is_pure, module_of

Function: TypeAlias = Callable[..., Any]

_INDEXED = {id(getattr(np, name)): name for name in ("mgrid", "ogrid", "r_", "c_")}
_UFUNC_METHODS: dict[str, Function] = {
    "__call__": ufuncs.call,
    "outer": ufuncs.outer,
    "reduce": ufuncs.reduce,
    "accumulate": ufuncs.accumulate,
}
_SCALAR_TYPES = {np.dtype(code).type for code in np.typecodes["All"] if np.dtype(code) in SUPPORTED}
# Staging treats these packages as any library, but their functions of tensors may be host calls.
_ALSO_PURE = ("scipy.ndimage.", "scipy.signal.", "scipy.spatial.distance.")


@functools.cache
def _rows_by_name(of_objects: bool) -> dict[str, list[tuple[table.Row, str]]]:
    rows: dict[str, list[tuple[table.Row, str]]] = {}
    for row in table.CALLABLE_OBJECTS if of_objects else itertools.chain(*table.FAMILIES.values()):
        for theirs, ours in row.pairs():
            rows.setdefault(theirs, []).append((row, ours))
    return rows


def _name_of(function: Any) -> str:
    return _INDEXED.get(id(function)) or str(getattr(function, "__name__", ""))


def _listed(function: Any, of_objects: bool = False) -> Function | None:
    """A library that the user has not imported cannot be the one that defines this."""
    name = _name_of(function)
    for row, ours in _rows_by_name(of_objects).get(name, ()):
        if getattr(sys.modules.get(row.library), name, None) is function:
            return getattr(import_module(row.module), ours)  # type: ignore[no-any-return]
    return None


def implementation(function: Any) -> Function | None:
    """Our function for it, which raises `NotCovered` where the library's own would have to run."""
    ufunc, method = getattr(function, "__self__", None), _name_of(function)
    if isinstance(function, np.ufunc):
        ufunc, method = function, "__call__"
    if isinstance(ufunc, np.ufunc):
        kernel, form = _listed(ufunc), _UFUNC_METHODS.get(method)
        return kernel and form and _checked(functools.partial(form, ufunc, kernel), None)
    if isinstance(function, type) and function in _SCALAR_TYPES:
        return _checked(lambda x=0, /: asarray(x, function), None)
    if type(function) is MethodType and distribution_of(function) == "norm":
        normal = getattr(import_module("tigon.numpy_names.scipy_stats"), method, None)
        return normal and _checked(normal, None)
    if (of_object := _listed(type(function), of_objects=True)) is not None:
        return _checked(functools.partial(of_object, function), None)
    ours = _listed(function)
    return ours and _checked(ours, _signature(function))


def _signature(function: Any) -> inspect.Signature | None:
    """Before NumPy 2.4, functions in C have none. That of `arange` does not say how it binds."""
    if function is np.arange or not callable(function):
        return None
    try:
        return inspect.signature(function)
    except ValueError:
        return None


def _checked(ours: Function, theirs: inspect.Signature | None) -> Function:
    own = inspect.signature(ours)
    unchanged: set[tuple[Any, ...]] = set()  # The forms of call that ours takes as they are.

    def call(*args: Any, **kwargs: Any) -> Any:
        _require_plain_arrays([*args, *kwargs.values()])
        form = len(args), *kwargs
        if form not in unchanged or any(x is np._NoValue for x in kwargs.values()):
            given = len(args), kwargs.keys()
            if theirs is not None:
                args, kwargs = _rebound(theirs, own, args, kwargs)
            try:
                own.bind(*args, **kwargs)
            except TypeError as error:
                raise NotCovered(f"on tensors, it {error}") from None
            if given == (len(args), kwargs.keys()):
                unchanged.add(form)
        try:
            return ours(*args, **kwargs)
        except UnsupportedDType as error:
            raise NotCovered(*error.args) from None

    return call


def _rebound(
    theirs: inspect.Signature, own: inspect.Signature, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The required arguments by position, and the others by name, less those that say nothing.

    `np.sum(a=x, axis=0, out=None)` thus becomes `ours(x, axis=0)`.
    """
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for name, value in theirs.bind(*args, **kwargs).arguments.items():
        parameter = theirs.parameters[name]
        is_default = type(value) is type(parameter.default) and (
            value is parameter.default or value == parameter.default
        )
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += value
        elif parameter.kind is parameter.VAR_KEYWORD:
            named |= value
        elif parameter.default is parameter.empty or parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        elif not is_default or (name in own.parameters and value is not np._NoValue):
            named[name] = value
    return tuple(positional), named


def _require_plain_arrays(arguments: Sequence[Any]) -> None:
    """A masked array or a matrix has rules of its own."""
    for value in leaves(arguments):
        if isinstance(value, np.ndarray):
            require(type(value) in (np.ndarray, np.memmap), "a subclass of `ndarray`")


def _is_pure(function: Any) -> bool:
    """Whether it is a function of NumPy's or SciPy's that only computes its result."""
    if isinstance(function, type) or not callable(function):
        return False
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return function.__name__ != "at" and _is_pure(owner)
    module = module_of(inspect.unwrap(function))  # SciPy's decorators are in a module of their own.
    is_numerical = module.partition(".")[0] in ("numpy", "scipy")
    return is_numerical and (is_pure(function, module) or f"{module}.".startswith(_ALSO_PURE))


def counterpart(function: Any) -> Function | None:
    """What to call in its place when an argument is a staged or a watched tensor."""
    if function is operator.getitem:
        return _get_item
    ours = implementation(function)
    if ours is None and not _is_pure(function):
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        if ours is not None:
            try:
                return ours(*args, **kwargs)
            except NotCovered:
                pass
        elif is_staging() and _may_trace_through(function, args, kwargs):
            # Plain Python, such as a Chebyshev series, may compute with tensors as it is.
            with contextlib.suppress(StagingError, AttributeError, TypeError, ValueError):
                return function(*args, **kwargs)
        return _with_library(function, args, kwargs)

    return call


def _get_item(target: Any, key: Any) -> Any:
    indexed = counterpart(target) if id(target) in _INDEXED else None
    return target[key] if indexed is None else indexed(key)


def _may_trace_through(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    from tigon.numpy_names.host_calls import takes_tensors_for_arrays  # Only staging needs it.

    # Calling one of these on a tensor would only lead back here.
    owner = getattr(function, "__self__", function)
    if isinstance(owner, np.ufunc) or hasattr(function, "_implementation"):
        return False
    return takes_tensors_for_arrays(function, args, kwargs)


def _with_library(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if id(function) in _INDEXED:
        function = function.__getitem__
    if not is_staging():
        return with_numpy(public_name(function), function, args, kwargs)
    from tigon.numpy_names.host_calls import host_call  # Eager code does not load staging.
    from tigon.staging.trace.refusals import run_eagerly

    try:
        return host_call(function, args, kwargs)
    except NotCovered as reason:
        problem = f"Python needs the values of tensors, for `{public_name(function)}`: {reason}"
    error = run_eagerly(problem, "call it outside the staged function")
    # After an ordinary refusal, staging tries again with the values of Python's numbers.
    raise StagingError(*error.args) if all(map(is_weak, tensors_in(args, kwargs))) else error


def method_counterpart(name: str) -> Function | None:
    """The same for a method of `ndarray` that does not write. It takes the array first."""
    if name in table.METHODS_LIKE_FUNCTIONS:
        return counterpart(np.ravel if name == "flatten" else getattr(np, name))
    if name not in table.OTHER_METHODS:
        return None
    ours = _checked(getattr(import_module("tigon.numpy_names.array_methods"), name), None)

    def call(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(NotCovered):
            return ours(*args, **kwargs)
        return _with_library(getattr(np.ndarray, name), args, kwargs)

    return call
