"""Moves a scatter below the last read of the old array, so that it can update that in place.

A swap is written `x.at[i].set(x[j]).at[j].set(x[i])`:

    a = gather(x, j)               a = gather(x, j)
    y = scatter(x, a, i)    ->     check_indices(x, i)
    b = gather(x, i)               b = gather(x, i)
    z = scatter(y, b, j)           y = scatter(x, a, i)
                                   z = scatter(y, b, j)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.kernels.private import check_indices_p
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.graph.ir import Node
from tigon.ops.array.gather_scatter import gather_p, scatter_p


def sink_scatters(nodes: Sequence[Node]) -> list[Node]:
    """A scatter moves only if nothing needs its result before the last gather from its operand."""
    last_user = {value: position for position, node in enumerate(nodes) for value in node.inputs}
    first_user = {x: n for n, node in reversed(list(enumerate(nodes))) for x in node.inputs}
    ordered: list[Node] = []
    waiting: dict[int, list[Node]] = {}
    for position, node in enumerate(nodes):
        is_update = node.primitive is set_window_p or (
            node.primitive is scatter_p and node.may_raise
        )
        if is_update and not in_registers(node.inputs[0].type):
            old, _, *selectors = node.inputs
            until = last_user[old]
            is_in_time = position < until < first_user.get(node.outputs[0], len(nodes))
            if is_in_time and nodes[until].primitive in (gather_p, check_indices_p):
                waiting.setdefault(until, []).append(node)
                if node.primitive is set_window_p:
                    ordered += waiting.pop(position, [])
                    continue
                # Its indices are still checked here, so that errors keep their order.
                node = replace(
                    node, primitive=check_indices_p, inputs=[old, *selectors], outputs=()
                )
        ordered += [node, *waiting.pop(position, [])]
    return ordered
