"""The NumPy back end: slow, simple, and the reference for the others."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any, TypeAlias

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.errors import located
from tigon.graph import control
from tigon.graph.ir import Function, Library, Node
from tigon.graph.verifier import verify
from tigon.ops.gathering import scatter_into, scatter_p
from tigon.transforms.batching.removal import remove_batches
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify

MAX_CALL_DEPTH = 50_000

Arrays: TypeAlias = Sequence[Array]
Frame: TypeAlias = Generator[tuple[Function, Arrays], Arrays, Arrays]
"""A running function. It yields its calls, so that they do not nest on Python's stack."""


class Executable:
    def __init__(self, function: Function) -> None:
        self.library = Library(simplify(remove_batches(simplify(expand_gradients(function)))))
        verify(self.library)

    def __call__(self, args: Arrays) -> Arrays:
        with np.errstate(all="ignore"):
            results = _run(self.library.entry, args)
        return [y.copy() if any(np.may_share_memory(y, x) for x in args) else y for y in results]


def _run(entry: Function, args: Arrays) -> Arrays:
    frames = [_frame(entry, args)]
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
        frames.append(_frame(callee, args))
        results = None
    return list(results)


def _frame(function: Function, args: Arrays) -> Frame:
    env = dict(zip(function.params, args, strict=True))
    for node in function.nodes:
        inputs: Arrays = [env[value] for value in node.inputs]
        if not node.functions:
            outputs = _compute(node, inputs)
        elif node.primitive is control.call_p:
            outputs = yield node.functions[0], inputs
        elif node.primitive is control.cond_p:
            index = int(inputs[0])
            branch = node.functions[index if 0 <= index < len(node.functions) else -1]
            outputs = yield from _frame(branch, inputs[1:])
        else:
            go, outputs, fixed = inputs[0], inputs[1 : 1 + len(node.outputs)], inputs[1:]
            while go:
                args = [*outputs, *fixed[len(outputs) :]]
                go, *outputs = yield from _frame(node.functions[0], args)
        env.update(zip(node.outputs, outputs, strict=True))
    return [env[result] for result in function.results]


def _compute(node: Node, inputs: Arrays) -> Arrays:
    if node.primitive is scatter_p and node.inputs[0].type.linear:
        return [scatter_into(*inputs, **node.attrs)]
    try:
        return node.compute(inputs)
    except Exception as error:
        raise located(error, node.location) from None
