"""Finds NumPy's own machine code, which compiled code calls without the GIL.

Compiled code holds no address, so that it can be cached. It names a symbol, and the symbol says
where to look:

    numpy.random.poisson             a C function behind `numpy.random.Generator`
    numpy.sort.float64.stable        a dtype's sort, or `argsort`
    numpy.loop.linalg.solve.dd.d     a ufunc's inner loop: a record of the function and its data
"""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Iterable

import numpy as np

_UFUNC_MODULES = {
    "core": "numpy",
    "linalg": "numpy.linalg._umath_linalg",
    "fft": "numpy.fft._pocketfft_umath",
}

# Those that take the bit generator, and then the parameters that their callers pass.
_SAMPLERS = """
    beta binomial bounded_uint64 chisquare geometric gumbel interval laplace logistic poisson
    standard_exponential standard_gamma standard_normal standard_t
"""

# Positions in the tables of NumPy's C API, which hold for all of NumPy 2.
_GET_ARRAY_FUNCTIONS = 365
_SORTS = {"sort": 33, "argsort": 36}
_SORT_KINDS = {"quick": 0, "stable": 2}

_Addresses = ctypes.POINTER(ctypes.c_int64)


class _Ufunc(ctypes.Structure):
    """The start of a `PyUFuncObject`."""

    _fields_ = (
        ("header", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", _Addresses),
        ("data", _Addresses),
    )


def api_function(position: int) -> int:
    """The address of a function of NumPy's C API."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    address: int = ctypes.cast(table, _Addresses)[position]
    return address


def ufunc(family: str, name: str) -> np.ufunc | None:
    try:
        return getattr(importlib.import_module(_UFUNC_MODULES[family]), name, None)
    except ImportError:  # These modules are private, and may move.
        return None


def _loop(family: str, name: str, inputs: str, outputs: str) -> int:
    found, types = ufunc(family, name), f"{inputs}->{outputs}"
    if not isinstance(found, np.ufunc) or types not in found.types:
        return 0
    fields, index = _Ufunc.from_address(id(found)), found.types.index(types)
    if not (fields.functions and fields.functions[index]):
        return 0
    record = (ctypes.c_int64 * 2)(fields.functions[index], fields.data[index] if fields.data else 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(record))  # Workers outlive the interpreter.
    return ctypes.addressof(record)


def _sort(name: str, dtype: str, kind: str) -> int:
    get = ctypes.PYFUNCTYPE(_Addresses, ctypes.py_object)(api_function(_GET_ARRAY_FUNCTIONS))
    address: int = get(np.dtype(dtype))[_SORTS[name] + _SORT_KINDS[kind]]
    return address


def _sampler(name: str) -> int:
    if name not in _SAMPLERS.split():
        return 0
    library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    return ctypes.cast(getattr(library, f"random_{name}", 0), ctypes.c_void_p).value or 0


@functools.cache
def address(symbol: str) -> int:
    """Zero if this NumPy has no such code. Its op is then a host call."""
    _, kind, *details = symbol.split(".")
    if kind in _SORTS:
        return _sort(kind, *details)
    return _loop(*details) if kind == "loop" else _sampler(*details)


def symbols_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith("numpy.")]
