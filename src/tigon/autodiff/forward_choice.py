"""Forward mode in place of reverse, for the gradient of a loop or a recursion by one number.

It takes one pass, and saves nothing. The modes multiply the same slopes in opposite orders, so a
finite tangent is the gradient. One that is not finite may be an overflow that reverse mode escapes,
or NaN where that gives an infinity; reverse mode then runs after all, as a *fallback*.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tigon.core.primitive import Primitive
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import Elementwise, chain_p, where
from tigon.ops.base.linear import Linear
from tigon.ops.base.shaping import concat_p
from tigon.ops.base.structural_zeros import (
    STRUCTURAL_ZERO,
    Marking,
    is_live,
    structural_zero,
    sum_derivative,
)
from tigon.ops.math.reductions import Reduction

fallbacks: list[Callable[[Tensor, Callable[[], Tensor]], Tensor]] = []
"""Staging registers here what gives a tensor if it is finite, and else what a function computes."""


def is_one_number(type: TensorType) -> bool:
    return type.dtype.kind == "f" and not type.shape


def modes_agree(
    primitive: Primitive, inputs: Sequence[TensorType], outputs: Sequence[TensorType]
) -> bool:
    """Whether both modes of an op follow each real element by itself.

    A matrix product takes a row as a whole, and a custom gradient need not be a derivative.
    """
    kinds = [{type.dtype.kind for type in side} for side in (inputs, outputs)]
    if any(side.isdisjoint("fc") for side in kinds):
        return True
    is_simple = isinstance(primitive, Elementwise | Linear | Marking | Reduction)
    return (is_simple or primitive in (concat_p, scatter_p)) and "c" not in kinds[0] | kinds[1]


def weighted_tangents(pairs: Iterable[tuple[Tensor, Tensor]], source: TensorType) -> Tensor:
    """The source's cotangent, from the cotangent and the tangent of each result."""
    total = structural_zero(source.dtype)
    for cotangent, tangent in pairs:
        terms = where(is_live(tangent), chain_p(cotangent, tangent), STRUCTURAL_ZERO)
        total = total + asarray(sum_derivative(terms, tuple(range(terms.ndim))), source.dtype)
    return total
