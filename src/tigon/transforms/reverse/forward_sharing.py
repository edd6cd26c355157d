"""Lets a call and the gradient of that call share one forward pass, as `value_and_grad` needs.

y = call[f](x)                  y, saved = the forward pass of f(x)
c = ...                 =>      c = ...
g = gradient[f](x, c)           g = the backward pass of f, from saved and c
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.transforms.replay import compact, reapply, replay_nodes, scattered
from tigon.transforms.reverse.sweep import start_gradient
from tigon.transforms.reverse.symbolic_rules import batch_value_and_vjp
from tigon.transforms.reverse.tangent_sharing import share_tangent_passes


def share_forward_passes(function: Function, budget: int | None) -> Function:
    """An equivalent of this one function, which must not be differentiated again."""
    nodes, pairs = share_tangent_passes(function), {}
    for node in list(nodes):
        if (gradient := _gradient_in(node)) is not None:
            call = _matching_call(function, nodes[: nodes.index(node)], node, gradient)
            if call is not None and call not in pairs and _bring_together(nodes, call, node):
                pairs[call] = node
    if not pairs and len(nodes) == len(function.nodes):
        return function

    def body(*args: Tensor) -> Sequence[Tensor]:
        env = dict(zip(function.params, args, strict=True))
        replay_nodes(nodes, env, _Sharer(pairs, env, budget).step)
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
    """The node itself if it is a `gradient`, or the one that its callee merely wraps."""
    inner = _only_node(node.functions[0]) if node.primitive is control.call_p else node
    return inner if inner is not None and inner.primitive is control.gradient_p else None


def _batch_in(call: Node) -> Node | None:
    inner = _only_node(call.functions[0])
    return inner if inner is not None and inner.primitive is control.batch_p else None


def _matching_call(
    function: Function, earlier: Sequence[Node], node: Node, gradient: Node
) -> Node | None:
    """The latest of the `earlier` nodes to call the gradient's function on its arguments."""
    args = list(node.inputs[: len(gradient.functions[0].params)])
    for other in reversed(earlier):
        is_same = other.functions == gradient.functions and list(other.inputs) == args
        if is_same and other.primitive is control.call_p and other.device == node.device:
            return other
        # The stacks must not be live across a recursive call. A program-counter machine keeps one
        # copy of each stack for all depths, so the inner call would overwrite them.
        if other.functions and function in reachable(other.functions):
            return None
    return None


def _bring_together(nodes: list[Node], call: Node, gradient: Node) -> bool:
    """Whether the two can share a pass. For a batch, this reorders `nodes` to make them adjacent.

    A batch saves nothing for later, or its memory would grow with its size. So its value and its
    gradient become one batch, which is possible only if the cotangents can be computed first.
    """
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
    """Emits a paired call as a forward pass, and its partner as the matching backward pass."""

    def __init__(
        self, pairs: dict[Node, Node], env: dict[Value, Tensor], budget: int | None
    ) -> None:
        self._pairs, self._env, self._budget = pairs, env, budget
        self._pending: dict[Node, Callable[[Sequence[Tensor]], Sequence[Tensor]]] = {}

    def step(self, node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
        """Replay a node. A paired call leaves in `_pending` what finishes its gradient."""
        if node in self._pending:
            return self._pending.pop(node)(inputs)
        if node not in self._pairs:
            return reapply(node, inputs)
        partner, count = self._pairs[node], len(inputs)
        gradient = _gradient_in(partner)
        assert gradient is not None
        if (batch := _batch_in(node)) is None:
            results, finish = start_gradient(gradient, node.functions[0], inputs, self._budget)
            self._pending[partner] = lambda args: finish(args[count:])
            return results
        active = [n in gradient.attrs["wrt"] for n in range(count)]
        weighted = [n in gradient.attrs["of"] for n in range(len(node.outputs))]
        cotangents = scattered([self._env[x] for x in partner.inputs[count:]], weighted)
        outputs, gradients = batch_value_and_vjp(batch, inputs, cotangents, active)
        self._pending[partner] = lambda args: compact(gradients)
        return outputs
