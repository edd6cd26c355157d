"""Finds the point from which a call is sure to finish, and soon.

From there on it overwrites a lent array with no log and no copy, since nothing will be undone.
"""

from __future__ import annotations

from tigon.backends.native.lower.fusion.groups import fused_p
from tigon.backends.native.lower.kernels.loans import borrow_p, give_back_p
from tigon.backends.native.lower.kernels.spans import is_checked, is_inside, spans_of
from tigon.backends.native.lower.kernels.table import LOWERINGS
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.graph.control import cond_p, while_p
from tigon.graph.ir import Function, Node
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.shaping import dim_p, slice_p

_BRIEF_CYCLES = 1 << 26  # Ctrl-C during longer work must find the arrays as they were.


def last_risk(function: Function) -> int:
    """The number of the last node that may raise or take long, or -1."""
    if last_risk not in function.derived:
        risks = (n for n in reversed(range(len(function.nodes))) if _is_risky(function.nodes[n]))
        function.derived[last_risk] = next(risks, -1)
    return int(function.derived[last_risk])


def _is_risky(node: Node) -> bool:
    if node.primitive is while_p:
        plan = node.notes["plan"]
        is_known = plan.is_counted and plan.trips.modest == plan.most_trips
        is_one_pass = plan.is_parallel and not plan.combiners  # Each trip has a tile of its own.
        if not (is_one_pass or (is_known and plan.work.usual <= _BRIEF_CYCLES)):
            return True
    if node.primitive in (cond_p, while_p):
        return any(last_risk(inner) >= 0 for inner in node.functions)
    if node.primitive is fused_p:
        group = node.attrs["group"]
        return any(map(_may_raise, [*group.members, *group.views.values()]))
    return node.primitive not in LOWERINGS or _may_raise(node)


def _may_raise(node: Node) -> bool:
    """Any op may, if it has sizes to compare at run time."""
    primitive, values = node.primitive, [*node.inputs, *node.outputs]
    if primitive in (borrow_p, give_back_p, dim_p, set_window_p):
        return False
    if primitive is slice_p and is_inside(spans_of(node)[node.attrs["axis"]]):
        return False
    if primitive in (gather_p, scatter_p) and not node.attrs["rank"]:
        return is_checked(node)
    has_open_size = None in (*[value.type.size for value in values], *node.attrs.get("sizes", ()))
    return has_open_size or is_checked(node) or primitive.foreign
