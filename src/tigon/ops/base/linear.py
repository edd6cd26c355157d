"""The family of linear ops, and what the ops that take sizes have in common."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from tigon.core.dispatch import apply
from tigon.core.dtypes import int64
from tigon.core.primitive import Derivatives, Op, Primitive, RaggedError
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_attribute,
    check_operands,
)
from tigon.core.types import Shape, TensorType
from tigon.core.typing import SizeLike

SIZE = TensorType(int64)
"""The type of a size that is known only at run time."""

_SIZE_TYPES = frozenset({int, type(None)})


class Linear(Primitive):
    """Linear in its first input. It states its transpose, and both derivative modes follow.

    `transpose` takes the cotangent, then the inputs and attributes. An op that would not keep
    structural zeros as they are needs a `tangent` too, which takes what the op does.
    """

    def __init__(
        self,
        name: str,
        *,
        transpose: Callable[..., Tensor],
        tangent: Callable[..., Tensor] | None = None,
        **rules: Any,
    ) -> None:
        super().__init__(name, **rules)
        self._transpose, self._tangent = transpose, tangent

    def passes_derivative(self, index: int) -> bool:
        return index == 0

    def vjp_reads(self, active: tuple[bool, ...]) -> Container[int]:
        return range(1, len(active))

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        assert tangents[0] is not None
        if self._tangent is not None:
            return [self._tangent(tangents[0], *op.inputs[1:], **op.attrs)]
        return apply(self, [tangents[0], *op.inputs[1:]], op.attrs)

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        cotangent = self._transpose(cotangents[0], *op.inputs, **op.attrs)
        return [cotangent, *[None] * (len(op.inputs) - 1)]


def check_sizes(op: str, sizes: Shape, operands: Sequence[TensorType]) -> None:
    """For a type rule: `sizes` holds integers, and a None for each operand."""
    is_valid = type(sizes) is tuple and _SIZE_TYPES.issuperset(map(type, sizes))
    check_attribute(op, "sizes", is_valid)
    if operands or None in sizes:
        check_operands(op, tuple(operands) == (SIZE,) * sizes.count(None), *operands)


def split_sizes(sizes: Iterable[SizeLike]) -> tuple[Shape, list[Tensor]]:
    """A `sizes` attribute, and the operands that fill its Nones at run time."""
    static: list[int | None] = []
    operands: list[Tensor] = []
    for size in sizes:
        if isinstance(size, Tensor) and type(size) is not Tensor:
            if size.ndim or size.dtype.kind not in "iu":
                raise TypeError(f"a size must be an integer scalar, got {size.type}")
            static.append(None)
            operands.append(size.astype("int64"))
        else:
            static.append(operator.index(size))
    return tuple(static), operands


def join_sizes(sizes: Shape, operands: Iterable[Any]) -> tuple[Any, ...]:
    """The inverse of `split_sizes`, for operands of any kind."""
    remaining = iter(operands)
    return tuple(next(remaining) if size is None else size for size in sizes)


def shared_sizes(sizes: Shape, operands: Sequence[Tensor], batched: Sequence[bool]) -> Any:
    """`join_sizes` for a batching rule. The operands are the last inputs of the op."""
    if any(batched[len(batched) - len(operands) :]):
        raise RaggedError
    return join_sizes(sizes, operands)
