"""What is known of libraries: whose functions depend on nothing but their arguments."""

from __future__ import annotations

import sys
import types
from typing import Any

from tigon.staging.trace.user_code import is_library_class, libraries_by_modules

_OURS = ("tigon", "keras", "keras_tigon")
_PURE = (
    *("abc", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses"),
    *("enum", "fractions", "functools", "heapq", "inspect", "itertools", "json", "math", "numbers"),
    *("operator", "re", "statistics", "string", "struct", "textwrap", "types", "typing", "weakref"),
    *("numpy", "scipy.constants", "scipy.fft", "scipy.linalg", "scipy.special"),
)
# Given tensors, these only compute, by way of NumPy's protocols or the Array API.
_OVER_ARRAYS = (
    *("array_api_compat", "array_api_extra", "einops", "numpy", "opt_einsum", "pandas", "scipy"),
    *("sklearn", "dask", "jax", "tensorflow", "torch"),
)
_IMPURE_PARTS = ("numpy.random", "numpy.ma", "numpy.lib.npyio", "numpy.lib.format", "numpy.testing")
# In pure packages, these use a file, a generator, a setting of the process, or what no guard sees.
_IMPURE_NAMES = (
    *("dump", "fromfile", "fromregex", "genfromtxt", "load", "loadtxt", "memmap", "tofile"),
    *("save", "savetxt", "savez", "savez_compressed", "samples", "breakpoint", "input"),
    *("chdir", "print", "redirect_stderr", "redirect_stdout"),
    *("__subclasses__", "dir", "finalize", "getmembers", "get_type_hints", "signature"),
    *("printoptions", "get_printoptions", "set_printoptions", "geterr", "seterr"),
)
_OF_DISTRIBUTIONS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")


def module_of(function: Any) -> str:
    """The module whose code runs when this is called."""
    if isinstance(function, types.MethodType):
        return module_of(function.__func__)
    if isinstance(function, types.FunctionType):
        name: str = function.__globals__.get("__name__") or ""
        is_wrapper = name in ("contextlib", "functools") and hasattr(function, "__wrapped__")
        return module_of(function.__wrapped__) if is_wrapper else name  # type: ignore[attr-defined]
    if isinstance(function, type):
        return _library_base(function, "__init__", "__new__").__module__
    if isinstance(function, types.BuiltinFunctionType | types.MethodWrapperType):
        owner = function.__self__
        if owner is not None and not isinstance(owner, types.ModuleType):
            kind = owner if isinstance(owner, type) else type(owner)
            return _library_base(kind, function.__name__).__module__
    elif not type(function).__module__.startswith(("_cython", "uarray")):
        return _library_base(type(function), "__call__").__module__
    return getattr(function, "__module__", None) or "builtins"


def _library_base(kind: type, *names: str) -> type:
    """The first class that is a library's and defines one of these names."""
    bases = [base for base in kind.__mro__ if is_library_class(base)]
    return next((base for base in bases if any(name in vars(base) for name in names)), bases[0])


def _is_within(module: str, packages: tuple[str, ...]) -> bool:
    dotted = module.lstrip("_") + "."  # As `_heapq` is part of `heapq`.
    return any(dotted.startswith(package + ".") for package in packages)


def is_ours(module: str) -> bool:
    """Whether it is Tigon's or Keras's, which see to their own state in a trace."""
    return module.partition(".")[0] in _OURS


def is_unknown(module: str) -> bool:
    """Whether nothing is known of what this library's functions do with a tensor."""
    package = module.partition(".")[0]
    is_registered = any(map(module.startswith, libraries_by_modules))
    is_known = package in sys.stdlib_module_names or package in (*_OURS, *_OVER_ARRAYS)
    return not (is_known or is_registered)


def is_pure_module(module: str) -> bool:
    return _is_within(module, _PURE) and not _is_within(module, _IMPURE_PARTS)


def distribution_of(method: Any) -> str | None:
    """`"norm"` for a method of `scipy.stats.norm`, and the like."""
    owner = getattr(method, "__self__", None)
    name = str(getattr(owner, "name", None))
    return name if owner is getattr(sys.modules.get("scipy.stats"), name, method) else None


def is_pure(function: Any, module: str) -> bool:
    """Whether the function, of this module, reads and changes only what it is given."""
    name = str(getattr(function, "__name__", ""))
    if module.startswith("scipy.stats."):
        return distribution_of(function) is not None and name in _OF_DISTRIBUTIONS
    is_from_python = name.endswith("(vectorized)")  # A ufunc that `np.frompyfunc` has made.
    return is_pure_module(module) and name not in _IMPURE_NAMES and not is_from_python
