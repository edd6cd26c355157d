"""TensorFlow's functions that make, reshape and index tensors."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.dtypes import as_dtype
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike, SizeLike
from tigon.ops.base.arguments import as_shape
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import is_weak
from tigon.tf._ops.conversion import axes, convert_to_tensor, op, operands, sizes
from tigon.tf._ops.host import HostValue
from tigon.tf._ops.indexed_slices import values_of, with_values
from tigon.tf._ops.segments import grouped
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.signatures import PartialShape
from tigon.tf.errors import InvalidArgumentError
from tigon.tf_semantics import arithmetic, arrays, reductions


def is_tensor(x: object) -> bool:
    """Whether `x` is a tensor of any kind, or a variable."""
    return isinstance(x, ArrayMethods | HostValue) and not is_weak(x)


@op
def cast(x: ArrayLike, dtype: DTypeLike, *, name: str | None = None) -> Tensor:
    """Convert to another dtype."""
    return with_values(x, tg.astype(convert_to_tensor(values_of(x)), dtype))


def _float_at_most(limit: int, dtype: Any) -> float:
    nearest = dtype.type(limit)
    return float(nearest if int(nearest) <= limit else np.nextafter(nearest, dtype.type(0)))


@op
def saturate_cast(value: ArrayLike, dtype: DTypeLike, *, name: str | None = None) -> Tensor:
    """`cast`, after clipping to what the new dtype can hold."""
    x = convert_to_tensor(value)
    if x.dtype.kind in "iu" and tg.isdtype(dtype, "integral"):
        old, new = tg.iinfo(x.dtype), tg.iinfo(dtype)
        x = tg.clip(x, max(old.min, new.min), min(old.max, new.max))
    elif x.dtype.kind == "f" and tg.isdtype(dtype, "integral"):
        x = tg.minimum(x, _float_at_most(tg.iinfo(dtype).max, x.dtype))
    elif x.dtype == tg.float64 and tg.isdtype(dtype, "real floating"):
        x = tg.clip(x, tg.finfo(dtype).min, tg.finfo(dtype).max)
    return tg.astype(x, dtype)


@op
def ensure_shape(x: ArrayLike, shape: PartialShape, *, name: str | None = None) -> Tensor:
    """`x`, if it has this shape, in which None admits any size."""
    tensor, dims = convert_to_tensor(x), TensorShape(shape)
    return tensor if dims.rank is None else arrays.ensure_shape(tensor, dims, InvalidArgumentError)


@op
def identity(input: ArrayLike, *, name: str | None = None) -> Tensor:
    """The same values."""
    return with_values(input, convert_to_tensor(values_of(input)))


@op
def stop_gradient(input: ArrayLike, *, name: str | None = None) -> Tensor:
    """The same values, as constants for every derivative."""
    result: Tensor = tg.stop_gradient(convert_to_tensor(input))
    return result


@op
def shape(
    input: ArrayLike, out_type: DTypeLike | None = None, *, name: str | None = None
) -> Tensor:
    """The dimensions, as a vector."""
    return tg.asarray(list(convert_to_tensor(input)._shape), out_type or tg.int32)


@op
def size(input: ArrayLike, out_type: DTypeLike | None = None, *, name: str | None = None) -> Tensor:
    """The number of elements."""
    return tg.asarray(convert_to_tensor(input).size, out_type or tg.int32)


@op
def rank(input: ArrayLike, *, name: str | None = None) -> Tensor:
    """The number of axes."""
    return tg.asarray(convert_to_tensor(input).ndim, tg.int32)


@op
def zeros(shape: ShapeLike, dtype: DTypeLike = tg.float32, *, name: str | None = None) -> Tensor:
    """Zeros."""
    return tg.zeros(sizes(shape), dtype)


@op
def ones(shape: ShapeLike, dtype: DTypeLike = tg.float32, *, name: str | None = None) -> Tensor:
    """Ones."""
    return tg.ones(sizes(shape), dtype)


@op
def fill(dims: ShapeLike, value: ArrayLike, *, name: str | None = None) -> Tensor:
    """One value everywhere."""
    return tg.broadcast_to(convert_to_tensor(value), sizes(dims))


@op
def zeros_like(
    input: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None
) -> Tensor:
    """Zeros in the shape of `input`."""
    return tg.zeros_like(convert_to_tensor(input), dtype)


@op
def ones_like(
    input: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None
) -> Tensor:
    """Ones in the shape of `input`."""
    return tg.ones_like(convert_to_tensor(input), dtype)


@op
def eye(
    num_rows: SizeLike,
    num_columns: SizeLike | None = None,
    batch_shape: ShapeLike | None = None,
    dtype: DTypeLike = tg.float32,
    *,
    name: str | None = None,
) -> Tensor:
    """Identity matrices."""
    matrix = tg.eye(sizes(num_rows), sizes(num_columns), dtype=dtype)
    return (
        matrix
        if batch_shape is None
        else tg.broadcast_to(matrix, [*sizes(batch_shape), *matrix._shape])
    )


@op
def range(
    start: ArrayLike,
    limit: ArrayLike | None = None,
    delta: ArrayLike = 1,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """The values from `start` up to but not including `limit`, `delta` apart."""
    bounds = [0, start, delta] if limit is None else [start, limit, delta]
    order = [tg.int32, tg.int64, tg.float32, tg.float64]
    widest = max((convert_to_tensor(bound).dtype for bound in bounds), key=order.index)
    if dtype is None and widest == tg.float64:  # A Python float has become a float32 by now.
        bounds = [convert_to_tensor(bound) for bound in bounds]
    first, stop, step = sizes(bounds)
    return arrays.steps(first, stop, step, as_dtype(dtype or widest))


@op
def linspace(
    start: ArrayLike, stop: ArrayLike, num: SizeLike, *, axis: int = 0, name: str | None = None
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`."""
    start, stop = operands(start, stop)
    dtype = start.dtype if start.dtype.kind == "f" else None
    return tg.moveaxis(tg.linspace(start, stop, sizes(num), dtype), 0, axis)


