"""Estimates the instructions that a function takes for one vector register of members."""

from __future__ import annotations

import math

from tigon.backends.native.emit.vecmath.table import FUNCTIONS
from tigon.graph import control
from tigon.graph.ir import Function, Node
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.transforms.batching.divergence import elements
from tigon.transforms.dependence import member
from tigon.transforms.replay import Flags, replay
from tigon.transforms.speculation import is_cheap_op

_ASSUMED_TRIPS = 8
_SHARED = 0.25  # One scalar instruction serves the whole gang.
_LANE_BY_LANE = 20
_WEIGHTS = {
    **dict.fromkeys(FUNCTIONS, 25),
    **dict.fromkeys(("divide", "sqrt"), 10),
    **dict.fromkeys(("floor_divide", "remainder"), 25),
    "threefry": 60,
}


def vector_cost(function: Function, batched: Flags, access: float = _LANE_BY_LANE) -> float:
    """Infinite if it recurs, or has a loop that members leave at different times.

    `access` is the cost of an element that each member reads or writes at an index of its own.
    """
    costs = []

    def step(node: Node, inputs: Flags) -> Flags:
        costs.append(_node_cost(node, inputs, access))
        return member.outputs(node, inputs)

    replay(function, batched, step)
    return sum(costs)


def _node_cost(node: Node, inputs: Flags, access: float) -> float:
    args = inputs[control.leading_inputs(node) :]
    if node.primitive is control.while_p:
        (body,) = node.functions
        args = member.in_loop(body, args)
        diverges = inputs[0] or member.results(body, args)[0]
        return math.inf if diverges else _ASSUMED_TRIPS * vector_cost(body, args, access)
    if node.primitive is control.call_p and node.functions[0].is_recursive():
        return math.inf
    if node.functions:
        total = sum(vector_cost(function, args, access) for function in node.functions)
        takes_one = node.primitive is control.cond_p and not inputs[0]
        return total / len(node.functions) if takes_one else total
    if not any(inputs):
        return _SHARED if inputs else 0
    size = max((elements(value.type) for value in node.outputs), default=1)
    if node.primitive is gather_p and any(inputs[1:]):
        return access * size
    if node.primitive is scatter_p and any(inputs[2:]):
        return access * elements(node.inputs[1].type)
    return size if is_cheap_op(node) else size * _WEIGHTS.get(node.primitive.name, 1)
