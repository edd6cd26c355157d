"""Splits a rule that is linear on only some paths, so that each path is judged as eager code does.

def rule(g, x):                           chooser(g, x) = x > 0
    y = tanh(g) if x > 0 else g    =>     paths[0](g, x) = g * x
    return y * x                          paths[1](g, x) = tanh(g) * x
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tigon.core.tensor import Tensor
from tigon.graph.builder import build
from tigon.graph.control import call_p
from tigon.graph.ir import Function, Node
from tigon.transforms.effects import has_effects
from tigon.transforms.linear_rules import first_nonlinear_branch, is_linear
from tigon.transforms.replay import reapply, replay, replay_nodes


class Paths(NamedTuple):
    """All these take the rule's parameters."""

    chooser: Function
    paths: Sequence[Function]


def _inlined(function: Function, *args: Tensor) -> Sequence[Tensor]:
    def step(node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
        is_plain_call = node.primitive is call_p and not node.functions[0].is_recursive()
        return _inlined(node.functions[0], *inputs) if is_plain_call else reapply(node, inputs)

    return replay(function, args, step)


def split_by_linearity(rule: Function, count: int) -> Paths | None:
    """For a rule of `count` cotangents. None if no branch needs it, or its test has effects."""
    if is_linear(rule, count) or not is_linear(rule, count, on_some_path=True):
        return None
    rule = build(rule.name, rule.param_types, partial(_inlined, rule))
    if (branch := first_nonlinear_branch(rule, count)) is None:
        return None
    needed, steps = {branch.inputs[0]}, list[Node]()
    for node in reversed(rule.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            steps.insert(0, node)
    if any(map(has_effects, steps)):
        return None

    def index(*args: Tensor) -> list[Tensor]:
        replay_nodes(steps, values := dict(zip(rule.params, args, strict=True)), reapply)
        return [values[branch.inputs[0]]]

    def path(taken: Function) -> Function:
        def step(node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
            return replay(taken, inputs[1:], reapply) if node is branch else reapply(node, inputs)

        return build(rule.name, rule.param_types, lambda *args: replay(rule, args, step))

    return Paths(build("index", rule.param_types, index), list(map(path, branch.functions)))
