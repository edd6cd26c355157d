"""Running totals for the cotangents of large arrays.

A loop, branch or call that reads a few elements of one adds to its total in place. Giving back a
whole array of zeros each time would make the backward pass quadratic.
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

_LARGE = 32


def is_large(type: TensorType) -> bool:
    return type.size is None or type.size > _LARGE


def has_total(types: Sequence[TensorType], active: Flags, carried: int = 0) -> list[bool]:
    """Which parameters take a total. Those that a loop carries are new on each trip."""
    return [
        flag and position >= carried and is_large(type)
        for position, (type, flag) in enumerate(zip(types, active, strict=True))
    ]


def add_to_total(total: Tensor | None, term: Tensor, type: TensorType) -> Tensor:
    if total is None:
        return conform(term, type.shape)
    if isinstance(term, Symbol) and (scatter := scatter_into_zeros(term.value)) is not None:
        operands = [Symbol(value, term.builder) for value in scatter.inputs[1:]]
        return apply_one(scatter_p, total, *operands, **scatter.attrs)
    return total + conform(term, type.shape)
