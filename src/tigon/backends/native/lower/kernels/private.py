"""Primitives that only this back end makes."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import bool_, int64
from tigon.core.primitive import Members, Primitive
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType, broadcast_shapes
from tigon.ops.base.elementwise import align
from tigon.transforms.speculation import CHEAP


class PrivatePrimitive(Primitive):
    """No other back end runs it, and no file holds it."""

    registered = False


def member_only(name: str) -> PrivatePrimitive:
    """A primitive that is only ever inside a fused group, whose nodes have their types already."""

    def infer(*types: TensorType, **attrs: object) -> None:
        raise TypeError(f"{name} is outside a fused group")

    return PrivatePrimitive(name, infer=infer)


check_indices_p = PrivatePrimitive("check_indices", infer=lambda *types, **attrs: (), raises=True)
"""Raises as a `gather` with these operands and attributes would, and has no result."""

checks_p = PrivatePrimitive("checks", infer=lambda *types, **attrs: (), raises=True)
"""Raises the first of its `errors` whose operand, a scalar, is true."""

fits_int64_p = PrivatePrimitive("fits_int64", infer=lambda x: TensorType(bool_))
"""Whether `abs(x) < 2**63`, for a scalar float64."""

count_p = PrivatePrimitive("count", infer=lambda mask: TensorType(int64))
"""How many elements of a vector of 2 to 64 booleans are true."""


def _with_fixed_rounding(name: str) -> PrivatePrimitive:
    def batch(members: Members, batched: Sequence[bool], *inputs: Tensor) -> Tensor:
        return apply_one(primitive, *map(align, inputs, batched))

    def infer(*types: TensorType) -> TensorType:
        return TensorType(types[0].dtype, broadcast_shapes(name, types))

    primitive = PrivatePrimitive(name, infer=infer, batch=batch)
    CHEAP.add(primitive)
    return primitive


# Arithmetic on floats that LLVM may neither contract into a fused multiply-add nor reorder.
rounded_product_p = _with_fixed_rounding("rounded_product")
rounded_sum_p = _with_fixed_rounding("rounded_sum")
rounded_difference_p = _with_fixed_rounding("rounded_difference")
multiply_add_p = _with_fixed_rounding("multiply_add")
"""`a * b + c`, rounded once if the target has an instruction for that, and otherwise twice."""
