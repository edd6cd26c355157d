"""Reshaping, joining, splitting and rearranging."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import bool_, int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.typing import ArrayLike, ShapeLike
from tigon.numpy_names.common import (
    check_same_shape,
    flat,
    flat_unless_axis,
    holds_tensors,
    is_one,
    is_scalar,
    known,
    larger,
    require,
    smaller,
    with_rank,
)
from tigon.ops.array import manipulation
from tigon.ops.array.creation import ones, zeros
from tigon.ops.array.indexing import along, take
from tigon.ops.array.manipulation import flip
from tigon.ops.array.sorting import argsort
from tigon.ops.base import shaping
from tigon.ops.base.arguments import as_shape, check_choice, is_sequence, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import concat, flatten, moveaxis
from tigon.ops.math.cumulative import cumulative_sum


def _in_order(x: Tensor, order: str | None) -> Tensor:
    """`x`, or for Fortran's order its transpose. The others depend on a layout in memory."""
    check_choice("reshape", "order", order, ("C", "F", "A", "K", None))
    return x.T if order == "F" else x


def reshape(a: ArrayLike, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tensor:
    sizes = [known(size) for size in as_shape(shape)]
    moved = _in_order(asarray(a), order)
    return _in_order(shaping.reshape(moved, sizes[::-1] if order == "F" else sizes), order)


def ravel(a: ArrayLike, order: str = "C") -> Tensor:
    return flatten(_in_order(asarray(a), order))


def transpose(a: ArrayLike, axes: Any = None) -> Tensor:
    return asarray(a).transpose(axes)


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Tensor:
    return asarray(a).swapaxes(axis1, axis2)


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Tensor:
    x = asarray(a)
    axis, place = one_axis("rollaxis", axis, x.ndim), start + x.ndim if start < 0 else start
    if not 0 <= place <= x.ndim:
        raise np.exceptions.AxisError(start, x.ndim + 1, "rollaxis")
    return moveaxis(x, axis, place - 1 if axis < place else place)


def squeeze(a: ArrayLike, axis: Any = None) -> Tensor:
    x = asarray(a)
    if axis is None:
        axis = [each for each, size in enumerate(x._shape) if is_one("squeeze", size)]
    return shaping.squeeze(x, axis)


def _each_array(function: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
    def each(*arys: ArrayLike) -> Any:
        results = tuple(function(asarray(x)) for x in arys)
        return results[0] if len(results) == 1 else results

    return each


def _with_depth(x: Tensor) -> Tensor:
    return x if x.ndim > 2 else with_rank(x, 2)[..., None]


atleast_1d = _each_array(lambda x: with_rank(x, 1))
atleast_2d = _each_array(lambda x: with_rank(x, 2))
atleast_3d = _each_array(_with_depth)


def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Tensor:
    return shaping.broadcast_to(array, shape)


def _parts(arrays: Any, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """The arrays to join. A tensor, or a list whose length is staged, holds them as its rows."""
    if not isinstance(arrays, list | tuple):
        require(dtype is None, "`dtype` with a tensor of arrays")
        return arrays
    parts = [asarray(x) for x in arrays]
    for x in () if dtype is None else parts:
        if not np.can_cast(x.dtype, dtype, casting):
            raise TypeError(f"Cannot cast {x.dtype} to {np.dtype(dtype)} by the rule {casting!r}")
    return [asarray(x, dtype) for x in parts]


def concatenate(
    arrays: Any, /, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tensor:
    if axis is None and isinstance(arrays, list | tuple) and dtype is None:
        return concat(arrays, None)  # Only here are Python's numbers weak.
    return concat(_parts(arrays, dtype, casting), axis)


def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    return shaping.stack(_parts(arrays, dtype, casting), axis)


def _joining(prepare: Callable[[Tensor], Tensor], axis: int) -> Callable[..., Tensor]:
    """Joins along `axis`, or the last that the arrays have after `prepare` has added some."""

    def join(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
        parts = _parts(tup, dtype, casting)
        if isinstance(parts, list):
            parts = list(map(prepare, parts))
            return concat(parts, min(axis, parts[0].ndim - 1) if parts else 0)
        rows = shaping.stack(parts)
        each = prepare(zeros(rows._shape[1:], bool_))
        rows = shaping.reshape(rows, (rows._shape[0], *each._shape))
        return concat(rows, min(axis, each.ndim - 1))

    return join


hstack = _joining(lambda x: with_rank(x, 1), 1)
vstack = _joining(lambda x: with_rank(x, 2), 0)
dstack = _joining(_with_depth, 2)
column_stack = _joining(lambda x: x if x.ndim > 1 else with_rank(x, 2).T, 1)


def _depth(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("block: only lists can arrange blocks, and not tuples")
    if not isinstance(blocks, list):
        return 0
    if len(depths := set(map(_depth, blocks))) != 1:
        raise ValueError("block: the lists must be nested alike, and none may be empty")
    return 1 + depths.pop()


def block(arrays: Any) -> Tensor:
    def rank_of(blocks: Any) -> int:
        return max(map(rank_of, blocks)) if isinstance(blocks, list) else asarray(blocks).ndim

    def join(blocks: Any, level: int) -> Tensor:
        if not level:
            return with_rank(blocks, rank)
        return concat([join(each, level - 1) for each in blocks], -level)

    depth = _depth(arrays)
    rank = max(depth, rank_of(arrays))
    return join(arrays, depth)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Tensor:
    return concat([asarray(arr), asarray(values)], axis)


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x = asarray(ary)
    if not -x.ndim <= axis < x.ndim:
        raise IndexError(f"array_split: {x.type} has no axis {axis}")
    if is_sequence(indices_or_sections):
        cuts = list(indices_or_sections)
    elif (count := int(indices_or_sections)) <= 0:
        raise ValueError("number sections must be larger than 0.")
    else:
        each, extra = divmod(x._shape[axis], count)
        cuts = [n * each + smaller(n, extra) for n in range(1, count)]
    pairs = itertools.pairwise([None, *cuts, None])
    return [x[along(axis % x.ndim, slice(*pair))] for pair in pairs]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if is_scalar(indices_or_sections):
        is_uneven = asarray(ary)._shape[axis] % int(indices_or_sections) != 0
        raise_if(is_uneven, ValueError("array split does not result in an equal division"))
    return array_split(ary, indices_or_sections, axis)


def _splitting(name: str, rank: int, axis: int) -> Callable[..., list[Tensor]]:
    def split_along(ary: ArrayLike, indices_or_sections: Any) -> list[Tensor]:
        if (x := asarray(ary)).ndim < rank:
            raise ValueError(f"{name} only works on arrays of {rank} or more dimensions")
        return split(x, indices_or_sections, min(axis, x.ndim - 1))

    return split_along


hsplit, vsplit, dsplit = (
    _splitting("hsplit", 1, 1),
    _splitting("vsplit", 2, 0),
    _splitting("dsplit", 3, 2),
)


def fliplr(m: ArrayLike) -> Tensor:
    return flip(m, 1)


def flipud(m: ArrayLike) -> Tensor:
    return flip(m, 0)


def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    x = asarray(m)
    first, second = some_axes("rot90", axes, x.ndim)
    for _ in range(k % 4):
        x = flip(x, second).swapaxes(first, second)
    return x


def repeat(a: ArrayLike, repeats: Any, axis: int | None = None) -> Tensor:
    x, axis = flat_unless_axis("repeat", with_rank(a, 1), axis)
    if is_sequence(repeats) and not holds_tensors([repeats, x._shape[axis]]):
        return take(x, np.repeat(np.arange(x._shape[axis]), repeats), axis)  # A static shape.
    if isinstance(repeats, Tensor) and not repeats.ndim and repeats.dtype.kind in "iu":
        raise_if(repeats < 0, ValueError("repeat: `repeats` must not be negative"))
        return take(x, iota(x._shape[axis] * repeats) // repeats, axis)
    return manipulation.repeat(x, known(repeats), axis)


def resize(a: ArrayLike, new_shape: ShapeLike) -> Tensor:
    x, shape = flat(a), as_shape(new_shape)
    padded = concat([x, zeros(1, x.dtype)])  # An empty array gives zeros.
    return shaping.reshape(padded[iota(math.prod(shape)) % larger(x.size, 1)], shape)


def pad(
    array: ArrayLike, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None
) -> Tensor:
    require(mode in ("constant", "edge", "reflect", "symmetric", "wrap"), f"the mode {mode!r}")
    require(not isinstance(pad_width, dict), "a dict of widths")
    x = asarray(array)
    if constant_values is None:
        return manipulation.pad(x, pad_width, mode)
    require(mode == "constant" and is_scalar(constant_values), "this `constant_values`")
    return manipulation.pad(x, pad_width, constant_values=asarray(constant_values))


def _positions(obj: Any, size: Dim) -> Tensor:
    if isinstance(obj, slice):
        return iota(size)[obj]
    return asarray(obj, int64 if isinstance(obj, list | tuple) and not obj else None)


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Tensor:
    x, axis = flat_unless_axis("delete", arr, axis)
    size = x._shape[axis]
    if isinstance(size, int) and not holds_tensors(obj):
        return take(x, np.delete(np.arange(size), obj), axis)
    if not isinstance(obj, slice) and is_scalar(obj):
        require(asarray(obj).dtype.kind in "iu", "`delete` with this index")
        place, kept = iota(size)[obj], iota(larger(size - 1, 0))
        return take(x, kept + (kept >= place), axis)
    if not isinstance(obj, slice) and (mask := asarray(obj)).dtype == bool_:
        check_same_shape(mask, iota(size), ValueError("delete: the mask must match the axis"))
    return x[along(axis, ones(size, bool_).at[obj].set(False))]


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Tensor:
    """The new elements are appended, and a stable sort by their places moves them there."""
    x, axis = flat_unless_axis("insert", arr, axis)
    size, new = x._shape[axis], with_rank(asarray(values, x.dtype), x.ndim)
    places = _positions(obj, size)
    require(places.dtype.kind in "iu" and places.ndim < 2, "`insert` with this index")
    outside = (places < -size) | (places > size)
    raise_if(outside, IndexError(f"insert: an index is out of bounds for {x.type}"))
    if not places.ndim:
        new = moveaxis(new, 0, axis)
    count = new._shape[axis] if places.type.size == 1 else places.size
    new = shaping.broadcast_to(new, [count if a == axis else n for a, n in enumerate(x._shape)])
    places = shaping.broadcast_to(where(places < 0, places + size, places), [count])
    order = argsort(concat([places, iota(size)]))
    return take(concat([new, x], axis), order, axis)


def trim_zeros(filt: ArrayLike, trim: str = "fb") -> Tensor:
    x = asarray(filt)
    require(x.ndim == 1 and trim.lower() in ("f", "b", "fb", "bf"), "this form of `trim_zeros`")
    seen = cumulative_sum(x != 0)
    start = (seen == 0).sum() if "f" in trim.lower() else None
    stop = (seen - (x != 0) < (x != 0).sum()).sum() if "b" in trim.lower() else None
    return x[start:stop]


def sliding_window_view(
    x: ArrayLike, window_shape: Any, axis: Any = None, *, subok: bool = False
) -> Tensor:
    windows, widths = asarray(x), as_shape(window_shape)
    rank = windows.ndim
    axes = range(rank) if axis is None else [one_axis("windows", a, rank) for a in as_shape(axis)]
    if len(axes) != len(widths):
        raise ValueError(f"expected a window size for each of {len(axes)} axes, got {len(widths)}")
    for each, width in zip(axes, widths, strict=True):
        size = windows._shape[each]
        raise_if(size < width, ValueError("window shape cannot be larger than input array shape"))
        index = iota(size - width + 1)[:, None] + iota(width)
        windows = moveaxis(take(windows, index, each), each + 1, -1)
    return windows


def shape(a: ArrayLike) -> tuple[Any, ...]:
    return asarray(a)._shape


def ndim(a: ArrayLike) -> int:
    return asarray(a).ndim


def size(a: ArrayLike, axis: Any = None) -> Any:
    x = asarray(a)
    return math.prod(x._shape[each] for each in some_axes("size", axis, x.ndim))
