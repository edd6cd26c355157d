"""Gives tensors TensorFlow's manners. This changes their class, so only `tigon run` does it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import tigon as tg
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.graph.builder import Symbol
from tigon.ops.conversion import is_weak
from tigon.tf.arrays import ensure_shape
from tigon.tf.shapes import TensorShape
from tigon.tf.state import Reference

_UNTYPED = (np.ndarray, np.generic, list, tuple)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_OURS = ("tigon.", "keras.", "keras_tigon.")
_AS_USERS = ("tigon.staging.outer_state", "keras.src.legacy.backend")
"""The first reads attributes for converted code, and the second is written in TensorFlow."""


def _is_asked_by_user() -> bool:
    """Tigon and Keras go on seeing tensors as they are."""
    module = sys._getframe(2).f_globals.get("__name__", "")
    if module == "tigon.staging.library_state":  # It has passed the question on.
        module = sys._getframe(3).f_globals.get("__name__", "")
    return not module.startswith(_OURS) or module in _AS_USERS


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


def _shape(plain: Callable[[Any], Any]) -> property:
    return property(lambda x: TensorShape._make(plain(x)) if _is_asked_by_user() else plain(x))


def _numpy(plain: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: plain(x).copy()[()] if _is_asked_by_user() else plain(x)


def _set_shape(x: Any, shape: Any) -> None:
    ensure_shape(x, shape)


def adopt_tensorflows_manners() -> None:
    """Shapes are TensorShapes, `.numpy()` copies, and NumPy operands take a tensor's dtype."""
    changes: list[tuple[type, str, Callable[[Any], Any]]] = [
        *[(kind, "shape", lambda old: _shape(old.fget)) for kind in (ArrayMethods, Tensor, Symbol)],
        *[(kind, "numpy", _numpy) for kind in (Tensor, tg.Variable)],
        *[(ArrayMethods, f"__{name}__", _operator) for name in (*_ARITHMETIC, *_COMPARISONS)],
        *[(ArrayMethods, f"__r{name}__", _operator) for name in _ARITHMETIC],
        (ArrayMethods, "__array_ufunc__", _ufunc),
    ]
    for kind, name, change in changes:
        setattr(kind, name, change(vars(kind)[name]))
    additions = {
        "get_shape": lambda x: TensorShape._make(x.shape),
        "set_shape": _set_shape,
        "ref": lambda x: Reference(x),
    }
    for name, method in additions.items():
        setattr(ArrayMethods, name, method)
