"""NumPy's indexing, and `.at[]` in place of item assignment."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import bool_, int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import broadcast_shapes
from tigon.ops.arithmetic import clip, maximum, minimum
from tigon.ops.conversion import asarray, storable
from tigon.ops.creation import iota
from tigon.ops.elementwise import where
from tigon.ops.gathering import OUT_OF_BOUNDS, Axes, gather_p, scatter_p
from tigon.ops.shaping import apply_window, broadcast_to, expand_dims, reshape, slice_p, zeros_like


def _is_whole(item: Any) -> bool:
    return isinstance(item, slice) and all(v is None for v in (item.start, item.stop, item.step))


def _part(item: Any) -> Any:
    """One part of a key as None, Ellipsis, a slice, an int, a `_Mask` or an int64 tensor."""
    if item is None or item is Ellipsis or isinstance(item, slice) or type(item) is int:
        return item
    if isinstance(item, np.integer):
        return int(item)
    is_empty = isinstance(item, list | tuple) and not item
    index = item if isinstance(item, np.ndarray) else asarray(item, int64 if is_empty else None)
    if index.dtype == bool_ and index.ndim:
        return _Mask(np.asarray(index))
    if index.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, got {asarray(index).type}")
    if index.dtype == np.uint64:
        index = minimum(index, 2**63 - 1)
    return asarray(index, int64)


class _Mask(NamedTuple):
    values: np.ndarray[Any, Any]


def _normalise(x: Tensor, key: Any) -> tuple[list[Any], bool]:
    """An item for each axis of `x`, with Nones between; and whether the integer items adjoin."""
    parts = [_part(item) for item in (key if isinstance(key, tuple) else (key,))]
    places = [n for n, part in enumerate(parts) if isinstance(part, int | Tensor | _Mask)]
    adjoining = not places or places[-1] - places[0] == len(places) - 1
    used = sum(
        part.values.ndim if isinstance(part, _Mask) else part is not None and part is not Ellipsis
        for part in parts
    )
    ellipses = sum(part is Ellipsis for part in parts)
    if used > x.ndim or ellipses > 1:
        raise IndexError(f"too many indices for {x.type}")
    items: list[Any] = []
    for part in parts + [Ellipsis] * (1 - ellipses):
        if part is Ellipsis:
            items += [slice(None)] * (x.ndim - used)
        elif isinstance(part, _Mask):
            axis = sum(item is not None for item in items)
            if part.values.shape != x.type.shape[axis : axis + part.values.ndim]:
                raise IndexError(f"a mask of shape {part.values.shape} does not match {x.type}")
            items += map(asarray, np.nonzero(part.values))
        else:
            items.append(part)
    return items, adjoining


def _slice_range(item: slice, size: Dim) -> tuple[Dim, Dim, int]:
    """The start, count and step of a slice of an axis."""
    step = 1 if item.step is None else operator.index(item.step)
    if all(type(v) is Tensor or not isinstance(v, Tensor) for v in (item.start, item.stop, size)):
        chosen = range(*item.indices(int(size)))
        return chosen.start, len(chosen), step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    length = asarray(size)
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def bound(value: Any, default: Dim) -> Any:
        if value is None:
            return default
        if (index := asarray(value)).dtype.kind not in "iu" or index.ndim:
            raise TypeError(f"a slice bound must be an integer scalar, got {index.type}")
        index = asarray(index, int64)
        return clip(where(index < 0, index + length, index), low, high)

    start = bound(item.start, low if step > 0 else high)
    stop = bound(item.stop, high if step > 0 else low)
    return start, maximum(-((start - stop) // step), 0), step


def _basic(x: Tensor, items: list[Any]) -> Tensor:
    shape: list[Dim] = []
    axis = 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        if isinstance(item, int):
            size = x.shape[axis]
            if not -size <= item < size:
                raise IndexError(OUT_OF_BOUNDS.format(item, size))
            x = apply_window(slice_p, x, axis, item % size, 1)
        else:
            if not _is_whole(item):
                x = apply_window(slice_p, x, axis, *_slice_range(item, x.shape[axis]))
            shape.append(x.shape[axis])
        axis += 1
    return x if all(isinstance(item, slice) for item in items) else reshape(x, shape)


class _Selection(NamedTuple):
    """A key in the terms of gather and scatter."""

    indices: list[Tensor]
    axes: Axes
    shape: list[Dim]

    def operands(self) -> list[Tensor]:
        return [asarray(True), *self.indices]


def _select(x: Tensor, items: list[Any], adjoining: bool) -> _Selection:
    items = [asarray(item) if isinstance(item, int) else item for item in items]
    arrays = [item for item in items if isinstance(item, Tensor)]
    try:
        static = broadcast_shapes("indexing", [array.type for array in arrays])
    except ValueError as error:
        raise IndexError(*error.args) from None
    block: tuple[Any, ...] = (
        sum(map(zeros_like, arrays[1:]), arrays[0]).shape if None in static else static
    )
    # As in NumPy, the axes of the index arrays come first unless those arrays adjoin.
    first = next((n for n, item in enumerate(items) if isinstance(item, Tensor)), 0) * adjoining
    rank = len(block) + len(items) - len(arrays)
    selection = _Selection([], (), [1] * rank)
    selection.shape[first : first + len(block)] = block
    free = (a for a in range(rank) if not first <= a < first + len(block))
    axes: list[int | None] = []

    def add_index(index: Tensor, end: int) -> None:
        trailing = range(index.ndim, index.ndim + rank - end) if index.ndim else ()
        selection.indices.append(expand_dims(index, trailing))
        axes.append(None)

    for item in items:
        if isinstance(item, Tensor):
            add_index(item, first + len(block))
            continue
        axis = next(free)
        if _is_whole(item):
            selection.shape[axis] = x.shape[len(axes)]
            axes.append(axis)
        elif item is not None:
            start, selection.shape[axis], step = _slice_range(item, x.shape[len(axes)])
            add_index(start + step * iota(selection.shape[axis]), axis + 1)
    return selection._replace(axes=tuple(axes))


def getitem(value: Any, key: Any) -> Tensor:
    x = asarray(value)
    items, adjoining = _normalise(x, key)
    pairs = zip([item for item in items if item is not None], x.type.shape, strict=True)
    if all(isinstance(i, slice) or (isinstance(i, int) and n is not None) for i, n in pairs):
        return _basic(x, items)
    selection = _select(x, items, adjoining)
    rank = len(selection.shape)
    return apply_one(gather_p, x, *selection.operands(), axes=selection.axes, rank=rank)


def take(x: Any, indices: Any, /, axis: int | None = None) -> Tensor:
    """The elements at these indices along an axis, or of the flattened tensor."""
    tensor = asarray(x)
    if axis is None:
        tensor, axis = reshape(tensor, [tensor.size]), 0
    return tensor[(*[slice(None)] * normalize_axis_index(axis, tensor.ndim), asarray(indices))]


class At:
    """`x.at[key].set(value)` and `.add(value)` give an updated copy of `x`."""

    def __init__(self, x: Any, key: Any = ()) -> None:
        self._x, self._key = asarray(x), key

    def __getitem__(self, key: Any) -> At:
        return At(self._x, key)

    def set(self, value: Any) -> Tensor:
        """Replace the chosen elements. Where an index repeats, the last value wins."""
        return self._update(value, add=False)

    def add(self, value: Any) -> Tensor:
        """Add to the chosen elements, once for each time that they are chosen."""
        return self._update(value, add=True)

    def _update(self, value: Any, add: bool) -> Tensor:
        selection = _select(self._x, *_normalise(self._x, self._key))
        updates = broadcast_to(storable(value, self._x.dtype, "at"), selection.shape)
        where_to = {"axes": selection.axes, "rank": len(selection.shape)}
        return apply_one(scatter_p, self._x, updates, *selection.operands(), **where_to, add=add)
