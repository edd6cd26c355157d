"""Built-in functions in a call that has fallen back to plain Python, while it follows the prelude.

The user's code that they run has to be converted, as it was in the trace. Otherwise it would make
its library calls a second time.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from tigon.staging.python.builtins import COUNTERPARTS
from tigon.staging.trace.user_code import users_method
from tigon.staging.values import operators
from tigon.staging.values.calling import resolve, unless_done
from tigon.staging.values.operations import call_special, iterable

_FIRST, _SECOND = slice(0, 1), slice(1, 2)
_ITERATED: dict[Any, slice] = {
    **dict.fromkeys((all, any, enumerate, list, max, min, sorted, sum, tuple), _FIRST),
    **dict.fromkeys((filter, functools.reduce, itertools.starmap), _SECOND),
    map: slice(1, None),
    zip: slice(None),
}
_BY_SPECIAL_METHOD = (abs, bool, divmod, float, int, iter, len, next, repr, reversed, round, str)
# Their counterparts need no trace.
_SAME_AS_STAGED = (
    *(delattr, getattr, hasattr, setattr, operator.getitem, operator.setitem, dataclasses.replace),
    *map(operators.function_for, (*operators.UNARY, *operators.BINARY)),
)


def _converting(function: Any) -> Any:
    return function and (lambda *args: resolve(function)(*args))


def _iterating(builtin: Any, /, *args: Any, **options: Any) -> Any:
    given, iterated = list(args), _ITERATED[builtin]
    if builtin not in (max, min) or len(args) == 1:
        given[iterated] = map(iterable, args[iterated])
    if iterated.start and args:  # A function comes before them.
        given[0] = _converting(args[0])
    if "key" in options:
        options["key"] = _converting(options["key"])
    return unless_done(builtin, *given, **options)


def _delegating(builtin: Any, /, *args: Any, **options: Any) -> Any:
    method = users_method(args[0], f"__{builtin.__name__}__") if args and not options else None
    if method is None:
        return unless_done(builtin, *args, **options)
    return COUNTERPARTS[next](*args) if builtin is next else call_special(method, *args)


PLAIN_BUILTINS: dict[Any, Callable[..., Any]] = {
    **{builtin: functools.partial(_iterating, builtin) for builtin in _ITERATED},
    **{builtin: functools.partial(_delegating, builtin) for builtin in _BY_SPECIAL_METHOD},
    **{builtin: COUNTERPARTS[builtin] for builtin in _SAME_AS_STAGED},
}
