"""Primitives that only this back end makes."""

from __future__ import annotations

from tigon.core.dtypes import bool_
from tigon.core.primitive import Primitive
from tigon.core.types import TensorType
from tigon.ops.math.arithmetic import multiply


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

rounded_product_p = PrivatePrimitive(
    "rounded_product", infer=lambda *types: multiply.infer(types, {})
)
"""A product of floats that never contracts with a sum into a fused multiply-add."""
