"""Primitives that only the fusion pass makes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.core.primitive import Primitive
from tigon.ops.math.arithmetic import multiply


class PrivatePrimitive(Primitive):
    """Left out of the table of primitives, which every back end has to cover.

    One that is only ever inside a fused group needs no type rule.
    """

    def __init__(
        self, name: str, infer: Callable[..., Any] | None = None, *, raises: bool = False
    ) -> None:
        self.name, self.raises = name, raises
        if infer is not None:
            self._infer = infer


check_indices_p = PrivatePrimitive("check_indices", lambda *types, **attrs: (), raises=True)
"""Raises as a `gather` with these operands and attributes would, and has no result."""

rounded_product_p = PrivatePrimitive("rounded_product", lambda *types: multiply.infer(types, {}))
"""A product of floats that never contracts with a sum into a fused multiply-add."""
