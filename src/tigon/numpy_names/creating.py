"""Making arrays. Tensors have no layout in memory, so `order` makes no difference to them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import as_dtype, bool_, float64, int64
from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, ShapeLike
from tigon.numpy_names.common import (
    along_axis,
    assume,
    call_back,
    flat,
    is_scalar,
    known,
    larger,
    real_operand,
    require,
    with_rank,
)
from tigon.ops.array import creation
from tigon.ops.array.nonzero import nonzero
from tigon.ops.base import conversion
from tigon.ops.base.arguments import check_choice
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import broadcast_to, concat, expand_dims, moveaxis, stack
from tigon.ops.math import arithmetic
from tigon.ops.math.arithmetic import floor, isfinite, sign
from tigon.ops.math.cumulative import cumulative_prod, reverse
from tigon.ops.math.transcendental import log10


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tensor:
    return with_rank(asarray(object, dtype), ndmin)


def asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: Any = None) -> Tensor:
    x = conversion.asarray(a, dtype)
    is_growing_list = hasattr(type(a), "append") and hasattr(type(a), "__tigon_tensor__")
    if is_growing_list and (x.ndim > 1 or (dtype is None and x.dtype != float64)):
        error = staging_error(
            "an array is made from a list that turns out to be empty",
            cause="NumPy then gives a vector of floats, and a staged type cannot depend on values",
            fix="give the `dtype`, or fill an array in place of the list",
        )
        assume(x._shape[0] > 0, error)
    return x


def ascontiguousarray(a: Any, dtype: Any = None) -> Tensor:
    return array(a, dtype, ndmin=1)


def asarray_chkfinite(a: Any, dtype: Any = None, order: str | None = None) -> Tensor:
    x = asarray(a, dtype)
    raise_if(~isfinite(x), ValueError("array must not contain infs or NaNs"))
    return x


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Tensor:
    return asarray(a)


def full(shape: ShapeLike, fill_value: ArrayLike, dtype: Any = None, order: str = "C") -> Tensor:
    check_choice("full", "order", order, ("C", "F", None))
    return creation.full(shape, fill_value, dtype)


def zeros(shape: ShapeLike, dtype: Any = None, order: str = "C") -> Tensor:
    return full(shape, 0.0, dtype, order)


def ones(shape: ShapeLike, dtype: Any = None, order: str = "C") -> Tensor:
    return full(shape, 1.0, dtype, order)


def ndarray(shape: ShapeLike, dtype: Any = None, *, order: str = "C") -> Tensor:
    return zeros(shape, dtype, order)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
) -> Tensor:
    x = asarray(a)
    return full(
        x._shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )


def _filled_like(value: int) -> Callable[..., Tensor]:
    def like(
        a: ArrayLike, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
    ) -> Tensor:
        return full_like(a, value, dtype, shape=shape)

    return like


zeros_like, ones_like = _filled_like(0), _filled_like(1)
asanyarray, asfortranarray, empty, empty_like = asarray, ascontiguousarray, zeros, zeros_like


def arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    bounds: list[Any] = [bound if bound is None else known(bound) for bound in (start, stop, step)]
    kinds = {asarray(bound).dtype.kind for bound in bounds if bound is not None}
    # With an integer dtype, NumPy rounds the first two values and goes on from those.
    is_rounded = "f" in kinds and dtype is not None and as_dtype(dtype).kind in "biu"
    require("c" not in kinds and not is_rounded, "`arange` of these dtypes")
    if "f" in kinds:
        bounds = [asarray(x, float64) if isinstance(x, Tensor) else x for x in bounds]
    return creation.arange(bounds[0], bounds[1], 1 if step is None else bounds[2], dtype)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    first, last = map(inexact, promoted(start, stop))
    index = expand_dims(iota(num), range(1, 1 + max(first.ndim, last.ndim)))
    intervals = known(num) - 1 if endpoint else known(num)
    step = (last - first) / asarray(larger(intervals, 1), first.dtype)
    # The product is rounded before the sum, as NumPy's is: a histogram's edges depend on it.
    values = where(index == 0, 0 * step, asarray(index, first.dtype) * step) + first
    values = moveaxis(where((index == intervals) & (index > 0), last, values), 0, axis)
    is_whole = dtype is not None and as_dtype(dtype).kind in "iu"
    values = asarray(floor(values) if is_whole else values, dtype)
    return (values, where(intervals > 0, step, math.nan)) if retstep else values


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    require(is_scalar(base), "`logspace` with several bases")
    return asarray(arithmetic.pow(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Any = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    first, last = (asarray(real_operand("geomspace", x), float64) for x in (start, stop))
    require(dtype is None or as_dtype(dtype).kind != "c", "`geomspace` of complex numbers")
    raise_if((first == 0) | (last == 0), ValueError("Geometric sequence cannot include zero"))
    direction = sign(first)
    values = direction * logspace(log10(first * direction), log10(last * direction), num, endpoint)
    index = along_axis(iota(num), 0, values.ndim)
    if endpoint:
        values = where(index == num - 1, last, values)
    return asarray(moveaxis(where(index == 0, first, values), 0, axis), dtype)


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: str = "C") -> Tensor:
    return creation.eye(N, M, k, dtype)


def identity(n: Any, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return creation.tril(ones((N, N if M is None else M), dtype), k)


def vander(x: ArrayLike, N: Any = None, increasing: bool = False) -> Tensor:
    points = asarray(x)
    if points.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    points = asarray(points, np.promote_types(points.dtype, int64))
    is_first = iota(points._shape[0] if N is None else N) == 0
    powers = cumulative_prod(where(is_first, 1, points[:, None]), 1)
    return powers if increasing else reverse(powers, 1)


def _grids(vectors: Sequence[Tensor], sparse: bool) -> tuple[Tensor, ...]:
    rank = len(vectors)
    lines = [with_rank(along_axis(x, axis, rank), rank) for axis, x in enumerate(vectors)]
    shape = [x._shape[0] for x in vectors]
    return tuple(lines if sparse else [broadcast_to(line, shape) for line in lines])


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    check_choice("meshgrid", "indexing", indexing, ("xy", "ij"))
    grids = _grids([flat(x) for x in xi], sparse)
    is_swapped = indexing == "xy" and len(xi) > 1
    return tuple(grid.swapaxes(0, 1) if is_swapped else grid for grid in grids)


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grids = _grids([asarray(iota(size), dtype) for size in dimensions], sparse)
    if sparse:
        return grids
    return stack(grids) if grids else zeros(0, dtype)


def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    grids = _grids([asarray(iota(size), dtype) for size in shape], sparse=False)
    return call_back(function, *grids, **kwargs)


def ix_(*args: Any) -> tuple[Tensor, ...]:
    vectors = [asarray(x, int64 if isinstance(x, list) and not x else None) for x in args]
    if any(x.ndim != 1 for x in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    return _grids([nonzero(x)[0] if x.dtype == bool_ else x for x in vectors], sparse=True)


def _points(item: slice) -> Tensor:
    """What a slice stands for in `mgrid` and its kin. An imaginary step is a number of points."""
    start = 0 if item.start is None else item.start
    if isinstance(item.step, complex):
        return linspace(start, item.stop, int(abs(item.step)))  # type: ignore[no-any-return]
    return arange(start, item.stop, item.step)


def mgrid(key: Any) -> Tensor:
    if isinstance(key, slice):
        return _points(key)
    return stack(_grids(promoted(*map(_points, key)), sparse=False))


def ogrid(key: Any) -> Any:
    if isinstance(key, slice):
        return _points(key)
    return _grids(promoted(*map(_points, key)), sparse=True)


def _pieces(key: Any) -> list[Tensor]:
    items = key if isinstance(key, tuple) else (key,)
    require(not any(isinstance(item, str) for item in items), "a directive in `r_` or `c_`")
    return promoted(*[_points(item) if isinstance(item, slice) else item for item in items])


def r_(key: Any) -> Tensor:
    return concat([with_rank(x, 1) for x in _pieces(key)])


def c_(key: Any) -> Tensor:
    return concat([x if x.ndim > 1 else with_rank(x, 2).T for x in _pieces(key)], -1)
