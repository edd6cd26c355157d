"""The general ops that change the rows of a ragged tensor. Each takes its op's arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tigon as tg
from tigon.tf._host.ragged_tensors import (
    RaggedTensor,
    as_ragged,
    concat_rows,
    dense_or_ragged,
    expand_dims,
    nested_in,
    splits_of,
    take_rows,
)
from tigon.tf._ops import arrays
from tigon.tf._ops.conversion import axes, convert_to_tensor, sizes
from tigon.tf._ops.segments import grouped
from tigon.tf.errors import InvalidArgumentError


def _axis(x: Any, axis: Any) -> int:
    return range(len(x.shape))[sizes(axis)]  # type: ignore[no-any-return]


def _operands(values: Sequence[Any]) -> list[Any]:
    dtype = next(x.dtype for x in values if isinstance(x, RaggedTensor))
    return [dense_or_ragged(x, dtype) for x in values]


def concat(values: Sequence[Any], axis: Any) -> Any:
    if not any(isinstance(x, RaggedTensor) for x in values):
        return arrays.concat(list(values), axis)
    parts = _operands(values)
    if not (axis := _axis(parts[0], axis)):
        return concat_rows(parts)
    parts = list(map(as_ragged, parts))
    if len({x.shape[0] for x in parts}) > 1:
        raise InvalidArgumentError("concat: the tensors have different numbers of rows")
    if axis > 1:
        if any((x._splits != parts[0]._splits).any() for x in parts):
            raise InvalidArgumentError("concat: the tensors have different rows")
        return parts[0].with_values(concat([x.values for x in parts], axis - 1))
    rows = np.concatenate([x.value_rowids()._numpy() for x in parts])
    joined = take_rows(concat_rows([x.values for x in parts]), np.argsort(rows, kind="stable"))
    return RaggedTensor(joined, np.sum([x._splits for x in parts], 0))


def stack(values: Sequence[Any], axis: int = 0) -> Any:
    parts = list(map(dense_or_ragged, values))
    if not (axis := range(len(parts[0].shape) + 1)[axis]):
        return RaggedTensor._stacked(parts) if len(parts[0].shape) else arrays.stack(parts)
    return concat([as_ragged(expand_dims(x, axis)) for x in parts], axis)


def gather(params: RaggedTensor, indices: Any, axis: Any = None, **options: Any) -> Any:
    if axis or options.get("batch_dims"):
        raise NotImplementedError("gather: Tigon takes only whole rows of a ragged tensor")
    numbers = convert_to_tensor(indices)._numpy()
    if ((numbers < 0) | (numbers >= params.shape[0])).any():
        raise InvalidArgumentError(f"gather: an index is outside the {params.shape[0]} rows")
    return nested_in(numbers.shape, take_rows(params, numbers.ravel()))


def squeeze(input: Any, axis: Any) -> Any:
    if not isinstance(input, RaggedTensor):
        return arrays.squeeze(input, axis)
    *others, last = sorted(_axis(input, each) for each in np.atleast_1d(sizes(axis)))
    if last > 1:
        result = input.with_values(squeeze(input.values, last - 1))
    elif (input._lengths_by_axis()[last] == 1).all():
        result = input.values
    else:
        raise InvalidArgumentError(f"squeeze: axis {last} does not have a size of 1")
    return squeeze(result, others) if others else result


def reverse(tensor: RaggedTensor, axis: Any) -> Any:
    chosen = {_axis(tensor, each) for each in sizes(axis)}
    steps = [-1 if each in chosen else None for each in range(len(tensor.shape))]
    return tensor[tuple(slice(None, None, step) for step in steps)]


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """The elements where the mask holds. They keep their rows, so the result is ragged."""
    data, mask = dense_or_ragged(data), dense_or_ragged(mask)
    if len(mask.shape) == 1:
        if mask.shape[0] != data.shape[0]:
            raise InvalidArgumentError("boolean_mask: the mask has another shape")
        return take_rows(data, np.flatnonzero(mask._numpy()))
    data, mask = as_ragged(data), as_ragged(mask)
    if not np.array_equal(data._splits, mask._splits):
        raise InvalidArgumentError("boolean_mask: the mask has another shape")
    kept = boolean_mask(data.values, mask.values)
    if len(mask.shape) > 2:
        return data.with_values(kept)
    return RaggedTensor(kept, splits_of(mask.values._numpy())[mask._splits])


def _by_groups(kind: str, values: Any, groups: Any, count: int) -> Any:
    if kind in ("all", "any"):
        exceptions = tg.astype(values if kind == "any" else ~values, tg.int64)
        found = grouped("sum", exceptions, groups, count) > 0
        return found if kind == "any" else ~found
    return grouped(kind, values, groups, count)


def reduce(kind: str, input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The "sum", "mean", "max", "min", "prod", "all" or "any" along some axes."""
    x, chosen = input_tensor, axes(axis)
    if kind == "mean":
        ones = x.with_flat_values(tg.ones_like(x.flat_values))
        return reduce("sum", x, axis, keepdims) / reduce("sum", ones, axis, keepdims)
    listed = range(len(x.shape)) if chosen is None else np.atleast_1d(chosen)
    for each in sorted((_axis(x, each) for each in listed), reverse=True):
        x = _reduce_axis(kind, x, each)
        x = expand_dims(x, each) if keepdims else x
    return x


def _reduce_axis(kind: str, x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        dense: Callable[..., Any] = getattr(tg, kind)
        return tg.astype(dense(x, axis), x.dtype)
    if axis > 1:
        return x.with_values(_reduce_axis(kind, x.values, axis - 1))
    if x.ragged_rank > 1:
        raise NotImplementedError(f"reduce_{kind}: Tigon needs the inner ragged axes reduced too")
    rows, columns = x._coordinates()
    groups, count = (rows, x.shape[0]) if axis else (columns, int(x.bounding_shape(1)))
    return _by_groups(kind, x.values, tg.asarray(groups), count)
