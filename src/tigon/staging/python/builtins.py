"""Python's built-in functions and the `math` module, on staged tensors."""

from __future__ import annotations

import builtins
import itertools
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import float64, int64, python_type
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import stop_gradient_p
from tigon.ops.base.shaping import reshape
from tigon.ops.math import arithmetic, special, transcendental
from tigon.staging.control.branches import as_test, if_, load, not_
from tigon.staging.control.loops import for_
from tigon.staging.trace.patterns import Partial
from tigon.staging.trace.places import UNBOUND
from tigon.staging.trace.regions import current_region
from tigon.staging.values import indexed as sequences
from tigon.staging.values.indexed import Indexed
from tigon.staging.values.mutation import fresh, will_mutate
from tigon.staging.values.staged_lists import StagedList, as_staged_list
from tigon.staging.values.text import staged_print, text

_STAGED = (ArrayMethods, StagedList, Indexed)

OVERLOADS: dict[Any, Callable[..., Any]] = {
    print: staged_print,
    **{write: partial(text, write) for write in (str, repr, format)},
    enumerate: sequences.staged_enumerate,
    zip: sequences.staged_zip,
    reversed: sequences.staged_reversed,
    itertools.count: sequences.staged_count,
}


def _on_tensors(builtin: Callable[..., Any], staged: Callable[..., Any]) -> None:
    def overload(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(as_staged_list, args))
        is_staged = any(isinstance(arg, _STAGED) for arg in args)
        return (staged if is_staged else builtin)(*args, **kwargs)

    OVERLOADS[builtin] = overload


def _number(value: Any, dtype: Any = None) -> Tensor:
    """A Python number carries no derivative, eagerly or staged."""
    tensor = asarray(value)
    if tensor.type.size not in (1, None):
        raise TypeError(f"only a scalar converts to a Python number, not {tensor.type}")
    dtype = dtype or {"f": float64, "b": bool}.get(tensor.dtype.kind, int64)
    return apply_one(stop_gradient_p, asarray(reshape(tensor, ()), dtype))


def item(value: Any) -> Tensor:
    return _number(value)._with_weak(True)


def _integer(rounding: Callable[[Any], Tensor]) -> Callable[..., Tensor]:
    def convert(value: Any) -> Tensor:
        x = _number(value)
        if x.dtype.kind == "f":
            raise_if(arithmetic.isnan(x), ValueError("cannot convert float NaN to integer"))
            raise_if(abs(x) >= 2.0**63, OverflowError("cannot convert so large a float to integer"))
        return asarray(rounding(x), int64)._with_weak(True)

    return convert


def _real(function: Callable[..., Tensor], singular: type[Exception] = OverflowError) -> Any:
    """`math` raises where NumPy gives NaN or an infinity."""

    def compute(*args: Any) -> Tensor:
        operands = [_number(arg, float64) for arg in args]
        result = function(*operands)
        if result.dtype == float64:
            are_numbers = are_finite = asarray(True)
            for x in operands:
                are_numbers, are_finite = (
                    are_numbers & (x == x),
                    are_finite & arithmetic.isfinite(x),
                )
            raise_if(are_numbers & arithmetic.isnan(result), ValueError("math domain error"))
            message = "math domain error" if singular is ValueError else "math range error"
            raise_if(are_finite & arithmetic.isinf(result), singular(message))
        return result._with_weak(True)

    return compute


def _log(x: Any, *base: Any) -> Any:
    logarithms = [_real(arithmetic.log, ValueError)(operand) for operand in (x, *base)]
    return reduce(operator.truediv, logarithms)


def _pow(x: Tensor, y: Tensor) -> Tensor:
    raise_if((x == 0) & (y < 0) & arithmetic.isfinite(y), ValueError("math domain error"))
    return arithmetic.pow(x, y)


def _lgamma(x: Tensor) -> Tensor:
    is_pole = (x <= 0) & (x == arithmetic.floor(x)) & arithmetic.isfinite(x)
    raise_if(is_pole, ValueError("math domain error"))
    return special.lgamma(x)


def _hypot(*sides: Tensor) -> Tensor:
    return reduce(arithmetic.hypot, sides[1:], abs(sides[0]))


def _fold(iterable: Any, combine: Callable[[Any, Any], Any], total: Any) -> Any:
    """A loop, which may be staged."""

    def step(item: Any) -> None:
        nonlocal total
        total = combine(total, item)

    for_(iterable, step, None, lambda: total, lambda: total)
    return total


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    return _fold(iterable, operator.add, start)


