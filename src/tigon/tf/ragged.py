"""`tf.ragged`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.tf._host import ragged_ops
from tigon.tf._host.ragged_ops import boolean_mask
from tigon.tf._host.ragged_tensors import RaggedTensor, map_flat_values, splits_of
from tigon.tf._ops import arrays
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.host import host_op


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "ndim", 0))


@host_op
def constant(
    pylist: Any, dtype: Any = None, ragged_rank: int | None = None, *, name: str | None = None
) -> Any:
    """From nested lists. By default every axis but the first is ragged."""
    if not _is_list(pylist):
        return convert_to_tensor(pylist, dtype)
    values, levels = list(pylist), list[Any]()
    while len(levels) != ragged_rank and (any(map(_is_list, values)) or ragged_rank):
        if not all(map(_is_list, values)):
            raise ValueError("ragged.constant: the values must all be nested equally deep")
        levels.append(splits_of([len(row) for row in values]))
        values = [item for row in values for item in row]
    result: Any = convert_to_tensor(values, dtype)
    for splits in reversed(levels):
        result = RaggedTensor(result, splits)
    return result


@host_op
def range(
    starts: Any, limits: Any = None, deltas: Any = 1, dtype: Any = None, name: str | None = None
) -> RaggedTensor:
    """A row of `tf.range` for each start, limit and delta."""
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    bounds = np.broadcast_arrays(*[np.atleast_1d(convert_to_tensor(x)._numpy()) for x in given])
    rows = [
        arrays.range(start, limit if (limit - start) * delta >= 0 else start, delta, dtype)
        for start, limit, delta in zip(*bounds, strict=True)
    ]
    return RaggedTensor._stacked(rows)


@host_op
def stack(values: Sequence[Any], axis: int = 0, name: str | None = None) -> Any:
    """Join tensors of different shapes along a new axis."""
    return ragged_ops.stack(values, axis)


__all__ = ["boolean_mask", "constant", "map_flat_values", "range", "stack"]
