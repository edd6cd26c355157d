"""NumPy's indexing, and `.at[]` in place of item assignment."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, bool_, int64
from tigon.core.tensor import ArrayMethods, Dim, Tensor, shape_of
from tigon.core.types import broadcast_shapes
from tigon.core.typing import ArrayLike
from tigon.ops.array.gather_scatter import OUT_OF_BOUNDS, Axes, gather_p, scatter_p
from tigon.ops.array.nonzero import nonzero
from tigon.ops.base.arguments import one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, storable
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import (
    apply_window,
    broadcast_to,
    conform,
    expand_dims,
    flatten,
    reshape,
    slice_p,
    zeros_like,
)
from tigon.ops.math.arithmetic import clip, maximum, minimum

_BEYOND_ANY_SIZE = 2**62  # A bound that is clipped to it can have a size added within int64.


def _is_whole(item: Any) -> bool:
    return isinstance(item, slice) and all(v is None for v in (item.start, item.stop, item.step))


def _part(item: Any) -> Any:
    """One part of a key as None, Ellipsis, a slice, an int, a `_Mask` or an int64 tensor."""
    if item is None or item is Ellipsis or type(item) is int:
        return item
    if isinstance(item, slice):
        bounds = item.start, item.stop, item.step
        return slice(*[asarray(x) if isinstance(x, ArrayMethods) else x for x in bounds])
    if isinstance(item, np.integer):
        return int(item)
    if isinstance(item, bool | np.bool_ | np.ndarray) and np.result_type(item) == bool_:
        return _Mask(np.asarray(item))
    if isinstance(item, str):
        raise IndexError(f"an index must be an integer or a boolean, got {item!r}")
    index = asarray(item, int64 if isinstance(item, list | tuple) and not item else None)
    if index.dtype == bool_:
        return _Mask(index)
    if index.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer or a boolean, got {index.type}")
    return as_index(index)


class _Mask(NamedTuple):
    values: Tensor | Array
    """With a NumPy array, even staged code knows how many elements it selects."""

    def check(self, x: Tensor, axis: int) -> None:
        shape = asarray(self.values).type.shape
        error = IndexError(f"a mask of shape {shape} does not match {x.type} at axis {axis}")
        for have, want in zip(shape_of(self.values), x._shape[axis:], strict=False):
            raise_if(have != want, error)

    def positions_in(self, x: Tensor, axis: int) -> tuple[Tensor, Sequence[Tensor]]:
        """Also gives `x`, in which the axes that a tensor selects from have been made one."""
        if not isinstance(self.values, Tensor):
            return x, [asarray(index) for index in np.nonzero(self.values)]
        flat, shape = flatten(self.values), x._shape
        joined = [*shape[:axis], *flat._shape, *shape[axis + self.values.ndim :]]
        return reshape(x, joined), nonzero(flat)


def _axes_indexed(part: Any) -> int:
    if isinstance(part, _Mask):
        return part.values.ndim
    return 0 if part is None or part is Ellipsis else 1


def _normalise(x: Tensor, key: Any) -> tuple[Tensor, list[Any], bool]:
    """Expand a key's ellipsis and masks, so that it has one item for each axis, and its Nones.

        x[None, :, mask]    becomes    [None, slice(None), *nonzero(mask)]

    Gives `x`, reshaped to suit the masks; the items; and whether the integer and array items were
    next to each other, which decides where NumPy puts their axes.
    """
    parts = [_part(item) for item in (key if isinstance(key, tuple) else (key,))]
    places = [n for n, part in enumerate(parts) if isinstance(part, int | Tensor | _Mask)]
    adjoining = not places or places[-1] - places[0] == len(places) - 1
    used = sum(map(_axes_indexed, parts))
    ellipses, rest = sum(part is Ellipsis for part in parts), x.ndim - used
    if rest < 0:
        raise IndexError(f"too many indices for {x.type}: got {used}")
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis")
    items: list[Any] = []
    for part in parts if ellipses else [*parts, Ellipsis]:
        if part is Ellipsis:
            items += [slice(None)] * rest
        elif isinstance(part, _Mask):
            axis = sum(item is not None for item in items)
            if not part.values.ndim:
                x, part = expand_dims(x, axis), _Mask(part.values[None])
            part.check(x, axis)
            x, indices = part.positions_in(x, axis)
            items += indices
        else:
            items.append(part)
    return x, items, adjoining


def slice_range(item: slice, size: Dim) -> tuple[Dim, Dim, Any]:
    """The start, count and step of a slice of an axis."""
    if not any(map(_is_staged, (item.start, item.stop, item.step, size))):
        chosen = range(*item.indices(int(size)))
        return chosen.start, len(chosen), chosen.step if len(chosen) > 1 else 1
    step: Any = 1 if item.step is None else _slice_bound(item.step)
    raise_if(step == 0, ValueError("slice step cannot be zero"))
    length, is_forward = asarray(size), step > 0

    def by_direction(forward: Dim, backward: Dim) -> Any:
        if isinstance(is_forward, bool):
            return forward if is_forward else backward
        return where(is_forward, forward, backward)

    low, high = by_direction(0, -1), by_direction(length, length - 1)

    def bound(value: Any, default: Dim) -> Any:
        if value is None:
            return default
        index = asarray(_slice_bound(value))
        return clip(where(index < 0, index + length, index), low, high)

    start, stop = (
        bound(item.start, by_direction(low, high)),
        bound(item.stop, by_direction(high, low)),
    )
    count = stop - start if type(step) is int and step == 1 else -((start - stop) // step)
    return start, maximum(count, 0), step


def _is_staged(value: Any) -> bool:
    return isinstance(value, Tensor) and type(value) is not Tensor


def _slice_bound(value: Any) -> Dim:
    if not _is_staged(value):
        return max(-_BEYOND_ANY_SIZE, min(operator.index(value), _BEYOND_ANY_SIZE))
    if value.dtype.kind not in "iu" or value.ndim:
        raise TypeError(f"a slice bound must be an integer scalar, got {value.type}")
    return as_index(value)


def as_index(integer: Any) -> Dim:
    """An int, or int64 tensor. What is too large for that stays beyond any size."""
    if not isinstance(integer, Tensor):
        return operator.index(integer)
    return asarray(minimum(integer, 2**63 - 1) if integer.dtype == np.uint64 else integer, int64)


def _basic(x: Tensor, items: list[Any]) -> Tensor:
    """NumPy's basic indexing: a slice for each axis, then a reshape that drops and adds axes."""
    shape: list[Dim] = []
    axis = 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        if isinstance(item, int):
            size = x._shape[axis]
            if not -size <= item < size:
                raise IndexError(OUT_OF_BOUNDS.format(item, size))
            x = apply_window(slice_p, x, axis, item % size, 1)
        else:
            if not _is_whole(item):
                x = apply_window(slice_p, x, axis, *slice_range(item, x._shape[axis]))
            shape.append(x._shape[axis])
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
    """NumPy's advanced indexing, as the index space of a gather or a scatter.

    The index arrays broadcast to one block of axes. A whole axis of `x` maps to an axis of the
    space, and any other slice becomes an index array along its own axis. For `i` of shape [5]:

        x[:, i, 1:3]    gives    shape=[n, 5, 2], axes=(0, None, None),
                                 indices=[i[:, None], 1 + iota(2)]
    """
    items = [asarray(item) if isinstance(item, int) else item for item in items]
    arrays = [item for item in items if isinstance(item, Tensor)]
    try:
        static = broadcast_shapes("indexing", [array.type for array in arrays])
    except ValueError as error:
        raise IndexError(*error.args) from None
    block: tuple[Any, ...] = (
        sum(map(zeros_like, arrays[1:]), arrays[0])._shape if None in static else static
    )
    # As in NumPy, the axes of the index arrays come first unless those arrays adjoin.
    first = 0
    if adjoining:
        first = next((n for n, item in enumerate(items) if isinstance(item, Tensor)), 0)
    rank = len(block) + len(items) - len(arrays)
    selection = _Selection([], (), [1] * rank)
    selection.shape[first : first + len(block)] = block
    free = (a for a in range(rank) if not first <= a < first + len(block))
    axes: list[int | None] = []

    def add_index(index: Tensor, end: int) -> None:
        """Align the index so that its last axis is axis `end - 1` of the space."""
        trailing = range(index.ndim, index.ndim + rank - end) if index.ndim else ()
        selection.indices.append(expand_dims(index, trailing))
        axes.append(None)

    for item in items:
        if isinstance(item, Tensor):
            add_index(item, first + len(block))
            continue
        axis = next(free)
        if _is_whole(item):
            selection.shape[axis] = x._shape[len(axes)]
            axes.append(axis)
        elif item is not None:
            start, selection.shape[axis], step = slice_range(item, x._shape[len(axes)])
            add_index(start + step * iota(selection.shape[axis]), axis + 1)
    return selection._replace(axes=tuple(axes))


