"""Counts the depth of recursion in the IR, so that its limit holds on every back end."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tigon.core.dispatch import apply
from tigon.core.dtypes import int32
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build, fill
from tigon.graph.ir import Function, Node
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.custom_gradient import custom_p
from tigon.transforms.batching.divergence import recurs
from tigon.transforms.replay import reapply, replay


def limit_depth(function: Function, limit: int) -> Function:
    """The function, but it raises RecursionError where over `limit` recursive calls are open."""
    if not recurs([function]):
        return function
    limiter = _Limiter(limit)
    return build(function.name, function.param_types, lambda *x: limiter.run(function, x, 0))


class _Limiter:
    """Gives each function that may reach a recursion one more parameter: the depth."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._counting: dict[Function, Function] = {}

    def run(self, function: Function, args: Sequence[Tensor], depth: int | Tensor) -> list[Tensor]:
        return replay(function, args, partial(self._node, asarray(depth, int32)))

    def _node(self, depth: Tensor, node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node.primitive is custom_p or not recurs(node.functions):
            return reapply(node, inputs)
        callee = node.functions[0]
        if node.primitive is control.call_p and callee.is_recursive():
            message = f"recursion in {callee.name} went past max_stack_depth={self._limit}"
            raise_if(depth >= self._limit, RecursionError(message))
            depth = depth + 1
        attrs = {**node.attrs, "functions": tuple(map(self._with_depth, node.functions))}
        if node.primitive is control.batch_p:
            attrs["mapped"] += (False,)
        inputs.insert(control.leading_inputs(node) + len(callee.params), depth)
        return apply(node.primitive, inputs, attrs)

    def _with_depth(self, function: Function) -> Function:
        if function not in self._counting:
            types = [*function.param_types, TensorType(int32)]
            self._counting[function] = Function(function.name, types, function.result_types)
            fill(self._counting[function], lambda *x: self.run(function, x[:-1], x[-1]))
        return self._counting[function]
