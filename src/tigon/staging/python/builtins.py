"""Our counterparts of Python's built-in functions, and of a few from the standard library."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tigon.core.tensor import ArrayMethods
from tigon.ops.base.conversion import is_weak
from tigon.ops.base.shaping import stack
from tigon.ops.math import arithmetic
from tigon.ops.surface.python_numbers import check_divisor
from tigon.staging.arrays.computing import map_leaves
from tigon.staging.arrays.methods import ARITHMETIC
from tigon.staging.arrays.staged_array import is_staged
from tigon.staging.pools.pool import address_of
from tigon.staging.python import numpy_iteration
from tigon.staging.python.comparisons import compare
from tigon.staging.python.construction import copy_replacing, replace
from tigon.staging.python.containers import CONTAINERS
from tigon.staging.python.folds import FOLDS
from tigon.staging.python.iterator_tools import ITERATORS
from tigon.staging.python.math_functions import (
    MATH,
    OF_SEQUENCES,
    as_float,
    sum_of_products,
    to_integer,
)
from tigon.staging.python.number_functions import NUMBERS
from tigon.staging.python.rounding import staged_round
from tigon.staging.python.type_tests import ask_type, is_instance, is_subclass, type_of
from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.models import model_of
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.user_code import users_method
from tigon.staging.values import generators, indexed, operations, operators
from tigon.staging.values.calling import evaluate, library_call, resolve
from tigon.staging.values.dispatching import as_one_tensor
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import allocate_unknown, fresh
from tigon.staging.values.operations import call_special, iterable, load
from tigon.staging.values.output import staged_print
from tigon.staging.values.text import shown


def _on_tensors(builtin: Callable[..., Any], staged: Callable[..., Any]) -> Callable[..., Any]:
    def counterpart(*args: Any, **kwargs: Any) -> Any:
        if any(isinstance(arg, ArrayMethods) for arg in args):
            return staged(*args, **kwargs)
        return evaluate(builtin, *args, **kwargs)

    return counterpart


def _on_sequences(builtin: Callable[..., Any], staged: Callable[..., Any]) -> Callable[..., Any]:
    def counterpart(*args: Any) -> Any:
        lists = [fresh(list(iterable(arg))) for arg in args]
        if any(isinstance(item, ArrayMethods) for items in lists for item in items):
            return staged(*lists)
        return evaluate(builtin, *lists)

    return counterpart


def _by_special_method(name: str, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """For a built-in function that only calls a method of its first argument, as `round` does."""

    def counterpart(*args: Any, **kwargs: Any) -> Any:
        method = users_method(args[0], name) if args and not kwargs else None
        return otherwise(*args, **kwargs) if method is None else call_special(method, *args)

    return counterpart


def _making(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: fresh(function(*args, **kwargs))


def _next(iterator: Any, default: Any = MISSING) -> Any:
    if isinstance(iterator, generators.Pushed):
        ended = lambda: next(iter(()), *([] if default is MISSING else [default]))  # noqa: E731
        return generators.first_of(iterator, ended)
    try:
        if (method := users_method(iterator, "__next__")) is not None:
            return operations.expecting(StopIteration, call_special, method, iterator)
        if model_of(iterator).is_opaque(iterator):
            return evaluate(next, iterator)
        return next(iterable(iterator) if hasattr(type(iterator), "__next__") else iterator)
    except StopIteration:
        if default is MISSING:
            raise
        return default


def _iter(*args: Any) -> Any:
    if len(args) == 2:
        return fresh(iter(lambda: resolve(args[0])(), args[1]))
    if model_of(args[0]).is_opaque(args[0]):
        return evaluate(iter, *args)
    return allocate_unknown(iter(iterable(*args)))


def _get_attribute(target: Any, name: str, *default: Any) -> Any:
    """A staged array has a tensor's methods too, but must not say so when it is asked."""
    if default and is_staged(target) and not ask_type(lambda plain: name in dir(plain), target):
        return default[0]
    return operations.get_attribute(target, name, *default)


