"""Code that was written for Numba, read as the Python that it is."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.staging.trace.purity import module_of
from tigon.staging.trace.refusals import run_eagerly

_METHODS = (types.MethodType, types.BuiltinMethodType)
_SCALAR_TYPES = ("Boolean", "Integer", "Float", "Complex")


def python_function(function: Any) -> Any:
    """The function under `numba.njit`, and `range` for `prange`. Anything else is left as it is."""
    if (numba := sys.modules.get("numba")) is None or not hasattr(numba, "prange"):
        return function
    if function is numba.prange:
        return range
    return (
        function.py_func
        if issubclass(type(function), numba.core.dispatcher.Dispatcher)
        else function
    )


def require_no_typed_container(function: Any) -> None:
    """Numba's own list and dict cast what they are given, so Python's would not do for them."""
    maker = getattr(function, "__self__", function) if "numba.typed" in sys.modules else None
    if issubclass(type(maker), type) and str(maker.__module__).startswith("numba.typed."):
        raise run_eagerly("one of Numba's typed containers is made", "use a list or a dict")


def taking_numba_types(function: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    """For one of NumPy's functions, or `astype`: let it take `numba.int32` for `np.int32`."""
    if "numba" not in sys.modules:
        return call
    is_cast = type(function) in _METHODS and getattr(function, "__name__", "") in (
        "astype",
        "_astype",
    )
    if not (is_cast or module_of(function).partition(".")[0] == "numpy"):
        return call
    return lambda *args, **kwargs: call(
        *map(_as_dtype, args), **{name: _as_dtype(value) for name, value in kwargs.items()}
    )


def _as_dtype(value: Any) -> Any:
    kind = type(value)
    is_type = kind.__name__ in _SCALAR_TYPES and kind.__module__.startswith("numba.")
    return np.dtype(value.name) if is_type else value
