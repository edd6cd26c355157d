"""Lets a call and the gradient of that call share one forward pass."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.primitive import Derivatives
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.graph.stacks import Stack
from tigon.transforms.replay import compact, reapply, replay_nodes, scattered
from tigon.transforms.reverse.opaque import batch_value_and_vjp
from tigon.transforms.reverse.sweep import Sweep


def share_forward_passes(function: Function) -> Function:
    """An equivalent of this one function. It is not to be differentiated."""
    nodes, pairs = list(function.nodes), {}
    for node in function.nodes:
        if (gradient := _gradient_in(node)) is not None:
            call = _matching_call(function, nodes[: nodes.index(node)], node, gradient)
            if call is not None and call not in pairs and _bring_together(nodes, call, node):
                pairs[call] = node
    if not pairs:
        return function

    def body(*args: Tensor) -> Sequence[Tensor]:
        env = dict(zip(function.params, args, strict=True))
        replay_nodes(nodes, env, _Sharer(pairs, env).step)
        return [env[result] for result in function.results]

    return build(function.name, function.param_types, body)


def _only_node(function: Function) -> Node | None:
    """The node that the function merely wraps."""
    if len(function.nodes) != 1:
        return None
    (node,) = function.nodes
    passes_on = [*node.inputs, *node.outputs] == [*function.params, *function.results]
    return node if passes_on and len(node.inputs) == len(function.params) else None


def _gradient_in(node: Node) -> Node | None:
    inner = _only_node(node.functions[0]) if node.primitive is control.call_p else node
    return inner if inner is not None and inner.primitive is control.gradient_p else None


def _batch_in(call: Node) -> Node | None:
    inner = _only_node(call.functions[0])
    return inner if inner is not None and inner.primitive is control.batch_p else None


def _matching_call(
    function: Function, earlier: Sequence[Node], node: Node, gradient: Node
) -> Node | None:
    args = list(node.inputs[: len(gradient.functions[0].params)])
    for other in reversed(earlier):
        is_same = other.functions == gradient.functions and list(other.inputs) == args
        if is_same and other.primitive is control.call_p and other.device == node.device:
            return other
        # A program-counter machine has one home for each stack, whatever the depth.
        if other.functions and function in reachable(other.functions):
            return None
    return None


def _bring_together(nodes: list[Node], call: Node, gradient: Node) -> bool:
    """A batch keeps nothing for later, or its memory would grow with its size. So it can share
    only if its cotangents can be computed first; this reorders the nodes to do that."""
    if _batch_in(call) is None:
        return True
    start, stop = nodes.index(call), nodes.index(gradient)
    before, after, later = [], [], set(call.outputs)
    for node in nodes[start + 1 : stop]:
        if later.isdisjoint(node.inputs):
            before.append(node)
        else:
            after.append(node)
            later.update(node.outputs)
    if not later.isdisjoint(gradient.inputs) or any(n.functions or n.may_raise for n in before):
        return False
    nodes[start : stop + 1] = [*before, call, gradient, *after]
    return True


class _Sharer:
    def __init__(self, pairs: dict[Node, Node], env: dict[Value, Tensor]) -> None:
        self._pairs, self._env = pairs, env
        self._pending: dict[Node, tuple[Sweep, dict[Value, Tensor], Stack]] = {}
        self._done: dict[Node, Derivatives] = {}

    def step(self, node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node in self._pairs:
            return self._forward(node, inputs)
        if node in self._done:
            return compact(self._done.pop(node))
        if node not in self._pending:
            return reapply(node, inputs)
        sweep, values, stack = self._pending.pop(node)
        return sweep.backward(values, stack, inputs[len(sweep.function.params) :])[1:]

    def _forward(self, call: Node, args: Sequence[Tensor]) -> Sequence[Tensor]:
        (function,), partner = call.functions, self._pairs[call]
        gradient = _gradient_in(partner)
        assert gradient is not None
        active = [n in gradient.attrs["wrt"] for n in range(len(args))]
        weighted = [n in gradient.attrs["of"] for n in range(len(function.results))]
        if (batch := _batch_in(call)) is not None:
            cotangents = scattered([self._env[x] for x in partner.inputs[len(args) :]], weighted)
            results, self._done[partner] = batch_value_and_vjp(batch, args, cotangents, active)
            return results
        sweep = Sweep(function, active, weighted, [False] * len(args))
        values, stack = sweep.forward(args, Stack.empty())
        self._pending[partner] = sweep, values, stack
        return [values[result] for result in function.results]