@op
def sequence_mask(
    lengths: ArrayLike,
    maxlen: SizeLike | None = None,
    dtype: DTypeLike = tg.bool,
    *,
    name: str | None = None,
) -> Tensor:
    """Along a new last axis, whether each position is within each length."""
    ends = convert_to_tensor(lengths)
    width = sizes(tg.maximum(tg.max(ends), 0) if maxlen is None else maxlen)
    return tg.astype(tg.arange(width) < ends[..., None], dtype)


@op
def one_hot(
    indices: ArrayLike,
    depth: SizeLike,
    on_value: ArrayLike | None = None,
    off_value: ArrayLike | None = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`on_value` at each index along a new axis, and `off_value` elsewhere."""
    given = [value for value in (on_value, off_value) if value is not None]
    dtype = dtype or (convert_to_tensor(given[0]).dtype if given else tg.float32)
    on, off = 1 if on_value is None else on_value, 0 if off_value is None else off_value
    values = tg.asarray(on, dtype), tg.asarray(off, dtype)
    axis = -1 if axis is None else axis
    return arrays.one_hot(convert_to_tensor(indices), sizes(depth), *values, axis)


@op
def reshape(tensor: ArrayLike, shape: ShapeLike, *, name: str | None = None) -> Tensor:
    """The same elements in a new shape."""
    return arrays.reshape(convert_to_tensor(tensor), as_shape(sizes(shape)))


@op
def transpose(
    a: ArrayLike, perm: ShapeLike | None = None, conjugate: bool = False, *, name: str | None = None
) -> Tensor:
    """Reorder the axes; by default, reverse them."""
    x = tg.conj(convert_to_tensor(a)) if conjugate else convert_to_tensor(a)
    return tg.permute_dims(x, builtins.range(x.ndim)[::-1] if perm is None else sizes(perm))


@op
def expand_dims(input: ArrayLike, axis: SizeLike, *, name: str | None = None) -> Tensor:
    """Insert an axis of size 1."""
    return tg.expand_dims(convert_to_tensor(input), axes(axis))


@op
def squeeze(input: ArrayLike, axis: ShapeLike | None = None, *, name: str | None = None) -> Tensor:
    """Remove these axes of size 1; by default, all of them."""
    return arrays.squeeze(convert_to_tensor(input), () if axis is None else as_shape(sizes(axis)))


@op
def broadcast_to(input: ArrayLike, shape: ShapeLike, *, name: str | None = None) -> Tensor:
    """Repeat along new axes and axes of size 1."""
    return tg.broadcast_to(convert_to_tensor(input), sizes(shape))


@op
def broadcast_dynamic_shape(
    shape_x: ArrayLike, shape_y: ArrayLike, *, name: str | None = None
) -> Tensor:
    """The shape to which tensors of these two broadcast."""
    x, y = operands(shape_x, shape_y)
    x, y = (tg.pad(z, (max(len(x), len(y)) - len(z), 0), constant_values=1) for z in (x, y))
    raise_if((x != y) & (x != 1) & (y != 1), InvalidArgumentError("the shapes do not broadcast"))
    return tg.where(x == 1, y, x)


def _parts(values: Any) -> Any:
    if isinstance(values, list | tuple) and all(map(is_weak, values)):
        return list(convert_to_tensor(values))
    return operands(*values) if isinstance(values, list | tuple) and values else values


@op
def concat(values: ArrayLike, axis: SizeLike, *, name: str | None = None) -> Tensor:
    """Join along an existing axis."""
    return (
        convert_to_tensor(values) if is_tensor(values) else tg.concat(_parts(values), sizes(axis))
    )


@op
def stack(values: ArrayLike, axis: int = 0, *, name: str | None = None) -> Tensor:
    """Join along a new axis."""
    if isinstance(values, list | tuple) and not any(map(is_tensor, tree.flatten(values)[0])):
        return tg.moveaxis(convert_to_tensor(values), 0, axis)
    return tg.stack(_parts(values), axis)


@op
def unstack(
    value: ArrayLike, num: int | None = None, axis: int = 0, *, name: str | None = None
) -> list[Tensor]:
    """The slices along an axis."""
    rows = tg.moveaxis(convert_to_tensor(value), axis, 0)
    return list(rows if num is None else tg.reshape(rows, [num, *rows._shape[1:]]))


@op
def split(
    value: ArrayLike,
    num_or_size_splits: ShapeLike,
    axis: int = 0,
    num: int | None = None,
    *,
    name: str | None = None,
) -> list[Tensor]:
    """Cut along an axis, into so many equal parts or into parts of these sizes."""
    parts = sizes(num_or_size_splits)
    pieces = arrays.split(convert_to_tensor(value), parts, sizes(axis), InvalidArgumentError)
    if num not in (None, len(pieces)):
        raise ValueError(f"split: `num` is {num}, but there are {len(pieces)} parts")
    return pieces


@op
def slice(
    input_: ArrayLike, begin: ShapeLike, size: ShapeLike, *, name: str | None = None
) -> Tensor:
    """The block of this size that starts at `begin`. A size of -1 takes all the rest."""
    return arrays.block(convert_to_tensor(input_), sizes(begin), sizes(size), InvalidArgumentError)


@op
def tile(input: ArrayLike, multiples: ShapeLike, *, name: str | None = None) -> Tensor:
    """Repeat the whole tensor along each axis."""
    return tg.tile(convert_to_tensor(input), tuple(sizes(multiples)))


@op
def repeat(
    input: ArrayLike, repeats: ArrayLike, axis: int | None = None, *, name: str | None = None
) -> Tensor:
    """Repeat each element."""
    return tg.repeat(convert_to_tensor(input), sizes(repeats), axis)


@op
def reverse(tensor: ArrayLike, axis: ShapeLike, *, name: str | None = None) -> Tensor:
    """Reverse these axes."""
    return tg.flip(convert_to_tensor(tensor), axes(axis))


@op
def reverse_sequence(
    input: ArrayLike,
    seq_lengths: ArrayLike,
    seq_axis: int,
    batch_axis: int | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Reverse the first so many elements of each sequence."""
    x, lengths = convert_to_tensor(input), convert_to_tensor(seq_lengths)
    return arrays.reverse_sequence(x, lengths, (batch_axis or 0, seq_axis), InvalidArgumentError)


@op
def roll(input: ArrayLike, shift: ShapeLike, axis: ShapeLike, *, name: str | None = None) -> Tensor:
    """Rotate the elements along these axes."""
    return tg.roll(convert_to_tensor(input), axes(shift), axes(axis))


@op
def pad(
    tensor: ArrayLike,
    paddings: ArrayLike,
    mode: str = "CONSTANT",
    constant_values: ArrayLike = 0,
    *,
    name: str | None = None,
) -> Tensor:
    """Extend each axis at both ends, by "CONSTANT", "REFLECT" or "SYMMETRIC"."""
    x = convert_to_tensor(tensor)
    return tg.pad(x, sizes(paddings), mode.lower(), constant_values=constant_values)


@op
def gather(
    params: ArrayLike,
    indices: ArrayLike,
    validate_indices: bool | None = None,
    axis: SizeLike | None = None,
    batch_dims: int = 0,
    *,
    name: str | None = None,
) -> Tensor:
    """The slices at these indices along an axis. The first `batch_dims` axes go together."""
    x, index = convert_to_tensor(params), convert_to_tensor(indices)
    return arrays.gather(x, index, sizes(axis), batch_dims, InvalidArgumentError)


def _coordinates(x: Tensor, indices: Any, batch_dims: int = 0) -> tuple[Tensor, ...]:
    return arrays.coordinates(x, convert_to_tensor(indices), InvalidArgumentError, batch_dims)


@op
def gather_nd(
    params: ArrayLike, indices: ArrayLike, batch_dims: int = 0, *, name: str | None = None
) -> Tensor:
    """The slices at the coordinates that the last axis of `indices` holds."""
    x = convert_to_tensor(params)
    return x[_coordinates(x, indices, batch_dims)]


@op
def tensor_scatter_nd_update(
    tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike, *, name: str | None = None
) -> Tensor:
    """A copy with the slices at these coordinates replaced."""
    x, updates = operands(tensor, updates)
    result: Tensor = x.at[_coordinates(x, indices)].set(updates)
    return result


@op
def tensor_scatter_nd_add(
    tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike, *, name: str | None = None
) -> Tensor:
    """A copy with `updates` added to the slices at these coordinates."""
    x, updates = operands(tensor, updates)
    result: Tensor = x.at[_coordinates(x, indices)].add(updates)
    return result


@op
def tensor_scatter_nd_sub(
    tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike, *, name: str | None = None
) -> Tensor:
    """A copy with `updates` subtracted from the slices at these coordinates."""
    x, updates = operands(tensor, updates)
    result: Tensor = x.at[_coordinates(x, indices)].add(-updates)
    return result


def scatter_reduce(kind: str, tensor: Any, indices: Any, updates: Any) -> Tensor:
    """The "max", "min" or "prod" of each element and the updates to it."""
    x, updates = operands(tensor, updates)
    if kind != "prod" and x.dtype.kind == "f":  # A NaN among the updates is passed over.
        updates = tg.where(tg.isnan(updates), -tg.inf if kind == "max" else tg.inf, updates)
    places = _coordinates(x, indices)
    outer = x._shape[: len(places)]
    numbers = tg.arange(count := prod(outer))
    rows = tg.concat([numbers, tg.reshape(tg.reshape(numbers, outer)[places], [-1])])
    terms = tg.concat([tg.reshape(y, [-1, *x._shape[len(places) :]]) for y in (x, updates)])
    return tg.reshape(grouped(kind, terms, rows, count), x._shape)


@op
def tensor_scatter_nd_max(
    tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike, *, name: str | None = None
) -> Tensor:
    """A copy in which the slices at these coordinates are at least `updates`."""
    return scatter_reduce("max", tensor, indices, updates)


@op
def tensor_scatter_nd_min(
    tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike, *, name: str | None = None
) -> Tensor:
    """A copy in which the slices at these coordinates are at most `updates`."""
    return scatter_reduce("min", tensor, indices, updates)


@op
def scatter_nd(
    indices: ArrayLike, updates: ArrayLike, shape: ShapeLike, *, name: str | None = None
) -> Tensor:
    """Zeros, with `updates` added at these coordinates."""
    updates = convert_to_tensor(updates)
    return tensor_scatter_nd_add(zeros(shape, updates.dtype), indices, updates)


@op
def where(
    condition: ArrayLike,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`x` where the condition holds and `y` elsewhere; without them, the coordinates where so."""
    if x is None and y is None:
        return tg.stack(tg.nonzero(convert_to_tensor(condition)), 1)
    return tg.where(condition, *operands(x, y))


@op
def boolean_mask(
    tensor: ArrayLike, mask: ArrayLike, axis: int | None = None, *, name: str | None = None
) -> Tensor:
    """The slices where the mask holds."""
    return convert_to_tensor(tensor)[
        (*[builtins.slice(None)] * (axis or 0), tg.asarray(mask, tg.bool))
    ]


@op
def clip_by_value(
    t: ArrayLike, clip_value_min: ArrayLike, clip_value_max: ArrayLike, *, name: str | None = None
) -> Tensor:
    """Limit the elements to a range."""
    x, low, high = operands(convert_to_tensor(values_of(t)), clip_value_min, clip_value_max)
    return with_values(t, arithmetic.maximum(arithmetic.minimum(x, high), low))


@op
def clip_by_norm(
    t: ArrayLike, clip_norm: ArrayLike, axes: ShapeLike | None = None, *, name: str | None = None
) -> Tensor:
    """Scale down so that the Euclidean norm along these axes is at most `clip_norm`."""
    x, limit = operands(values_of(t), clip_norm)
    over = sizes(axes)
    over = tuple(over) if isinstance(over, list) else over
    norm, limit = reductions.length(x, over, True), tg.maximum(limit, 0)
    return with_values(t, x * _shrinkage(norm, limit))


def _shrinkage(norm: Tensor, limit: Tensor) -> Tensor:
    """The factor that brings a norm down to the limit, which may be infinite."""
    is_unlimited = tg.isinf(limit)
    finite = tg.where(is_unlimited, 1, limit)
    return tg.where(is_unlimited, 1, finite / tg.maximum(norm, finite))


@op
def global_norm(t_list: Sequence[ArrayLike | None], *, name: str | None = None) -> Tensor:
    """The Euclidean norm of all the elements of these tensors, among which None is skipped."""
    sums = [tg.sum(tg.square(convert_to_tensor(values_of(t)))) for t in t_list if t is not None]
    return tg.sqrt(functools.reduce(tg.add, operands(*sums)))


@op
def clip_by_global_norm(
    t_list: Sequence[ArrayLike | None],
    clip_norm: ArrayLike,
    use_norm: ArrayLike | None = None,
    *,
    name: str | None = None,
) -> tuple[Any, Tensor]:
    """The tensors scaled alike so that their `global_norm` is at most this, and the old norm."""
    tensors = [None if t is None else convert_to_tensor(values_of(t)) for t in t_list]
    norm, limit = operands(global_norm(tensors) if use_norm is None else use_norm, clip_norm)
    scale = _shrinkage(norm, limit) + (norm - norm)  # NaN, unless the norm is finite.
    pairs = zip(t_list, tensors, strict=True)
    return [
        x if x is None else with_values(t, x * tg.astype(scale, x.dtype)) for t, x in pairs
    ], norm


def _is_descending(direction: str) -> bool:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f'direction must be "ASCENDING" or "DESCENDING", got {direction!r}')
    return direction == "DESCENDING"


@op
def sort(
    values: ArrayLike, axis: int = -1, direction: str = "ASCENDING", *, name: str | None = None
) -> Tensor:
    """Sort along an axis."""
    return tg.sort(convert_to_tensor(values), axis, descending=_is_descending(direction))


@op
def argsort(
    values: ArrayLike,
    axis: int = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The indices that sort along an axis."""
    order = tg.argsort(convert_to_tensor(values), axis, descending=_is_descending(direction))
    return tg.astype(order, tg.int32)


@op
def meshgrid(*args: ArrayLike, indexing: str = "xy", name: str | None = None) -> list[Tensor]:
    """Coordinate grids from vectors."""
    return list(tg.meshgrid(*map(convert_to_tensor, args), indexing=indexing))
