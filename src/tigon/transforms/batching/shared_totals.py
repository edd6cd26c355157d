"""Turns the large summed results of a batch into *pooled* totals, which all its members add to.

Each term goes straight to the total, so no member needs an array of its own:

    def member(i, w):                           def member(i, w, total):
        return zeros(n).at[i].add(w)    =>          return accumulate(total, w, i)
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.core.types import PooledType
from tigon.graph.ir import Function, Node
from tigon.transforms.batching.member_sums import accumulate_p
from tigon.transforms.replay import chosen
from tigon.transforms.total_shapes import pooled_outputs
from tigon.transforms.totals import SumAnalysis, TotalThreader


def pool_totals(batch: Node, body: Function) -> Function:
    """A form of the batch's body without the pooled results. It takes and gives the totals last."""
    if not any(pooled := pooled_outputs(batch)):
        return body
    if (key := ("pooled", *pooled)) not in body.derived:
        types = chosen(body.result_types, pooled)
        totals = [PooledType(type.dtype, type.shape, linear=True) for type in types]
        body.derived[key] = _Pooler(SumAnalysis(body), totals).threaded(body, pooled)
    return body.derived[key]  # type: ignore[no-any-return]


def thread_totals(batch: Node, body: Function) -> Function:
    """As `pool_totals`, for members that run one at a time. The totals are plain tensors."""
    if not any(pooled := pooled_outputs(batch)):
        return body
    return TotalThreader(SumAnalysis(body), chosen(body.result_types, pooled)).threaded(
        body, pooled
    )


class _Pooler(TotalThreader):
    """Leaves each addition to the batching transform, which knows the members that are active."""

    def added(self, state: Sequence[Tensor], number: int, term: Tensor) -> Tensor:
        return apply_one(accumulate_p, state[number], term)

    def scattered(
        self, state: Sequence[Tensor], number: int, scatter: Node, operands: Sequence[Tensor]
    ) -> Tensor:
        where_to = {"axes": scatter.attrs["axes"], "rank": scatter.attrs["rank"]}
        view = scatter.outputs[0].type
        return apply_one(accumulate_p, state[number], *operands, **where_to, view=view)
