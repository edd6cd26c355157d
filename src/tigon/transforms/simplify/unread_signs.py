"""Drops each `restore_live` whose work nothing can see, across a whole library.

The gradient for a weight is summed over many trips and calls, and then given to the user, who gets
no structural zeros. So no term of that sum needs them:

    total = total + restore_live(m, x.T @ g)        =>      total = total + x.T @ g
    return restore_live(True, total)                        return restore_live(True, total)
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tigon.graph import control
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.ops.base.elementwise import identity_p
from tigon.ops.base.structural_zeros import mark_live_p, restore_live_p

# The sign of a zero among their float operands can change only that of a zero in their result.
_PASSING = frozenset(
    {"add", "multiply", "dot", "sum", "where", "gather", "scatter", "concat", "pad"}
    | {"broadcast", "loosen", "reshape", "slice", "transpose"}
)
_ON_MASKS = frozenset(
    {"is_live", "any", "bitwise_and", "bitwise_or", "broadcast", "reshape", "transpose"}
)

_Link = tuple[Value | None, Value]
"""The second is read if the first is, or always if that is None. Of a float, the signs of its
zeros are meant, and of a mask its elements."""


def drop_unread_signs(entry: Function) -> None:
    """It edits in place, and leaves an `identity` for the simplifier to remove."""
    nodes = [node for function in reachable([entry]) for node in function.nodes]
    restoring = [node for node in nodes if node.primitive is restore_live_p]
    # Until a batch has been summed, the marks tell `member_sums` which terms are clean.
    if not restoring or any(
        n.primitive is control.batch_p and any(n.attrs["summed"]) for n in nodes
    ):
        return
    reads: dict[Value | None, list[Value]] = defaultdict(list, {None: [*entry.results]})
    for node in nodes:
        for reader, value in _through_control(node) if node.functions else _through_op(node):
            reads[reader].append(value)
    read, queue = set(), reads[None]
    for value in queue:
        if value not in read:
            read.add(value)
            queue += reads.get(value, ())
    for node in restoring:
        if node.outputs[0] not in read and node.inputs[1].type == node.outputs[0].type:
            node.primitive, node.inputs = identity_p, node.inputs[1:]


def _through_op(node: Node) -> Iterator[_Link]:
    name = node.primitive.name
    if node.primitive is restore_live_p:
        yield node.outputs[0], node.inputs[0]
    elif node.primitive is mark_live_p:
        yield None, node.inputs[0]
    elif name != "dim":
        for x in node.inputs:
            is_passed = name in _PASSING and x.type.differentiable
            is_mask = name in _ON_MASKS and node.outputs[0].type.dtype.kind == "b"
            yield node.outputs[0] if is_passed or is_mask else None, x


def _through_control(node: Node) -> Iterator[_Link]:
    skipped = control.leading_results(node)
    for x in node.inputs[: control.leading_inputs(node)]:
        yield None, x
    for function in node.functions:
        results = function.results[skipped:]
        yield from ((None, go) for go in function.results[:skipped])
        yield from zip(function.params, control.arguments(node), strict=False)
        yield from zip(node.outputs, results, strict=True)
        if node.primitive is control.while_p:
            yield from zip(function.params, results, strict=False)
            yield from zip(node.outputs, control.arguments(node), strict=False)
