"""Gives tensors TensorFlow's manners. This changes their class, so only `tigon run` does it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import tigon as tg
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.conversion import is_weak
from tigon.staging.trace.annotations import Annotation
from tigon.tf.arrays import ensure_shape
from tigon.tf.shapes import TensorShape
from tigon.tf.state import Reference, Variable
from tigon.tf.tensors import convert_to_tensor

_UNTYPED = (np.ndarray, np.generic, list, tuple)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

_is_adopted = False
_slices = Annotation("variable")
"""The variable and the key that a tensor was taken from."""


def _is_asked_by_user(name: str) -> bool:
    """Tigon and Keras see tensors as they are, since they rely on plain tuples and on views.

    What Tigon asks without naming it in its code, as with `getattr`, it asks for the user.
    """
    frame: Any = sys._getframe(2)
    while (module := frame.f_globals.get("__name__", "")) == "tigon.staging.libraries.registered":
        frame = frame.f_back  # Its hooks pass the question on.
    if module.startswith("tigon."):
        return name not in frame.f_code.co_names or module == "tigon.staging.values.outer_state"
    # Keras's old names are written in TensorFlow.
    return not module.startswith(("keras.", "keras_tigon.")) or module == "keras.src.legacy.backend"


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


def shape_property(plain: Callable[[Any], Any]) -> property:
    """Keras's variables have one too, whether or not the manners are adopted."""

    def shape(x: Any) -> Any:
        dims = plain(x)
        return TensorShape._make(dims) if _is_adopted and _is_asked_by_user("shape") else dims

    return property(shape)


def _numpy(plain: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: plain(x).copy()[()] if _is_asked_by_user("numpy") else plain(x)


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


def adopt_tensorflows_manners() -> None:
    """Shapes are TensorShapes, `.numpy()` copies, and NumPy operands take a tensor's dtype."""
    global _is_adopted
    _is_adopted = True
    with_shapes = ArrayMethods, Tensor, Symbol
    changes: list[tuple[type, str, Callable[[Any], Any]]] = [
        *[(kind, "shape", lambda old: shape_property(old.fget)) for kind in with_shapes],
        *[(kind, "numpy", _numpy) for kind in (Tensor, tg.Variable)],
        *[(ArrayMethods, f"__{name}__", _operator) for name in (*_ARITHMETIC, *_COMPARISONS)],
        *[(ArrayMethods, f"__r{name}__", _operator) for name in _ARITHMETIC],
        (ArrayMethods, "__array_ufunc__", _ufunc),
    ]
    for kind, name, change in changes:
        setattr(kind, name, change(vars(kind)[name]))
    additions: list[tuple[type, str, Any]] = [
        (ArrayMethods, "get_shape", lambda x: TensorShape._make(x.shape)),
        (ArrayMethods, "set_shape", _set_shape),
        (ArrayMethods, "ref", lambda x: Reference(x)),
        (Variable, "__getitem__", _slicing),
        (Tensor, "assign", property(_slice_assigner)),
    ]
    for kind, name, member in additions:
        setattr(kind, name, member)
