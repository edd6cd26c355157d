"""Sorting, and searching among sorted values. NaN sorts last."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, int64
from tigon.core.primitive import Members, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_attribute,
    check_axis,
    check_operands,
    same_along_axis,
)
from tigon.core.types import TensorType
from tigon.core.typing import ArrayLike
from tigon.ops.array.indexing import take, take_along_axis
from tigon.ops.base.arguments import check_choice, one_axis
from tigon.ops.base.conversion import asarray, promoted
from tigon.ops.base.linearised import Linearised
from tigon.ops.math.cumulative import reverse


def _infer_argsort(x: TensorType, /, *, axis: int) -> TensorType:
    check_axis("argsort", axis, x)
    return x._replace(dtype=int64)


argsort_p: Primitive = Primitive(
    "argsort",
    infer=_infer_argsort,
    numpy=lambda x, *, axis: np.argsort(x, axis, stable=True),
    batch=lambda members, batched, x, *, axis: argsort(x, axis),
)


def _sort(x: Array, *, axis: int) -> Array:
    # A stable sort is many times slower, and only the signs of zeros could tell the two apart.
    has_negative_zero = x.dtype.kind == "f" and bool(np.signbit(x[x == 0]).any())
    return np.sort(x, axis, stable=has_negative_zero or x.dtype.kind == "c")


sort_p: Primitive = Linearised(
    "sort",
    infer=partial(same_along_axis, "sort"),
    numpy=_sort,
    tangent=lambda y, x, dx, *, axis: take_along_axis(dx, argsort(x, axis), axis),
    batch=lambda members, batched, x, *, axis: sort(x, axis),
)


def sort(
    x: ArrayLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The elements in order along an axis. The sort is always stable."""
    x = asarray(x)
    axis = one_axis("sort", axis, x.ndim)
    if descending:
        return reverse(sort(reverse(x, axis), axis), axis)
    return apply_one(sort_p, x, axis=axis)


def argsort(
    x: ArrayLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that put the elements in order along an axis. The sort is always stable."""
    x = asarray(x)
    axis = one_axis("argsort", axis, x.ndim)
    if descending:
        last: Tensor = asarray(x._shape[axis] - 1)
        return last - reverse(argsort(reverse(x, axis), axis), axis)
    return apply_one(argsort_p, x, axis=axis)


def _infer_search(table: TensorType, values: TensorType, /, *, side: str) -> TensorType:
    has_ranks = 1 <= len(table.shape) <= 1 + len(values.shape)
    check_operands("searchsorted", table.dtype == values.dtype and has_ranks, table, values)
    check_attribute("searchsorted", "side", isinstance(side, str) and side in ("left", "right"))
    return values._replace(dtype=int64)


def _search(table: Array, values: Array, *, side: Any) -> Array:
    """The table's axes after its first are those of enclosing batches, and end `values` too."""
    places = np.empty(values.shape, int64)
    for member in np.ndindex(table.shape[1:]):
        places[..., *member] = np.searchsorted(table[:, *member], values[..., *member], side)
    return places


def _batch_search(
    members: Members, batched: Sequence[bool], table: Tensor, values: Tensor, *, side: str
) -> Tensor:
    table = table if batched[0] or table.ndim == 1 else members.spread(table)
    values = values if batched[1] else members.spread(values)
    return apply_one(searchsorted_p, table, values, side=side)


searchsorted_p: Primitive = Primitive(
    "searchsorted",
    infer=_infer_search,
    numpy=_search,
    batch=_batch_search,
)


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike | None = None
) -> Tensor:
    """Where each of `x2` belongs in the sorted vector `x1`: on this side of any equal elements.

    `sorter`, if given, holds the indices that sort `x1`.
    """
    check_choice("searchsorted", "side", side, ("left", "right"))
    table, values = promoted(x1, asarray(x2))
    if table.ndim != 1:
        raise ValueError(f"searchsorted: `x1` must be a vector, got {table.type}")
    table = table if sorter is None else take(table, sorter)
    return apply_one(searchsorted_p, table, values, side=side)
