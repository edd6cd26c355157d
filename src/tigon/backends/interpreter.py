"""The NumPy back end: slow, simple, and the reference for the others."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias

import numpy as np

from tigon.backends.interface import Arrays, unshared
from tigon.backends.optimism import is_optimistic
from tigon.backends.passes import (
    EXPAND_WITHOUT_CHECKPOINTS,
    REMOVE_BATCHES,
    SHAPE_EMPTY_BATCHES,
    SIMPLIFY,
    VERIFY,
    Pipeline,
    expansion,
)
from tigon.core.callbacks import Report
from tigon.core.cancellation import CancellationToken, raise_if_cancelled
from tigon.core.errors import located
from tigon.core.observers import active
from tigon.core.primitive import Op
from tigon.core.tensor import wrap
from tigon.graph import control
from tigon.graph.ir import Function, Library, Node, const_p
from tigon.ops.array.gather_scatter import scatter_into, scatter_p
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO

MAX_CALL_DEPTH = 50_000

_STEPPING_PIPELINE = Pipeline("numpy op by op", [EXPAND_WITHOUT_CHECKPOINTS])

Frame: TypeAlias = Generator[tuple[Function, Arrays], Arrays, Arrays]
"""A running function. It yields its calls, so that they do not nest on Python's stack."""


def pipeline_for(optimistic: bool = False) -> Pipeline:
    first = [SHAPE_EMPTY_BATCHES, expansion(optimistic), SIMPLIFY]
    return Pipeline("numpy", [*first, REMOVE_BATCHES, SIMPLIFY, VERIFY])


class Executable:
    host_calls: Sequence[str] = ()

    def __init__(self, function: Function) -> None:
        self.library = Library(pipeline_for(is_optimistic(function)).compile(function).function)

    def try_call(self, args: tuple[Any, ...]) -> Any:
        return NotImplemented

    def __call__(self, args: Arrays) -> Arrays:
        return _Run(None).call(self.library.entry, args)


def step_through(function: Function, args: Arrays, report: Report) -> Arrays:
    """Run and report just the ops that eager code would: unoptimised, one member at a time."""
    if "stepped" not in function.derived:
        function.derived["stepped"] = _STEPPING_PIPELINE.run(function)
    return _Run(report).call(function.derived["stepped"], args)


def run_frames(start: Callable[[Function, Arrays], Frame], entry: Function, args: Arrays) -> Arrays:
    """Run `entry` and the calls that it yields, each in a frame that `start` makes."""
    frames = [start(entry, args)]
    results: Any = None
    while frames:
        try:
            callee, args = frames[-1].send(results)
        except StopIteration as returned:
            frames.pop()
            results = returned.value
            continue
        if len(frames) >= MAX_CALL_DEPTH:
            raise RecursionError(f"recursion in {callee.name} is over {MAX_CALL_DEPTH} calls deep")
        frames.append(start(callee, args))
        results = None
    return list(results)


class _Run:
    """One call of a function."""

    def __init__(self, report: Report | None) -> None:
        self._report, self._tokens = report, active(CancellationToken)

    def call(self, entry: Function, args: Arrays) -> Arrays:
        with np.errstate(all="ignore"):
            results = run_frames(self._frame, entry, args)
        return unshared(results, args)

    def _frame(self, function: Function, args: Arrays) -> Frame:
        """Run the function's nodes in order. A `call` is yielded to `run_frames`."""
        env = dict(zip(function.params, args, strict=True))
        raise_if_cancelled(self._tokens)  # A loop's body may have no node.
        for node in function.nodes:
            inputs: Arrays = [env[value] for value in node.inputs]
            if not node.functions:
                outputs = self._step(node, inputs)
            elif node.primitive is control.call_p:
                outputs = yield node.functions[0], inputs
            elif node.primitive is control.cond_p:
                branch = control.branch_taken(node, int(inputs[0]))
                outputs = yield from self._frame(branch, inputs[1:])
            elif node.primitive is control.batch_p:
                outputs = yield from self._member_by_member(node, inputs)
            else:
                go, outputs, fixed = inputs[0], inputs[1 : 1 + len(node.outputs)], inputs[1:]
                while go:
                    args = [*outputs, *fixed[len(outputs) :]]
                    go, *outputs = yield from self._frame(node.functions[0], args)
            env.update(zip(node.outputs, outputs, strict=True))
        return [env[result] for result in function.results]

    def _step(self, node: Node, inputs: Arrays) -> Arrays:
        if self._tokens:
            raise_if_cancelled(self._tokens)
        outputs = compute_node(node, inputs)
        if self._report is not None and _is_reported(node):
            op = Op(node.primitive, list(map(wrap, inputs)), list(map(wrap, outputs)), node.attrs)
            self._report(op, node.location)
        return outputs

    def _member_by_member(self, node: Node, inputs: Arrays) -> Frame:
        """Run a `batch` node as a loop. Only `step_through` meets one."""
        pairs = list(zip(inputs, node.attrs["mapped"], strict=True))
        members = []
        for index in range(next(len(x) for x, mapped in pairs if mapped)):
            args = [x[index, ...] if mapped else x for x, mapped in pairs]
            members.append((yield from self._frame(node.functions[0], args)))
        if not members:
            return [np.zeros([n or 0 for n in y.type.shape], y.type.dtype) for y in node.outputs]
        columns = list(zip(*members, strict=True))
        if any(y.shape != column[0].shape for column in columns for y in column):
            error = ValueError(control.UNEQUAL_RESULTS)
            raise located(error, node.location)
        return [
            np.asarray(np.sum(column, 0, column[0].dtype, initial=STRUCTURAL_ZERO))
            if summed
            else np.stack(column)
            for column, summed in zip(columns, node.attrs["summed"], strict=True)
        ]


def _is_reported(node: Node) -> bool:
    """Eager code has no op for a constant, nor for the compiler's stacks."""
    has_stack = any(value.type.linear for value in (*node.inputs, *node.outputs))
    return node.primitive is not const_p and not has_stack


def compute_node(node: Node, inputs: Arrays) -> Arrays:
    """Run a node's NumPy kernel. A stack is updated in place, and an error gets its line."""
    if node.primitive is scatter_p and node.inputs[0].type.linear:
        return [scatter_into(*inputs, **node.attrs)]
    try:
        return node.compute(inputs)
    except Exception as error:
        raise located(error, node.location) from None
