"""Runs IR functions in this process, compiling each once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tigon.backends import compile_function
from tigon.backends.interface import Arrays, Executable
from tigon.core.recursion_limit import room_to_recur
from tigon.graph.ir import Function
from tigon.transforms.replay import transforming

T = TypeVar("T")

AS_WRITTEN = "as written"
"""In place of a back end's name: run each op in turn on NumPy, unoptimised."""

LENDING = "native, with loans"


def derive(function: Function, key: Any, make: Callable[[], T]) -> T:
    """What `make` gives, made once for this function."""
    if key not in function.derived:
        with transforming:
            if key not in function.derived:
                function.derived[key] = make()
    made: T = function.derived[key]
    return made


def compiled_here(function: Function, backend: str) -> Executable:
    return derive(function, ("executable", backend), lambda: _compiled(function, backend))


def compiled_with_loans(function: Function, lent: Mapping[int, int]) -> Executable:
    """Native code that may update these arguments in place. A function has one such set."""
    return derive(
        function, ("executable", LENDING), lambda: _compiled(function, "native", lent=lent)
    )


def compiled_with_timers(function: Function, lent: Mapping[int, int]) -> Executable:
    """Native code that reports to `profile`. No other call runs it."""
    key = "timed executable", bool(lent)
    return derive(function, key, lambda: _compiled(function, "native", lent=lent, is_timed=True))


def _compiled(function: Function, backend: str, **options: Any) -> Executable:
    with room_to_recur():
        return compile_function(function, backend, **options)


def is_compiled_here(function: Function, backend: str) -> bool:
    return ("executable", backend) in function.derived


def run_here(function: Function, args: Arrays, backend: str) -> Arrays:
    if backend == AS_WRITTEN:
        from tigon.backends.interpreter import step_through

        return step_through(function, args, lambda op, location: None)
    return compiled_here(function, backend)(args)
