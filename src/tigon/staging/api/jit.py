"""`jit`: `function` with the conventions of plain NumPy code."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from tigon.staging.api.function import StagedFunction
from tigon.staging.python.numba_code import python_function

P = ParamSpec("P")
R = TypeVar("R")


class JitFunction(StagedFunction[P, R]):
    """What `jit` returns."""

    _is_jit = True


@overload
def jit(f: Callable[P, R], *, backend: str = "native") -> StagedFunction[P, R]: ...
@overload
def jit(
    f: None = None, *, backend: str = "native"
) -> Callable[[Callable[P, R]], StagedFunction[P, R]]: ...
def jit(f: Callable[..., Any] | None = None, *, backend: str = "native") -> Any:
    """Compile `f` on its first call. It returns and updates just what the plain function does.

    Unlike `function`, it gives NumPy's arrays and scalars wherever `f` would, and does not compile
    again for another value of a Python number. `backend` is as for `function`.
    """
    if f is None:
        return functools.partial(jit, backend=backend)
    return JitFunction(python_function(f), None, backend)
