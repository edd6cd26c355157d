"""Loops over the rows of tensors: `tf.map_fn`, `tf.scan` and the folds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tigon as tg
from tigon.core import tree
from tigon.core.dispatch import is_staging
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.ops.base.checks import raise_if
from tigon.staging.control.branches import if_
from tigon.staging.dispatch.signatures import is_spec
from tigon.staging.python.calls import resolve
from tigon.staging.values.operations import load
from tigon.tf._ops.control import numbers_as_tensors, while_loop
from tigon.tf._ops.conversion import convert_to_tensor, overloads
from tigon.tf._ops.seeds import next_pass
from tigon.tf._ops.specs import is_for_host
from tigon.tf.errors import InvalidArgumentError

Step = Callable[[Any, list[Tensor]], tuple[Any, Sequence[Tensor]]]
"""From a carried value and a row of each input, to the next value and a row of each output."""

_MAX_UNROLLED = 2


def scan_rows(
    step: Step,
    carry: Any,
    inputs: Sequence[Tensor],
    length: Any = None,
    reverse: bool = False,
    unroll: bool = False,
) -> tuple[Any, list[Tensor]]:
    """The last carried value, and the stacked outputs. Staged, this is one loop."""
    length = inputs[0]._shape[0] if length is None else length
    raise_if(length < 1, InvalidArgumentError("cannot loop over the rows of an empty tensor"))
    for x in inputs:
        raise_if(x._shape[0] != length, InvalidArgumentError("the tensors differ in length"))

    def advance(trip: Any, carry: Any) -> tuple[Any, Any, Sequence[Tensor]]:
        next_pass()
        row = length - 1 - trip if reverse else trip
        return row, *step(carry, [x[row] for x in inputs])

    if not is_staging() or (isinstance(length, int) and (unroll or length <= _MAX_UNROLLED)):
        rows = []
        for trip in range(length):
            _, carry, outputs = advance(trip, carry)
            rows.append(outputs)
        columns = zip(*(rows[::-1] if reverse else rows), strict=True)
        return carry, [tg.stack(column) for column in columns]

    def body(trip: Any, carry: Any, stacks: list[Tensor]) -> tuple[Any, ...]:
        row, carry, outputs = advance(trip, carry)
        return trip + 1, carry, [s.at[row].set(y) for s, y in zip(stacks, outputs, strict=True)]

    # The first trip shows the types of the outputs.
    row, carry, outputs = advance(0, carry)
    stacks = [tg.zeros((length, *y._shape), y.dtype).at[row].set(y) for y in outputs]
    start = tg.asarray(1), carry, stacks
    _, carry, stacks = while_loop(lambda trip, *_: trip < length, body, start)
    return carry, stacks


def _scan_any_rows(
    step: Step, carry: Any, inputs: Sequence[Tensor], reverse: bool = False
) -> tuple[Any, list[Tensor]]:
    """`scan_rows`, but staged code may have no rows. The outputs then have the traced shapes."""
    length = inputs[0]._shape[0]
    if isinstance(length, int) and length:
        return scan_rows(step, carry, inputs, reverse=reverse)
    types: list[TensorType] = []

    def some_rows() -> tuple[Any, list[Tensor]]:
        # No rows at all cannot be traced, so one that never runs stands in.
        rows = [
            tg.zeros([1, *x._shape[1:]], x.dtype) if x.type.shape[0] == 0 else x for x in inputs
        ]
        last, stacks = scan_rows(step, carry, rows, reverse=reverse)
        types[:] = [stack.type for stack in stacks]
        return last, [stack[:0] if isinstance(length, int) else stack for stack in stacks]

    def no_rows() -> tuple[Any, list[Tensor]]:
        return carry, [tg.zeros([length, *[n or 0 for n in y.shape[1:]]], y.dtype) for y in types]

    last, stacks = load(if_(tg.asarray(length > 0), some_rows, no_rows))
    return last, stacks


def _rows(elems: Any) -> tuple[list[Tensor], tree.Structure]:
    leaves, structure = tree.flatten(elems)
    return list(map(convert_to_tensor, leaves)), structure


def _called(fn: Callable[..., Any], back_prop: bool, *args: Any) -> Any:
    result = tree.map_leaves(convert_to_tensor, numbers_as_tensors(load(resolve(fn)(*args))))
    return result if back_prop else tg.stop_gradient(result)


def _no_rows(signature: Any) -> Any:
    """Eager code never calls the function, so only a spec can tell the shape of its results."""

    def empty(leaf: Any) -> Tensor:
        is_known = is_spec(leaf) and leaf.shape is not None and None not in leaf.shape
        return tg.zeros([0, *(leaf.shape if is_known else ())], getattr(leaf, "dtype", leaf))

    leaves, nesting = tree.flatten(signature, is_spec)
    return nesting.build(map(empty, leaves))


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` on each row of `elems` in turn, with the results stacked."""
    signature = dtype if fn_output_signature is None else fn_output_signature
    if any(map(is_for_host, tree.flatten((elems, signature), is_spec)[0])):
        return overloads[map_fn](fn, elems, signature)
    (inputs, structure), nestings = _rows(elems), []

    def step(_: None, row: list[Tensor]) -> tuple[None, list[Tensor]]:
        outputs, nesting = tree.flatten(load(resolve(fn)(structure.build(row))))
        nestings.append(nesting)
        wanted: list[Any] = (
            [None] * len(outputs) if signature is None else tree.flatten(signature, is_spec)[0]
        )
        dtypes = [spec.dtype if is_spec(spec) else spec for spec in wanted]
        return None, [convert_to_tensor(*pair) for pair in zip(outputs, dtypes, strict=True)]

    if not is_staging() and not inputs[0]._shape[0]:
        return _no_rows(structure.build(inputs) if signature is None else signature)
    stacks = _scan_any_rows(step, None, inputs)[1]
    return nestings[0].build(stacks if back_prop else tg.stop_gradient(stacks))


