"""`np.ndindex`, `ndenumerate` and `nditer`, as iterables over which a loop can be staged."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import int64
from tigon.core.tensor import Tensor
from tigon.ops.array.manipulation import broadcast_shapes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.computing import is_ordered
from tigon.staging.arrays.numpy_calls import call_numpy
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.values.calling import evaluate
from tigon.staging.values.indexed import Indexed
from tigon.staging.values.operations import get_item


def _positions(shape: Sequence[Any]) -> Indexed:
    def position(number: Any) -> tuple[Any, ...]:
        coordinates = []
        for size in shape[:0:-1]:
            number, coordinate = divmod(number, size)
            coordinates.append(coordinate)
        return (number, *coordinates[::-1]) if shape else ()

    return Indexed(math.prod(shape), position)


def ndindex(*shape: Any) -> Indexed:
    sizes = []
    for size in shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape:
        if not isinstance(size, Tensor):
            size = operator.index(size)
        elif size.ndim or size.dtype.kind not in "iu":
            raise TypeError(f"ndindex: expected an integer scalar, got {size.type}")
        else:
            size = asarray(size, int64)._with_weak(True)
        raise_if(size < 0, ValueError("negative dimensions are not allowed"))
        sizes.append(size)
    return _positions(sizes)


def ndenumerate(arr: Any) -> Any:
    if not isinstance(arr, StagedArray | Tensor):
        return evaluate(np.ndenumerate, arr)
    positions = _positions(arr._shape)
    return Indexed(positions.length, lambda n: (at := positions.item(n), get_item(arr, at)))


def nditer(op: Any, *args: Any, **options: Any) -> Any:
    """It goes in the order of memory, so only row-major arrays are staged, and only to be read."""
    arrays = op if isinstance(op, tuple | list) else [op]
    are_staged = all(isinstance(x, StagedArray) for x in arrays)
    if args or options or not (are_staged and is_ordered(arrays)):
        return evaluate(np.nditer, op, *args, **options)
    shape = broadcast_shapes(*[x._shape for x in arrays])
    raise_if(math.prod(shape) == 0, ValueError("Iteration of zero-sized operands is not enabled"))
    views, positions = (
        [call_numpy(np.broadcast_to, (x, shape), {}) for x in arrays],
        _positions(shape),
    )

    def item(number: Any) -> Any:
        elements = tuple(get_item(x, (*positions.item(number), ...)) for x in views)
        return elements if len(elements) > 1 else elements[0]

    return Indexed(positions.length, item)
