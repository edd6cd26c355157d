"""Functions that make tensors from nothing. Their sizes may be known only at run time."""

from __future__ import annotations

import math

import numpy as np

from tigon.core.dtypes import as_dtype, float64, int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike, SizeLike
from tigon.ops.base.arguments import check_choice
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import as_operand, asarray, common_dtype, promoted, promotion_key
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import broadcast_to, expand_dims, flatten
from tigon.ops.math.arithmetic import ceil, floor, maximum


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A tensor with one value everywhere."""
    return broadcast_to(asarray(fill_value, dtype, device=device), shape)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """Zeros; float64 by default."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """Ones; float64 by default."""
    return full(shape, 1.0, dtype, device=device)


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """The same as `zeros`: a tensor cannot be filled in later."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """One value everywhere, with the shape and dtype of `x`."""
    x = asarray(x)
    return full(x._shape, fill_value, x.dtype if dtype is None else dtype, device=device)


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    return full_like(x, 1, dtype, device=device)


def empty_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """The same as `zeros_like`: a tensor cannot be filled in later."""
    return full_like(x, 0, dtype, device=device)


def arange(
    start: ArrayLike,
    /,
    stop: ArrayLike | None = None,
    step: ArrayLike = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The values from `start` up to but not including `stop`, `step` apart."""
    if stop is None:
        start, stop = 0, start
    bounds = [x.item() if isinstance(x, np.generic) else as_operand(x) for x in (start, stop, step)]
    raise_if(bounds[2] == 0, ZeroDivisionError("arange: step is zero"))
    whole = all(common_dtype([promotion_key(bound)]).kind in "biu" for bound in bounds)
    if not any(isinstance(bound, Tensor) for bound in bounds):
        start, stop, step = bounds
        count: Dim = max(
            -((start - stop) // step) if whole else math.ceil((stop - start) / step), 0
        )
        if whole and dtype is not None and as_dtype(dtype).kind in "fc":
            start, step = float(start), float(step)
        elif whole:
            if count:  # Raises if the dtype cannot hold the ends. Between them, wrapping is right.
                np.array([start, start + (count - 1) * step], int64 if dtype is None else dtype)
            start, step = ((bound + 2**63) % 2**64 - 2**63 for bound in (start, step))
    else:
        # The difference of narrow or unsigned integers could wrap around.
        start, stop, step = (asarray(bound, int64) if whole else bound for bound in bounds)
        length = -((start - stop) // step) if whole else ceil((stop - start) / step)
        count = maximum(asarray(length, int64), 0)
    index = iota(count) if whole else asarray(iota(count), float64)
    return asarray(start + step * index, dtype, device=device)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    /,
    num: SizeLike = 50,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis."""
    start, stop, _ = promoted(start, stop, float64.type(0))
    index = expand_dims(iota(num), range(1, 1 + max(start.ndim, stop.ndim)))
    intervals = maximum(num - 1 if endpoint else num, 1)
    values = where(index == 0, start, start + index * ((stop - start) / intervals))
    values = where(index == intervals, stop, values)
    is_whole = dtype is not None and as_dtype(dtype).kind in "iu"
    return asarray(floor(values) if is_whole else values, dtype, device=device)


def _diagonal_numbers(rows: SizeLike, columns: SizeLike) -> Tensor:
    return iota(columns) - expand_dims(iota(rows), 1)


def eye(
    n_rows: SizeLike,
    n_cols: SizeLike | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Ones on the `k`th diagonal, and zeros elsewhere."""
    chosen = _diagonal_numbers(n_rows, n_rows if n_cols is None else n_cols) == k
    return asarray(chosen, float64 if dtype is None else dtype, device=device)


def _diagonals_of(name: str, x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"{name}: expected a matrix or a stack of them, got {x.type}")
    return _diagonal_numbers(*x._shape[-2:])


def tril(x: ArrayLike, /, k: int = 0) -> Tensor:
    """The matrices, with zeros above the `k`th diagonal."""
    x = asarray(x)
    return where(_diagonals_of("tril", x) <= k, x, False)


def triu(x: ArrayLike, /, k: int = 0) -> Tensor:
    """The matrices, with zeros below the `k`th diagonal."""
    x = asarray(x)
    return where(_diagonals_of("triu", x) >= k, x, False)


def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> tuple[Tensor, ...]:
    """The coordinates of each point of a grid. "xy" swaps the first two axes of "ij"."""
    check_choice("meshgrid", "indexing", indexing, ("xy", "ij"))
    vectors, axes = [flatten(asarray(x)) for x in arrays], list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [vectors[axis]._shape[0] for axis in axes]
    return tuple(
        broadcast_to(expand_dims(vector, range(1, len(axes) - axis)), shape)
        for vector, axis in zip(vectors, axes, strict=True)
    )
