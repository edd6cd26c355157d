"""Sorting, searching and sets.

Every sort is stable and complete. NumPy leaves the order of ties, and that on each side of a
partition, to the CPU.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tigon.core.dtypes import bool_
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.common import (
    as_indices,
    check_same_shape,
    flat,
    flat_unless_axis,
    real_operand,
    require,
    with_rank,
)
from tigon.ops.array import sets, sorting
from tigon.ops.array.creation import ones
from tigon.ops.array.indexing import take_along_axis
from tigon.ops.array.manipulation import diff
from tigon.ops.array.nonzero import nonzero
from tigon.ops.array.sorting import searchsorted
from tigon.ops.base.arguments import check_choice, one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import concat, flatten, moveaxis, reshape, zeros_like
from tigon.ops.math.arithmetic import isnan
from tigon.ops.math.cumulative import cumulative_sum, reverse


def _check_kind(kind: str | None) -> None:
    kinds = (None, "quicksort", "mergesort", "heapsort", "stable")
    check_choice("sort", "kind", kind, kinds)


def sort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: Any = None
) -> Tensor:
    _check_kind(kind)
    return sorting.sort(*flat_unless_axis("sort", a, axis))


def argsort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: Any = None
) -> Tensor:
    _check_kind(kind)
    return sorting.argsort(*flat_unless_axis("argsort", with_rank(a, 1), axis))


def _partitioning(order: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def partition(a: ArrayLike, kth: Any, axis: int | None = -1) -> Tensor:
        x, axis = flat_unless_axis("partition", a, axis)
        size, place = x._shape[axis], as_indices("partition", kth)
        outside = ((place < -size) | (place >= size)) & (x.size > 0)
        raise_if(outside, ValueError("partition: `kth` is out of bounds"))
        return order(x, axis)

    return partition


partition, argpartition = _partitioning(sort), _partitioning(argsort)


def lexsort(keys: Any, axis: int = -1) -> Tensor:
    """Stable sorts by each key in turn, so that the last decides."""
    columns = [asarray(key) for key in keys]
    require(columns and columns[0].ndim, "`lexsort` of scalars")
    order = argsort(columns[0], axis)
    for column in columns[1:]:
        check_same_shape(column, order, ValueError("all keys need to be the same shape"))
        order = take_along_axis(order, argsort(take_along_axis(column, order, axis), axis), axis)
    return order


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    if (values := asarray(x)).dtype.kind == "c":
        raise TypeError("x may not be complex")
    edges, side = asarray(bins), "left" if right else "right"
    if edges.ndim != 1:
        raise ValueError(f"digitize: `bins` must be a vector, got {edges.type}")
    falls, rises = (edges[1:] < edges[:-1]).any(), (edges[1:] > edges[:-1]).any()
    raise_if(falls & rises, ValueError("bins must be monotonically increasing or decreasing"))
    place = searchsorted(where(falls, reverse(edges, 0), edges), values, side)
    return where(falls, edges.size - place, place)


def _starts_run(ordered: Tensor, equal_nan: bool) -> Tensor:
    """Which rows differ from the one before."""
    later, earlier = ordered[1:], ordered[:-1]
    differs = later != earlier
    if equal_nan:
        differs = differs & ~(isnan(later) & isnan(earlier))
    first = ones(ordered[:1]._shape[0], bool_)
    return concat([first, differs.any(tuple(range(1, ordered.ndim)))])


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    x = real_operand("unique", ar)
    if axis is None or x.ndim == 1:
        rows, axis_of_rows = flatten(x), one_axis("unique", axis or 0, 1)
        order, shape_of_inverse = argsort(rows), x._shape
    else:
        rows, axis_of_rows = moveaxis(x, axis, 0), axis
        columns = reshape(rows, (rows._shape[0], math.prod(rows._shape[1:]))).T
        require(columns.type.shape[0], "`unique` of rows whose length is not known")
        order, shape_of_inverse, equal_nan = lexsort(columns[::-1]), rows._shape[:1], False
    is_start = _starts_run(rows[order], equal_nan)
    (starts,) = nonzero(is_start)
    results = [moveaxis(rows[order[starts]], 0, axis_of_rows)]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = zeros_like(order).at[order].set(cumulative_sum(is_start) - 1)
        results.append(reshape(inverse, shape_of_inverse))
    if return_counts:
        results.append(diff(starts, append=order.size))
    return tuple(results) if len(results) > 1 else results[0]


def isin(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    return sets.isin(asarray(element), asarray(test_elements), invert=invert)


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Any:
    return unique(concat([flat(ar1), flat(ar2)]))


def _both(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool) -> Tensor:
    return sort(concat([flat(x) if assume_unique else unique(x) for x in (ar1, ar2)]))


def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tensor:
    ordered = _both(ar1, ar2, assume_unique)
    return ordered[1:][ordered[1:] == ordered[:-1]]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tensor:
    ordered = _both(ar1, ar2, assume_unique)
    is_edge = concat([_starts_run(ordered, equal_nan=False), asarray([True])])
    return ordered[is_edge[1:] & is_edge[:-1]]


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tensor:
    x: Tensor = flat(ar1) if assume_unique else unique(ar1)
    return x[isin(x, ar2, invert=True)]
