"""Chooses whether each value that the backward pass needs is passed in, pushed or recomputed.

In this loop body, `x` is carried and `w` is the same on every trip:

    e = exp(w)              recomputed, from `w`, which the caller passes in
    s = (e * x).sum()       pushed, since a reduction is expensive and its result is small
    t = sin(s)              recomputed, from the popped `s`
    x = t * x               the old `x` is pushed, since nothing else can supply it

A stencil's `c * (u[2:] - 2 * u[1:-1] + u[:-2])` needs the bracket, which follows from three slices,
which follow from `u`. Among large arrays, a minimum cut of that graph says which to push.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Container, Sequence
from typing import NamedTuple

from tigon.core.types import TensorType
from tigon.graph.ir import Function, Node, Value, all_nodes
from tigon.graph.stacks import WORDS
from tigon.ops.array.gather_scatter import gather_p
from tigon.ops.base.custom_gradient import custom_p
from tigon.ops.base.shaping import dim_p, slice_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.reductions import Reduction
from tigon.transforms.replay import Flags, chosen, compact
from tigon.transforms.reverse.min_cut import min_vertex_cut
from tigon.transforms.reverse.residual_stacks import Rows, row_kind
from tigon.transforms.reverse.running_totals import is_large

SMALL_PART_RATIO = 8  # A part is small if the array is at least so many times its size.
_ASSUMED_LENGTH = 1000


class Residuals(NamedTuple):
    passed: list[bool]
    """For each parameter, whether the caller's backward pass supplies it."""
    dims: list[Node]
    """The `dim` nodes of parameters whose results it supplies, and so need not keep the arrays."""
    pushed: list[Value]
    recomputed: list[Node]


def _worth_pushing(node: Node) -> bool:
    """Whether its result is expensive to recompute, or smaller than its operands."""
    if node.primitive.foreign or node.primitive is custom_p:
        return True
    return node.primitive in (dim_p, dot_p, gather_p, slice_p) or isinstance(
        node.primitive, Reduction
    )


def _is_cheap_to_repeat(node: Node) -> bool:
    if node.primitive is slice_p:
        part, array = node.outputs[0].type.size, node.inputs[0].type.size
        is_most = part is not None and array is not None and SMALL_PART_RATIO * part > array
        return is_most and is_large(node.inputs[0].type)
    return not node.functions and not _worth_pushing(node)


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
    needed: Sequence[Value],
    passable: Flags,
    rows: Rows,
    counters: Collection[Value] = (),
) -> Residuals:
    """How the backward pass of a function gets the `needed` values.

    The caller's backward pass can supply the `passable` parameters and their dimensions, and what
    follows from those alone is recomputed. So are elementwise results: a vector unit computes them
    faster than it gathers them from each member's stack. The rest is pushed, unless arrays that
    are computed from it would take less room. The caller supplies a loop's `counters` too, but what
    is expensive to compute from those is still pushed.
    """
    given = set(chosen(params, passable))
    dims = {node for node in nodes if node.primitive is dim_p and node.inputs[0] in given}
    derivable = set(given)
    given.update(counters)
    for node in nodes:
        if (
            not node.functions
            and derivable.issuperset(node.inputs)
            and not _reads_small_part(node, rows)
        ):
            derivable.update(node.outputs)

    def plan(cut: Container[Value]) -> Residuals:
        missing = dict.fromkeys(needed)
        recomputed, measured = [], []
        for node in reversed(nodes):
            outputs = [y for y in node.outputs if y in missing and y not in cut]
            if not outputs or not (outputs[0] in derivable or _is_cheap_to_repeat(node)):
                continue
            for output in node.outputs:
                missing.pop(output, None)
            if node in dims:
                measured.append(node)
            else:
                missing.update(dict.fromkeys(node.inputs))
                recomputed.append(node)
        return Residuals(
            passed=[param in missing and param in given for param in params],
            dims=measured,
            pushed=[value for value in missing if value not in given],
            recomputed=recomputed[::-1],
        )

    earliest = plan(())
    if not any(is_large(value.type) for value in earliest.pushed):
        return earliest
    return plan(_smallest_cut(earliest, set(needed), rows))


def _smallest_cut(earliest: Residuals, needed: set[Value], rows: Rows) -> set[Value]:
    """The values of fewest bytes from which the needed ones follow, given a plan that recomputes
    all that it can."""
    costs = {value: _bytes_of(value.type) for value in earliest.pushed}
    edges = []
    for node in earliest.recomputed:
        if operands := [x for x in node.inputs if x in costs]:
            for y in node.outputs:
                has_stack = row_kind(y.type) in (None, *rows)
                costs[y] = _bytes_of(y.type) if has_stack else math.inf
                edges += [(x, y) for x in operands]
    return min_vertex_cut(costs, edges, earliest.pushed, needed)


def _bytes_of(type: TensorType) -> float:
    """The room that it takes on a stack. A run-time dimension counts as long."""
    if row_kind(type) is not None:
        return (type.size or 0) * type.dtype.itemsize
    size = math.prod(_ASSUMED_LENGTH if dim is None else dim for dim in type.shape)
    return size * max(type.dtype.itemsize, WORDS.dtype.itemsize)
