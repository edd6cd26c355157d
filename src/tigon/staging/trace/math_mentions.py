"""Whether a function under an eager `grad` must run converted, for `math` to pass derivatives on.

Every eager `grad` asks, so this module loads nothing of the conversion itself.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from tigon.core.tensor import Tensor
from tigon.staging.trace.places import Name, Place
from tigon.staging.trace.reach import Reach, attributes_of_names, is_global
from tigon.staging.trace.user_code import is_users_function

_MAX_REMEMBERED = 256
_NAMES = frozenset(
    """acos acosh asin asinh atan atan2 atanh copysign cos cosh degrees erf erfc exp expm1 fabs fmod
    hypot lgamma log log10 log1p log2 pow radians sin sinh sqrt tan tanh""".split()  # noqa: SIM905
)
WITH_SLOPE = frozenset(vars(math)[name] for name in _NAMES)
"""The functions of `math` through which derivatives pass."""

is_carrying: ContextVar[bool] = ContextVar("tigon.carrying", default=False)
"""Whether eager code is running converted for this purpose."""

_remembered: dict[object, tuple[bool, list[tuple[Place, Any]]]] = {}
"""Each answer of `mentions_math`, and the global functions and classes on which it rests."""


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
        type(x) is BuiltinFunctionType and x in WITH_SLOPE for x in values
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
