"""Which summed outputs of a batch are large, and have shapes that are known before it runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tigon.core.tensor import Tensor
from tigon.graph.ir import Function, Node, Value
from tigon.ops.base.linear import join_sizes
from tigon.ops.base.shaping import broadcast_p, broadcast_to, dim_p
from tigon.ops.base.structural_zeros import structural_zero
from tigon.transforms.replay import chosen, compact, present
from tigon.transforms.totals import SumAnalysis, is_large_total

_Dims: TypeAlias = Sequence[int | tuple[int, int]]
"""Each is a number, or the position of a member's parameter and an axis of that."""


def pooled_outputs(batch: Node) -> tuple[bool, ...]:
    """Which outputs of a batch are large sums, with shapes that are known before it runs."""
    return present(_dims_of_totals(batch))


def empty_totals(batch: Node, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The pooled outputs, before any member has added to them."""

    def size(position: int, axis: int) -> Tensor:
        return inputs[position]._shape[axis + batch.attrs["mapped"][position]]  # type: ignore[no-any-return]

    shapes = compact(_dims_of_totals(batch))
    sizes = [[dim if isinstance(dim, int) else size(*dim) for dim in dims] for dims in shapes]
    zeros = [structural_zero(y.type.dtype) for y in chosen(batch.outputs, pooled_outputs(batch))]
    return list(map(broadcast_to, zeros, sizes))


def _dims_of_totals(batch: Node) -> Sequence[_Dims | None]:
    (body,), summed = batch.functions, batch.attrs["summed"]
    if (key := ("dims of totals", *summed)) not in body.derived:
        body.derived[key] = [
            _dims_of_result(body, n) if flag and is_large_total(body.result_types[n]) else None
            for n, flag in enumerate(summed)
        ]
    return body.derived[key]  # type: ignore[no-any-return]


def _dims_of_result(body: Function, position: int) -> _Dims | None:
    """Run-time dimensions are found where a term is broadcast to those of a parameter."""
    if (type := body.result_types[position]).size is not None:
        return type.static_shape
    for term in SumAnalysis(body).terms(body, position):
        if (node := term.made_by(broadcast_p)) is not None:
            dims = [_dim_of(body, size) for size in join_sizes(term.type.shape, node.inputs[1:])]
            if all(present(dims)):
                return compact(dims)
    return None


def _dim_of(body: Function, size: int | Value) -> int | tuple[int, int] | None:
    if isinstance(size, int):
        return size
    if (node := size.made_by(dim_p)) is None or node.inputs[0] not in body.params:
        return None
    return body.params.index(node.inputs[0]), node.attrs["axis"]
