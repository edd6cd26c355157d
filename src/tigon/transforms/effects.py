"""Derivatives run a function a second time, and must not repeat its effects."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.tensor import Tensor
from tigon.graph.control import gradient_p
from tigon.graph.ir import Function, Node, all_nodes
from tigon.ops.base.effects import effect_p
from tigon.transforms.replay import Rewriter


def _performs_effects(function: Function) -> bool:
    return any(node.primitive is effect_p for node in all_nodes(function))


def is_raise(node: Node) -> bool:
    """Whether the node is a staged `raise`: an effect whose action holds an `error`."""
    return node.primitive is effect_p and hasattr(node.attrs["action"], "error")


def has_effects(node: Node) -> bool:
    """Whether running the node may perform an effect. A `gradient` leaves its function's out."""
    runs_them = node.primitive is not gradient_p and any(map(_performs_effects, node.functions))
    return runs_them or node.primitive is effect_p


class _EffectRemover(Rewriter):
    def __init__(self, keeps_errors: bool) -> None:
        super().__init__()
        self._keeps_errors = keeps_errors

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        is_kept = self._keeps_errors and is_raise(node)
        return () if node.primitive is effect_p and not is_kept else super().node(node, inputs)


def without_output(function: Function) -> Function:
    """The function without its prints and other effects. It still raises what it did."""
    return _EffectRemover(keeps_errors=True).function(function)


def without_effects(function: Function) -> Function:
    """The function without any `effect` node, not even a `raise`."""
    if not _performs_effects(function):
        return function
    return _EffectRemover(keeps_errors=False).function(function)