def _update_wrapper(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
    if current_region().heap.source(wrapper) is not None:
        raise run_eagerly("`update_wrapper` changes a function from outside", "call it outside")
    return library_call(functools.update_wrapper)(wrapper, *args, **kwargs)


def _identity(value: Any, /) -> int:
    is_stand_in = address_of(value) or model_of(value).is_copied_by_plan(value)
    return id(inspected(value) if is_stand_in else value)


def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    if is_weak(a) and is_weak(b):
        check_divisor(divmod, a, b)
    return operators.binary("floordiv", a, b), operators.binary("mod", a, b)


def _has_attribute(target: Any, name: str) -> bool:
    return _get_attribute(target, name, MISSING) is not MISSING


_ON_TENSORS: dict[Any, Callable[..., Any]] = {
    **MATH,
    **NUMBERS,
    range: indexed.staged_range,
    float: lambda x: as_float(x)._with_weak(True),
    int: to_integer(arithmetic.trunc),
    round: staged_round,
    divmod: _divmod,
}

COUNTERPARTS: dict[Any, Callable[..., Any]] = {
    **FOLDS,
    **{builtin: _on_sequences(builtin, staged) for builtin, staged in OF_SEQUENCES.items()},
    **{builtin: _on_tensors(builtin, staged) for builtin, staged in _ON_TENSORS.items()},
    **{write: partial(shown, write) for write in (str, repr, format)},
    print: staged_print,
    # Types.
    type: type_of,
    isinstance: is_instance,
    issubclass: is_subclass,
    np.isscalar: partial(ask_type, np.isscalar),
    callable: callable,
    id: _identity,
    # Operations that the models answer.
    len: lambda value: operations.length(load(value)),
    bool: lambda value=False: operations.as_test(load(value)),
    abs: partial(operators.unary, "abs"),
    getattr: _get_attribute,
    hasattr: _has_attribute,
    setattr: operations.set_attribute,
    delattr: operations.delete_attribute,
    vars: lambda target: operations.get_attribute(target, "__dict__"),
    operator.getitem: operations.get_item,
    operator.setitem: operations.set_item,
    operator.delitem: operations.delete_item,
    operator.contains: lambda container, item: compare("In", item, container),
    operator.not_: operations.not_,
    **{operators.function_for(n): partial(operators.unary, n) for n in operators.UNARY},
    **{operators.function_for(n): partial(operators.binary, n) for n in operators.BINARY},
    **{operators.function_for(f"i{n}"): partial(operators.update, n) for n in ARITHMETIC},
    # Iteration.
    iter: _iter,
    next: _next,
    **CONTAINERS,
    tuple: lambda *items: allocate_unknown(tuple(*map(iterable, items))),  # It looks at no item.
    enumerate: _making(indexed.staged_enumerate),
    zip: _making(indexed.staged_zip),
    reversed: _making(indexed.staged_reversed),
    np.ndindex: _making(numpy_iteration.ndindex),
    np.ndenumerate: _making(numpy_iteration.ndenumerate),
    np.nditer: _making(numpy_iteration.nditer),
    itertools.count: _making(indexed.staged_count),
    **ITERATORS,
    dataclasses.replace: replace,
    functools.update_wrapper: _update_wrapper,
    stack: lambda arrays, /, axis=0: stack(map_leaves(as_one_tensor, arrays), axis),
}
if sys.version_info >= (3, 12):
    COUNTERPARTS[math.sumprod] = _on_sequences(math.sumprod, sum_of_products)
if sys.version_info >= (3, 13):
    COUNTERPARTS[copy.replace] = copy_replacing
if sys.version_info >= (3, 14):
    COUNTERPARTS |= {
        kind.from_number: _on_tensors(kind.from_number, _ON_TENSORS[kind])
        for kind in (float, complex)
    }
COUNTERPARTS |= {
    builtin: _by_special_method(f"__{builtin.__name__}__", COUNTERPARTS[builtin])
    for builtin in (float, int, round, divmod, iter, reversed)
}
