"""Gives tensors TensorFlow's methods. This changes their class, so only `tigon run` does it.

Every caller sees the patched `shape` and `numpy`. Tigon's own code reads `_shape` and `_numpy`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import tigon as tg
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.conversion import is_weak
from tigon.staging.trace.annotations import Annotation
from tigon.tf._ops.arrays import ensure_shape
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.variables import Reference, Variable

_UNTYPED = (np.ndarray, np.generic, list, tuple)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

_slices = Annotation("variable")
"""The variable and the key that a tensor was taken from."""


def _like(tensor: Any, other: Any) -> Any:
    """A NumPy value or a list takes the tensor's dtype, unless that would change its kind."""
    if not isinstance(other, _UNTYPED) or is_weak(tensor):
        return other
    try:
        operand = tg.asarray(other)
    except (TypeError, ValueError):
        return other
    fits = np.can_cast(operand.dtype, tensor.dtype, "same_kind")
    return tg.astype(operand, tensor.dtype) if fits and tensor.dtype.kind in "fc" else operand


def _operator(plain: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, other: plain(x, _like(x, other) if isinstance(other, _UNTYPED) else other)


def _ufunc(plain: Callable[..., Any]) -> Callable[..., Any]:
    def ufunc(x: Any, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and len(inputs) == 2 and not options:  # As for `array * tensor`.
            inputs = tuple(_like(x, other) for other in inputs)
        return plain(x, function, method, *inputs, **options)

    return ufunc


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
    _slices.__set__(part, (variable, key))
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


def patch_tensors() -> None:
    """Shapes are TensorShapes, `.numpy()` copies, and NumPy operands take a tensor's dtype."""
    operators = [*_ARITHMETIC, *_COMPARISONS, *[f"r{name}" for name in _ARITHMETIC]]
    for name in operators:
        setattr(ArrayMethods, f"__{name}__", _operator(vars(ArrayMethods)[f"__{name}__"]))
    members: list[tuple[type, str, Any]] = [
        *[(kind, "shape", property(_shape)) for kind in (ArrayMethods, Tensor, Symbol)],
        *[(kind, "numpy", _numpy) for kind in (Tensor, tg.Variable)],
        (ArrayMethods, "__array_ufunc__", _ufunc(vars(ArrayMethods)["__array_ufunc__"])),
        (ArrayMethods, "get_shape", _shape),
        (ArrayMethods, "set_shape", _set_shape),
        (ArrayMethods, "ref", lambda x: Reference(x)),
        (Variable, "__getitem__", _slicing),
        (Tensor, "assign", property(_slice_assigner)),
    ]
    for kind, name, member in members:
        setattr(kind, name, member)
