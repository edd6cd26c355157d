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

from tigon.core import tree
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.followed_numbers import is_followed_as_number, python_number
from tigon.ops.surface.float_conversion import WITHOUT_SLOPE
from tigon.staging.python.math_functions import MATH, OF_SEQUENCES, as_float
from tigon.staging.python.plain_builtins import PLAIN_BUILTINS
from tigon.staging.trace.eager_needs import WITH_SLOPE

_SLOPED = {function: MATH[function] for function in WITH_SLOPE - OF_SEQUENCES.keys()}


def _call(function: Any, ours: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or not any(map(_is_followed, args)):
        return PLAIN_BUILTINS.get(function, function)(*args, **kwargs)
    return tree.map_leaves(python_number, ours(*args))


def _call_on_sequences(function: Any, /, *args: Any) -> Any:
    lists = list(map(list, args))
    if not any(_is_followed(x) for items in lists for x in items):
        return function(*lists)
    return python_number(OF_SEQUENCES[function](*lists))


def _is_followed(x: Any) -> bool:
    return _is_float_tensor(x) and is_followed_as_number(x if isinstance(x, Tensor) else asarray(x))


def _on_values(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*[x.item() if _is_float_tensor(x) else x for x in args], **kwargs)


def _is_float_tensor(x: Any) -> bool:
    return isinstance(x, ArrayMethods) and x.dtype.kind == "f"


_COUNTERPARTS: dict[Any, Callable[..., Any]] = {
    **{f: functools.partial(_call, f, ours) for f, ours in (_SLOPED | {float: as_float}).items()},
    **{f: functools.partial(_call_on_sequences, f) for f in OF_SEQUENCES},
    **{vars(math)[name]: functools.partial(_on_values, vars(math)[name]) for name in WITHOUT_SLOPE},
}


def carrying(function: Any) -> Callable[..., Any] | None:
    """What to call in place of `float` or a function of `math`, and None for anything else."""
    is_ours = type(function) is BuiltinFunctionType or function is float
    return _COUNTERPARTS.get(function) if is_ours else None
