"""Gather and scatter, in a form that batches without moving any data.

Both run over the positions of an *index space* of rank `rank`. For each axis of `x`, `axes` says
where its coordinate comes from: an axis of the index space, or (None) the next index operand. The
index operands and the mask broadcast to the index space. A position outside the mask does
nothing: it neither reads, writes nor raises. Negative indices count from the end.

    x[i]           for a matrix x and a vector i    axes=(None, 1)     rank=2, with i as a column
    x[:, j]        for a scalar j                   axes=(0, None)     rank=1
    x[i, j]        for vectors i and j              axes=(None, None)  rank=1

Batching adds one axis to the end of the index space. A batched `x` takes its last coordinate from
that axis, and a shared `x` is read where it is.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, bool_, complex64, float32, int64
from tigon.core.primitive import Attrs, Derivatives, Members, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    are_distinct_indices,
    check_attribute,
    check_operands,
    is_index,
)
from tigon.core.types import Shape, TensorType, broadcast_shapes
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import align, where
from tigon.ops.base.iota import iota
from tigon.ops.base.linear import Linear
from tigon.ops.base.shaping import reshape, structural_zeros_like
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO

Axes: TypeAlias = tuple[int | None, ...]

OUT_OF_BOUNDS = "index {} is out of bounds for an axis of size {}"

_EXACT_FLOATS = 1 << 24  # A float32 holds every integer up to this.
_MAX_RANK = 64  # NumPy's limit.


class LookupAttrs(dict[str, Any]):
    """The attributes of a gather of whole rows whose gradient may be kept as rows.

    Only the class marks it, so back ends and files see an ordinary gather.
    """


def is_lookup(attrs: Attrs) -> bool:
    return type(attrs) is LookupAttrs


class InBoundsAttrs(dict[str, Any]):
    """The attributes of an access of Tigon's own, whose indices are from 0 up to the size.

    Native code leaves out its check. The node still counts as one that may raise, so that nothing
    runs it ahead of the tests that make this true. A rule or a file that makes a new node from it
    drops the mark.
    """


def is_in_bounds(attrs: Attrs) -> bool:
    return type(attrs) is InBoundsAttrs


def _check_selection(
    op: str, x: TensorType, mask: TensorType, indices: Sequence[TensorType], axes: Axes, rank: int
) -> None:
    check_attribute(op, "rank", is_index(rank, _MAX_RANK + 1))
    check_attribute(op, "axes", type(axes) is tuple and len(axes) == len(x.shape))
    kept = tuple(axis for axis in axes if axis is not None)
    check_attribute(op, "axes", are_distinct_indices(kept, rank))
    check_attribute(op, "axes", len(kept) + len(indices) == len(axes))
    is_typed = mask.dtype == bool_ and all(index.dtype == int64 for index in indices)
    do_fit = all(len(selector.shape) <= rank for selector in (mask, *indices))
    check_operands(op, is_typed and do_fit, x, mask, *indices)


def _index_space(x: TensorType, selectors: Sequence[TensorType], axes: Axes, rank: int) -> Shape:
    kept = x.with_shape(x.shape[axes.index(a)] if a in axes else 1 for a in range(rank))
    return broadcast_shapes("indexing", [kept, *selectors])


def _coordinates(
    x: Array, mask: Array, indices: Sequence[Array], axes: Axes, rank: int
) -> tuple[Array, ...]:
    """For each axis of `x`, its coordinate at each position. Idle positions get zeros."""
    coordinates, remaining = [], iter(indices)
    for size, axis in zip(x.shape, axes, strict=True):
        if axis is not None:
            coordinates.append(np.arange(size).reshape([size] + [1] * (rank - 1 - axis)))
            continue
        index = np.where(mask, next(remaining), 0)
        outside = mask & ((index < -size) | (index >= size))
        if outside.any():
            raise IndexError(OUT_OF_BOUNDS.format(index[outside][0], size))
        coordinates.append(index)
    return tuple(coordinates)


def _simple_key(x: Array, mask: Array, indices: Sequence[Array], axes: Axes, rank: int) -> Any:
    """`[:, ..., :, index]` if that is all the selection is, since NumPy then moves whole rows."""
    if len(indices) != 1 or mask.ndim or not mask or not x.size or not indices[0].size:
        return None
    before, (index,) = axes.index(None), indices
    end = rank - (x.ndim - before - 1)
    shape = (1,) * (rank - index.ndim) + index.shape
    if axes != (*range(before), None, *range(end, rank)):
        return None
    if set(shape[:before] + shape[end:]) - {1}:  # The index varies along an axis of `x`.
        return None
    if index.min() < -x.shape[before] or index.max() >= x.shape[before]:
        return None
    return (*[slice(None)] * before, index.reshape(shape[before:end]))


def _gather(x: Array, mask: Array, *indices: Array, axes: Axes, rank: int) -> Array:
    if (key := _simple_key(x, mask, indices, axes, rank)) is not None:
        return np.asarray(x.take(key[-1], len(key) - 1))
    coordinates = _coordinates(x, mask, indices, axes, rank)
    shape = np.broadcast_shapes((1,) * rank, mask.shape, *[c.shape for c in coordinates])
    if not x.size:
        return np.zeros(shape, x.dtype)
    picked = x[coordinates] if mask.all() else np.where(mask, x[coordinates], x.dtype.type(0))
    return np.broadcast_to(picked, shape)


def scatter_into(
    x: Array, updates: Array, mask: Array, *indices: Array, axes: Axes, rank: int, add: bool
) -> Array:
    """Scatter in place."""
    target, key = x, _simple_key(x, mask, indices, axes, rank)
    if key is None:
        coordinates = _coordinates(x, mask, indices, axes, rank)
        chosen = np.broadcast_to(mask, updates.shape)
        # The new first axis gives a scalar `x` something to be indexed along.
        key = tuple(np.broadcast_to(c, updates.shape)[chosen] for c in (np.array(0), *coordinates))
        target, updates = x[None], updates[chosen]
    if add:
        np.add.at(target, key, updates)
    else:
        target[key] = updates
    return x


def _batch_selectors(
    members: Members, batched: Sequence[bool], selectors: Sequence[Tensor], masked: bool
) -> list[Tensor]:
    mask, *indices = map(align, selectors, batched)
    return [mask & members.mask if masked and members.mask is not None else mask, *indices]


def _batch_gather(
    members: Members, batched: Sequence[bool], x: Tensor, *selectors: Tensor, axes: Axes, rank: int
) -> Tensor:
    # An idle member's index may be out of bounds. And its rows of a stack are uninitialised, so
    # they may hold subnormal floats, which slow the arithmetic on the whole vector.
    masked = any(batched[1:]) or x.type.linear
    aligned = _batch_selectors(members, batched[1:], selectors, masked)
    if batched[0]:
        axes = (*axes, rank)
    return apply_one(gather_p, x, *aligned, axes=axes, rank=rank + 1)


def _batch_scatter(
    members: Members, batched: Sequence[bool], *inputs: Tensor, axes: Axes, rank: int, add: bool
) -> Tensor:
    own = [x if flag else members.spread(x) for x, flag in zip(inputs, batched[:2], strict=False)]
    aligned = _batch_selectors(members, batched[2:], inputs[2:], masked=True)
    return apply_one(scatter_p, *own, *aligned, axes=(*axes, rank), rank=rank + 1, add=add)


def _infer_gather(
    x: TensorType, mask: TensorType, /, *indices: TensorType, axes: Axes, rank: int
) -> TensorType:
    _check_selection("gather", x, mask, indices, axes, rank)
    return TensorType(x.dtype, _index_space(x, [mask, *indices], axes, rank))


gather_p: Linear = Linear(
    "gather",
    infer=_infer_gather,
    numpy=_gather,
    transpose=lambda cotangent, x, *selectors, **attrs: apply_one(
        scatter_p, structural_zeros_like(x), cotangent, *selectors, **attrs, add=True
    ),
    batch=_batch_gather,
    raises=True,
)


def _infer_scatter(
    x: TensorType,
    updates: TensorType,
    mask: TensorType,
    /,
    *indices: TensorType,
    axes: Axes,
    rank: int,
    add: bool,
) -> TensorType:
    _check_selection("scatter", x, mask, indices, axes, rank)
    check_attribute("scatter", "add", type(add) is bool)
    if updates.dtype != x.dtype or len(updates.shape) != rank:
        raise TypeError(f"scatter: cannot write {updates} into {x}")
    _index_space(x, [updates, mask, *indices], axes, rank)
    return x


class _Scatter(Primitive):
    def passes_derivative(self, index: int) -> bool:
        return index < 2

    def vjp_reads(self, active: tuple[bool, ...]) -> range:
        return range(2, len(active))

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        pairs = zip(op.inputs, tangents[:2], strict=False)
        linear = [structural_zeros_like(x) if tangent is None else tangent for x, tangent in pairs]
        return [apply_one(self, *linear, *op.inputs[2:], **op.attrs)]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        (cotangent,), (_, updates, *selectors) = cotangents, op.inputs
        assert cotangent is not None
        where_to = {"axes": op.attrs["axes"], "rank": op.attrs["rank"]}
        of_x = of_updates = None
        if wanted[1]:
            of_updates = apply_one(gather_p, cotangent, *selectors, **where_to)
            if not op.attrs["add"] and any(index.type.size != 1 for index in selectors[1:]):
                survives, cotangent = _survivors(cotangent, of_updates, selectors, where_to)
                of_updates = where(survives, of_updates, STRUCTURAL_ZERO)
        if wanted[0]:
            erase = [cotangent, structural_zeros_like(updates), *selectors]
            of_x = cotangent if op.attrs["add"] else apply_one(self, *erase, **op.attrs)
        return [of_x, of_updates, *[None] * len(selectors)]


def _survivors(
    scratch: Tensor, updates: Tensor, selectors: Sequence[Tensor], where_to: Attrs
) -> tuple[Tensor, Tensor]:
    """Which updates were not overwritten by a later one with the same index.

    Each writes its number to its place in `scratch`, and reads it back. That is the cotangent,
    whose elements there are about to be erased, so the size of the array does not matter.
    """
    numbers = reshape(iota(updates.size), updates._shape)
    digits = [numbers]
    if scratch.dtype in (float32, complex64) and (updates.type.size or math.inf) > _EXACT_FLOATS:
        digits = [numbers % _EXACT_FLOATS, numbers // _EXACT_FLOATS]
    agreements = []
    for digit in digits:
        marks = asarray(digit, scratch.dtype)
        scratch = apply_one(scatter_p, scratch, marks, *selectors, **where_to, add=False)
        agreements.append(apply_one(gather_p, scratch, *selectors, **where_to) == marks)
    return functools.reduce(operator.and_, agreements), scratch


def _scatter(x: Array, *operands: Array, **attrs: Any) -> Array:
    return scatter_into(x.copy(), *operands, **attrs)


scatter_p: Primitive = _Scatter(
    "scatter", infer=_infer_scatter, numpy=_scatter, batch=_batch_scatter, raises=True
)
