"""Finds the carried scalars that a loop only adds to, or the like, in whatever order."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.primitive import Primitive
from tigon.graph.control import cond_p, while_p
from tigon.graph.ir import Function, Node, Value
from tigon.ops.base.elementwise import where_p
from tigon.ops.math import arithmetic as a

_COMBINERS: dict[Primitive, Primitive] = {
    a.subtract: a.add,
    **{op: op for op in (a.add, a.maximum, a.minimum, a.bitwise_and, a.bitwise_or)},
}
"""For each op that a reduction may use, the one that joins two partial results."""

_Steps = tuple[int, list[Node]]


def reduction_steps(body: Function, position: int) -> Sequence[Node]:
    """The nodes that add a term to this carried value. There are none if it is no reduction."""
    type = body.params[position].type
    found = None if type.shape or type.dtype.kind == "c" else _follow(body, position)
    if found is None or found[0] != 1 + position:
        return ()
    return found[1] if len({_COMBINERS[node.primitive] for node in found[1]}) == 1 else ()


def combiners(body: Function) -> tuple[tuple[int, Primitive], ...]:
    steps = [reduction_steps(body, position) for position in range(len(body.results) - 1)]
    return tuple((n, _COMBINERS[own[0].primitive]) for n, own in enumerate(steps) if own)


def _follow(function: Function, position: int) -> _Steps | None:
    """The result that a parameter's running total becomes, if nothing else reads any of it."""
    totals, steps, unread = {function.params[position]}, [], {function.params[position]}
    for node in function.nodes:
        if totals.isdisjoint(node.inputs):
            continue
        places = [n for n, value in enumerate(node.inputs) if value in totals]
        if (found := _through(node, places)) is None:
            return None
        unread.difference_update(node.inputs)
        totals.add(total := node.outputs[found[0]])
        unread.add(total)
        steps += found[1]
    results = [n for n, value in enumerate(function.results) if value in totals]
    return (results[0], steps) if len(results) == 1 and _only(unread, function.results) else None


def _only(values: set[Value], among: Sequence[Value]) -> bool:
    return len(values) == 1 and not values.isdisjoint(among)


def _through(node: Node, places: Sequence[int]) -> _Steps | None:
    """The output that carries on a total which is these inputs."""
    if node.primitive is where_p:
        return (0, []) if places == [1, 2] and not node.outputs[0].type.shape else None
    if len(places) > 1:
        return None
    (place,) = places
    if node.primitive in _COMBINERS:
        is_term = node.primitive is a.subtract and place
        return None if is_term or node.outputs[0].type.shape else (0, [node])
    if node.primitive not in (cond_p, while_p) or not place:
        return None
    found = [_follow(function, place - 1) for function in node.functions]
    results = {each and each[0] for each in found}
    if len(results) > 1 or (result := results.pop()) is None:
        return None
    steps = [step for each in found if each for step in each[1]]
    if node.primitive is cond_p:
        return result, steps
    return (place - 1, steps) if result == place else None
