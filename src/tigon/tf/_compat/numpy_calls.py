"""NumPy's protocols as TensorFlow's tensors answer them: NumPy gets their values, as constants."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.dispatch import is_staging
from tigon.core.observers import Observer, active
from tigon.core.tensor import ArrayMethods
from tigon.ops.base.conversion import is_weak
from tigon.staging.arrays.computing import map_leaves
from tigon.staging.arrays.staged_array import is_true_tensor
from tigon.tf._ops.arrays import is_tensor
from tigon.tf._ops.seeds import is_in_pass
from tigon.tf._ops.tapes import GradientTape

UNTYPED = (np.ndarray, np.generic, list, tuple)
_OPERATORS: dict[Any, Callable[[Any, Any], Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.matmul: operator.matmul,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}


def like(tensor: Any, other: Any) -> Any:
    """A NumPy value or a list takes the tensor's dtype, even where that truncates it.

    A list of floats does not become integers. TensorFlow refuses it, and here it is promoted.
    """
    if not isinstance(other, UNTYPED) or is_weak(tensor):
        return other
    try:
        operand = tg.asarray(other)
    except (TypeError, ValueError):
        return other
    kinds = "biuf" if isinstance(other, np.ndarray | np.generic) else "biu"
    is_truncated = tensor.dtype.kind in "iu" and operand.dtype.kind in kinds
    fits = is_truncated or np.can_cast(operand.dtype, tensor.dtype, "same_kind")
    return tg.astype(operand, tensor.dtype) if fits else operand


def _is_followed_by_tigon(arguments: Any) -> bool:
    """Whether one of Tigon's own derivatives, which go through NumPy's functions, follows these."""
    observers = [each for each in active(Observer) if not isinstance(each, GradientTape)]
    leaves = tree.flatten(arguments)[0] if observers else []
    tensors = [tg.asarray(x) for x in leaves if isinstance(x, ArrayMethods)]
    return any(observer._follows(x) for observer in observers for x in tensors)


def _keeps_gradient(arguments: Any) -> bool:
    """A trace that is not TensorFlow's may be differentiated by Tigon later."""
    return (is_staging() and not is_in_pass()) or _is_followed_by_tigon(arguments)


def _call_numpy(function: Callable[..., Any], ours: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*args, **kwargs)` on the tensors' values, which ends every gradient.

    While they are staged the tensors have no values, so `ours` takes them as constants.
    """
    if _keeps_gradient(arguments):
        return ours(*arguments)
    leaves, structure = tree.flatten(arguments)
    if is_staging():
        return ours(*structure.build(tg.stop_gradient(x) if is_tensor(x) else x for x in leaves))
    args, kwargs = structure.build(x._numpy() if is_tensor(x) else x for x in leaves)
    return function(*args, **kwargs)


def ufunc_protocol(plain: Callable[..., Any]) -> Callable[..., Any]:
    def ufunc(x: Any, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        def ours(args: Any, kwargs: Any) -> Any:
            return plain(x, function, method, *args, **kwargs)

        # NumPy turns `array * tensor` into just such a call.
        is_operator = method == "__call__" and not options and function in _OPERATORS
        if is_operator and isinstance(inputs[0], np.ndarray | np.generic):
            if is_weak(x):
                return ours(inputs, {})
            return _OPERATORS[function](like(x, inputs[0]), x)
        if method == "at":
            return ours(inputs, options)
        return _call_numpy(getattr(function, method), ours, inputs, options)

    return ufunc


def function_protocol(plain: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        # The function itself would dispatch again, to a tensor in a container that we do not know.
        direct = getattr(function, "_implementation", function)
        return _call_numpy(direct, functools.partial(plain, x, function, types), args, kwargs)

    return call


def on_constants(plain: Callable[..., Any]) -> Callable[..., Any]:
    """Staging calls the counterparts of NumPy's and SciPy's functions without any protocol."""

    def constant(x: Any) -> Any:
        return tg.stop_gradient(x) if is_true_tensor(x) else x

    def call(function: Any, args: Any, kwargs: Any) -> Any:
        if function is not operator.getitem and not _keeps_gradient((args, kwargs)):
            args, values = map_leaves(constant, (args, tuple(kwargs.values())))
            kwargs = dict(zip(kwargs, values, strict=True))
        return plain(function, args, kwargs)

    return call


def array_protocol(plain: Callable[..., Any]) -> Callable[..., Any]:
    def array(x: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        if _is_followed_by_tigon(x):
            return plain(x, dtype, copy)
        return np.array(x._numpy(), dtype, copy=copy)

    return array
