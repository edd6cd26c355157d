"""The pass that replaces every `gradient` node with ordinary IR, and drops the `custom` nodes."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.dispatch import apply
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build, fill
from tigon.graph.ir import Function, Node
from tigon.graph.stacks import DEFAULT_BUDGET, reserve_p
from tigon.ops.base.checks import raise_if
from tigon.ops.base.custom_gradient import custom_p
from tigon.transforms.effects import without_effects
from tigon.transforms.mode_choice import is_fallback
from tigon.transforms.replay import Rewriter, replay
from tigon.transforms.reverse.forward_sharing import share_forward_passes
from tigon.transforms.reverse.sweep import start_gradient

_MEMBERS_AT_ONCE = 32  # About so many members of a batch share the budget.


def expand_gradients(
    function: Function, budget: int | None = DEFAULT_BUDGET, limit: int | None = None
) -> Function:
    """An equivalent function in which no `gradient` or `custom` node can be reached.

    A loop that has pushed `budget` bytes turns to checkpoints. With a `limit`, the code is
    optimistic: it raises if a stack passes that, or if forward mode needs its fallback.
    """
    members = None if budget is None else _Expander(budget // _MEMBERS_AT_ONCE, limit)
    return _Expander(budget, limit, members).function(function)


class _Expander(Rewriter):
    def __init__(
        self, budget: int | None, limit: int | None, members: _Expander | None = None
    ) -> None:
        """`members` expands the functions of batches, if they have another budget."""
        super().__init__()
        self._budget, self._limit, self._members = budget, limit, members

    def function(self, function: Function) -> Function:
        if function not in self._copies:
            copy = Function(function.name, function.param_types, function.result_types)
            self._copies[function] = copy
            shared = share_forward_passes(function, self._budget)
            fill(copy, lambda *args: replay(shared, args, self.node))
        return self._copies[function]

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is custom_p:
            # Every gradient that needs its rule expands the original, not this copy.
            return inputs[: len(node.outputs)]
        if node.primitive is reserve_p and self._limit is not None:
            return apply(reserve_p, inputs, {"limit": self._limit})
        if is_fallback(node) and self._limit is not None:
            raise_if(~inputs[0], FloatingPointError("a tangent is not finite"))
            return control.call(self.function(node.functions[1]), inputs[1:])
        if node.primitive is control.batch_p and self._members is not None:
            return self._members.node(node, inputs)
        if node.primitive is not control.gradient_p:
            return super().node(node, inputs)
        # The expansion holds further gradient nodes if the function held some, or a batch.
        return control.call(self.function(_expand(node, self._budget)), inputs)


def _expand(node: Node, budget: int | None) -> Function:
    """A function that computes what the `gradient` node does: a forward pass, then a backward."""
    function = without_effects(node.functions[0])
    count = len(function.params)

    def both_passes(*inputs: Tensor) -> Sequence[Tensor]:
        return start_gradient(node, function, inputs[:count], budget)[1](inputs[count:])

    return build(f"{function.name}.gradient", [value.type for value in node.inputs], both_passes)
