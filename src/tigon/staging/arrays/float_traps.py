"""NumPy's floating-point errors, where `np.errstate` or a filter of warnings has them raise.

Compiled code cannot trap one. So a call that is made with such settings has a trace of its own,
which tests each of NumPy's results, and bails out to plain Python where NumPy may have complained:

    np.log(x)       becomes     y = log(x); check(isnan(y) & ~isnan(x)); check(isinf(y) & ...)
"""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy._core import umath

from tigon.core.dtypes import float64
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.math.arithmetic import isinf, isnan
from tigon.staging.arrays.staged_array import is_true_tensor
from tigon.staging.trace.refusals import bail_out_if, run_eagerly
from tigon.staging.trace.regions import active_region

NO_TRAPS: frozenset[str] = frozenset()
_DIVISIONS = ("floordiv", "mod", "floor_divide", "remainder", "fmod", "divmod")
_CHECKED_ON_SCALARS = ("add", "sub", "mul", "neg", "abs")

# Every call asks. `np.geterr` takes a microsecond, and its context variable a twentieth of that.
_settings: Callable[[], object] = getattr(getattr(umath, "_extobj_contextvar", 0), "get", object)
_filters: Callable[[], Any] | None = getattr(warnings, "_get_filters", None)  # Python 3.14.
_last: tuple[object, list[Any], frozenset[str]] = None, [], NO_TRAPS


def trapped_errors() -> frozenset[str]:
    """Of "divide", "over", "under" and "invalid", those that NumPy would do more than print."""
    global _last
    settings, filters, trapped = _last
    now = warnings.filters if _filters is None else _filters()
    if _settings() is not settings or now != filters:
        quiet = ("ignore",) if _raises_warnings(now) else ("ignore", "warn")
        trapped = frozenset(x for x, how in error_actions().items() if how not in quiet) or NO_TRAPS
        _last = _settings(), list(now), trapped
    return trapped


def error_actions() -> Any:
    """While a trace listens for the warnings of a call, the listener has the user's settings."""
    actions, listener = np.geterr(), np.geterrcall()
    users: Any = getattr(listener, "users_settings", actions)
    return {error: users[error] if how == "log" else how for error, how in actions.items()}


def _raises_warnings(filters: Sequence[Any]) -> bool:
    for action, text, category, module, line in filters:
        if isinstance(category, type) and issubclass(RuntimeWarning, category):
            if action == "error":
                return True
            if not (text or module or line):
                break
    return False


def check_traps(name: str, result: Any, operands: Sequence[Any], is_ufunc: bool = True) -> None:
    """After NumPy's function or operator of this name. A ufunc works element by element."""
    if (region := active_region()) is None:
        return
    trapped = trapped_errors() - region.trace.strategy.ignored_traps
    if not (trapped and isinstance(result, Tensor)) or any(map(is_true_tensor, operands)):
        return
    if "under" in trapped and result.dtype.kind in "fc":
        raise run_eagerly("NumPy is set to trap underflow", "set `under='ignore'`")
    kinds = (ArrayMethods, np.ndarray, np.number, int, float, complex)
    given = [asarray(float(x) if type(x) is int else x) for x in operands if isinstance(x, kinds)]
    is_ufunc = is_ufunc and name != "matmul"
    find = _of_floats if result.dtype.kind in "fc" else _of_integers
    for error, failed in find(name, result, given, is_ufunc).items():
        if error in trapped:
            bail_out_if(failed, f"NumPy may trap a floating-point error in `{name}`")


def _any(test: Callable[[Tensor], Tensor], given: Sequence[Tensor], is_ufunc: bool) -> Tensor:
    found = [test(x) if is_ufunc else test(x).any() for x in given]
    return functools.reduce(operator.or_, found, asarray(False))


def _of_floats(name: str, y: Tensor, given: list[Tensor], is_ufunc: bool) -> dict[str, Tensor]:
    had_nan, had_inf = _any(isnan, given, is_ufunc), _any(isinf, given, is_ufunc)
    # In a reduction, a NaN in one place must not hide `inf - inf` in another.
    is_passed_on = had_nan if is_ufunc else had_nan & ~had_inf & (not name.startswith("nan"))
    is_new_inf = isinf(y) & ~had_inf
    if not is_ufunc or name == "log1p":
        return {"invalid": isnan(y) & ~is_passed_on, "divide": is_new_inf, "over": is_new_inf}
    is_pole = _any(lambda x: (x == 0) | (name == "arctanh"), given, is_ufunc)
    return {
        "invalid": isnan(y) & ~is_passed_on,
        "divide": is_new_inf & is_pole,
        "over": is_new_inf & ~is_pole,
    }


def _of_integers(name: str, y: Tensor, given: list[Tensor], is_ufunc: bool) -> dict[str, Tensor]:
    if y.dtype.kind == "b":
        return {}
    if name in _DIVISIONS:
        return {"divide": given[1] == 0}
    if name == "astype" and given and given[0].dtype.kind == "f":
        return {"invalid": ~(abs(given[0]) < 2.0**31)}
    if name in _CHECKED_ON_SCALARS and not y.ndim:  # Arrays wrap without a word.
        true = getattr(operator, name)(*[asarray(x, float64) for x in given])
        return {"over": abs(true - asarray(y, float64)) > 2.0 ** (8 * y.dtype.itemsize - 1)}
    return {}
