"""Rearrangements that are written over the shaping and indexing primitives."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from tigon.core import types
from tigon.core.dtypes import bool_, int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.typing import ArrayLike, ShapeLike
from tigon.ops.array.creation import full
from tigon.ops.array.indexing import along, take
from tigon.ops.array.sorting import searchsorted
from tigon.ops.base.arguments import as_shape, check_choice, is_sequence, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import broadcast_to, concat, conform, expand_dims, flatten, reshape
from tigon.ops.math.arithmetic import clip, maximum, minimum, not_equal, subtract
from tigon.ops.math.cumulative import cumulative_sum, reverse
from tigon.ops.math.reductions import sum as total_of

PadWidth: TypeAlias = ShapeLike | Sequence[ShapeLike]


def broadcast_shapes(*shapes: ShapeLike) -> tuple[Any, ...]:
    """The shape that these shapes broadcast to."""
    given = [as_shape(shape) for shape in shapes]
    static = [
        tuple(None if isinstance(n, Tensor) else operator.index(n) for n in shape)
        for shape in given
    ]
    try:
        result = types.broadcast_shapes("", [types.TensorType(bool_, shape) for shape in static])
    except ValueError:
        listed = types.describe(static)
        raise ValueError(f"broadcast_shapes: cannot broadcast {listed} to one shape") from None
    if not any(isinstance(n, Tensor) for shape in given for n in shape):
        return result
    # Sizes that are known only at run time are checked by an op that broadcasts.
    return sum((full(shape, False) for shape in given), asarray(False))._shape


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Tensor, ...]:
    """The tensors, broadcast to one shape."""
    tensors = [asarray(x) for x in arrays]
    shape = broadcast_shapes(*[x._shape for x in tensors])
    return tuple(broadcast_to(x, shape) for x in tensors)


def flip(x: ArrayLike, /, axis: int | Sequence[int] | None = None) -> Tensor:
    """Reverse the order of the elements along some axes, or along all."""
    tensor = asarray(x)
    for each in some_axes("flip", axis, tensor.ndim):
        tensor = reverse(tensor, each)
    return tensor


def roll(x: ArrayLike, /, shift: ShapeLike, axis: int | Sequence[int] | None = None) -> Tensor:
    """Shift along some axes, or along the flattened tensor. Elements wrap around the ends."""
    tensor = asarray(x)
    if axis is None:
        return reshape(roll(flatten(tensor), shift, 0), tensor._shape)
    shifts, axes = as_shape(shift), as_shape(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: expected a shift for each of the axes {axes}, got {shifts}")
    for n in range(len(axes) if len(shifts) == 1 else len(shifts)):
        each = one_axis("roll", axes[n % len(axes)], tensor.ndim)
        size, steps = tensor._shape[each], shifts[n % len(shifts)]
        if isinstance(size, Tensor) or isinstance(steps, Tensor):
            rolled = take(tensor, (iota(size) - steps) % size, each)
            tensor = conform(rolled, tensor.type.shape)
        elif size and (cut := -operator.index(steps) % size):
            halves = slice(cut, None), slice(cut)
            tensor = concat([tensor[along(each, half)] for half in halves], each)
    return tensor


def _repeat_blocks(x: Tensor, axis: int, count: Any, inner: bool) -> Tensor:
    """Repeat each element along an axis if `inner`, and else the whole axis."""
    before, size, after = x._shape[:axis], x._shape[axis], x._shape[axis + 1 :]
    pair = (size, count) if inner else (count, size)
    copies = broadcast_to(expand_dims(x, axis + 1 if inner else axis), (*before, *pair, *after))
    return reshape(copies, (*before, size * count, *after))


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> Tensor:
    """Repeat each element along an axis, or of the flattened tensor.

    `repeats` is one count for all, or a vector with a count for each.
    """
    tensor = flatten(asarray(x)) if axis is None else asarray(x)
    axis = one_axis("repeat", axis or 0, tensor.ndim)
    negative = ValueError("repeat: `repeats` must not be negative")
    if type(repeats) is int:
        raise_if(repeats < 0, negative)
        return _repeat_blocks(tensor, axis, repeats, inner=True)
    counts = asarray(repeats)
    if counts.dtype.kind not in "iu":
        raise TypeError(f"repeat: `repeats` must be integers, got {counts.type}")
    counts = broadcast_to(asarray(counts, int64), [tensor._shape[axis]])
    raise_if(counts < 0, negative)
    sources = searchsorted(cumulative_sum(counts), iota(total_of(counts)), "right")
    return take(tensor, sources, axis)


def tile(x: ArrayLike, repetitions: ShapeLike, /) -> Tensor:
    """Repeat the whole tensor along each axis. The counts belong to the last axes."""
    tensor, counts = asarray(x), as_shape(repetitions)
    tensor = expand_dims(tensor, range(len(counts) - tensor.ndim))
    for axis, count in enumerate(counts, tensor.ndim - len(counts)):
        raise_if(count < 0, ValueError("tile: `repetitions` must not be negative"))
        tensor = _repeat_blocks(tensor, axis, count, inner=False)
    return tensor


def unstack(x: ArrayLike, /, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis: the inverse of `stack`."""
    tensor = asarray(x)
    axis = one_axis("unstack", axis, tensor.ndim)
    return tuple(tensor[along(axis, index)] for index in range(tensor._shape[axis]))


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """The `n`th differences along an axis, after `prepend` and `append` are joined to it."""
    tensor = asarray(x)
    axis = one_axis("diff", axis, tensor.ndim)
    if n < 0:
        raise ValueError(f"diff: `n` must not be negative, got {n}")
    if n and (prepend is not None or append is not None):
        edge = [1 if a == axis else size for a, size in enumerate(tensor._shape)]
        parts = [asarray(part) for part in (prepend, tensor, append) if part is not None]
        tensor = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = tensor[along(axis, slice(1, None))], tensor[along(axis, slice(-1))]
        difference = not_equal if tensor.dtype == bool_ else subtract
        tensor = difference(later, earlier)
    return tensor


