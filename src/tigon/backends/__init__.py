"""Back ends: each runs a function library."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from tigon.backends.interface import Executable
from tigon.backends.optimism import optimistically
from tigon.graph.ir import Function
from tigon.transforms.replay import transforming

# Imported on first use, so that eager programs never load LLVM.
_MODULES = {
    "native": "tigon.backends.native.executable",
    "numpy": "tigon.backends.interpreter",
    "xla": "tigon.backends.xla.executable",
    "tensorflow": "tigon.backends.tensorflow.executable",
}


def check_backend(name: str) -> str:
    """The name, if it is a back end's. Otherwise a ValueError lists them."""
    if name not in _MODULES:
        raise ValueError(f"unknown back end {name!r}; choose from {', '.join(map(repr, _MODULES))}")
    return name


def compile_function(function: Function, backend: str, **options: Any) -> Executable:
    """The function on this back end. An error inside a batch names the member that raised it.

    The options are those of that back end's `Executable`.
    """
    from tigon.backends.member_errors import MemberNamingExecutable, has_batch

    executable = _compile(function, backend, **options)
    if not has_batch(function):
        return executable
    # The search for a member runs many sizes of batch, and XLA would compile each.
    search = "numpy" if backend == "numpy" else "native"
    return MemberNamingExecutable(executable, function, partial(_compile, backend=search))


def _compile(function: Function, backend: str, **options: Any) -> Executable:
    with transforming:
        module = importlib.import_module(_MODULES[backend])
        compile: Callable[[], Executable] = partial(module.Executable, function, **options)
        # TensorFlow's graphs cannot tell one error from another, so they are never optimistic.
        return compile() if backend == "tensorflow" else optimistically(function, compile)
