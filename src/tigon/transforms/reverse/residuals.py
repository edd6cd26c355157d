"""For each value that the backward pass needs: is it passed in, pushed, or computed again?"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tigon.graph.ir import Function, Node, Value, all_nodes
from tigon.ops.array.gather_scatter import gather_p
from tigon.ops.base.custom_gradient import custom_p
from tigon.ops.base.shaping import slice_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.reductions import Reduction
from tigon.transforms.replay import Flags, chosen, compact
from tigon.transforms.reverse.residual_stacks import Rows, row_kind

_GLIMPSE = 8


class Residuals(NamedTuple):
    passed: list[bool]
    """For each parameter, whether the caller's backward pass supplies it."""
    pushed: list[Value]
    recomputed: list[Node]


def _worth_pushing(node: Node) -> bool:
    """Whether it is dear to compute again, or smaller than what that would take."""
    if node.primitive.foreign or node.primitive is custom_p:
        return True
    return node.primitive in (dot_p, gather_p, slice_p) or isinstance(node.primitive, Reduction)


def row_kinds(function: Function) -> Rows:
    """The kinds of large value that the branches, loops and calls inside it may push."""
    candidates: list[Value] = []
    for node in all_nodes(function):
        candidates += node.outputs if node.functions or _worth_pushing(node) else ()
    kinds = [row_kind(value.type) for value in candidates] if function.callees() else []
    return tuple(dict.fromkeys(compact(kinds)))


def _reads_small_part(node: Node, rows: Rows) -> bool:
    """Whether it reads a little of an array that a caller might have to push whole."""
    if node.primitive not in (gather_p, slice_p) or (part := node.outputs[0].type.size) is None:
        return False
    array = node.inputs[0].type
    return array.size is None or (row_kind(array) in rows and _GLIMPSE * part <= array.size)


def plan_residuals(
    function: Function, needed: Iterable[Value], passable: Flags, rows: Rows
) -> Residuals:
    """A caller's backward pass can supply only the `passable` parameters.

    What follows from those alone is not pushed. Nor are elementwise results:
    a vector unit computes them faster than it gathers them from each member's stack.
    """
    free = set(chosen(function.params, passable))
    for node in function.nodes:
        if (
            not node.functions
            and free.issuperset(node.inputs)
            and not _reads_small_part(node, rows)
        ):
            free.update(node.outputs)
    missing = dict.fromkeys(needed)
    recomputed = []
    for node in reversed(function.nodes):
        if node.functions or missing.keys().isdisjoint(node.outputs):
            continue
        if node.outputs[0] in free or not _worth_pushing(node):
            for output in node.outputs:
                missing.pop(output, None)
            missing.update(dict.fromkeys(node.inputs))
            recomputed.append(node)
    return Residuals(
        passed=[param in missing and param in free for param in function.params],
        pushed=[value for value in missing if value not in free],
        recomputed=recomputed[::-1],
    )
