"""Handing the values of tensors to NumPy's own functions, but never in place of a derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import (
    EAGER,
    chain,
    derivative_elsewhere,
    note_values_taken,
    open_derivatives,
)
from tigon.core.observers import Observer, active
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.conversion import asarray


def is_watched(x: ArrayMethods) -> bool:
    """Whether NumPy must not get its values. If it may, it is taken to get them."""
    if chain.get() is EAGER and not open_derivatives:
        return False
    if open_derivatives and isinstance(x, Tensor) and derivative_elsewhere([x]) is not None:
        return True
    observers = active(Observer)
    if not (observers or open_derivatives):
        return False
    tensor = asarray(x)
    if any(observer._follows(tensor) for observer in observers):
        return True
    note_values_taken(tensor)
    return False


def would_drop_gradient(what: str) -> TypeError:
    return TypeError(
        f"{what} would drop the gradient of a watched tensor; use tigon's functions, or call "
        f"`.numpy()` on the tensor to treat it as a constant"
    )


def leaves(items: Sequence[Any]) -> list[Any]:
    """What is in nested lists and tuples, in no particular order."""
    found, pending = [], [items]
    while pending:
        for item in pending.pop():
            if isinstance(item, (list, tuple)):
                pending.append(item)
            else:
                found.append(item)
    return found


def tensors_in(args: Sequence[Any], kwargs: dict[str, Any]) -> list[ArrayMethods]:
    return [x for x in leaves([*args, *kwargs.values()]) if isinstance(x, ArrayMethods)]


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_as_numpy, value))
    return value._numpy() if isinstance(value, ArrayMethods) else value


def with_numpy(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Let NumPy do the work. From a watched tensor, it may make only booleans, integers or text."""
    # The function itself would dispatch again, to a tensor in a container that we do not know.
    function = getattr(function, "_implementation", function)
    values, options = _as_numpy(args), {key: _as_numpy(value) for key, value in kwargs.items()}
    if not any(map(is_watched, tensors_in(args, kwargs))):
        return function(*values, **options)
    if "out" not in kwargs:
        result = function(*values, **options)
        if all(np.asarray(leaf).dtype.kind in "biuU" for leaf in leaves([result])):
            return result
    raise would_drop_gradient(f"this call of `{name}`")