def getitem(value: Any, key: Any) -> Tensor:
    x, items, adjoining = _normalise(asarray(value), key)
    pairs = zip([item for item in items if item is not None], x.type.shape, strict=True)
    if all(
        not _is_staged(i.step) if isinstance(i, slice) else isinstance(i, int) and n is not None
        for i, n in pairs
    ):
        return _basic(x, items)
    selection = _select(x, items, adjoining)
    rank = len(selection.shape)
    return apply_one(gather_p, x, *selection.operands(), axes=selection.axes, rank=rank)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The key that indexes one axis."""
    return (*[slice(None)] * axis, item)


def _integers(name: str, indices: Any) -> Tensor:
    tensor = asarray(indices, int64 if isinstance(indices, list | tuple) and not indices else None)
    if tensor.dtype.kind not in "iu":
        raise TypeError(f"{name}: `indices` must be integers, got {tensor.type}")
    return tensor


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Tensor:
    """The elements at these indices along an axis, or of the flattened tensor."""
    tensor = asarray(x)
    if axis is None:
        tensor, axis = flatten(tensor), 0
    return tensor[along(one_axis("take", axis, tensor.ndim), _integers("take", indices))]


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Tensor:
    """From each row along an axis, the elements at that row's own indices."""
    tensor, chosen = asarray(x), _integers("take_along_axis", indices)
    axis = one_axis("take_along_axis", axis, tensor.ndim)
    if chosen.ndim != tensor.ndim:
        raise ValueError(
            f"take_along_axis: `indices` must have the rank of {tensor.type}, got {chosen.type}"
        )
    key = [
        chosen if a == axis else expand_dims(iota(size), range(1, tensor.ndim - a))
        for a, size in enumerate(tensor._shape)
    ]
    return tensor[tuple(key)]


