"""Matrix products. One bilinear primitive, a two-operand einsum, serves them all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, bool_, int64
from tigon.core.primitive import Derivatives, Members, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_attribute,
    check_dtypes,
    check_shapes,
    is_tuple_of,
)
from tigon.core.types import TensorType, broadcast_shapes
from tigon.core.typing import ArrayLike
from tigon.ops.base.arguments import one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, promoted
from tigon.ops.base.elementwise import NUMBERS, where
from tigon.ops.base.shaping import broadcast_to, expand_dims, moveaxis, permute_dims
from tigon.ops.base.structural_zeros import all_live, has_no_zeros, is_live, mark_live, restore_live
from tigon.ops.math.complex_numbers import conj

Labels: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]
"""A label for each axis of both operands and the result. Each is in at least two of the three.

A matrix product is `((0, 1), (1, 2), (0, 2))`, as einsum's "ij,jk->ik".
"""


_CHEAP_COPY = 1 << 12  # So many elements stay in the first cache.
_OPEN_SIZE = 256  # A guess at a dimension that is known only at run time.


def _are_valid(labels: Labels, a: TensorType, b: TensorType) -> bool:
    if not (is_tuple_of(labels, tuple) and len(labels) == 3):
        return False
    if not all(is_tuple_of(own, int) and len(set(own)) == len(own) for own in labels):
        return False
    left, right, out = map(set, labels)
    has_ranks = (len(left), len(right)) == (len(a.shape), len(b.shape))
    # The result has each label that only one operand has, and none that neither has.
    return has_ranks and left ^ right <= out <= left | right


def _label_sizes(a: Any, b: Any, labels: Labels) -> dict[int, Any]:
    """The size that each label stands for, in two types or in two arrays."""
    sizes = dict(zip(labels[0], a.shape, strict=True))
    for label, size in zip(labels[1], b.shape, strict=True):
        if sizes.get(label) is None:
            sizes[label] = size
        elif size not in (None, sizes[label]):
            check_shapes("matmul", False, *[TensorType(x.dtype, x.shape) for x in (a, b)])
    return sizes


def _infer_dot(a: TensorType, b: TensorType, /, *, labels: Labels) -> TensorType:
    check_dtypes("dot", NUMBERS, a, b)
    check_attribute("dot", "labels", _are_valid(labels, a, b))
    sizes = _label_sizes(a, b, labels)
    return a.with_shape(sizes[label] for label in labels[2])


def _dot(a: Array, b: Array, *, labels: Labels) -> Array:
    """As one stack of matrix products, `[both, rows, inner] @ [both, inner, columns]`."""
    left, right, out = labels
    dims = _label_sizes(a, b, labels)
    both = [label for label in out if label in left and label in right]
    rows = [label for label in out if label not in right]
    columns = [label for label in out if label not in left]
    inner = [label for label in left if label not in out]

    def matrices(x: Array, own: tuple[int, ...], *groups: list[int]) -> Array:
        ordered = x.transpose([own.index(label) for group in groups for label in group])
        return ordered.reshape([math.prod(dims[label] for label in group) for group in groups])

    product = matrices(a, left, both, rows, inner) @ matrices(b, right, both, inner, columns)
    order = both + rows + columns
    unpacked: Array = product.reshape([dims[label] for label in order])
    return unpacked.transpose([order.index(label) for label in out])


def _batch_dot(
    members: Members, batched: Sequence[bool], a: Tensor, b: Tensor, *, labels: Labels
) -> Tensor:
    member = (1 + max(labels[0] + labels[1], default=0),)
    left, right, out = labels
    if batched[0]:
        left += member
    if batched[1]:
        right += member
    return dot(a, b, (left, right, out + member))


def _dot_derivative(a: Tensor, b: Tensor, labels: Labels, position: int) -> Tensor:
    """The product, where the operand at `position` is a derivative.

    An element of the result is structural if all those that are summed into it are. The result is
    masked to that end, unless it is the largest of the three, as an outer product is, and masking a
    copy of the other operand costs little. A batch of those still adds up to one matrix product.
    """
    operands, own, out = [a, b], labels[position], labels[2]
    derivative = operands[position]
    if has_no_zeros(derivative):
        return all_live(dot(a, b, labels))
    kept = [label for label in own if label in out]
    live = is_live(derivative).any(axis=tuple(n for n, x in enumerate(own) if x not in out))
    is_alive = live.any()
    live = permute_dims(live, [kept.index(label) for label in out if label in own])
    live = expand_dims(live, [n for n, label in enumerate(out) if label not in own])
    sizes = _label_sizes(a.type, b.type, labels)
    *counts, result = (math.prod(sizes[x] or _OPEN_SIZE for x in each) for each in labels)
    if result <= max(counts) or counts[1 - position] > max(_CHEAP_COPY, result // 8):
        return mark_live(live, dot(a, b, labels))
    if type(is_alive) is not Tensor or not is_alive:
        operands[1 - position] = where(is_alive, operands[1 - position], 0)
    return restore_live(live, dot(operands[0], operands[1], labels))


class _Dot(Primitive):
    def passes_derivative(self, index: int) -> bool:
        return True

    def vjp_reads(self, active: tuple[bool, ...]) -> list[int]:
        return [1 - position for position, flag in enumerate(active) if flag]

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        (a, b), (da, db) = op.inputs, tangents
        terms = [
            _dot_derivative(x, y, op.attrs["labels"], position)
            for position, (x, y) in enumerate(((da, b), (a, db)))
            if x is not None and y is not None
        ]
        return [sum(terms[1:], terms[0])]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        (a, b), (cotangent,), (left, right, out) = op.inputs, cotangents, op.attrs["labels"]
        assert cotangent is not None
        return [
            _dot_derivative(cotangent, b, (out, right, left), 0) if wanted[0] else None,
            _dot_derivative(a, cotangent, (left, out, right), 1) if wanted[1] else None,
        ]


dot_p = _Dot("dot", infer=_infer_dot, numpy=_dot, batch=_batch_dot)


def dot(a: Tensor, b: Tensor, labels: Labels) -> Tensor:
    if a.dtype == bool_:
        return dot(asarray(a, int64), asarray(b, int64), labels) != 0
    return apply_one(dot_p, a, b, labels=labels)


def _broadcast_stacks(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Make the stacking axes that both operands have equal in size."""
    try:
        broadcast_shapes("matmul", [x.type.with_shape(x.type.shape[:-2]) for x in (a, b)])
    except ValueError:
        raise ValueError(f"matmul: the shapes of {a.type} and {b.type} do not match") from None
    shapes = list(a._shape), list(b._shape)
    for axis in range(-min(a.ndim, b.ndim), -2):
        m, n = shapes[0][axis], shapes[1][axis]
        if isinstance(m, Tensor):
            m = where(m == 1, n, m)
        elif m == 1:
            m = n
        shapes[0][axis] = shapes[1][axis] = m
    return broadcast_to(a, shapes[0]), broadcast_to(b, shapes[1])


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for stacks of matrices."""
    a, b = promoted(x1, x2)
    if not a.ndim or not b.ndim:
        raise ValueError(f"matmul: a scalar has no axis to contract, got {a.type} and {b.type}")
    if min(a.ndim, b.ndim) > 2:
        a, b = _broadcast_stacks(a, b)
    row = (0,) if a.ndim > 1 else ()
    inner = (1,)
    column = (2,) if b.ndim > 1 else ()
    stacks = [tuple(range(x.ndim, 2, -1)) for x in (a, b)]
    left, right = stacks[0] + row + inner, stacks[1] + inner + column
    return dot(a, b, (left, right, max(stacks, key=len) + row + column))


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The outer product of two vectors."""
    a, b = asarray(x1), asarray(x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer: expected two vectors, got {a.type} and {b.type}")
    return expand_dims(a, 1) * b


def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """Swap the last two axes."""
    tensor = asarray(x)
    if tensor.ndim < 2:
        raise ValueError(f"matrix_transpose: expected at least two axes, got {tensor.type}")
    return moveaxis(tensor, -1, -2)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along an axis. The other axes broadcast."""
    a, b = (moveaxis(x, one_axis("vecdot", axis, x.ndim), -1) for x in promoted(x1, x2))
    error = ValueError(f"vecdot: {a.type} and {b.type} differ in the axis that is summed")
    raise_if(a._shape[-1] != b._shape[-1], error)
    return matmul(conj(a)[..., None, :], b[..., None])[..., 0, 0]


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[int | Sequence[int]] = 2
) -> Tensor:
    """Sum products over pairs of axes: the last `axes` of `x1` and the first of `x2`, or those in
    two lists."""
    a, b = promoted(x1, x2)
    if not isinstance(axes, Sequence):
        if axes < 0:
            raise ValueError(f"tensordot: `axes` must not be negative, got {axes}")
        axes = range(-axes, 0), range(axes)
    own, other = (some_axes("tensordot", n, x.ndim) for n, x in zip(axes, (a, b), strict=True))
    error = ValueError(f"tensordot: axes {own} of {a.type} do not match axes {other} of {b.type}")
    raise_if(len(own) != len(other), error)
    for i, j in zip(own, other, strict=True):
        raise_if(a._shape[i] != b._shape[j], error)
    left = tuple(range(a.ndim))
    right = tuple(own[other.index(n)] if n in other else a.ndim + n for n in range(b.ndim))
    return dot(a, b, (left, right, tuple(label for label in left + right if label not in own)))
