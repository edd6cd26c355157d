"""Shapes and indexing. A size is a Python integer where it is known, and else a scalar tensor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import apply
from tigon.core.dtypes import DType, int64
from tigon.core.tensor import Tensor
from tigon.ops.array.creation import arange, tril, triu
from tigon.ops.array.gather_scatter import LookupAttrs, gather_p
from tigon.ops.array.indexing import along, take, take_along_axis
from tigon.ops.array.sorting import argsort
from tigon.ops.base import shaping
from tigon.ops.base.arguments import one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import expand_dims, moveaxis
from tigon.ops.math import arithmetic


def reshape(x: Tensor, dims: Sequence[Any]) -> Tensor:
    """The -1 may be among the sizes that are known only at run time."""
    if any(isinstance(dim, Tensor) for dim in dims):
        rest = math.prod(abs(asarray(dim, int64)) for dim in dims)
        missing = x.size // arithmetic.maximum(rest, 1)
        dims = [where(dim == -1, missing, dim) if isinstance(dim, Tensor) else dim for dim in dims]
    return shaping.reshape(x, dims)


def ensure_shape(x: Tensor, shape: Sequence[int | None], error: type[Exception]) -> Tensor:
    mismatch = error(f"expected the shape {tuple(shape)}, got {x.type}")
    raise_if(len(shape) != x.ndim, mismatch)
    for have, want in zip(x._shape, shape, strict=True):
        raise_if(want is not None and have != want, mismatch)
    return x


def squeeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    """No axes stand for all those of size 1."""
    return shaping.squeeze(x, axes or [a for a, dim in enumerate(x._shape) if int(dim) == 1])


def split(x: Tensor, parts: int | Sequence[Any], axis: int, error: type[Exception]) -> list[Tensor]:
    """Into so many equal parts, or parts of these lengths, of which one may be -1."""
    axis = one_axis("split", axis, x.ndim)
    total = x._shape[axis]
    if isinstance(parts, int):
        lengths = [total // parts] * parts
    else:
        rest = total - sum(parts) - 1
        lengths = [rest if isinstance(n, int) and n == -1 else n for n in parts]
    ends = list(itertools.accumulate(lengths, initial=0))
    raise_if(ends[-1] != total, error(f"split: the parts do not make up {x.type}"))
    return [x[along(axis, slice(*pair))] for pair in itertools.pairwise(ends)]


def block(x: Tensor, begin: Sequence[Any], size: Sequence[Any], error: type[Exception]) -> Tensor:
    """`tf.slice`. A size of -1 takes all the rest."""
    key = []
    for start, count, dim in zip(begin, size, x._shape, strict=True):
        end = start + count + (count == -1) * (dim - start + 1)
        outside = (start < 0) | (end < start) | (end > dim)
        raise_if(outside, error(f"slice: the slice does not fit in {x.type}"))
        key.append(slice(start, end))
    return x[tuple(key)]


def steps(start: Any, limit: Any, delta: Any, dtype: DType) -> Tensor:
    """`tf.range`. Floats are counted in their own dtype: 0.1 up to 0.4 is three of float32."""
    if dtype.kind != "f":
        return arange(start, limit, delta, dtype)
    raise_if(delta == 0, ZeroDivisionError("range: the step is zero"))
    if any(isinstance(bound, Tensor) for bound in (start, limit, delta)):
        start, limit, delta = (stop_gradient_p(asarray(x, dtype)) for x in (start, limit, delta))
        count: Any = arithmetic.maximum(astype(arithmetic.ceil((limit - start) / delta), int64), 0)
    else:
        start, limit, delta = np.array([start, limit, delta], dtype)
        count = max(math.ceil((limit - start) / delta), 0)
    return astype(iota(count), dtype) * asarray(delta) + asarray(start)


def one_hot(indices: Tensor, depth: Any, on: Tensor, off: Tensor, axis: int) -> Tensor:
    return moveaxis(where(indices[..., None] == iota(depth), on, off), -1, axis)


def checked_indices(indices: Tensor, size: Any, error: type[Exception]) -> Tensor:
    """TensorFlow does not count negative indices from the end."""
    raise_if((indices < 0) | (indices >= size), error("an index is negative or out of range"))
    return indices


def _batch_indices(x: Tensor, batch_dims: int, rank: int) -> list[Tensor]:
    """An index for each batch axis, shaped to broadcast among `rank` axes."""
    return [expand_dims(iota(x._shape[a]), range(1, rank - a)) for a in range(batch_dims)]


def look_up(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, of which `tf.GradientTape` gives the gradient as IndexedSlices."""
    if indices.dtype.kind not in "iu" or not table.ndim:
        return take(table, indices, 0)  # It words the error.
    rank = indices.ndim + table.ndim - 1
    column = expand_dims(astype(indices, int64), range(indices.ndim, rank))
    attrs = LookupAttrs(axes=(None, *range(indices.ndim, rank)), rank=rank)
    return apply(gather_p, [table, asarray(True), column], attrs)[0]


