"""Back ends: each runs a function library."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

from tigon.core.dtypes import Array
from tigon.graph.ir import Function, Library

# Imported on first use, so that eager programs never load LLVM.
_MODULES = {
    "native": "tigon.backends.native.executable",
    "numpy": "tigon.backends.interpreter",
    "xla": "tigon.backends.xla.executable",
    "tensorflow": "tigon.backends.tensorflow.executable",
}


class Executable(Protocol):
    library: Library
    """The IR that runs, after all transforms."""

    host_calls: Sequence[str]
    """The ops that compiled code leaves to Python."""

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        """The arguments are left as they are, and the results share no memory with them."""

    def try_call(self, args: tuple[Any, ...]) -> Any:
        """A quicker call, on arrays or tensors, valid while this object lives.

        It may give NotImplemented and do nothing, and must if the arguments do not fit.
        """


def check_backend(name: str) -> str:
    if name not in _MODULES:
        raise ValueError(f"unknown back end {name!r}; choose from {', '.join(map(repr, _MODULES))}")
    return name


def compile_function(function: Function, backend: str) -> Executable:
    from tigon.backends.blame import NamingMembers, has_batch

    executable = _compile(function, backend)
    if not has_batch(function):
        return executable
    # The search for a member runs many sizes of batch, and XLA would compile each.
    search = "numpy" if backend == "numpy" else "native"
    return NamingMembers(executable, function, partial(_compile, backend=search))


def _compile(function: Function, backend: str) -> Executable:
    from tigon.transforms.batching.empty import with_shapes_when_empty
    from tigon.transforms.replay import transforming

    with transforming:
        if backend != "xla":  # That one knows every shape by the time that it compiles.
            function = with_shapes_when_empty(function)
        executable: Executable = importlib.import_module(_MODULES[backend]).Executable(function)
    return executable
