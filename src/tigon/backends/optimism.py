"""Compiles the rare paths of a gradient only once a call has needed them.

A loop's checkpoints, and the reverse mode on which forward mode falls back, each more than double
the code. So *optimistic* code has neither, and raises if a stack passes the budget or a tangent is
not finite. The function is then compiled in full, and the call starts again. Nothing shows that,
unless the function has output; such a function is compiled in full from the start.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from tigon.backends.interface import Executable
from tigon.core.dtypes import Array
from tigon.core.recursion_limit import room_to_recur
from tigon.graph.control import gradient_p
from tigon.graph.ir import Function, all_nodes
from tigon.graph.stacks import DEFAULT_BUDGET
from tigon.ops.base.effects import effect_p
from tigon.transforms.effects import is_raise
from tigon.transforms.mode_choice import repeats
from tigon.transforms.replay import transforming

_VARIABLE = "TIGON_STACK_MB"
_IS_OPTIMISTIC = "optimistic"  # A key of `Function.derived`.
_GIVING_UP = (MemoryError, FloatingPointError)  # If one has another cause, it comes again.


def stack_budget() -> int:
    """How many bytes a loop may push before it turns to checkpoints."""
    if not (text := os.environ.get(_VARIABLE, "").strip()):
        return DEFAULT_BUDGET
    try:
        megabytes = float(text)
    except ValueError:
        megabytes = math.nan
    if not 0 <= megabytes <= 2**30:
        raise ValueError(f"{_VARIABLE} must be a number of MiB from 0 to 2**30, got {text!r}")
    return int(megabytes * 2**20)


def is_optimistic(function: Function) -> bool:
    """Whether it takes the gradient of a loop or a recursion, and is yet to be compiled in full."""
    if _IS_OPTIMISTIC not in function.derived:
        nodes = list(all_nodes(function))
        differentiated = {n.functions[0] for n in nodes if n.primitive is gradient_p}
        has_output = any(n.primitive is effect_p and not is_raise(n) for n in nodes)
        function.derived[_IS_OPTIMISTIC] = not has_output and any(map(repeats, differentiated))
    return bool(function.derived[_IS_OPTIMISTIC])


def optimistically(function: Function, compile: Callable[[], Executable]) -> Executable:
    """What `compile` gives, which asks `is_optimistic`, made to recover if it gives up."""
    return _OptimisticExecutable(function, compile) if is_optimistic(function) else compile()


class _OptimisticExecutable:
    """`compile` is called now, and again once the function is no longer optimistic."""

    def __init__(self, function: Function, compile: Callable[[], Executable]) -> None:
        self._function, self._compile = function, compile
        self._first = self._current = compile()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current, name)

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        if self._current is self._first:
            try:
                return self._first(args)
            except _GIVING_UP:
                pass
        return self._in_full()(args)

    def try_call(self, args: tuple[Any, ...]) -> Any:
        if self._current is self._first:
            try:
                return self._first.try_call(args)
            except _GIVING_UP:
                pass
        return self._in_full().try_call(args)

    def _in_full(self) -> Executable:
        if self._current is self._first:
            with transforming, room_to_recur():
                if self._current is self._first:
                    self._function.derived[_IS_OPTIMISTIC] = False
                    self._current = self._compile()
        return self._current