def gather(
    x: Tensor, indices: Tensor, axis: int | None, batch_dims: int, error: type[Exception]
) -> Tensor:
    """The first `batch_dims` axes of `x` and `indices` go together. `axis` defaults to the next."""
    batch_dims += indices.ndim if batch_dims < 0 else 0
    axis = one_axis("gather", batch_dims if axis is None else axis, x.ndim)
    indices = checked_indices(indices, x._shape[axis], error)
    if not batch_dims:
        return take(x, indices, axis) if axis else look_up(x, indices)
    picked = moveaxis(x, axis, batch_dims)[*_batch_indices(x, batch_dims, indices.ndim), indices]
    between = range(indices.ndim, indices.ndim + axis - batch_dims)
    return moveaxis(picked, tuple(between), tuple(range(batch_dims, axis)))


def coordinates(
    x: Tensor, indices: Tensor, error: type[Exception], batch_dims: int = 0
) -> tuple[Tensor, ...]:
    """The key into `x` whose coordinates lie along the last axis of `indices`."""
    own = [
        checked_indices(indices[..., axis], x._shape[batch_dims + axis], error)
        for axis in range(int(indices._shape[-1]))
    ]
    return *_batch_indices(x, batch_dims, indices.ndim - 1), *own


def band_part(x: Tensor, lower: int, upper: int) -> Tensor:
    x = x if lower < 0 else triu(x, k=-lower)
    return x if upper < 0 else tril(x, k=upper)


def top_k(x: Tensor, k: Any, error: type[Exception]) -> tuple[Tensor, Tensor]:
    raise_if((k < 0) | (k > x._shape[-1]), error(f"top_k: {x.type} is too short"))
    order = argsort(x, -1, descending=True)[..., :k]
    return take_along_axis(x, order, -1), order


def reverse_sequence(
    x: Tensor, lengths: Tensor, axes: tuple[int, int], error: type[Exception]
) -> Tensor:
    """`axes` are those of the batch and of the sequence."""
    x = moveaxis(x, axes, (0, 1))
    places, ends = arange(x._shape[1]), checked_indices(lengths, x._shape[1] + 1, error)[:, None]
    sources = where(places < ends, ends - 1 - places, places)
    return moveaxis(x[arange(x._shape[0])[:, None], sources], (0, 1), axes)


def space_to_depth(x: Tensor, side: int) -> Tensor:
    count, height, width, depth = x._shape
    blocks = shaping.reshape(x, (count, height // side, side, width // side, side, depth))
    shape = count, height // side, width // side, side * side * depth
    return shaping.reshape(moveaxis(blocks, 2, 3), shape)


def depth_to_space(x: Tensor, side: int) -> Tensor:
    count, height, width, depth = x._shape
    blocks = shaping.reshape(x, (count, height, width, side, side, depth // side**2))
    shape = count, height * side, width * side, depth // side**2
    return shaping.reshape(moveaxis(blocks, 3, 2), shape)
