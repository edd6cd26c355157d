"""`math` and `float` under an eager `grad`, where they must pass derivatives on.

Python lets no tensor answer for `math.exp`. So a function that mentions it runs converted, though
not staged, and its calls come here. If one is missed, the tensor's `__float__` raises.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.followed_numbers import is_followed_as_number, python_number
from tigon.ops.surface.float_conversion import WITHOUT_SLOPE
from tigon.staging.python.math_functions import MATH, as_float
from tigon.staging.python.plain_builtins import PLAIN_BUILTINS
from tigon.staging.trace.eager_needs import WITH_SLOPE

_SLOPED = {function: MATH[function] for function in WITH_SLOPE}


def _call(function: Any, ours: Any, /, *args: Any, **kwargs: Any) -> Any:
    tensors = [x if isinstance(x, Tensor) else asarray(x) for x in args if _is_float_tensor(x)]
    if kwargs or not any(map(is_followed_as_number, tensors)):
        return PLAIN_BUILTINS.get(function, function)(*args, **kwargs)
    return python_number(ours(*args))


def _on_values(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*[x.item() if _is_float_tensor(x) else x for x in args], **kwargs)


def _is_float_tensor(x: Any) -> bool:
    return isinstance(x, ArrayMethods) and x.dtype.kind == "f"


_COUNTERPARTS: dict[Any, Callable[..., Any]] = {
    **{f: functools.partial(_call, f, ours) for f, ours in (_SLOPED | {float: as_float}).items()},
    **{vars(math)[name]: functools.partial(_on_values, vars(math)[name]) for name in WITHOUT_SLOPE},
}


def carrying(function: Any) -> Callable[..., Any] | None:
    """What to call in place of `float` or a function of `math`, and None for anything else."""
    is_ours = type(function) is BuiltinFunctionType or function is float
    return _COUNTERPARTS.get(function) if is_ours else None
