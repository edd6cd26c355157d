"""Distinct values and membership. No NaN equals another."""

from __future__ import annotations

from typing import Any, NamedTuple

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.array.creation import full
from tigon.ops.array.nonzero import nonzero
from tigon.ops.array.sorting import argsort, searchsorted, sort
from tigon.ops.base.conversion import asarray, promoted
from tigon.ops.base.shaping import concat, flatten, reshape, zeros_like
from tigon.ops.math.cumulative import cumulative_sum


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _starts_run(ordered: Tensor) -> Tensor:
    return concat([full(ordered[:1]._shape, True), ordered[1:] != ordered[:-1]])


def _run_lengths(starts: Tensor, total: Any) -> Tensor:
    ends = concat([starts, reshape(total, [1])])[1:]
    return ends - starts


def unique_values(x: ArrayLike, /) -> Tensor:
    """The distinct values, in order."""
    ordered = sort(flatten(asarray(x)))
    return ordered[_starts_run(ordered)]


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct values in order, and how often each occurs."""
    ordered = sort(flatten(asarray(x)))
    (starts,) = nonzero(_starts_run(ordered))
    return UniqueCounts(ordered[starts], _run_lengths(starts, ordered.size))


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct values in order, where each first occurs in the flattened `x`, which of them
    each element of `x` is, and how often each occurs."""
    x = asarray(x)
    order = argsort(flatten(x))
    ordered = flatten(x)[order]
    is_start = _starts_run(ordered)
    (starts,) = nonzero(is_start)
    inverse = zeros_like(order).at[order].set(cumulative_sum(is_start) - 1)
    counts = _run_lengths(starts, x.size)
    return UniqueAll(ordered[starts], order[starts], reshape(inverse, x._shape), counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct values in order, and which of them each element of `x` is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` occurs in `x2`; with `invert`, whether it does not."""
    values, members = promoted(*[x if type(x) is float else asarray(x) for x in (x1, x2)])
    table = sort(flatten(members))
    found = searchsorted(table, values, "right") > searchsorted(table, values)
    found = found & (values == values)
    return ~found if invert else found