def _padding_sources(position: Tensor, size: Dim, mode: str) -> Tensor:
    """For each position, which may be outside the axis, the index that it is copied from."""
    if mode == "edge":
        return clip(position, 0, size - 1)
    if mode == "wrap":
        return position % size
    if mode == "symmetric":
        return minimum(position % (2 * size), (-1 - position) % (2 * size))
    period = maximum(2 * size - 2, 1)
    return where(position % period < size, position % period, -position % period)


def pad(
    x: ArrayLike, /, pad_width: PadWidth, mode: str = "constant", *, constant_values: ArrayLike = 0
) -> Tensor:
    """Extend each axis at both ends, as `numpy.pad` does.

    `pad_width` is a width, a pair `(before, after)`, or such a pair for each axis. The modes are
    "constant", "edge", "reflect", "symmetric" and "wrap".
    """
    check_choice("pad", "mode", mode, ("constant", "edge", "reflect", "symmetric", "wrap"))
    tensor, widths = asarray(x), as_shape(pad_width)
    if (number := asarray(constant_values, tensor.dtype)).ndim:
        raise ValueError(f"pad: `constant_values` must be one number, got {number.type}")
    pairs = [as_shape(w) for w in widths] if widths and is_sequence(widths[0]) else [widths]
    if len(pairs) not in (1, tensor.ndim) or any(len(pair) not in (1, 2) for pair in pairs):
        raise ValueError(f"pad: `pad_width` {pad_width} does not fit {tensor.type}")
    for axis in range(tensor.ndim):
        pair, size = pairs[axis % len(pairs)], tensor._shape[axis]
        before, after = pair[0], pair[-1]
        raise_if((before < 0) | (after < 0), ValueError("pad: a width must not be negative"))
        if all(type(width) is int and not width for width in pair):
            continue
        if mode == "constant":
            shape = tensor._shape
            ends = [full((*shape[:axis], n, *shape[axis + 1 :]), number) for n in (before, after)]
            tensor = concat([ends[0], tensor, ends[1]], axis)
        else:
            raise_if(size == 0, ValueError(f"pad: mode {mode!r} cannot extend an empty axis"))
            position = iota(before + size + after) - before
            tensor = take(tensor, _padding_sources(position, size, mode), axis)
    return tensor
