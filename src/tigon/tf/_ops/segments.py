"""TensorFlow's functions that count, rank and group elements."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import tigon as tg
from tigon.core.dtypes import as_dtype
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, SizeLike
from tigon.ops.base.checks import raise_if
from tigon.tf._ops.control import while_loop
from tigon.tf._ops.conversion import Op, convert_to_tensor, op, operands, sizes
from tigon.tf.errors import InvalidArgumentError
from tigon.tf_semantics import arithmetic, arrays, groups
from tigon.tf_semantics.slopes import unconjugated


def _running_totals(combine: Op, rows: Tensor, ids: Tensor) -> Any:
    """The running total within each run of equal ids. Each trip doubles the rows that one covers.

    With `maximum`, the rows `[3, 1, 2, 5]` and the ids `[0, 0, 1, 1]` give `[3, 3, 2, 5]`.
    """
    places = tg.arange(ids._shape[0])

    def double(gap: Tensor, totals: Tensor) -> tuple[Tensor, Tensor]:
        earlier = tg.maximum(places - gap, 0)
        joins = tg.expand_dims((places >= gap) & (ids[earlier] == ids), range(1, rows.ndim))
        return 2 * gap, tg.where(joins, combine(totals[earlier], totals), totals)

    return while_loop(lambda gap, _: gap < ids._shape[0], double, (tg.asarray(1), rows))[1]


def grouped(kind: str, data: Any, segment_ids: Any, count: Any, empty: Any = None) -> Tensor:
    """Reduce the rows that share an id; a negative id drops its row. `empty` fills the gaps."""
    x, ids = convert_to_tensor(data), tg.astype(convert_to_tensor(segment_ids), tg.int64)
    raise_if(ids >= count, InvalidArgumentError("a segment id is out of range"))
    inner = x._shape[ids.ndim :]
    x, ids = tg.reshape(x, (math.prod(ids._shape), *inner)), tg.reshape(ids, [-1])
    ids, trailing = tg.where(ids < 0, count, ids), tuple(range(1, x.ndim))
    members = tg.expand_dims(tg.zeros([count + 1], x.dtype).at[ids].add(1)[:count], trailing)
    if kind in ("sum", "mean", "sqrt_n"):
        total: Tensor = tg.zeros((count + 1, *inner), x.dtype).at[ids].add(x)[:count]
        if kind == "sum":
            return total
        divisor = tg.where(members == 0, 1, members)
        return arithmetic.true_divide(total, divisor if kind == "mean" else tg.sqrt(divisor))
    if empty is None:
        empty = 1 if kind == "prod" else groups.limit(x.dtype, highest=kind == "min")
    order = tg.argsort(ids)
    ids, combine = ids[order], {"max": tg.maximum, "min": tg.minimum, "prod": tg.multiply}[kind]
    x = x[order]
    totals = _running_totals(combine, x if kind == "prod" else tg.stop_gradient(x), ids)
    # The last total of a run is its result. The others go to the row that is dropped.
    is_last = ids != tg.concat([ids, tg.full([1], -1, ids.dtype)])[1:]
    gaps = tg.full((count + 1, *inner), empty, x.dtype)
    result: Tensor = gaps.at[tg.where(is_last, ids, count)].set(totals)
    if kind != "prod" and x.dtype.kind == "f":
        # `x - stop_gradient(x)` is zero but has a gradient, which tied elements share evenly.
        is_chosen = (x == result[ids]) & tg.isfinite(x)
        zeros = tg.where(is_chosen, x - tg.stop_gradient(x), 0)
        ties = grouped("sum", tg.astype(is_chosen, x.dtype), ids, count + 1)
        result = result + grouped("sum", zeros, ids, count + 1) / tg.maximum(ties, 1)
    return result[:count]


def _reducer(kind: str) -> Op:
    reduce = functools.partial(grouped, kind)
    return unconjugated(reduce) if kind == "prod" else reduce


def _unsorted(kind: str) -> Op:
    def reduce(
        data: ArrayLike, segment_ids: ArrayLike, num_segments: SizeLike, *, name: str | None = None
    ) -> Tensor:
        return _reducer(kind)(convert_to_tensor(data), segment_ids, sizes(num_segments))

    reduce.__doc__ = f"The {kind} of the rows that have each id."
    return op(reduce)


def _sorted(kind: str) -> Op:
    def reduce(data: ArrayLike, segment_ids: ArrayLike, *, name: str | None = None) -> Tensor:
        ids = convert_to_tensor(segment_ids)
        error = InvalidArgumentError("segment ids must be sorted, and not negative")
        raise_if(tg.any(ids[1:] < ids[:-1]) | tg.any(ids < 0), error)
        x = convert_to_tensor(data)
        result = _reducer(kind)(x, ids, sizes(ids[-1] + 1), 1 if kind == "prod" else 0)
        return tg.astype(result, x.dtype)

    reduce.__doc__ = f"The {kind} of each run of rows that have one id."
    return op(reduce)


segment_max = _sorted("max")
segment_mean = _sorted("mean")
segment_min = _sorted("min")
segment_prod = _sorted("prod")
segment_sum = _sorted("sum")
unsorted_segment_max = _unsorted("max")
unsorted_segment_mean = _unsorted("mean")
unsorted_segment_min = _unsorted("min")
unsorted_segment_prod = _unsorted("prod")
unsorted_segment_sqrt_n = _unsorted("sqrt_n")
unsorted_segment_sum = _unsorted("sum")


@op
def bincount(
    arr: ArrayLike,
    weights: ArrayLike | None = None,
    minlength: SizeLike | None = None,
    maxlength: SizeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """How often each integer occurs, or the sum of its weights."""
    ids = tg.reshape(convert_to_tensor(arr), [-1])
    raise_if(ids < 0, InvalidArgumentError("bincount: the values must not be negative"))
    count = tg.max(tg.concat([ids + 1, tg.asarray([minlength or 0], ids.dtype)]))
    count = count if maxlength is None else tg.minimum(count, maxlength)
    terms = tg.ones_like(ids, dtype or tg.int32) if weights is None else convert_to_tensor(weights)
    return grouped("sum", tg.reshape(terms, [-1]), tg.where(ids < count, ids, -1), sizes(count))


@op
def confusion_matrix(
    labels: ArrayLike,
    predictions: ArrayLike,
    num_classes: SizeLike | None = None,
    weights: ArrayLike | None = None,
    dtype: DTypeLike = tg.int32,
    *,
    name: str | None = None,
) -> Tensor:
    """How often each label, a row, got each prediction, a column."""
    rows, columns = (tg.astype(convert_to_tensor(x), tg.int64) for x in (labels, predictions))
    raise_if((rows < 0) | (columns < 0), InvalidArgumentError("a class must not be negative"))
    count = sizes(tg.max(tg.maximum(rows, columns)) + 1 if num_classes is None else num_classes)
    terms = tg.asarray(1 if weights is None else weights, dtype)
    result: Tensor = tg.zeros([count, count], dtype).at[rows, columns].add(terms)
    return result


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@op
def top_k(
    input: ArrayLike,
    k: SizeLike = 1,
    sorted: bool = True,
    index_type: DTypeLike = tg.int32,
    *,
    name: str | None = None,
) -> TopK:
    """The `k` largest elements along the last axis, in descending order, and their indices."""
    values, order = arrays.top_k(convert_to_tensor(input), sizes(k), InvalidArgumentError)
    return TopK(values, tg.astype(order, index_type))


@op
def in_top_k(
    targets: ArrayLike, predictions: ArrayLike, k: SizeLike, *, name: str | None = None
) -> Tensor:
    """Whether fewer than `k` classes of each row score above its target."""
    scores, wanted = convert_to_tensor(predictions), convert_to_tensor(targets)
    is_class = (wanted >= 0) & (wanted < scores._shape[-1])
    own = tg.take_along_axis(scores, tg.where(is_class, wanted, 0)[..., None], -1)
    result: Tensor = (tg.sum(scores > own, -1) < k) & is_class & tg.all(tg.isfinite(scores), -1)
    return result


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


@op
def unique_with_counts(
    x: ArrayLike, out_idx: DTypeLike = tg.int32, *, name: str | None = None
) -> UniqueWithCounts:
    """`unique`, and how often each value occurs."""
    if (vector := convert_to_tensor(x)).ndim != 1:
        raise ValueError(f"unique: expected a vector, got {vector.type}")
    return UniqueWithCounts(*groups.unique(vector, as_dtype(out_idx)))


@op
def unique(x: ArrayLike, out_idx: DTypeLike = tg.int32, *, name: str | None = None) -> Unique:
    """The distinct values of a vector as they first occur, and each element's place among them."""
    return Unique(*unique_with_counts(x, out_idx)[:2])


@op
def searchsorted(
    sorted_sequence: ArrayLike,
    values: ArrayLike,
    side: str = "left",
    out_type: DTypeLike = tg.int32,
    *,
    name: str | None = None,
) -> Tensor:
    """Where each value would go in its sorted row."""
    rows, wanted = operands(sorted_sequence, values)
    if side not in ("left", "right"):
        raise ValueError(f'side must be "left" or "right", got {side!r}')
    return groups.searchsorted(rows, wanted, side, as_dtype(out_type))


@op
def dynamic_partition(
    data: ArrayLike, partitions: ArrayLike, num_partitions: int, *, name: str | None = None
) -> list[Tensor]:
    """The rows that have each number."""
    x, ids = convert_to_tensor(data), convert_to_tensor(partitions)
    error = InvalidArgumentError("dynamic_partition: a partition is out of range")
    raise_if((ids < 0) | (ids >= num_partitions), error)
    return [x[ids == number] for number in range(num_partitions)]
