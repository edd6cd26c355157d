"""Python's operators, with its rules for which operand's special method is asked first."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from tigon.core.dispatch import EAGER, handled_by
from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.staging.arrays.computing import as_tensors, operator_result
from tigon.staging.arrays.float_traps import check_traps
from tigon.staging.arrays.methods import ARITHMETIC
from tigon.staging.arrays.shadows import shadowed, shadows
from tigon.staging.arrays.staged_array import NumpyScalar
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import model_of
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.user_code import class_attribute, users_method
from tigon.staging.values.calling import evaluate, unless_done
from tigon.staging.values.dispatching import for_each_option, without_none
from tigon.staging.values.identity import same_object
from tigon.staging.values.operations import call_special, not_

UNARY = ("neg", "pos", "invert", "abs")
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_REFLECTED = {**{name: f"r{name}" for name in ARITHMETIC}, **_MIRRORED}
BINARY = tuple(_REFLECTED)


def function_for(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(operator, f"__{name}__")
    return function


def _operate(name: str, *operands: Any) -> Any:
    """The model of the operand that needs most care does it. Tensors and constants need none."""
    is_formatting = name == "mod" and isinstance(operands[0], str)
    if active_region() is None:
        if not is_formatting:
            result = unless_done(function_for(name), *operands)
            return result if shadows.get() is None else operator_result(result, operands)
        with handled_by(EAGER):  # Text has no derivative to lose.
            return unless_done(function_for(name), *operands)
    if name == "mul" and any(isinstance(x, list | tuple | str | bytes) for x in operands):
        operands = tuple(map(_as_count, operands))
    models = [model_of(operand) for operand in operands]
    careful = [model for model in models if is_formatting or not model.is_plain_operand]
    if not is_formatting:
        careful.sort(key=lambda model: not model.holds_choices)
    model = (careful or models)[0]
    result = operator_result(model.operate(function_for(name), *operands), operands)
    if type(result) is NumpyScalar or any(type(x) is np.ndarray for x in operands):
        check_traps(name, as_tensors(result), operands)
    return result


def _as_count(operand: Any) -> Any:
    """A NumPy scalar repeats a sequence, as a Python number does."""
    return operand._with_weak(True) if type(operand) is NumpyScalar else operand


def unary(name: str, operand: Any) -> Any:
    if type(operand) is Choice:
        return for_each_option(unary, name, without_none(operand))
    method = users_method(operand, f"__{name}__")
    return _operate(name, operand) if method is None else call_special(method, operand)


def binary(name: str, left: Any, right: Any) -> Any:
    """`left <operator> right`, which is named as its special method is: "add", "lt"."""
    if type(left) is Choice or type(right) is Choice:
        if name in ("eq", "ne"):
            return for_each_option(binary, name, left, right)
        return for_each_option(binary, name, without_none(left), without_none(right))
    attempts = [(left, f"__{name}__", right), (right, f"__{_REFLECTED[name]}__", left)]
    if name == "ne" and any(_inherits_inequality(operand) for operand in (left, right)):
        return not_(binary("eq", left, right))
    if not any(users_method(owner, special) for owner, special, _ in attempts):
        return _operate(name, left, right)
    for owner, special, other in _in_order(name, attempts):
        if (method := users_method(owner, special)) is not None:
            result = call_special(method, owner, other)
        elif (method := class_attribute(type(owner), special)) is not None:
            # One in Python, such as `total_ordering` adds, may go on to the user's methods.
            is_blind = model_of(owner).is_plain_operand or not isinstance(method, FunctionType)
            result = method(owner, other) if is_blind else evaluate(method, owner, other)
        else:
            continue
        if result is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        is_same = left is right if active_region() is None else same_object(left, right)
        return is_same if name == "eq" else not_(is_same)
    kinds = f"{type(left).__name__!r} and {type(right).__name__!r}"
    raise TypeError(f"unsupported operand types for `{name}`: {kinds}")


def _inherits_inequality(value: Any) -> bool:
    has_equality = users_method(value, "__eq__") is not None
    return has_equality and class_attribute(type(value), "__ne__") is object.__ne__


def _in_order(name: str, attempts: list[tuple[Any, str, Any]]) -> Iterator[tuple[Any, str, Any]]:
    (left, _, right), (_, reflected, _) = attempts
    if type(left) is type(right):
        return iter(attempts if name in _MIRRORED else attempts[:1])
    overrides = class_attribute(type(right), reflected) is not class_attribute(
        type(left), reflected
    )
    is_subclass = issubclass(type(right), type(left)) and (overrides or name in _MIRRORED)
    # A sequence is joined or repeated only if the other operand has nothing to say.
    is_sequence = type(left) in (list, tuple, str, bytes) and name in ("add", "mul")
    return reversed(attempts) if is_subclass or is_sequence else iter(attempts)


def update(name: str, left: Any, right: Any) -> Any:
    """`left <operator>= right`, which gives what is then assigned."""
    if type(left) is Choice or type(right) is Choice:
        return for_each_option(update, name, without_none(left), without_none(right))
    special = f"__i{name}__"
    if (method := users_method(left, special)) is not None:
        result = call_special(method, left, right)
        return binary(name, left, right) if result is NotImplemented else result
    if active_region() is None:
        left = shadowed(left, will_get=right)
        is_in_place = hasattr(type(left), special)
        return (
            unless_done(function_for(f"i{name}"), left, right)
            if is_in_place
            else binary(name, left, right)
        )
    result = model_of(left).update(function_for(f"i{name}"), left, right)
    return binary(name, left, right) if result is NotImplemented else result


def updated_for_others(value: Any, name: str) -> Any:
    """The left side of a `+=` after which nothing reads its name, so only an alias could tell."""
    if (region := active_region()) is None or not region.trace.strategy.returns_numpy:
        return value
    if isinstance(value, Tensor) and value.ndim:
        raise staging_error(
            f"this update of `{name}` would be lost, since `{name}` is a tensor",
            cause="`+=` and the like give the name a new tensor, and nothing reads that one",
            fix="pass `np.array(x)` for a tensor `x`, such as a result of `grad` or `batch`",
        )
    return value


def binary_chain(left: Any, *links: Callable[[Any], Any]) -> Any:
    """A long `a + b - c ...`, where each link applies one operator and its right operand."""
    for link in links:
        left = link(left)
    return left
