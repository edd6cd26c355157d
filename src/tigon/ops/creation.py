"""Functions that make tensors from nothing. Their sizes may be known only at run time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, float64, int64
from tigon.core.primitive import Primitive
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import Shape, TensorType
from tigon.ops.arithmetic import ceil, maximum
from tigon.ops.checks import raise_if
from tigon.ops.conversion import as_operand, asarray, common_dtype, promotion_key
from tigon.ops.elementwise import where
from tigon.ops.linear import join_sizes, shared_sizes, split_sizes
from tigon.ops.shaping import broadcast_to, expand_dims


def _iota(*operands: Array, sizes: Shape) -> Array:
    (size,) = join_sizes(sizes, operands)
    if size < 0:
        raise ValueError("negative dimensions are not allowed")
    return np.arange(size, dtype=int64)


iota_p = Primitive(
    "iota",
    infer=lambda *operands, sizes: TensorType(int64, sizes),
    numpy=_iota,
    batch=lambda members, batched, *operands, sizes: shared_sizes(sizes, operands, batched),
)


def iota(size: Dim) -> Tensor:
    """The integers from 0 up to `size`."""
    sizes, operands = split_sizes([size])
    if not operands and size < 0:
        raise ValueError("negative dimensions are not allowed")
    return apply_one(iota_p, *operands, sizes=sizes)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """A tensor with one value everywhere."""
    return broadcast_to(asarray(fill_value, dtype), shape)


def zeros(shape: Any, dtype: Any = None) -> Tensor:
    """Zeros; float64 by default."""
    return full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = None) -> Tensor:
    """Ones; float64 by default."""
    return full(shape, 1.0, dtype)


def full_like(x: Any, /, fill_value: Any, dtype: Any = None) -> Tensor:
    """One value everywhere, with the shape and dtype of `x`."""
    x = asarray(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)


def ones_like(x: Any, /, dtype: Any = None) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    return full_like(x, 1, dtype)


def arange(start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    """The values from `start` up to but not including `stop`, `step` apart."""
    if stop is None:
        start, stop = 0, start
    bounds = [x.item() if isinstance(x, np.generic) else as_operand(x) for x in (start, stop, step)]
    start, stop, step = bounds
    raise_if(step == 0, ZeroDivisionError("arange: step is zero"))
    whole = common_dtype([promotion_key(bound) for bound in bounds]).kind != "f"
    count = -((start - stop) // step) if whole else (stop - start) / step
    if isinstance(count, Tensor):
        count = maximum(asarray(ceil(count), int64), 0)
    else:
        count = max(math.ceil(count), 0)
    return asarray(start + step * iota(count), dtype)


def linspace(
    start: Any, stop: Any, /, num: Any = 50, dtype: Any = None, *, endpoint: bool = True
) -> Tensor:
    """`num` evenly spaced scalars from `start` to `stop`."""
    index, start, stop = iota(num), asarray(start, float64), asarray(stop, float64)
    intervals = maximum(num - 1 if endpoint else num, 1)
    values = start + index * ((stop - start) / intervals)
    return asarray(where(index == intervals, stop, values), dtype)


def eye(n_rows: Any, n_cols: Any = None, /, k: int = 0, dtype: Any = None) -> Tensor:
    """Ones on the `k`th diagonal, and zeros elsewhere."""
    columns = iota(n_rows if n_cols is None else n_cols)
    return asarray(expand_dims(iota(n_rows), 1) + k == columns, float64 if dtype is None else dtype)
