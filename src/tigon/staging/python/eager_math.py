"""`math` and `float` under an eager `grad`, where they must pass derivatives on.

Python lets no tensor answer for `math.exp`. So a function that mentions it runs converted, though
not staged, and its calls come here. If one is missed, the tensor's `__float__` raises.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.followed_numbers import is_followed_as_number, python_number
from tigon.ops.surface.float_conversion import WITHOUT_SLOPE
from tigon.staging.python.math_functions import MATH, as_float
from tigon.staging.python.plain_builtins import PLAIN_BUILTINS
from tigon.staging.trace.places import Name, Place
from tigon.staging.trace.reach import Reach, attributes_of_names, is_global
from tigon.staging.trace.user_code import is_users_function

_MAX_REMEMBERED = 256
_SLOPED = {f: ours for f, ours in MATH.items() if f.__name__ not in WITHOUT_SLOPE | {"trunc"}}
_NAMES = frozenset(f.__name__ for f in _SLOPED)

is_carrying: ContextVar[bool] = ContextVar("tigon.carrying", default=False)
"""Whether eager code is running converted for this purpose."""

_remembered: dict[object, tuple[bool, list[tuple[Place, Any]]]] = {}
"""Each answer of `mentions_math`, and the global functions and classes on which it rests."""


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


def _kind(value: Any, depth: int = 3) -> object:
    """What a value's code is, as far as can be told quickly."""
    if type(value) is FunctionType:
        cells = (value.__closure__ or ()) if depth else ()
        held = [_kind(Name(cell, "").get(), depth - 1) for cell in cells]
        return value.__code__, id(value.__globals__), *held
    if type(value) is MethodType:
        return _kind(value.__func__, depth), type(value.__self__)
    if type(value) is functools.partial:
        return tuple(_kind(part, depth) for part in (value.func, *value.args))
    if type(value) is BuiltinFunctionType:
        return value.__name__
    return type(value)


def _mentions_math(reach: Reach) -> bool:
    values = reach.values.values()
    if "float" in reach.globals or any(
        type(x) is BuiltinFunctionType and x in _SLOPED for x in values
    ):
        return True
    # `math.pi` beside `tigon.sqrt` must not count.
    modules = {"math", *[place.name for place in reach.places.values() if place.get() is math]}
    codes = [x.__code__ for x in values if is_users_function(x)]
    pairs = (pair for code in codes for pair in attributes_of_names(code))
    return any(name in modules and attribute in _NAMES for name, attribute in pairs)


def mentions_math(f: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether the user's code that this call can reach names `float` or a function of `math`."""
    roots = [f, *[x for x in (*args, *kwargs.values()) if type(x) is not Tensor]]
    key = tuple(map(_kind, roots))
    known = _remembered.get(key)
    if known is None or any(place.get() is not value for place, value in known[1]):
        reach = Reach(roots)
        names = filter(is_global, reach.places.values())
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        code = [(p, p.get()) for p in names if isinstance(p.get(), FunctionType | type)]
        known = _remembered[key] = _mentions_math(reach), code
    return known[0]
