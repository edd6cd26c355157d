"""Runs a graph's steps as Tigon's ops, and its control flow as staged control flow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from tigon.core.dispatch import EAGER, chain, handled_by, is_staging
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.export.importing import image_ops, math_ops, matrix_ops  # noqa: F401  (fill the table)
from tigon.export.importing.array_ops import SAVED, EmptyList, save_for_gradient
from tigon.export.importing.random_ops import shared_keys
from tigon.export.importing.reading import (
    Body,
    CapturedTensor,
    GraphNode,
    NodeOutput,
    SavedGradient,
)
from tigon.export.importing.table import OPS, NotConstant, constant_of, op
from tigon.formats import FormatError
from tigon.ops.base.custom_gradient import without_gradient
from tigon.staging.api.custom_gradient import custom_gradient
from tigon.staging.control.branches import if_
from tigon.staging.control.loops import while_
from tigon.staging.trace.regions import Region
from tigon.staging.values.operations import load
from tigon.transforms.replay import scattered

_MAX_FOLDED_SIZE = 64

_running: ContextVar[dict[str, Callable[[NodeOutput], Any]]] = ContextVar("tigon.imported")
"""For each function that is running, by its name, how to get the tensors that it has computed."""


def run(body: Body, args: Sequence[Any]) -> tuple[Any, ...]:
    """One call, branch or trip of a loop, in which random ops take new keys."""
    token = shared_keys.set({})
    try:
        return _run_in_line(body, args)
    finally:
        shared_keys.reset(token)


def _run_in_line(body: Body, args: Sequence[Any]) -> tuple[Any, ...]:
    if len(args) != len(body.params):
        raise FormatError(f"a function of {len(body.params)} parameters is given {len(args)}")
    values: dict[str, Sequence[Any]] = {
        name: [x] for name, x in zip(body.params, args, strict=True)
    }

    def value(reference: NodeOutput) -> Any:
        if reference.number >= len(values[reference.node]):
            raise FormatError(f"node {reference.node!r} has no output {reference.number}")
        return values[reference.node][reference.number]

    token = _running.set(_running.get({}) | {body.name: value})
    try:
        for step in body.steps:
            values[step.name] = _outputs(step, list(map(value, step.inputs)))
    finally:
        _running.reset(token)
    return tuple(map(value, body.results))


def as_operand(captured: Any) -> Any:
    """Integers are put in the trace as constants, since they may be axes or sizes."""
    if isinstance(captured, CapturedTensor):
        return _running.get()[captured.function](captured.reference)
    is_integer = isinstance(captured, Tensor) and captured.dtype.kind == "i"
    return chain.get().constant(captured._numpy()) if is_integer else captured


def _with_gradient(
    name: str, operands: Sequence[Any], body: Body, saved: SavedGradient
) -> Sequence[Any] | None:
    """The results of an `IdentityN`, or None if its gradient does not fit."""

    def rule(*cotangents: Tensor) -> Any:
        return scattered(run(body, [*cotangents, *captured]), saved.given)

    def identity(*values: Tensor) -> Any:
        return list(values), rule

    identity.__name__ = name
    fits = len(saved.given) == len(operands) and sum(saved.given) <= len(body.results)
    if not fits or not all(isinstance(x, Tensor) for x in operands):
        return None
    try:
        captured = list(map(as_operand, saved.captured))
        results: Sequence[Any] = custom_gradient(identity)(*operands)
    except (LookupError, FormatError, StagingError):
        return None
    return results


def refuse_saved(values: Sequence[Any], user: str) -> None:
    if any(value is SAVED for value in values):
        raise staging_error(
            f"cannot import {user}, which uses an optional or a list that grows",
            cause="only lists of a fixed size are supported",
            fix="use a `tf.TensorArray` with a `size`",
        )


def _outputs(step: GraphNode, inputs: Sequence[Any]) -> Sequence[Any]:
    may_pass = step.op == "Identity" or OPS[step.op].compute in (*_CONTROL, save_for_gradient)
    if not may_pass:
        refuse_saved(inputs, f"node {step.name!r} ({step.op})")
    try:
        outputs = _computed(step, inputs)
    except NotConstant:
        raise staging_error(
            f"cannot import node {step.name!r} ({step.op})",
            cause="its axes, its steps or its rank are known only when it runs",
            fix="make them constants in the TensorFlow function",
        ) from None
    except Exception as error:
        error.add_note(f"in node {step.name!r} ({step.op}) of the imported graph")
        raise
    if step.gradient and (custom := _with_gradient(step.name, inputs, *step.gradient)):
        return custom
    if step.has_custom_gradient:
        cause = "it is not in the GraphDef in a usable form, and `ignore_custom_gradients` is off"
        return without_gradient(step.name, outputs, inputs, cause)
    return _folded(step, inputs, outputs) if is_staging() else outputs


def _computed(step: GraphNode, inputs: Sequence[Any]) -> Sequence[Any]:
    result = OPS[step.op].compute(*inputs, **step.attrs)
    return result if isinstance(result, list | tuple) else [result]


def _folded(step: GraphNode, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
    """Arithmetic on shapes is done now, since later ops need its results as constants."""
    constants = list(map(constant_of, inputs))
    is_small = all(
        isinstance(y, Tensor) and y.dtype.kind in "bi" and (y.type.size or 0) <= _MAX_FOLDED_SIZE
        for y in outputs
    )
    is_plain = bool(inputs and outputs) and OPS[step.op].compute not in _CONTROL
    is_drawn = OPS[step.op].understands("seed")
    if not (is_small and is_plain) or is_drawn or any(x is None for x in constants):
        return outputs
    try:
        with handled_by(EAGER):
            results = _computed(step, [EAGER.constant(x) for x in constants if x is not None])
    except (ArithmeticError, LookupError, ValueError):
        return outputs  # It raises if it is reached.
    return [chain.get().constant(y._numpy()) for y in results]


@op("PartitionedCall StatefulPartitionedCall")
def _call(*args: Any, f: Body) -> Sequence[Any]:
    return _run_in_line(f, args)


def _truth(x: Tensor) -> Any:
    """Anything but a scalar is true unless it is empty."""
    return x != 0 if not x.ndim else x.size > 0


@op("If StatelessIf")
def _if(condition: Tensor, *args: Any, then_branch: Body, else_branch: Body) -> Sequence[Any]:
    branches = partial(run, then_branch, args), partial(run, else_branch, args)
    return list(map(load, if_(_truth(condition), *branches)))


@op("Case StatelessCase")
def _case(index: Tensor, *args: Any, branches: Sequence[Body]) -> Sequence[Any]:
    if (known := constant_of(index)) is not None:  # The others may not even fit the arguments.
        return run(branches[int(known) if 0 <= known < len(branches) else -1], args)

    def from_number(number: int) -> Any:
        this = partial(run, branches[number], args)
        is_last = number == len(branches) - 1
        return this() if is_last else if_(index == number, this, partial(from_number, number + 1))

    return list(map(load, from_number(0)))


def _is_invariant(body: Body, position: int) -> bool:
    steps, result = {step.name: step for step in body.steps}, body.results[position]
    while result.node in steps and steps[result.node].op == "Identity":
        result = steps[result.node].inputs[0]
    return result.node == body.params[position]


@op("While StatelessWhile")
def _while(*args: Any, cond: Body, body: Body) -> Sequence[Any]:
    """TensorFlow carries everything. What never changes is left as it is, constants above all."""
    if not len(args) == len(body.params) == len(body.results) or len(cond.results) != 1:
        raise FormatError("the functions of a loop do not fit its inputs")
    changing = [n for n in range(len(args)) if not _is_invariant(body, n)]
    if is_staging() and any(isinstance(args[n], EmptyList) for n in changing):
        with Region("probe").running():  # Shows what the lists will hold, and is thrown away.
            run(body, args)
        args = tuple(x.filled() if isinstance(x, EmptyList) and x.row else x for x in args)
    carried = tuple(args[n] for n in changing)

    def everything() -> list[Any]:
        current = dict(zip(changing, map(load, carried), strict=True))
        return [current.get(n, arg) for n, arg in enumerate(args)]

    def trip() -> None:
        nonlocal carried
        results = run(body, everything())
        carried = tuple(results[n] for n in changing)

    def test() -> Any:
        return _truth(*run(cond, everything()))

    while_(test, trip, None, lambda: carried, lambda: carried, None)
    return everything()


_CONTROL = (_call, _if, _case, _while)
