"""Decides how many gangs a thread takes at a time.

Each chunk gives a partial sum, so the thread count plays no part: no result may depend on it.
"""

from __future__ import annotations

from dataclasses import replace

from tigon.backends.native.gangs import gangs_p
from tigon.backends.native.rewriting import rewrite_bodies
from tigon.graph import control
from tigon.graph.ir import Function, Node, all_nodes
from tigon.ops.array.gather_scatter import scatter_p
from tigon.transforms.replay import chosen

_MAX_CHUNKS = 256
_MIN_PARTIAL_SUMS, _MAX_PARTIAL_SUMS, _PARTIAL_SUM_BYTES = 8, 64, 8 << 20
_MIN_CHUNK_WORK = 200_000  # Elements computed: about what it costs to wake a thread.


def plan_chunks(function: Function) -> Function:
    """Give each `gangs` node the attributes `max_chunks` and `min_gangs`, the least in a chunk."""
    if not any(node.primitive is gangs_p for node in all_nodes(function)):
        return function
    return rewrite_bodies(function, lambda body: list(map(_with_limits, body.nodes)))


def _with_limits(node: Node) -> Node:
    if node.primitive is not gangs_p:
        return node
    limits = {"max_chunks": _max_chunks(node), "min_gangs": _min_gangs(node)}
    return replace(node, attrs={**node.attrs, **limits})


def _max_chunks(node: Node) -> int:
    """Each chunk has partial sums of its own, so large sums get fewer."""
    if not (sums := chosen(node.functions[0].result_types, node.attrs["summed"])):
        return _MAX_CHUNKS
    if any(type.size is None for type in sums):
        return _MIN_PARTIAL_SUMS
    size = sum((type.size or 0) * type.dtype.itemsize for type in sums)
    return max(_MIN_PARTIAL_SUMS, min(_MAX_PARTIAL_SUMS, _PARTIAL_SUM_BYTES // max(size, 1)))


def _min_gangs(node: Node) -> int:
    """How many gangs are worth a chunk of their own. One, if nobody can tell their cost."""
    work = 1
    for inner in all_nodes(node.functions[0]):
        if inner.primitive is control.cond_p:
            continue
        computed = inner.inputs[1:2] if inner.primitive is scatter_p else inner.outputs
        sizes = [value.type.size for value in computed]
        if None in sizes or inner.functions:
            return 1
        work += sum(size or 0 for size in sizes)
    sums = chosen(node.functions[0].result_types, node.attrs["summed"])
    return max(1, (_MIN_CHUNK_WORK + sum(type.size or 0 for type in sums)) // work)
