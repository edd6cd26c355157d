"""Fixes how each of a member's ops rounds, so that all ways to run it give the same bits.

LLVM fuses a product with a sum where it sees fit, and may reorder the sum of a scalar loop. It
would decide otherwise for scalars than for vectors, so here the decisions are made for it:

    p = multiply(x, x)              q = rounded_product(y, y)
    q = multiply(y, y)      =>      s = multiply_add(x, x, negative(q))
    s = subtract(p, q)              t = rounded_sum(s, c)
    t = add(s, c)

The elementary functions need nothing: scalars and vectors have the same polynomials.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.fusion.contraction import round_compared_products
from tigon.backends.native.lower.kernels import movement
from tigon.backends.native.lower.kernels.elementwise import is_lanewise
from tigon.backends.native.lower.kernels.private import (
    multiply_add_p,
    rounded_difference_p,
    rounded_product_p,
    rounded_sum_p,
)
from tigon.backends.native.rewriting import rewrite_bodies
from tigon.graph.control import call_p, cond_p, while_p
from tigon.graph.ir import Function, Node, Value, all_nodes
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.math.arithmetic import add, multiply, negative, subtract
from tigon.ops.math.reductions import Reduction

_ROUNDED = {multiply: rounded_product_p, add: rounded_sum_p, subtract: rounded_difference_p}
_DO_NOT_ROUND = {call_p, cond_p, while_p, gather_p, *movement.LOWERINGS}


def can_fix_rounding(member: Function, width: int) -> bool:
    """Whether all its work on floats is in registers, for one member and for a gang."""
    return all(_has_one_order(node, width) for node in all_nodes(member))


def _has_one_order(node: Node, width: int) -> bool:
    types = [value.type for value in (*node.inputs, *node.outputs)]
    if any(type.linear or type.dtype.kind == "c" for type in types) or node.primitive.foreign:
        return False
    if node.primitive in _DO_NOT_ROUND:
        return True
    if node.functions:
        return False
    if not node.outputs or not any(type.differentiable for type in types):
        return True
    fits = all(in_registers(t) and in_registers(t.with_shape((*t.shape, width))) for t in types)
    is_known = is_lanewise(node) or node.primitive is scatter_p
    return fits and (is_known or isinstance(node.primitive, Reduction))


def fix_rounding(member: Function) -> Function:
    return rewrite_bodies(member, _with_fixed_rounding)


def _with_fixed_rounding(function: Function) -> list[Node]:
    """A product is fused with the sum that is its only user."""
    nodes = round_compared_products(function.nodes)
    uses = Counter([*function.results, *[value for node in nodes for value in node.inputs]])
    products = {n.outputs[0]: n for n in nodes if n.primitive is multiply}
    fusable = {value: node for value, node in products.items() if uses[value] == 1}
    fixed: list[Node] = []
    fused: set[Value] = set()

    def negated(value: Value, node: Node) -> Value:
        fixed.append(replace(node, primitive=negative, inputs=[value], outputs=[Value(value.type)]))
        return fixed[-1].outputs[0]

    for node in nodes:
        if node.primitive not in _ROUNDED or not node.outputs[0].type.differentiable:
            fixed.append(node)
        elif node.primitive is multiply or fusable.keys().isdisjoint(node.inputs):
            fixed.append(replace(node, primitive=_ROUNDED[node.primitive]))
        else:
            is_first = node.inputs[0] in fusable
            product, term = node.inputs if is_first else node.inputs[::-1]
            a, b = fusable[product].inputs
            if node.primitive is subtract and is_first:
                term = negated(term, node)
            elif node.primitive is subtract:
                a = negated(a, node)
            fixed.append(replace(node, primitive=multiply_add_p, inputs=[a, b, term]))
            fused.add(product)
    return [node for node in fixed if fused.isdisjoint(node.outputs)]
