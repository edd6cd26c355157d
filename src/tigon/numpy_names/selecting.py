"""Choosing elements: by index, by condition, and along diagonals."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import is_staging
from tigon.core.dtypes import bool_
from tigon.core.tensor import Dim, Tensor
from tigon.core.typing import ArrayLike, ShapeLike, SizeLike
from tigon.numpy_names import releases
from tigon.numpy_names.common import (
    as_indices,
    call_back,
    flat,
    flat_unless_axis,
    holds_tensors,
    is_scalar,
    known,
    larger,
    require,
    smaller,
)
from tigon.numpy_names.loops import MAX_UNROLLED_TRIPS
from tigon.ops.array import creation, indexing
from tigon.ops.array.creation import ones, zeros
from tigon.ops.array.manipulation import broadcast_arrays, broadcast_shapes
from tigon.ops.array.nonzero import nonzero
from tigon.ops.base import elementwise
from tigon.ops.base.arguments import as_shape, check_choice, one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import as_operand, asarray, common_dtype, promoted, promotion_key
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import broadcast_to, moveaxis, reshape, stack, zeros_like
from tigon.ops.math.arithmetic import clip


def where(condition: ArrayLike, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("either both or neither of x and y should be given")
    dtype = common_dtype([promotion_key(as_operand(each)) for each in (x, y)])
    if dtype.kind in "iu" and releases.where_wraps_integers():  # Where a ufunc would raise.
        x, y = (asarray(asarray(each), dtype) for each in (x, y))
    return elementwise.where(condition, x, y)


def flatnonzero(a: ArrayLike) -> Tensor:
    return nonzero(flat(a))[0]


def argwhere(a: ArrayLike) -> Tensor:
    x = asarray(a)
    return stack(nonzero(x), 1) if x.ndim else argwhere(x[None])[:, :0]


def _within(name: str, index: Tensor, size: Dim, mode: str) -> Tensor:
    check_choice(name, "mode", mode, ("raise", "wrap", "clip"))
    if mode == "raise":
        return index
    return index % size if mode == "wrap" else clip(index, 0, size - 1)


def take(a: ArrayLike, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    x, axis = flat_unless_axis("take", a, axis)
    return indexing.take(
        x, _within("take", as_indices("take", indices), x._shape[axis], mode), axis
    )


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    x, axis = flat_unless_axis("take_along_axis", arr, axis)
    if asarray(indices).dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    return indexing.take_along_axis(x, indices, axis)


def choose(a: ArrayLike, choices: Any, *, mode: str = "raise") -> Tensor:
    if isinstance(choices, list | tuple):
        choices = stack(broadcast_arrays(*promoted(*choices)))
    options = moveaxis(choices, 0, -1)
    count = options._shape[-1]
    index = _within("choose", as_indices("choose", a), count, mode)
    raise_if((index < 0) | (index >= count), ValueError("invalid entry in choice array"))
    shape = broadcast_shapes(index._shape, options._shape[:-1])
    index, options = broadcast_to(index, shape), broadcast_to(options, (*shape, count))
    return indexing.take_along_axis(options, index[..., None])[..., 0]


def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Tensor:
    if asarray(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis)


def extract(condition: ArrayLike, arr: ArrayLike) -> Tensor:
    return take(arr, flatnonzero(condition))


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Tensor:
    """For each element, the choice whose condition is the first to hold there, or `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select: expected at least one condition, and a choice for each")
    *choices, result = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(map(asarray, condlist), choices, strict=True))):
        if condition.dtype != bool_:
            raise TypeError(f"select: a condition must be boolean, got {condition.type}")
        result = elementwise.where(condition, choice, result)
    return result


def piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tensor:
    """Each function sees only its own elements, as in NumPy."""
    points = asarray(x)
    first = condlist if is_scalar(condlist) else condlist[0]
    is_single = is_scalar(condlist) or (is_scalar(first) and points.ndim > 0)
    conditions = [asarray(each, bool_) for each in ([condlist] if is_single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~stack(conditions).any(0))
    if len(funclist) != len(conditions):
        raise ValueError(f"piecewise: {len(funclist)} functions for {len(conditions)} conditions")
    result = zeros_like(points)
    for condition, piece in zip(conditions, funclist, strict=True):
        values = call_back(piece, points[condition], *args, **kw) if callable(piece) else piece
        result = result.at[condition].set(asarray(values, points.dtype))
    return result


def apply_along_axis(func1d: Any, axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Tensor:
    x = asarray(arr)
    axis = one_axis("apply_along_axis", axis, x.ndim)
    *others, length = (moved := moveaxis(x, axis, -1))._shape
    rows = reshape(moved, (count := math.prod(others), length))
    raise_if(count == 0, ValueError("Cannot apply_along_axis when any iteration dimensions are 0"))

    def apply_to(row: Tensor) -> Tensor:
        return asarray(call_back(func1d, row, *args, **kwargs))

    if is_staging() and (isinstance(count, Tensor) or count > MAX_UNROLLED_TRIPS):
        from tigon.staging.api.batch import batch  # Eager code does not load staging.

        results = asarray(batch(apply_to)(rows))
    else:
        first, *rest = map(apply_to, rows)
        results = stack([first, *[asarray(y, first.dtype) for y in rest]])
    own = results._shape[1:]
    joined = reshape(results, (*others, *own))
    return moveaxis(joined, range(len(others), joined.ndim), range(axis, axis + len(own)))


def diagonal(a: ArrayLike, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    if (x := asarray(a)).ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    x, offset = moveaxis(x, (axis1, axis2), (-2, -1)), known(offset)
    row, column = larger(-offset, 0), larger(offset, 0)
    index = iota(larger(smaller(x._shape[-2] - row, x._shape[-1] - column), 0))
    return x[..., index + row, index + column]


def diag(v: ArrayLike, k: SizeLike = 0) -> Tensor:
    """The `k`th diagonal of a matrix, or the matrix that has a vector on that diagonal."""
    x, offset = asarray(v), known(k)
    if x.ndim == 2:
        return diagonal(x, offset)
    if x.ndim != 1:
        raise ValueError(f"diag: expected a vector or a matrix, got {x.type}")
    size, index = x.size + abs(offset), iota(x.size)
    places = index + larger(-offset, 0), index + larger(offset, 0)
    return zeros((size, size), x.dtype).at[places].set(x)  # type: ignore[no-any-return]


def diagflat(v: ArrayLike, k: Any = 0) -> Tensor:
    return diag(flat(v), k)


def _triangle(part: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def triangle(m: ArrayLike, k: Any = 0) -> Tensor:
        x = asarray(m)
        return part(broadcast_to(x, (x.size, x.size)) if x.ndim == 1 else x, k)

    return triangle


tril, triu = _triangle(creation.tril), _triangle(creation.triu)


def _triangle_indices(
    theirs: Callable[..., Any], part: Callable[..., Tensor]
) -> Callable[..., Any]:
    def indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Tensor, ...]:
        if not holds_tensors([n, k, m]):
            return tuple(map(asarray, theirs(n, k, m)))
        return nonzero(part(ones((n, n if m is None else m), bool_), k))

    return indices


tril_indices = _triangle_indices(np.tril_indices, tril)
triu_indices = _triangle_indices(np.triu_indices, triu)


def _of_matrix(indices: Callable[..., Any]) -> Callable[..., Any]:
    def indices_from(arr: ArrayLike, k: Any = 0) -> Any:
        if (x := asarray(arr)).ndim != 2:
            raise ValueError("input array must be 2-d")
        return indices(x._shape[0], k, x._shape[1])

    return indices_from


tril_indices_from, triu_indices_from = _of_matrix(tril_indices), _of_matrix(triu_indices)


def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    return (iota(n),) * ndim


def diag_indices_from(arr: ArrayLike) -> tuple[Tensor, ...]:
    if (x := asarray(arr)).ndim < 2:
        raise ValueError("input array must be at least 2-d")
    for size in x._shape:
        raise_if(size != x._shape[0], ValueError("All dimensions of input must be of equal length"))
    return diag_indices(x._shape[0], x.ndim)


def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[Tensor, ...]:
    check_choice("unravel_index", "order", order, ("C", "F"))
    sizes, rest, coordinates = as_shape(shape), as_indices("unravel_index", indices), []
    error = ValueError("unravel_index: an index is out of bounds for the shape")
    raise_if((rest < 0) | (rest >= math.prod(sizes)), error)
    for size in sizes[::-1] if order == "C" else sizes:
        coordinates.append(rest % size)
        rest = rest // size
    return tuple(coordinates[::-1] if order == "C" else coordinates)


def ravel_multi_index(
    multi_index: Any, dims: ShapeLike, mode: Any = "raise", order: str = "C"
) -> Tensor:
    require(isinstance(mode, str), "a mode for each axis")
    check_choice("ravel_multi_index", "order", order, ("C", "F"))
    pairs, position = list(zip(multi_index, as_shape(dims), strict=True)), asarray(0)
    for given, size in pairs if order == "C" else pairs[::-1]:
        index = _within("ravel_multi_index", as_indices("ravel_multi_index", given), size, mode)
        raise_if((index < 0) | (index >= size), ValueError("invalid entry in coordinates array"))
        position = position * size + index
    return position