def _accumulated(
    fn: Callable[..., Any], elems: Any, start: Any, back_prop: bool, reverse: bool, keep: bool
) -> Any:
    """A fold, or with `keep` a scan. Without a `start`, the first row is the first total."""
    inputs, structure = _rows(elems)
    end, rest = (-1, slice(-1)) if reverse else (0, slice(1, None))
    first = structure.build(x[end] for x in inputs) if start is None else start
    first = tree.map_leaves(convert_to_tensor, first)
    if start is None:
        inputs = [x[rest] for x in inputs]
    starts, nesting = tree.flatten(first)

    def step(total: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        result = _called(fn, back_prop, nesting.build(total), structure.build(row))
        total = nesting.leaves_of(result)
        return total, total if keep else []

    if isinstance(length := inputs[0]._shape[0], int) and not length:
        total, stacks = starts, [x[None][:0] for x in starts]
    else:
        total, stacks = _scan_any_rows(step, starts, inputs, reverse)
    if keep and start is None:
        parts = [[x[None], stack] for x, stack in zip(starts, stacks, strict=True)]
        stacks = [tg.concat(part[::-1] if reverse else part) for part in parts]
    return nesting.build(stacks if keep else total)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Each value of `total = fn(total, row)` over the rows of `elems`, stacked."""
    return _accumulated(fn, elems, initializer, back_prop, reverse, keep=True)


def _fold(reverse: bool, summary: str) -> Callable[..., Any]:
    def fold(
        fn: Callable[[Any, Any], Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        return _accumulated(fn, elems, initializer, back_prop, reverse, keep=False)

    fold.__doc__ = summary
    return fold


foldl = _fold(False, "The last value of `total = fn(total, row)`, from the first row on.")
foldr = _fold(True, "The last value of `total = fn(total, row)`, from the last row back.")
