"""Follows linear values, which are updated in place, from node to node.

Any number of nodes may read a linear value. Then one may take it, and give its next state.
"""

from __future__ import annotations

from tigon.graph.control import leading_inputs, while_p
from tigon.graph.ir import Function, Node, Value


def continued_inputs(node: Node) -> dict[int, int]:
    """For each linear output that is not new, the position of the input that it continues."""
    linear = [n for n, output in enumerate(node.outputs) if output.type.linear]
    found = {output: _continued(node, output, frozenset()) for output in linear}
    return {output: position for output, position in found.items() if position is not None}


def _continued(node: Node, output: int, callers: frozenset[Function]) -> int | None:
    """The input that one linear output continues. `callers` are the functions being followed."""
    if not node.functions:
        return 0 if node.inputs and node.inputs[0].type.linear else None
    if node.primitive is while_p:
        return 1 + output
    # All branches agree, so one that does not recur is enough.
    for function in node.functions:
        if function not in callers and (param := _origin(function, output, callers)) is not None:
            return leading_inputs(node) + param
    return None


def _origin(function: Function, result: int, callers: frozenset[Function]) -> int | None:
    """The parameter that a linear result continues. None if it is new, or comes by recursion."""
    value = function.results[result]
    while (node := value.producer) is not None:
        position = _continued(node, node.outputs.index(value), callers | {function})
        if position is None:
            return None
        value = node.inputs[position]
    return function.params.index(value)


def verify_linear_values(function: Function) -> None:
    taken: set[Value] = set()
    for node in function.nodes:
        if not taken.isdisjoint(node.inputs):
            raise ValueError(f"{node.primitive} uses a linear value that has been updated")
        taken.update(node.inputs[position] for position in continued_inputs(node).values())
    returned = [result for result in function.results if result.type.linear]
    if not taken.isdisjoint(returned) or len(set(returned)) < len(returned):
        raise ValueError("a linear value is returned twice, or after it has been updated")
