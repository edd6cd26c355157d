"""The family of reductions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import bool_, float64, int64, uint64
from tigon.core.primitive import Derivatives, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.ops import arithmetic
from tigon.ops.checks import raise_if
from tigon.ops.conversion import asarray
from tigon.ops.creation import iota
from tigon.ops.elementwise import Elementwise, scale, where
from tigon.ops.shaping import as_shape, broadcast_to, expand_dims, reshape

Axis: TypeAlias = int | Sequence[int] | None
Axes: TypeAlias = tuple[int, ...]


class Reduction(Primitive):
    """Folds `combine` over some axes.

    `partial(y, x, axes)` is the derivative of the result, with its axes kept, with respect to each
    element. None stands for one.
    """

    def __init__(
        self,
        name: str,
        combine: Elementwise,
        partial: Callable[[Tensor, Tensor, Axes], Tensor] | None,
    ) -> None:
        ufunc = getattr(np, combine.name)
        super().__init__(
            name,
            infer=lambda x, *, axes: x.with_shape(
                dim for axis, dim in enumerate(x.shape) if axis not in axes
            ),
            numpy=lambda x, *, axes: ufunc.reduce(x, axes, x.dtype),
            batch=lambda members, batched, x, *, axes: apply_one(self, x, axes=axes),
        )
        self.combine, self._partial = combine, partial

    def __call__(self, x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
        axes = _axes(x, axis)
        result = apply_one(self, x, axes=axes) if axes else x
        return expand_dims(result, axes) if keepdims else result

    def passes_derivative(self, index: int) -> bool:
        return True

    def _chain(self, op: Op, derivative: Tensor | None) -> Tensor:
        assert derivative is not None
        (x,), axes = op.inputs, op.attrs["axes"]
        if self._partial is None:
            return broadcast_to(derivative, x.shape)
        return scale(derivative, self._partial(expand_dims(op.outputs[0], axes), x, axes))

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        return [sum(self._chain(op, tangents[0]), op.attrs["axes"])]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        return [self._chain(op, expand_dims(cotangents[0], op.attrs["axes"]))]


def _axes(x: Tensor, axis: Axis) -> Axes:
    chosen = range(x.ndim) if axis is None else normalize_axis_tuple(as_shape(axis), x.ndim)
    return tuple(sorted(chosen))


def _share_of_ties(y: Tensor, x: Tensor, axes: Axes) -> Tensor:
    chosen = asarray(x == y, x.dtype)
    return chosen / sum(chosen, axes, keepdims=True)


def _product_of_others(y: Tensor, x: Tensor, axes: Axes) -> Tensor:
    def of_others(values: Tensor) -> Tensor:
        return sum(values, axes, keepdims=True) - values

    # Zeros cannot be divided out. Their product is written through sums, which gives it the right
    # derivatives too, up to the third of `prod`.
    is_zero = x == 0
    nonzero, zero = where(is_zero, 1, x), where(is_zero, x, 0)
    count, first = of_others(asarray(is_zero, int64)), of_others(zero)
    second = (first * first - of_others(zero * zero)) / 2
    zeros = where(count == 0, 1, where(count == 1, first, where(count == 2, second, 0)))
    return prod(nonzero, axes, keepdims=True) / nonzero * zeros


sum_p = Reduction("sum", arithmetic.add, None)
prod_p = Reduction("prod", arithmetic.multiply, _product_of_others)
max_p = Reduction("max", arithmetic.maximum, _share_of_ties)
min_p = Reduction("min", arithmetic.minimum, _share_of_ties)
any_p = Reduction("any", arithmetic.bitwise_or, None)


def _widened(x: Any, dtype: Any) -> Tensor:
    tensor = asarray(x)
    default = {"b": int64, "i": int64, "u": uint64}.get(tensor.dtype.kind)
    return asarray(tensor, default if dtype is None else dtype)


def sum(x: Any, /, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The sum. Integers and booleans are summed in 64 bits."""
    return sum_p(_widened(x, dtype), axis, keepdims)


def prod(x: Any, /, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The product. Integers and booleans are multiplied in 64 bits."""
    return prod_p(_widened(x, dtype), axis, keepdims)


def _extreme(primitive: Reduction, x: Any, axis: Axis, keepdims: bool) -> Tensor:
    x = asarray(x)
    for reduced in _axes(x, axis):
        error = ValueError(f"{primitive.name}: axis {reduced} of {x.type} is empty")
        raise_if(x.shape[reduced] == 0, error)
    return primitive(x, axis, keepdims)


def max(x: Any, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The largest element, or NaN if there is one. Equal elements share the gradient."""
    return _extreme(max_p, x, axis, keepdims)


def min(x: Any, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one. Equal elements share the gradient."""
    return _extreme(min_p, x, axis, keepdims)


def any(x: Any, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is nonzero."""
    return any_p(asarray(x, bool_), axis, keepdims)


def all(x: Any, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return ~any(~asarray(x, bool_), axis, keepdims=keepdims)


def mean(x: Any, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The arithmetic mean."""
    x = asarray(x)
    total = sum(x, axis, dtype=None if x.dtype.kind == "f" else float64, keepdims=keepdims)
    return total / math.prod(x.shape[reduced] for reduced in _axes(x, axis))


def _position(primitive: Reduction, x: Any, axis: int | None, keepdims: bool) -> Tensor:
    x = asarray(x)
    if axis is None:
        flat = _position(primitive, reshape(x, [x.size]), 0, False)
        return reshape(flat, [1] * x.ndim) if keepdims else flat
    axis = normalize_axis_index(axis, x.ndim)
    found = (x == _extreme(primitive, x, axis, True)) | arithmetic.isnan(x)
    index = expand_dims(iota(x.shape[axis]), range(1, x.ndim - axis))
    return min_p(where(found, index, x.shape[axis]), axis, keepdims)


def argmax(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first largest element."""
    return _position(max_p, x, axis, keepdims)


def argmin(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element."""
    return _position(min_p, x, axis, keepdims)
