"""Keeps a product from fusing with a sum where the last bit matters.

The derivative of a maximum looks for the elements that equal it, and may compute them a second
time. If only one of the two computations fused a multiply and an add, it would find none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tigon.backends.native.lower.fusion.groups import FUSED_VIEWS
from tigon.backends.native.lower.kernels.elementwise import is_lanewise
from tigon.backends.native.lower.kernels.private import rounded_product_p
from tigon.graph.ir import Node, Value
from tigon.ops.base.shaping import concat_p, pad_p
from tigon.ops.math.arithmetic import equal, multiply
from tigon.ops.math.reductions import max_p, min_p, sum_p


def round_compared_products(nodes: Sequence[Node]) -> list[Node]:
    """Replace each `multiply` that leads to a comparison by a `rounded_product`."""
    compared: set[Value] = set()
    marked = []
    for node in reversed(nodes):
        is_compared = not compared.isdisjoint(node.outputs)
        passes_on = node.primitive in (*FUSED_VIEWS, concat_p, pad_p, sum_p) or is_lanewise(node)
        if node.primitive in (equal, max_p, min_p) or (is_compared and passes_on):
            compared.update(value for value in node.inputs if value.type.dtype.kind == "f")
        is_product = is_compared and node.primitive is multiply
        marked.append(replace(node, primitive=rounded_product_p) if is_product else node)
    return marked[::-1]
