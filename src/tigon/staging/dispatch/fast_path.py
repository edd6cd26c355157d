"""The fast way to call the trace that was used last.

It serves calls whose arguments are not nested, when nothing is watching ops. The compiled code
checks dtypes and shapes itself, so most of the work of finding a trace is left out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np

from tigon.core.claims import atomically
from tigon.core.dtypes import SUPPORTED
from tigon.core.tensor import Tensor, wrap
from tigon.core.variable import Variable
from tigon.staging.arrays.float_traps import trapped_errors
from tigon.staging.dispatch.signatures import Arguments
from tigon.staging.dispatch.traced import Traced
from tigon.staging.trace.models import same_constant
from tigon.staging.trace.recipes import from_arguments

FastPath: TypeAlias = Callable[[tuple[Any, ...]], Any]
"""Takes the leaves of the arguments. If it cannot run, it does nothing and gives NotImplemented."""

_NUMBERS = (int, float, np.generic)
_PASSED = {Tensor, np.ndarray, int, float, *[dtype.type for dtype in SUPPORTED]}


def no_fast_path(leaves: tuple[Any, ...]) -> Any:
    return NotImplemented


def _passed(value: Any) -> Any:
    if (kind := type(value)) is Tensor or kind is np.ndarray:
        return value
    if kind is Variable:
        return value._value
    # An integer beyond 64 bits gets a dtype that the compiled code declines.
    return np.array(value) if isinstance(value, _NUMBERS) else getattr(value, "_value", value)


def fast_path_for(traced: Traced, arguments: Arguments) -> FastPath:
    kinds = tuple(map(type, arguments.leaves))
    inputs = [n for n, slot in enumerate(traced.slots) if slot is not None]
    nested = any(arg.kind for part in arguments.structure.children for arg in part.children)
    if nested or traced.may_commit_writes or any(kinds[n] not in _PASSED for n in inputs):
        return no_fast_path
    if traced.writes_in_place:
        return no_fast_path
    if traced.guards.have_effects:  # They must not be checked for a call that is declined.
        return no_fast_path
    others = [n for n in range(len(kinds)) if n not in inputs]
    constants = [(n, arguments.leaves[n]) for n in others if arguments.is_constant(n)]
    traps = trapped_errors()
    are_arrays = not traps and {*kinds} <= {Tensor, np.ndarray}
    takes_only_arrays = are_arrays and len(traced.inputs) == len(inputs) == len(kinds)
    check = traced.guards.check if traced.guards.sources else None
    callee, loans = traced.callee, traced.loans
    # If every call lends its arrays, this executable is never needed.
    try_call = (
        (lambda args: callee.executable.try_call(args)) if loans else callee.executable.try_call
    )
    run = traced.bailouts.applied(try_call, None)
    output, assigns_variables = traced.only_output, traced.assigns_variables
    as_result: Callable[[Any], Any] = methodcaller("item") if output and output.weak else wrap
    passes_arrays = {kinds[n] for n in inputs} <= {Tensor, np.ndarray}
    is_selection = passes_arrays and [*traced.inputs] == [*map(from_arguments, inputs)]

    def operands(leaves: tuple[Any, ...], sources: Sequence[Any]) -> tuple[Any, ...]:
        if is_selection:
            return tuple(map(leaves.__getitem__, inputs))
        return tuple([_passed(get(leaves, sources)) for get in traced.inputs])

    def complete(leaves: tuple[Any, ...], sources: Sequence[Any]) -> Any:
        arrays = run(operands(leaves, sources))
        if arrays is NotImplemented:
            return arrays
        return traced.finish(map(wrap, arrays), leaves, sources)

    def call(leaves: tuple[Any, ...]) -> Any:
        if trapped_errors() != traps:
            return NotImplemented
        if not takes_only_arrays:
            if tuple(map(type, leaves)) != kinds:
                return NotImplemented
            for position, constant in constants:
                if (leaf := leaves[position]) is not constant and not same_constant(leaf, constant):
                    return NotImplemented
        sources: Sequence[Any] | None = check(leaves) if check else ()
        if sources is None or (loans and loans.pay(leaves, sources)):
            return NotImplemented
        if assigns_variables:
            return atomically(complete, traced.to_claim, leaves, sources)
        arrays = run(leaves if takes_only_arrays else operands(leaves, sources))
        if arrays is NotImplemented:
            return arrays
        if output:
            return as_result(arrays[0])
        return traced.finish(map(wrap, arrays), leaves, sources)

    def call_pure(leaves: tuple[Any, ...]) -> Any:
        """The same, for the most common case."""
        if trapped_errors() or (check and check(leaves) is None):
            return NotImplemented
        arrays = run(leaves)
        return arrays if arrays is NotImplemented else as_result(arrays[0])

    is_pure = takes_only_arrays and output and not (loans or assigns_variables)
    return call_pure if is_pure else call
