"""Running totals for the cotangents of large arrays.

When a loop reads `x[i]`, the cotangent of `x` on that trip is all zeros but for one element.
Making that array on every trip would take quadratic time. So the backward pass of a loop, branch or
call is handed the total so far, and adds to it in place:

    dx = dx + zeros_like(x).at[i].add(g)        =>      dx = dx.at[i].add(g)
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.builder import Symbol
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.shaping import conform
from tigon.transforms.replay import Flags
from tigon.transforms.simplify.rewrites import scatter_into_zeros

_MAX_SMALL_SIZE = 32


def is_large(type: TensorType) -> bool:
    return type.size is None or type.size > _MAX_SMALL_SIZE


def has_total(types: Sequence[TensorType], active: Flags, carried: int = 0) -> list[bool]:
    """Which parameters take a total. One that a loop carries is new on each trip, so cannot."""
    return [
        flag and position >= carried and is_large(type)
        for position, (type, flag) in enumerate(zip(types, active, strict=True))
    ]


def add_to_total(total: Tensor | None, term: Tensor, type: TensorType) -> Tensor:
    """`total + term`. A term that is a scatter into zeros scatters into the total instead."""
    if total is None:
        return conform(term, type.shape)
    if isinstance(term, Symbol) and (scatter := scatter_into_zeros(term.value)) is not None:
        operands = [Symbol(value, term.builder) for value in scatter.inputs[1:]]
        return apply_one(scatter_p, total, *operands, **scatter.attrs)
    return total + conform(term, type.shape)
