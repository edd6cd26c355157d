"""Ops that move, join, pick and sort elements."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import Any

from keras.src.backend.common.backend_utils import vectorize_impl

import tigon as tg
from keras_tigon.src.ops import core
from keras_tigon.src.tensors import Op, convert_to_tensor, promote
from keras_tigon.src.tensors import indices as as_indices
from tigon import Tensor, tf
from tigon.tf._ops.conversion import axes, sizes
from tigon.tf_semantics.arrays import look_up


def ndim(x: Any) -> int:
    return convert_to_tensor(x).ndim


def size(x: Any) -> Tensor:
    return tg.asarray(convert_to_tensor(x).size, tg.int32)


def reshape(x: Any, newshape: Any) -> Any:
    return tf.reshape(convert_to_tensor(x), newshape)


def ravel(x: Any) -> Tensor:
    tensor = convert_to_tensor(x)
    return tg.reshape(tensor, [tensor.size])


def expand_dims(x: Any, axis: Any) -> Tensor:
    return tg.expand_dims(convert_to_tensor(x), axes(axis))


def squeeze(x: Any, axis: Any = None) -> Any:
    return tf.squeeze(convert_to_tensor(x), axis)


def broadcast_to(x: Any, shape: Any) -> Tensor:
    return tg.broadcast_to(convert_to_tensor(x), sizes(shape))


def transpose(x: Any, axes: Any = None) -> Any:
    return tf.transpose(convert_to_tensor(x), axes)


def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    return tg.moveaxis(convert_to_tensor(x), axes(source), axes(destination))


def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    order = list(range(ndim(x)))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return tg.permute_dims(convert_to_tensor(x), order)


def flip(x: Any, axis: Any = None) -> Tensor:
    return tg.flip(convert_to_tensor(x), axes(axis))


def rot90(array: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    x = convert_to_tensor(array)
    for _ in range(k % 4):
        x = swapaxes(flip(x, axes[1]), *axes)
    return x


def roll(x: Any, shift: Any, axis: Any = None) -> Tensor:
    return tg.roll(convert_to_tensor(x), axes(shift), axes(axis))


def tile(x: Any, repeats: Any) -> Tensor:
    counts = axes(repeats)
    return tg.tile(convert_to_tensor(x), counts if isinstance(counts, tuple) else (counts,))


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    return tg.repeat(convert_to_tensor(x), sizes(repeats), axis)


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    if constant_values is not None and mode != "constant":
        raise ValueError(f"pad: `constant_values` is for the mode 'constant', not {mode!r}")
    value = 0 if constant_values is None else constant_values
    return tg.pad(convert_to_tensor(x), sizes(pad_width), mode, constant_values=value)


def concatenate(xs: Any, axis: int | None = 0) -> Tensor:
    return tg.concat(promote(*xs), axis)


def append(x1: Any, x2: Any, axis: int | None = None) -> Tensor:
    return concatenate([x1, x2], axis)


def stack(x: Any, axis: int = 0) -> Tensor:
    return tg.stack(promote(*x), axis)


def hstack(xs: Any) -> Tensor:
    parts = [x if x.ndim else x[None] for x in promote(*xs)]
    return tg.concat(parts, min(parts[0].ndim - 1, 1))


def vstack(xs: Any) -> Tensor:
    return tg.concat([x if x.ndim > 1 else tg.reshape(x, (1, -1)) for x in promote(*xs)])


def column_stack(xs: Any) -> Tensor:
    return tg.concat([x if x.ndim > 1 else tg.reshape(x, (-1, 1)) for x in promote(*xs)], 1)


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    tensor, cuts = convert_to_tensor(x), sizes(indices_or_sections)
    if not isinstance(cuts, list):
        return tf.split(tensor, cuts, axis)
    before = [slice(None)] * (axis % tensor.ndim)
    return [tensor[(*before, slice(*pair))] for pair in itertools.pairwise([None, *cuts, None])]


def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    table, chosen = convert_to_tensor(x), as_indices(indices)
    return look_up(table, chosen) if axis == 0 else tg.take(table, chosen, axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    if axis is None:
        return take(x, ravel(indices))
    return tg.take_along_axis(convert_to_tensor(x), as_indices(indices), axis)


def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return tg.linalg.diagonal(moveaxis(x, (axis1, axis2), (-2, -1)), offset=offset)


def diag(x: Any, k: int = 0) -> Any:
    return tf.linalg.diag(convert_to_tensor(x), k=k) if ndim(x) == 1 else diagonal(x, k)


def tril(x: Any, k: Any = 0) -> Tensor:
    return tg.tril(convert_to_tensor(x), k)


def triu(x: Any, k: Any = 0) -> Tensor:
    return tg.triu(convert_to_tensor(x), k)


def sort(x: Any, axis: int | None = -1) -> Tensor:
    return tg.sort(ravel(x)) if axis is None else tg.sort(convert_to_tensor(x), axis)


def argsort(x: Any, axis: int | None = -1) -> Tensor:
    is_flat = axis is None or not ndim(x)
    order = tg.argsort(ravel(x)) if is_flat else tg.argsort(convert_to_tensor(x), axis or 0)
    return tg.astype(order, tg.int32)


def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Any:
    rows, wanted = promote(sorted_sequence, values)
    return tf.searchsorted(rows, wanted, side)


def digitize(x: Any, bins: Any) -> Any:
    edges, values = promote(bins, x)
    rising = searchsorted(edges, values, "right")
    falling = edges._shape[0] - searchsorted(edges[::-1], values, "right")
    return tg.where(tg.any(edges[-1:] < edges[:1]), falling, rising)


def isin(x1: Any, x2: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    return tg.isin(*promote(x1, x2), invert=invert)


def nonzero(x: Any) -> tuple[Tensor, ...]:
    return tuple(tg.astype(places, tg.int32) for places in tg.nonzero(convert_to_tensor(x)))


def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    flat, dims = as_indices(indices), sizes(shape)
    return tuple(flat // math.prod(dims[axis + 1 :]) % dim for axis, dim in enumerate(dims))


def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    if axis is not None:
        raise NotImplementedError("Keras's back end for Tigon does not have `unique` along an axis")
    values, first, inverse, counts = tg.unique_all(convert_to_tensor(x))
    if size is not None:
        count = operator.index(size)

        def fitted(vector: Tensor, fill: Any) -> Tensor:
            return tg.concat([vector, tg.full([count], fill, vector.dtype)])[:count]

        values, first, counts = fitted(values, fill_value or 0), fitted(first, 1), fitted(counts, 0)
    extras = itertools.compress(
        (first, inverse, counts), (return_index, return_inverse, return_counts)
    )
    results = (values, *[tg.astype(extra, tg.int32) for extra in extras])
    return results if len(results) > 1 else values


def vectorize(pyfunc: Op, *, excluded: Any = None, signature: str | None = None) -> Any:
    def vmap(function: Op, in_axes: Any = 0) -> Op:
        def mapped(*args: Any) -> Any:
            chosen = [
                n for n in range(len(args)) if isinstance(in_axes, int) or in_axes[n] is not None
            ]

            def one(rows: list[Any]) -> Any:
                given = dict(zip(chosen, rows, strict=True))
                return function(*[given.get(n, arg) for n, arg in enumerate(args)])

            return core.map(one, [args[n] for n in chosen])

        return functools.wraps(function)(mapped)

    return vectorize_impl(pyfunc, vmap, excluded=excluded, signature=signature)
