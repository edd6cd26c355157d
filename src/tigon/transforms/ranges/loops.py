"""What the form of a loop's body says about the values that it carries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tigon.graph.control import cond_p, while_p
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.checks import check_p
from tigon.ops.base.elementwise import where_p
from tigon.ops.math.arithmetic import add, less, subtract
from tigon.transforms.ranges.integers import is_integer, limits

_MAX_DEPTH = 16

UPDATES = {scatter_p}
"""The primitives whose result is a version of their first operand. A back end adds its own."""


class Counter(NamedTuple):
    """A carried value that rises by one on each trip, while it is below a constant or fixed one."""

    position: int
    stop: Value

    def stop_among(self, body: Function, args: Sequence[Value]) -> Value:
        """The stop as it is known outside, where these are the arguments of the body."""
        return self.stop if self.stop.constant is not None else args[body.params.index(self.stop)]


def counter_of(body: Function) -> Counter | None:
    test = body.results[0].made_by(less)
    step = test and test.inputs[0].made_by(add)
    if test is None or step is None or not is_integer(stop := test.inputs[1]):
        return None
    if step.inputs[1].constant != 1 or not is_fixed(body, stop) or stop.type.dtype != "int64":
        return None
    for position, (old, new) in enumerate(zip(body.params, body.results[1:], strict=False)):
        if old is step.inputs[0] and new is test.inputs[0]:
            return Counter(position, stop)
    return None


def is_fixed(body: Function, value: Value) -> bool:
    return value.constant is not None or value in body.params[len(body.results) - 1 :]


class Change(NamedTuple):
    """A result is this parameter, plus an amount between two constants."""

    param: int
    least: int
    most: int
    is_checked: bool
    """Whether the function raises where that would wrap round."""


def change_of(function: Function, value: Value, depth: int = 0) -> Change | None:
    """How an integer follows from a parameter, through branches."""
    node = value.producer
    if node is None:
        return Change(function.params.index(value), 0, 0, True)
    if depth > _MAX_DEPTH:
        return None
    options: list[Change | None] = []
    if node.primitive in (add, subtract) and (constant := node.inputs[1].constant) is not None:
        step = int(constant) if node.primitive is add else -int(constant)
        own = Change(0, step, step, _is_checked(function, node.inputs[0], step))
        options = [_after(change_of(function, node.inputs[0], depth + 1), own)]
    elif node.primitive is where_p:
        options = [change_of(function, side, depth + 4) for side in node.inputs[1:]]
    elif node.primitive is cond_p:
        for branch in node.functions:
            inner = change_of(branch, branch.results[node.outputs.index(value)], depth + 1)
            outer = inner and change_of(function, node.inputs[1 + inner.param], depth + 4)
            options.append(inner and _after(outer, inner))
    found = [option for option in options if option is not None]
    if len(found) < len(options) or len({option.param for option in found}) != 1:
        return None
    params, least, most, are_checked = zip(*found, strict=True)
    return Change(params[0], min(least), max(most), all(are_checked))


def _after(first: Change | None, second: Change) -> Change | None:
    if first is None:
        return None
    is_checked = first.is_checked and second.is_checked
    return Change(first.param, first.least + second.least, first.most + second.most, is_checked)


def _is_checked(function: Function, value: Value, step: int) -> bool:
    low, high = limits(value.type.dtype)
    tests = [node.inputs[0].made_by(less) for node in function.nodes if node.primitive is check_p]
    if step > 0:
        return any(
            t and t.inputs[1] is value and t.inputs[0].constant == high - step for t in tests
        )
    return any(t and t.inputs[0] is value and t.inputs[1].constant == low - step for t in tests)


def updated_parameter(function: Function, position: int) -> int | None:
    """The parameter of which this result is a version, after any scatters. It has that shape."""
    key = updated_parameter, position
    if key not in function.derived:
        value: Value | None = function.results[position]
        while value is not None and (node := value.producer) is not None:
            value = updated_input(node, node.outputs.index(value))
        function.derived[key] = None if value is None else function.params.index(value)
    found: int | None = function.derived[key]
    return found


def updated_input(node: Node, position: int) -> Value | None:
    """The input of which this output is a version."""
    if node.primitive in UPDATES:
        return node.inputs[0]
    sources: Sequence[int | None] = [None]
    if node.primitive is cond_p:
        sources = list({updated_parameter(branch, position) for branch in node.functions})
    elif node.primitive is while_p:
        source = updated_parameter(node.functions[0], 1 + position)
        sources = [source if source == position else None]
    return None if len(sources) > 1 or sources[0] is None else node.inputs[1 + sources[0]]
