"""Code that was written for Numba, read as the Python that it is."""

from __future__ import annotations

import sys
from typing import Any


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
