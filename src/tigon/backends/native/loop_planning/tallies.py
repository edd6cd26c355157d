"""Finds the arrays that a loop only adds to: as a whole or, for integers, element by element.

    total = total + x[i]        counts = scatter(counts, gather(counts, k) + 1, k)

Each chunk of the trips can then start from zero in an array of its own.
"""

from __future__ import annotations

from collections import Counter

from tigon.graph.control import cond_p, while_p
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.shaping import dim_p
from tigon.ops.math.arithmetic import add, subtract

CYCLES_PER_ELEMENT = 32
"""The work that pays for clearing one element of a thread's array, and for adding it in."""


def is_tally(body: Function, position: int) -> bool:
    type = body.params[position].type
    if not (type.shape and type.size and type.dtype.kind != "b"):
        return False
    return _follow(body, position) == 1 + position


def _follow(function: Function, position: int) -> int | None:
    """The result that a parameter becomes, if nothing but additions depends on its elements."""
    uses = Counter([*function.results, *[x for node in function.nodes for x in node.inputs]])
    array, older, read = function.params[position], set[Value](), None
    for node in function.nodes:
        if node.primitive is dim_p:
            continue
        if node.inputs.count(array) > 1 or not older.isdisjoint(node.inputs):
            return None
        if array not in node.inputs:
            continue
        place, output = node.inputs.index(array), None
        if node.primitive is gather_p and not place and read is None:
            read = node
            continue
        if node.primitive is add or (node.primitive is subtract and not place):
            output = 0 if read is None and node.outputs[0].type == array.type else None
        elif node.primitive is scatter_p and not place and array.type.dtype.kind in "iu":
            adds = node.attrs["add"] if read is None else _puts_back_more(read, node, uses)
            output = 0 if adds else None
        elif node.primitive in (cond_p, while_p) and read is None:
            output = _through(node, place - 1)
        if output is None:
            return None
        older.add(array)
        array, read = node.outputs[output], None
    is_chain = read is None and older.isdisjoint(function.results)
    return (
        function.results.index(array) if is_chain and function.results.count(array) == 1 else None
    )


def _through(node: Node, position: int) -> int | None:
    """The output of a branch or a loop that its functions' parameter becomes."""
    result, *others = {_follow(function, position) for function in node.functions}
    if node.primitive is cond_p:
        return None if others else result
    return position if result == 1 + position else None


def _puts_back_more(gather: Node, scatter: Node, uses: Counter[Value]) -> bool:
    (old,), new = gather.outputs, scatter.inputs[1]
    step = new.producer
    if scatter.attrs["add"] or scatter.attrs["rank"] or gather.attrs["rank"] or step is None:
        return False
    terms = step.inputs if step.primitive is add else step.inputs[:1]
    is_sum = step.primitive in (add, subtract) and old in terms and uses[old] == uses[new] == 1
    return is_sum and all(map(_are_equal, gather.inputs[1:], scatter.inputs[2:]))


def _are_equal(a: Value, b: Value) -> bool:
    return a is b or (a.constant is not None and bool(a.constant == b.constant))