def _extreme(builtin: Callable[..., Any], replaces: Callable[[Any, Any], Any]) -> Any:
    def extreme(*args: Any, key: Any = None, default: Any = UNBOUND) -> Any:
        def better(best: Any, item: Any) -> Any:
            ranked = item if key is None else current_region().trace.call(key)(item), item
            return (
                ranked
                if best is None
                else if_(replaces(ranked[0], best[0]), lambda: ranked, lambda: best)
            )

        best = _fold(args[0] if len(args) == 1 else args, better, None)
        found = best.exists if isinstance(best, Partial) else best is not None
        if default is not UNBOUND:
            return if_(found, lambda: load(best)[1], lambda: default)
        raise_if(not_(found), ValueError(f"{builtin.__name__}() arg is an empty sequence"))
        return load(best)[1]

    return extreme


def _quantifier(decisive: bool) -> Callable[[Any], Any]:
    """`any` if a true item decides, `all` if a false one does."""

    def quantify(iterable: Any) -> Any:
        found: Any = False

        def step(item: Any) -> None:
            nonlocal found
            found = as_test(item) if decisive else not_(item)

        for_(iterable, step, lambda: found, lambda: found, lambda: found)
        return found if decisive else not_(found)

    return quantify


def _length(value: Any) -> Any:
    if isinstance(value, ArrayMethods) and value.ndim:
        return value._shape[0]
    is_sized = isinstance(value, StagedList) or (
        isinstance(value, Indexed) and not value.is_iterator
    )
    return value.length if is_sized else len(value)


def _like_python(value: Any) -> Any:
    """For a staged Python number, an example of its type."""
    if isinstance(value, Tensor) and value.weak:
        return python_type(value.dtype)()
    return [] if isinstance(value, StagedList) else value


def _type(*args: Any) -> Any:
    if len(args) != 1:
        return type(*args)
    example = _like_python(args[0])
    return Tensor if isinstance(example, Tensor) else type(example)


def _round(value: Any, ndigits: Any = None) -> Any:
    return _integer(arithmetic.round)(value) if ndigits is None else round(float(value), ndigits)


def _next(iterator: Any, default: Any = UNBOUND) -> Any:
    will_mutate(iterator, "an iterator is advanced")
    return next(iterator) if default is UNBOUND else next(iterator, default)


def _fresh_result(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: fresh(function(*args, **kwargs))


def _install() -> None:
    staged: dict[Any, Callable[..., Any]] = {
        range: sequences.staged_range,
        len: _length,
        bool: as_test,
        float: lambda x: _number(x, float64)._with_weak(True),
        int: _integer(arithmetic.trunc),
        round: _round,
        sum: _sum,
        divmod: lambda a, b: (a // b, a % b),
        type: _type,
        isinstance: lambda value, kinds: builtins.isinstance(_like_python(value), kinds),
        math.floor: _integer(arithmetic.floor),
        math.ceil: _integer(arithmetic.ceil),
        math.trunc: _integer(arithmetic.trunc),
        math.log: _log,
        math.erf: _real(special.erf),
        math.erfc: _real(special.erfc),
        math.lgamma: _real(_lgamma),
        math.pow: _real(_pow),
        math.hypot: _real(_hypot),
        math.fmod: _real(lambda x, y: arithmetic.copysign(abs(x) % abs(y), x)),
        math.fabs: _real(arithmetic.absolute),
        math.radians: _real(lambda x: x * (math.pi / 180)),
        math.degrees: _real(lambda x: x * (180 / math.pi)),
    }
    for name in ("sqrt", "copysign", "isnan", "isinf", "isfinite"):
        staged[getattr(math, name)] = _real(getattr(arithmetic, name))
    circular = ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")
    for name in (*circular, "exp", "expm1", "sinh", "cosh", "tanh", "asinh", "acosh"):
        staged[getattr(math, name)] = _real(getattr(transcendental, name))
    for name in ("log1p", "log2", "log10", "atanh"):
        staged[getattr(math, name)] = _real(getattr(transcendental, name), ValueError)
    for builtin, replacement in staged.items():
        _on_tensors(builtin, replacement)
    # These take iterables, whose items may turn out to be tensors.
    OVERLOADS.update({min: _extreme(min, operator.lt), max: _extreme(max, operator.gt)})
    OVERLOADS.update({any: _quantifier(True), all: _quantifier(False), next: _next})
    for builtin in (enumerate, zip, reversed, itertools.count):
        OVERLOADS[builtin] = _fresh_result(OVERLOADS[builtin])


_install()
