"""Differentiates a batch that adds a few elements at a time to a large total.

A member's gradient would make the whole array, and pass the whole cotangent back through its
branches and loops. So the member gives the total's inner product with its cotangent `c` instead:

    def member(i, w):                           def member(i, w, c):
        return zeros(n).at[i].add(w)    =>          return c[i] * w
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node
from tigon.ops.array.gather_scatter import gather_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.structural_zeros import is_live
from tigon.transforms.replay import Flags, chosen
from tigon.transforms.total_shapes import pooled_outputs
from tigon.transforms.totals import SumAnalysis, TotalThreader, may_be_sparse, viewed_as


def sparse_outputs(batch: Node) -> list[bool]:
    pairs = zip(batch.outputs, pooled_outputs(batch), strict=True)
    return [is_pooled and may_be_sparse(batch.functions[0], y.type) for y, is_pooled in pairs]


def with_weighted_totals(function: Function, sparse: Flags, weighted: Flags) -> Function:
    """It takes an array like each sparse result, last. It gives their inner products last.

    For a result that is not `weighted`, only the array's shape counts, and the product is zero.
    """
    types = chosen(function.result_types, sparse)
    weigher = _Weigher(function, sparse, chosen(weighted, sparse))
    threaded, count = weigher.threaded(function, sparse), len(function.params)

    def body(*args: Tensor) -> Sequence[Tensor]:
        zeros = [asarray(0, type.dtype) for type in types]
        return control.call(threaded, [*args[:count], *zeros, *args[count:]])

    return build(function.name, [*function.param_types, *types], body)


class _Weigher(TotalThreader):
    """Its totals are scalars, and the cotangents are fixed."""

    def __init__(self, function: Function, sparse: Flags, weighted: Flags) -> None:
        types = chosen(function.result_types, sparse)
        scalars = [type.with_shape(()) for type in types]
        super().__init__(SumAnalysis(function, enters_batches=True), scalars, types)
        self._weighted = weighted

    def shaped(self, state: Sequence[Tensor], number: int) -> Tensor:
        return state[len(self._weighted) + number]

    def added(self, state: Sequence[Tensor], number: int, term: Tensor) -> Tensor:
        if not self._weighted[number]:
            return state[number]
        return state[number] + _inner_product(self.shaped(state, number), term)

    def scattered(
        self, state: Sequence[Tensor], number: int, scatter: Node, operands: Sequence[Tensor]
    ) -> Tensor:
        if not self._weighted[number]:
            return state[number]
        (updates, *selectors), attrs = operands, scatter.attrs
        cotangent = viewed_as(self.shaped(state, number), scatter.outputs[0].type)
        picked = apply_one(gather_p, cotangent, *selectors, axes=attrs["axes"], rank=attrs["rank"])
        return state[number] + _inner_product(picked, updates)


def _inner_product(cotangent: Tensor, term: Tensor) -> Tensor:
    """Nothing flows back to the term where the cotangent is a structural zero."""
    return (where(is_live(cotangent), term, 0) * cotangent).sum()
