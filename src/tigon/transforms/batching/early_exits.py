"""Drops the choices that a `break` or a `return` leaves in a loop, if nothing sees them.

    done = n % d == 0                       done = n % d == 0
    d = where(done, d, d + 2)       =>      d = d + 2
    go = ~done & (d * d <= n)               go = ~done & (d * d <= n)

If `done`, the loop ends either way, and `d` is not read after it. The next trip then need not wait
for this one's division, and `d` becomes a counter.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tigon.core.tensor import Tensor
from tigon.graph.control import while_p
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.ops.base.elementwise import where_p
from tigon.ops.math.arithmetic import bitwise_and, bitwise_invert, bitwise_or
from tigon.transforms.replay import Rewriter
from tigon.transforms.simplify import simplify
from tigon.transforms.speculation import is_cheap_op


def without_exit_choices(function: Function) -> Function:
    """It takes simplified code, in which no two loops share a body."""
    sides: dict[Node, int] = {}
    for each in reachable([function]):
        read = {*each.results, *[value for node in each.nodes for value in node.inputs]}
        for loop in each.nodes:
            if loop.primitive is while_p:
                sides.update(_needless_choices(loop, read))
    return simplify(_Chooser(sides).function(function)) if sides else function


def _needless_choices(loop: Node, read: set[Value]) -> Iterator[tuple[Node, int]]:
    """Each with the position of the operand that it picks if the loop goes on."""
    (body,) = loop.functions
    going_on = dict(_implied(body.results[0], True))
    # What matters on the last trip, other than by way of the loop's condition.
    seen = {new for new, y in zip(body.results[1:], loop.outputs, strict=True) if y in read}
    for node in reversed(body.nodes):
        if not is_cheap_op(node) or not seen.isdisjoint(node.outputs):
            seen.update(node.inputs)
        elif node.primitive is where_p and node.inputs[0] in going_on:
            side = 1 if going_on[node.inputs[0]] else 2
            if node.inputs[side].type == node.outputs[0].type and node.outputs[0].type.size:
                yield node, side


def _implied(test: Value, outcome: bool) -> Iterator[tuple[Value, bool]]:
    """The booleans whose values follow from this outcome of a test."""
    yield test, outcome
    if (node := test.made_by(bitwise_invert)) is not None:
        yield from _implied(node.inputs[0], not outcome)
    elif (node := test.made_by(bitwise_and if outcome else bitwise_or)) is not None:
        for term in node.inputs:
            yield from _implied(term, outcome)


class _Chooser(Rewriter):
    def __init__(self, sides: dict[Node, int]) -> None:
        super().__init__()
        self._sides = sides

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return [inputs[self._sides[node]]] if node in self._sides else super().node(node, inputs)
