"""Stacks, on which reverse mode and the program-counter machine save values.

A stack is a linear tensor, of rows or of 64-bit words, and the number of them in use. Pushing is a
scatter and popping a gather, so batching gives each member its own stack pointer with no rules of
its own, and a back end needs only the three small primitives here.

    push(x), for x: float64[3]    is    words = reserve(words, top + 3)
                                        words = scatter(words, bitcast(x), top + iota(3))
                                        top = top + 3
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, DType, float64, int64, real_dtype
from tigon.core.primitive import Primitive
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.iota import iota
from tigon.ops.base.linear import join_sizes, shared_sizes, split_sizes
from tigon.ops.base.shaping import reshape
from tigon.ops.math.complex_numbers import from_parts, imag, real

WORDS = TensorType(int64, (None,), linear=True)
TOP = TensorType(int64)

DEFAULT_BUDGET = 64 << 20
"""The bytes that the gradient of a loop may push before it turns to checkpoints."""
OVER_LIMIT = "a stack has passed its limit"


def new_stack(row: Sequence[Dim], dtype: DType) -> Tensor:
    """A linear tensor of no rows yet. `reserve` adds rows, whose contents are undefined."""
    sizes, operands = split_sizes(row)
    return apply_one(new_stack_p, *operands, sizes=sizes, dtype=dtype)


def _reserve(words: Array, needed: Array, limit: float = math.inf) -> Array:
    if needed.max(initial=0) <= len(words):
        return words
    if needed.max() * math.prod(words.shape[1:]) * words.itemsize > limit:
        raise MemoryError(OVER_LIMIT)
    grown = np.zeros((2 * needed.max(), *words.shape[1:]), words.dtype)
    grown[: len(words)] = words
    return grown


new_stack_p: Primitive = Primitive(
    "new_stack",
    infer=lambda *operands, sizes, dtype: TensorType(dtype, (None, *sizes), linear=True),
    numpy=lambda *operands, sizes, dtype: np.zeros((0, *join_sizes(sizes, operands)), dtype),
    batch=lambda members, batched, *operands, sizes, dtype: new_stack(
        (*shared_sizes(sizes, operands, batched), members.size), dtype
    ),
)
# Makes room for the largest element of `needed`. If the stack has to grow, and would hold more
# bytes than the optional `limit`, it raises MemoryError.
reserve_p: Primitive = Primitive(
    "reserve",
    infer=lambda words, needed, limit=None: words,
    numpy=_reserve,
    batch=lambda members, batched, words, needed, **attrs: apply_one(
        reserve_p, words, needed, **attrs
    ),
)
bitcast_p: Primitive = Primitive(
    "bitcast",
    infer=lambda x, *, dtype: x._replace(dtype=dtype),
    numpy=lambda x, *, dtype: x.view(dtype),
    batch=lambda members, batched, x, *, dtype: apply_one(bitcast_p, x, dtype=dtype),
)


def reserve(stack: Tensor, rows: Tensor) -> Tensor:
    return apply_one(reserve_p, stack, rows)


def row_shape(type: TensorType) -> tuple[int, ...]:
    """How a value of this static type lies on a stack of rows."""
    return (type.size or 0,) if type.shape else ()


def write_row(
    stack: Tensor, position: Tensor, x: Tensor, type: TensorType, mask: Tensor | None = None
) -> Tensor:
    """Store a value of this type in a reserved row. A mask adds an axis, for the members."""
    row = reshape(x, (*row_shape(type), *x._shape[len(type.shape) :]))
    operands = [row, asarray(True) if mask is None else mask, position]
    rank = row.ndim
    return apply_one(scatter_p, stack, *operands, axes=(None, *range(rank)), rank=rank, add=False)


def read_row(
    stack: Tensor, position: Tensor, type: TensorType, mask: Tensor | None = None
) -> Tensor:
    operands, rank = [stack, asarray(True) if mask is None else mask, position], stack.ndim - 1
    row = apply_one(gather_p, *operands, axes=(None, *range(rank)), rank=rank)
    return reshape(row, (*type.static_shape, *position._shape))


def _positions(start: Tensor, shape: Sequence[Dim]) -> list[Tensor]:
    """The mask and index operands for a value of this shape."""
    return [asarray(True), start + reshape(iota(math.prod(shape)), shape) if shape else start]


def _real_parts(x: Tensor) -> list[Tensor]:
    return [real(x), imag(x)] if x.dtype.kind == "c" else [x]


class Stack(NamedTuple):
    words: Tensor
    top: Tensor

    @staticmethod
    def empty() -> Stack:
        return Stack(new_stack((), int64), asarray(0))

    def push(self, values: Sequence[Tensor]) -> Stack:
        """Push the values, and above them their run-time dimensions."""
        values = [part for x in values for part in _real_parts(x)]
        dims = [asarray(dim) for x in values for dim in x._shape if isinstance(dim, Tensor)]
        return self._push_frame(values)._push_frame(dims)

    def pop(self, types: Sequence[TensorType]) -> tuple[Stack, list[Tensor]]:
        """The inverse of `push`, for values of these types."""
        stored = [
            type._replace(dtype=real_dtype(type.dtype))
            for type in types
            for _ in range(2 if type.dtype.kind == "c" else 1)
        ]
        stack, dims = self._pop_frame([TOP] * sum(type.shape.count(None) for type in stored), ())
        stack, values = stack._pop_frame(stored, dims)
        parts = iter(values)
        return stack, [
            from_parts(next(parts), next(parts)) if type.dtype.kind == "c" else next(parts)
            for type in types
        ]

    def _push_frame(self, values: Sequence[Tensor]) -> Stack:
        if not values:
            return self
        top = self.top + sum(value.size for value in values)
        words, offset = reserve(self.words, top), 0
        for value in values:
            if value.type.differentiable:
                value = apply_one(bitcast_p, value.astype(float64), dtype=int64)
            operands = [value.astype(int64), *_positions(self.top + offset, value._shape)]
            words = apply_one(scatter_p, words, *operands, axes=(None,), rank=value.ndim, add=False)
            offset += value.size
        return Stack(words, top)

    def _pop_frame(
        self, types: Sequence[TensorType], dims: Sequence[Tensor]
    ) -> tuple[Stack, list[Tensor]]:
        """The inverse of `_push_frame`. `dims` are the run-time dimensions of the types."""
        remaining = iter(dims)
        shapes = [join_sizes(type.shape, remaining) for type in types]
        top = self.top - sum(map(math.prod, shapes)) if types else self.top
        values, offset = [], 0
        for type, shape in zip(types, shapes, strict=True):
            operands = _positions(top + offset, shape)
            value = apply_one(gather_p, self.words, *operands, axes=(None,), rank=len(shape))
            if type.differentiable:
                value = apply_one(bitcast_p, value, dtype=float64)
            values.append(value.astype(type.dtype))
            offset += math.prod(shape)
        return Stack(self.words, top), values
