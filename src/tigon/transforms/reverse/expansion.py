"""The pass that replaces every `gradient` node with ordinary IR, and drops the `custom` nodes."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build, fill
from tigon.graph.ir import Function, Node
from tigon.ops.base.custom_gradient import custom_p
from tigon.transforms.effects import without_effects
from tigon.transforms.replay import Rewriter, replay
from tigon.transforms.reverse.forward_sharing import share_forward_passes
from tigon.transforms.reverse.sweep import start_gradient


def expand_gradients(function: Function) -> Function:
    """An equivalent function in which no `gradient` or `custom` node can be reached."""
    return _Expander().function(function)


class _Expander(Rewriter):
    def function(self, function: Function) -> Function:
        if function not in self._copies:
            copy = Function(function.name, function.param_types, function.result_types)
            self._copies[function] = copy
            fill(copy, lambda *args: replay(share_forward_passes(function), args, self.node))
        return self._copies[function]

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is custom_p:
            # Every gradient that needs its rule expands the original, not this copy.
            return inputs[: len(node.outputs)]
        if node.primitive is not control.gradient_p:
            return super().node(node, inputs)
        # The expansion holds further gradient nodes if the function held some, or a batch.
        return control.call(self.function(_expand(node)), inputs)


def _expand(node: Node) -> Function:
    """A function that computes what the `gradient` node does: a forward pass, then a backward."""
    function = without_effects(node.functions[0])
    count = len(function.params)

    def both_passes(*inputs: Tensor) -> Sequence[Tensor]:
        return start_gradient(node, function, inputs[:count])[1](inputs[count:])

    return build(f"{function.name}.gradient", [value.type for value in node.inputs], both_passes)
