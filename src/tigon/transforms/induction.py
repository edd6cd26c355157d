"""Finds induction variables: integer results that are a parameter plus a constant."""

from __future__ import annotations

from typing import NamedTuple

from tigon.graph.control import call_p, cond_p, leading_inputs
from tigon.graph.ir import Function, Node, Value
from tigon.ops.math.arithmetic import add, less, subtract


class Offset(NamedTuple):
    """A value that is `params[param] + amount`."""

    param: int
    amount: int


def offset_of(function: Function, result: int) -> Offset | None:
    """How this result follows from a parameter, or None unless that is the same on every path.

    Branches and calls are followed, but not loops or recursion.
    """
    if not function.defined:
        return None
    key = Offset, result
    if key not in function.derived:
        function.derived[key] = None  # What a recursive call finds.
        function.derived[key] = _follow(function, function.results[result])
    found: Offset | None = function.derived[key]
    return found


def countdown(loop: Node) -> int | None:
    """The carried value that falls by one on each trip, if the loop runs while that is positive."""
    (body,) = loop.functions
    for n in range(len(loop.outputs)):
        if (
            _says_positive(loop.inputs[0], loop.inputs[1 + n])
            and _says_positive(body.results[0], body.results[1 + n])
            and offset_of(body, 1 + n) == (n, -1)
        ):
            return n
    return None


def _says_positive(condition: Value, number: Value) -> bool:
    """Whether the condition is `0 < number`."""
    test = condition.made_by(less)
    if test is None or test.inputs[1] is not number:
        return False
    return (bound := test.inputs[0].constant) is not None and not bound.any()


def _follow(function: Function, value: Value) -> Offset | None:
    """Walk back from a value to a parameter, adding up the constants on the way."""
    if value.type.dtype.kind != "i" or value.type.shape:
        return None
    amount = 0
    while (node := value.producer) is not None:
        if node.primitive in (add, subtract) and (step := node.inputs[1].constant) is not None:
            amount += int(step) if node.primitive is add else -int(step)
            value = node.inputs[0]
        elif node.primitive in (call_p, cond_p):
            offsets = {offset_of(callee, node.outputs.index(value)) for callee in node.functions}
            if len(offsets) > 1 or (inner := offsets.pop()) is None:
                return None
            amount += inner.amount
            value = node.inputs[leading_inputs(node) + inner.param]
        else:
            return None
    return Offset(function.params.index(value), amount)
