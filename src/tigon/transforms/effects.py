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


def has_effects(node: Node) -> bool:
    runs_them = node.primitive is not gradient_p and any(map(_performs_effects, node.functions))
    return runs_them or node.primitive is effect_p


class _Silencer(Rewriter):
    def __init__(self, keeps_errors: bool) -> None:
        super().__init__()
        self._keeps_errors = keeps_errors

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        is_kept = self._keeps_errors and hasattr(node.attrs.get("action"), "error")
        return () if node.primitive is effect_p and not is_kept else super().node(node, inputs)


def without_output(function: Function) -> Function:
    """It still raises what it did: the action of a `raise` has an `error`."""
    return _Silencer(keeps_errors=True).function(function)


def without_effects(function: Function) -> Function:
    return (
        _Silencer(keeps_errors=False).function(function)
        if _performs_effects(function)
        else function
    )
