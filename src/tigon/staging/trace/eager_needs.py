"""Whether a function under an eager `grad` must run converted: for `math`, or to update arrays.

Every eager `grad` asks, so this module loads nothing of the conversion itself.
"""

from __future__ import annotations

import dis
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from tigon.autodiff.functional import TransformedFunction
from tigon.core.tensor import Tensor
from tigon.staging.trace.places import Name, Place
from tigon.staging.trace.reach import Reach, attributes_of_names, is_global
from tigon.staging.trace.user_code import is_users_function

_MAX_REMEMBERED = 256
_NAMES = frozenset(
    """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees dist erf erfc exp exp2
    expm1 fabs fma fmod frexp fsum gamma hypot ldexp lgamma log log10 log1p log2 modf nextafter pow
    radians remainder sin sinh sqrt tan tanh""".split()  # noqa: SIM905
).intersection(vars(math))
WITH_SLOPE = frozenset(vars(math)[name] for name in _NAMES)
"""The functions of `math` through which derivatives pass."""

_LITERALS = ("LOAD_CONST", "LOAD_SMALL_INT")
_LITERAL_ENDS = (*_LITERALS, "BUILD_LIST", "LIST_EXTEND")
_SCIPY_PARTS = ("scipy.fft", "scipy.linalg", "scipy.special", "scipy.stats")
_WRITING_NAMES = frozenset(
    ("copyto", "fill", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "sort")
)

is_carrying: ContextVar[bool] = ContextVar("tigon.carrying", default=False)
"""Whether eager code is running converted for this purpose."""


class Needs(NamedTuple):
    math: bool
    """Whether it names `float` or a function of `math`."""
    arrays: bool
    """Whether it may update a NumPy array in place, or give a tensor to SciPy or to `np.array`."""


_remembered: dict[object, tuple[Needs, list[tuple[Place, Any]]]] = {}
"""Each answer of `needs_of`, and the global functions and classes on which it rests."""


def _kind(value: Any, depth: int = 3) -> object:
    """What a value's code is, as far as can be told quickly."""
    if type(value) is FunctionType:
        cells = (value.__closure__ or ()) if depth else ()
        held = [_kind(Name(cell, "").get(), depth - 1) for cell in cells]
        return value.__code__, id(value.__globals__), *held
    if hasattr(type(value), "_is_forwarding"):  # A staged function.
        return _kind(vars(value).get("__wrapped__"), depth)
    if type(value) is TransformedFunction:
        return TransformedFunction, _kind(value._f, depth)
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


@functools.lru_cache(maxsize=1024)
def _makes_array_of_items(code: CodeType) -> bool:
    """Whether it may have `np.array([x, y])`: that name, and a list that is not all literals."""
    if "array" not in code.co_names:
        return False
    pairs = itertools.pairwise(dis.get_instructions(code))
    has_comprehension = any(getattr(x, "co_name", "") == "<listcomp>" for x in code.co_consts)
    return has_comprehension or any(
        new.opname == "LIST_APPEND"
        or (new.opname == "BUILD_LIST" and new.arg and old.opname not in _LITERAL_ENDS)
        for old, new in pairs
    )


def _mentions_library(reach: Reach) -> bool:
    """SciPy's functions hand no call over, but for its ufuncs. Nor does `np.array`."""
    values = reach.values.values()
    modules = [x.__name__ for x in values if type(x) is ModuleType]
    modules += [str(x.__module__) for x in values if type(x) is FunctionType]
    classes = [str(type(x).__module__) for x in values]  # A distribution is an object.
    if any(name == "scipy" or name.startswith(_SCIPY_PARTS) for name in modules + classes):
        return True
    codes = [x.__code__ for x in values if is_users_function(x)]
    return "numpy" in modules and any(map(_makes_array_of_items, codes))


def _stores(old: dis.Instruction, new: dis.Instruction) -> list[tuple[dis.Instruction, str]]:
    """Each local name that `new` assigns, after what precedes that. Python 3.13 has double ones."""
    if new.opname == "STORE_FAST_STORE_FAST":
        return [(old, new.argval[0]), (new, new.argval[1])]
    if new.opname == "STORE_FAST_LOAD_FAST":
        return [(old, new.argval[0])]
    return [(old, new.argval)] if new.opname == "STORE_FAST" else []


@functools.lru_cache(maxsize=1024)
def _updates_in_place(code: CodeType) -> bool:
    """Whether it assigns to an item, or has `+=` or its kin on more than a sum from a literal."""
    steps = list(dis.get_instructions(code))
    stores = [store for pair in itertools.pairwise(steps) for store in _stores(*pair)]
    updates = [step for step in steps if step.opname == "BINARY_OP" and step.argrepr.endswith("=")]
    others = {name for old, name in stores if old not in updates and old.opname not in _LITERALS}
    others |= set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    sums = [old for old, name in stores if old in updates and name not in others]
    keywords = [x for x in code.co_consts if type(x) is tuple and "out" in x]
    return (
        len(sums) < len(updates)
        or bool(keywords)
        or not _WRITING_NAMES.isdisjoint(code.co_names)
        or any(step.opname in ("STORE_SUBSCR", "STORE_SLICE") for step in steps)
        or any(_updates_in_place(x) for x in code.co_consts if isinstance(x, CodeType))
    )


def _updates_arrays(reach: Reach) -> bool:
    values = reach.values.values()
    has_numpy = any(x is np or issubclass(type(x), np.ndarray) for x in values)
    return has_numpy and any(_updates_in_place(x.__code__) for x in values if is_users_function(x))


def needs_of(f: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Needs:
    """Those of the user's code that this call can reach."""
    roots = [f, *[x for x in (*args, *kwargs.values()) if type(x) is not Tensor]]
    key = tuple(map(_kind, roots))
    known = _remembered.get(key)
    if known is None or any(place.get() is not value for place, value in known[1]):
        reach = Reach(roots)
        names = filter(is_global, reach.places.values())
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        code = [(p, p.get()) for p in names if isinstance(p.get(), FunctionType | type)]
        known = _remembered[key] = (
            Needs(_mentions_math(reach), _updates_arrays(reach) or _mentions_library(reach)),
            code,
        )
    return known[0]
