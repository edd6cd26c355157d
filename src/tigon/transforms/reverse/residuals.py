"""Chooses whether each value that the backward pass needs is passed in, pushed or recomputed.

In this loop body, `x` is carried and `w` is the same on every trip:

    e = exp(w)              recomputed, from `w`, which the caller passes in
    s = (e * x).sum()       pushed, since a reduction is expensive and its result is small
    t = sin(s)              recomputed, from the popped `s`
    x = t * x               the old `x` is pushed, since nothing else can supply it
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tigon.graph.ir import Function, Node, Value, all_nodes
from tigon.ops.array.gather_scatter import gather_p
from tigon.ops.base.custom_gradient import custom_p
from tigon.ops.base.shaping import dim_p, slice_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.reductions import Reduction
from tigon.transforms.replay import Flags, chosen, compact
from tigon.transforms.reverse.residual_stacks import Rows, row_kind

SMALL_PART_RATIO = 8  # A part is small if the array is at least so many times its size.


class Residuals(NamedTuple):
    passed: list[bool]
    """For each parameter, whether the caller's backward pass supplies it."""
    pushed: list[Value]
    recomputed: list[Node]


def _worth_pushing(node: Node) -> bool:
    """Whether its result is expensive to recompute, or smaller than its operands."""
    if node.primitive.foreign or node.primitive is custom_p:
        return True
    return node.primitive in (dim_p, dot_p, gather_p, slice_p) or isinstance(
        node.primitive, Reduction
    )


def row_kinds(function: Function) -> Rows:
    """The kinds of large value that the branches, loops and calls inside it may push."""
    candidates: list[Value] = []
    for node in all_nodes(function):
        candidates += node.outputs if node.functions or _worth_pushing(node) else ()
    kinds = [row_kind(value.type) for value in candidates] if function.callees() else []
    return tuple(dict.fromkeys(compact(kinds)))


def _reads_small_part(node: Node, rows: Rows) -> bool:
    """Whether the node reads a few elements of a large array.

    Pushing those is cheap. Recomputing them would need the array, which a calling loop that
    updates it would have to push whole on every trip.
    """
    if node.primitive not in (gather_p, slice_p) or (part := node.outputs[0].type.size) is None:
        return False
    array = node.inputs[0].type
    return array.size is None or (row_kind(array) in rows and SMALL_PART_RATIO * part <= array.size)


def plan_residuals(
    params: Sequence[Value],
    nodes: Sequence[Node],
    needed: Iterable[Value],
    passable: Flags,
    rows: Rows,
) -> Residuals:
    """How the backward pass of a function gets the `needed` values.

    The caller's backward pass can supply the `passable` parameters, and what follows from those
    alone is recomputed. So are elementwise results: a vector unit computes them faster than it
    gathers them from each member's stack. The rest is pushed.
    """
    derivable = set(chosen(params, passable))
    for node in nodes:
        if (
            not node.functions
            and derivable.issuperset(node.inputs)
            and not _reads_small_part(node, rows)
        ):
            derivable.update(node.outputs)
    missing = dict.fromkeys(needed)
    recomputed = []
    for node in reversed(nodes):
        if node.functions or missing.keys().isdisjoint(node.outputs):
            continue
        if node.outputs[0] in derivable or not _worth_pushing(node):
            for output in node.outputs:
                missing.pop(output, None)
            missing.update(dict.fromkeys(node.inputs))
            recomputed.append(node)
    return Residuals(
        passed=[param in missing and param in derivable for param in params],
        pushed=[value for value in missing if value not in derivable],
        recomputed=recomputed[::-1],
    )