class At:
    """`x.at[key].set(value)` and `.add(value)` give an updated copy of `x`."""

    def __init__(self, x: ArrayLike) -> None:
        self._x = asarray(x)

    def __getitem__(self, key: Any) -> Update:
        return Update(self._x, key)


class Update:
    """The chosen elements of a tensor, as `x.at[key]` gives them."""

    def __init__(self, x: Tensor, key: Any) -> None:
        self._x, self._key = x, key

    def __getitem__(self, key: Any) -> NoReturn:
        raise TypeError("`.at` takes all its indices at once: write `x.at[i, j]`, not `x.at[i][j]`")

    def set(self, value: ArrayLike) -> Tensor:
        """Replace the chosen elements. Where an index repeats, the last value wins."""
        return self._update(value, add=False)

    def add(self, value: ArrayLike) -> Tensor:
        """Add to the chosen elements, once for each time that they are chosen."""
        return self._update(value, add=True)

    def _update(self, value: Any, add: bool) -> Tensor:
        updates = storable(value, self._x.dtype, "at")
        if isinstance(self._key, Tensor) and self._key.dtype == bool_ and not updates.ndim:
            return self._masked(self._key, updates, add)
        x, items, adjoining = _normalise(self._x, self._key)
        selection = _select(x, items, adjoining)
        where_to = {"axes": selection.axes, "rank": len(selection.shape)}
        updates = broadcast_to(updates, selection.shape)
        result = apply_one(scatter_p, x, updates, *selection.operands(), **where_to, add=add)
        return result if x is self._x else reshape(result, self._x._shape)

    def _masked(self, mask: Tensor, number: Tensor, add: bool) -> Tensor:
        """No shape depends on the mask's values here, so the members of a batch stay together."""
        x = self._x
        if mask.ndim > x.ndim:
            raise IndexError(f"too many indices for {x.type}: got {mask.ndim}")
        _Mask(mask).check(x, 0)
        chosen = where(
            expand_dims(mask, range(mask.ndim, x.ndim)), x + number if add else number, x
        )
        return conform(chosen, x.type.shape)
