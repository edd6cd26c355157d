"""Errors for what cannot be staged, and the one that makes a call fall back to plain Python."""

from __future__ import annotations

from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.staging.trace.fallback import RunEagerly as RunEagerly
from tigon.staging.trace.fallback import run_eagerly as run_eagerly
from tigon.staging.trace.regions import current_region


def bail_out_if(condition: Tensor | bool, problem: str) -> None:
    """On the paths where this holds, the call is made again as plain Python."""
    if condition is not False:
        current_region().trace.bails_out_on.add(StagingError)
        cause, fix = "only plain Python can go on from there", "test for that with `if` first"
        raise_if(asarray(condition), staging_error(problem, cause=cause, fix=fix))


def reads_the_stack(reader: str) -> RunEagerly:
    problem = f"{reader} reads Python's stack, or the error that is being handled"
    return run_eagerly(problem, "handle the error outside the staged function")


def under_tensor_control(effect: str) -> StagingError:
    return staging_error(
        f"{effect} under a tensor condition",
        cause="a staged branch or loop runs once in Python, however often it runs compiled",
        fix="compute the value there, and make this change afterwards",
    )


def unrepeatable(effect: str) -> StagingError:
    """The refusal of an effect that only tracing would have."""
    error = staging_error(
        f"{effect} inside a staged function",
        cause="the function's Python code runs once, so later calls would not repeat this",
        fix="keep state in a tigon.Variable, draw from tigon.random, or do this outside and pass "
        "the value in or out",
    )
    return unless_building(error)


def unless_building(error: StagingError) -> StagingError:
    """A call that makes variables may be setting itself up, and the next one may not need this."""
    return RunEagerly(*error.args) if current_region().trace.made_variables else error


def unreturnable(value: object) -> StagingError:
    location = current_region().heap[value].location
    error = staging_error(
        f"a staged function returns or stores a {type(value).__name__} that it made",
        cause="its Python code runs once, so every call would give that same object",
        fix="use tensors and numbers, in tuples, lists, dicts, namedtuples or dataclasses",
        location=location or current_region().trace.definition,
    )
    return unless_building(error)
