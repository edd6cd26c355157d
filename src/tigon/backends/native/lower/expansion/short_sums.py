"""Sums over a few gathered elements, as for a row of a sparse matrix, take one term at a time.

    total = v[a:b] @ x[columns[a:b]]    =>    if b - a <= 16:
                                                  for k in range(b - a):
                                                      total += v[a + k] * x[columns[a + k]]
                                              else:
                                                  (as it was)

That spares the arrays between the steps, which cost far more than a short row's arithmetic.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tigon.backends.native.lower.kernels.elementwise import is_lanewise
from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.linear import join_sizes
from tigon.ops.base.shaping import slice_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.reductions import sum_p
from tigon.transforms.replay import reapply, replay_nodes

_MAX_TERMS = 16


class ShortSum(NamedTuple):
    nodes: Sequence[Node]
    """Those that serve the sum alone, in order, and last the sum itself."""
    length: Value


def short_sums(function: Function) -> dict[Node, ShortSum]:
    """By their last nodes."""
    if all(node.primitive is not gather_p or node.attrs["rank"] != 1 for node in function.nodes):
        return {}
    uses = Counter([*function.results, *[x for node in function.nodes for x in node.inputs]])
    found = {}
    for end, last in enumerate(function.nodes):
        if last.primitive not in (dot_p, sum_p) or last.outputs[0].type.shape:
            continue
        if (nodes := _term_nodes(last, uses)) is None:
            continue
        lengths = {node.inputs[-1] for node in nodes if node.primitive is slice_p}
        gathers = [node for node in nodes if node.primitive is gather_p]
        if len(lengths) == 1 and len(gathers) == 1:  # With more, another's error might come first.
            between = function.nodes[function.nodes.index(gathers[0]) + 1 : end]
            if not any(node.may_raise or node.functions for node in between):
                found[last] = ShortSum([*nodes, last], lengths.pop())
    return found


def _term_nodes(node: Node, uses: Mapping[Value, int]) -> list[Node] | None:
    """What makes its vector operands, element by element, from slices of run-time length."""
    nodes: list[Node] = []
    operands = node.inputs[2:] if node.primitive is gather_p else node.inputs
    for value in (x for x in operands if x.type.shape):
        maker = value.producer
        if maker is None or value.type.shape != (None,) or uses[value] > 1:
            return None
        if maker.primitive is slice_p:
            inner: list[Node] | None = []
        elif maker.primitive is gather_p:
            is_plain = maker.inputs[1].constant is not None and not maker.inputs[1].type.shape
            is_by_index = is_plain and {*maker.attrs["axes"]} == {None}
            inner = _term_nodes(maker, uses) if is_by_index else None
        else:
            inner = _term_nodes(maker, uses) if is_lanewise(maker) and not maker.may_raise else None
        if inner is None:
            return None
        nodes += [*inner, maker]
    return nodes


def expand(short: ShortSum, env: Mapping[Value, Tensor]) -> Sequence[Tensor]:
    """`env` has what the nodes read."""
    (*nodes, last), length = short.nodes, env[short.length]
    (result,) = last.outputs

    def whole() -> Sequence[Tensor]:
        own = dict(env)
        replay_nodes(short.nodes, own, reapply)
        return [own[result]]

    def trip(k: Tensor, total: Tensor) -> Sequence[Tensor]:
        own = dict(env)
        replay_nodes(nodes, own, lambda node, inputs: [_element(node, inputs, k)])
        first, *others = (own[x] for x in last.inputs)
        following = k + 1
        return following < length, following, total + (first * others[0] if others else first)

    def by_terms() -> Sequence[Tensor]:
        return control.while_loop(length > 0, trip, [asarray(0), asarray(0, result.type.dtype)])[1:]

    return control.cond(length <= _MAX_TERMS, [whole, by_terms])


def _element(node: Node, inputs: Sequence[Tensor], k: Tensor) -> Tensor:
    if node.primitive is gather_p:
        return apply_one(gather_p, *inputs, axes=node.attrs["axes"], rank=0)
    if node.primitive is not slice_p:
        return reapply(node, inputs)[0]
    start, _ = join_sizes(node.attrs["sizes"], inputs[1:])
    operands = inputs[0], asarray(True), start + k * node.attrs["step"]
    return apply_one(gather_p, *operands, axes=(None,), rank=0)
