"""Gives tensors TensorFlow's methods. This changes their class, so only `tigon run` does it.

Every caller sees the patched `shape` and `numpy`. Tigon's own code reads `_shape` and `_numpy`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tigon as tg
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import is_weak
from tigon.staging.libraries import tracing_through
from tigon.staging.trace.annotations import Annotation
from tigon.tf._compat.numpy_calls import (
    UNTYPED,
    array_protocol,
    function_protocol,
    like,
    on_constants,
    ufunc_protocol,
)
from tigon.tf._ops.arrays import ensure_shape, is_tensor
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.variables import HashableReference, Variable
from tigon.tf.errors import InvalidArgumentError
from tigon.tf_semantics import arithmetic

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_BITWISE = ("and", "or", "xor")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
Operator = Callable[[Any, Any], Any]

_slices = Annotation("variable")
"""The variable and the key that a tensor was taken from."""


def _operator(plain: Operator) -> Operator:
    def operate(x: Any, other: Any) -> Any:
        if isinstance(other, UNTYPED):
            other = like(x, other)
        elif type(other) is int and x.dtype.kind in "iu" and x.dtype.itemsize < 4:
            other = tg.astype(other, x.dtype)  # It wraps around, where NumPy would raise.
        return plain(x, other)

    return operate


def _checking_divisor(plain: Operator, is_reflected: bool = False) -> Operator:
    """An integer divided by zero is an error, where NumPy gives 0."""

    def divide(x: Any, other: Any) -> Any:
        result = plain(x, other)
        if is_tensor(result) and result.dtype.kind in "iu":
            is_zero = (x if is_reflected else other) == 0
            raise_if(is_zero, InvalidArgumentError("integer division by zero"))
        return result

    return divide


def _dividing(plain: Operator) -> Operator:
    """`uint8 / 255` is float32."""

    def divide(x: Any, other: Any) -> Any:
        is_narrow = x.dtype.kind in "iu" and x.dtype.itemsize <= 2
        return plain(arithmetic.as_floats(tg.asarray(x)) if is_narrow else x, other)

    return divide


def _floor_dividing(plain: Operator, is_reflected: bool = False) -> Operator:
    def divide(x: Any, other: Any) -> Any:
        is_float = x.dtype.kind == "f" and not is_weak(x)
        if not is_float:
            return plain(x, other)
        return tg.floor(other / x if is_reflected else x / other)

    return divide


def _raising(plain: Operator) -> Operator:
    def power(x: Any, other: Any) -> Any:
        if is_tensor(x) and is_tensor(other):
            return arithmetic.power(tg.asarray(x), tg.asarray(other))
        return plain(x, other)

    return power


def _indexing(plain: Operator) -> Operator:
    """`x[[1, 0]]` is `x[1, 0]`."""

    def index(x: Any, key: Any) -> Any:
        return plain(x, _as_key(key))

    return index


def _as_key(key: Any) -> Any:
    """TensorFlow refuses a list of lists or of booleans, so those go on meaning what NumPy's do."""
    if type(key) is not list or not key:
        return key
    is_tuple = not any(isinstance(part, list | bool) or getattr(part, "ndim", 0) for part in key)
    return tuple(key) if is_tuple else key


def _shape(x: ArrayMethods) -> TensorShape:
    """The dimensions, as a TensorShape."""
    return TensorShape._make(x._shape)


def _numpy(x: ArrayMethods) -> Any:
    """A copy of the values, or a NumPy scalar."""
    return x._numpy().copy()[()]


def _set_shape(x: Any, shape: Any) -> None:
    ensure_shape(x, shape)


def _slicing(variable: Variable, key: Any) -> Tensor:
    part = ArrayMethods.__getitem__(variable, key)
    _slices.__set__(part, (variable, _as_key(key)))
    return part


def _slice_assigner(part: Tensor) -> Callable[..., Variable]:
    try:
        variable, key = _slices.__get__(part)
    except AttributeError:
        raise AttributeError("only a variable, or a slice of one, has `assign`") from None

    def assign(value: Any, name: str | None = None) -> Any:
        new = convert_to_tensor(value, variable.dtype)
        return variable.assign(variable.value().at[key].set(new))

    return assign


def patch_shapes() -> None:
    """Give tensors and variables a TensorShape, and the methods that go with it."""
    for kind in (ArrayMethods, Tensor, Symbol):
        kind.shape = property(_shape)  # type: ignore[assignment, method-assign]
    for name, method in (("get_shape", _shape), ("set_shape", _set_shape)):
        setattr(ArrayMethods, name, method)


def patch_tensors() -> None:
    """Give tensors and variables TensorFlow's shapes, operators and ways with NumPy."""
    operators = [
        *_COMPARISONS,
        *[r + name for name in (*_ARITHMETIC, *_BITWISE) for r in ("", "r")],
    ]
    reflected_check = functools.partial(_checking_divisor, is_reflected=True)
    wrappers: list[tuple[str, Callable[[Any], Any]]] = [
        ("truediv", _dividing),
        ("rtruediv", _dividing),
        ("floordiv", _floor_dividing),
        ("rfloordiv", functools.partial(_floor_dividing, is_reflected=True)),
        *[(name, _checking_divisor) for name in ("floordiv", "mod")],
        *[(f"r{name}", reflected_check) for name in ("floordiv", "mod")],
        ("pow", _raising),
        ("getitem", _indexing),
        *[(name, _operator) for name in operators],
        ("array", array_protocol),
        ("array_function", function_protocol),
        ("array_ufunc", ufunc_protocol),
    ]
    for name, wrap in wrappers:
        setattr(ArrayMethods, f"__{name}__", wrap(vars(ArrayMethods)[f"__{name}__"]))
    patch_shapes()
    members: list[tuple[type, str, Any]] = [
        *[(kind, "numpy", _numpy) for kind in (Tensor, tg.Variable)],
        (ArrayMethods, "ref", lambda x: HashableReference(x)),
        (Variable, "__getitem__", _slicing),
        (Tensor, "assign", property(_slice_assigner)),
    ]
    for kind, name, member in members:
        setattr(kind, name, member)
    names = vars(tracing_through)
    names["call_numpy"] = on_constants(names["call_numpy"])
