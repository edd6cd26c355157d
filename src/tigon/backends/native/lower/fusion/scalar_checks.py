"""Makes the checks of scalar code cheaper where they pass. Those of `int(x)` become one test.

odd = ~(abs(x) < 2**63)                  odd = ~fits_int64(x)
check[ValueError](odd & isnan(x))   ->   checks[ValueError, OverflowError](odd & isnan(x), odd)
check[OverflowError](odd)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tigon.backends.native.lower.kernels.private import checks_p, fits_int64_p
from tigon.core.dtypes import float64
from tigon.graph.ir import Node
from tigon.ops.base.checks import check_p
from tigon.ops.math.arithmetic import absolute, less


def merge_checks(nodes: Sequence[Node]) -> list[Node]:
    merged: list[Node] = []
    for node in map(_as_range_test, nodes):
        if node.primitive is check_p and not node.inputs[0].type.shape:
            node = replace(node, primitive=checks_p, attrs={"errors": (node.attrs["error"],)})
            if merged and merged[-1].primitive is checks_p and merged[-1].location == node.location:
                first = merged.pop()
                errors = (*first.attrs["errors"], *node.attrs["errors"])
                node = replace(node, inputs=[*first.inputs, *node.inputs], attrs={"errors": errors})
        merged.append(node)
    return merged


def _as_range_test(node: Node) -> Node:
    if node.primitive is not less or node.outputs[0].type.shape:
        return node
    size, limit = node.inputs[0].made_by(absolute), node.inputs[1].constant
    if size is not None and size.inputs[0].type.dtype == float64 and limit == 2.0**63:
        return replace(node, primitive=fits_int64_p, inputs=size.inputs)
    return node
