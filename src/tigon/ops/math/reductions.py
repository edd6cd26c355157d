"""The family of reductions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tigon.core import subnormals
from tigon.core.dispatch import EAGER, apply_one, chain, open_derivatives
from tigon.core.dtypes import Array, DType, bool_
from tigon.core.placement import open_placements
from tigon.core.primitive import Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor, wrap
from tigon.core.type_rules import (
    are_ascending_indices,
    check_attribute,
    check_dtypes,
)
from tigon.core.types import TensorType
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.ops.base.arguments import check_real, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact
from tigon.ops.base.elementwise import ANY, ORDERED, Elementwise, Share, Slope, times_slope, where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import (
    broadcast_kernel,
    broadcast_to,
    expand_dims,
    flatten,
    moveaxis,
    reshape,
)
from tigon.ops.base.structural_zeros import sum_derivative
from tigon.ops.math import arithmetic
from tigon.ops.math.complex_numbers import conj, real
from tigon.ops.math.cumulative import cumulative_prod, previous, reverse, widened

Axis: TypeAlias = int | Sequence[int] | None
Axes: TypeAlias = tuple[int, ...]

_MAX_TERMS_IN_TURN = 2048


def _sum(x: Array, axes: Axes) -> Any:
    """NumPy's sum, but long ones in single precision go by blocks.

    NumPy sums pairwise only along the axis that is contiguous. Along another it adds each term in
    turn, and the mean of ten million rows is 6% off.
    """
    is_single = x.size > _MAX_TERMS_IN_TURN and x.dtype.char in "fF"
    if not is_single or (x.flags.c_contiguous and axes[0] + len(axes) == x.ndim):
        return np.add.reduce(x, axes, x.dtype)
    if math.prod(x.shape[axis] for axis in axes) <= _MAX_TERMS_IN_TURN:
        return np.add.reduce(x, axes, x.dtype)
    for done, axis in enumerate(axes):
        x = _sum_by_blocks(np.moveaxis(x, axis - done, 0))
    return x


def _sum_by_blocks(x: Array) -> Any:
    if len(x) <= _MAX_TERMS_IN_TURN:
        return np.add.reduce(x, 0)
    width = math.isqrt(len(x))
    whole = len(x) - len(x) % width
    blocks = np.add.reduce(x[:whole].reshape(-1, width, *x.shape[1:]), 0)
    return np.add.reduce(blocks, 0) + np.add.reduce(x[whole:], 0)


class Reduction(Primitive):
    """Folds `combine` over some axes of a tensor whose dtype is of one of the `kinds`.

    `partial(y, x, axes)` is the derivative of the result, with its axes kept, with respect to each
    element. None stands for one.
    """

    def __init__(
        self,
        name: str,
        kinds: str,
        combine: Elementwise,
        partial: Callable[[Tensor, Tensor, Axes], Slope] | None,
    ) -> None:
        ufunc = getattr(np, combine.name)

        def reduce(x: Array, *, axes: Axes) -> Any:
            if ufunc is np.add:
                return _sum(x, axes)
            return ufunc.reduce(x, axes, x.dtype, initial=self.identity(x.dtype))

        super().__init__(
            name,
            infer=self._result_type,
            numpy=reduce,
            batch=lambda members, batched, x, *, axes: apply_one(self, x, axes=axes),
        )
        self.combine, self._partial, self._reduce = combine, partial, ufunc.reduce
        self._kinds = kinds

    def _result_type(self, x: TensorType, /, *, axes: Axes) -> TensorType:
        check_dtypes(self.name, self._kinds, x)
        check_attribute(self.name, "axes", are_ascending_indices(axes, len(x.shape)) and axes)
        return x.with_shape(dim for axis, dim in enumerate(x.shape) if axis not in axes)

    def identity(self, dtype: DType) -> Any:
        """The result over no elements."""
        if self.name not in ("max", "min"):
            return int(self.name == "prod")
        if dtype == bool_:
            return self.name == "min"
        if dtype.kind == "f":
            return -math.inf if self.name == "max" else math.inf
        return np.iinfo(dtype).min if self.name == "max" else np.iinfo(dtype).max

    def __call__(self, x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
        rank = len(x.type.shape)
        axes = tuple(range(rank) if axis is None else sorted(some_axes(self.name, axis, rank)))
        result = chain.get().apply(self, (x,), {"axes": axes})[0] if axes else x
        return expand_dims(result, axes) if keepdims else result

    def run(self, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        if self._partial is not None:
            return super().run(inputs, attrs)
        x = inputs[0]._buffer  # NumPy knows the identity of a sum, and checks the axes itself.
        if x.size > _MAX_TERMS_IN_TURN and x.dtype.char in "fF":
            return super().run(inputs, attrs)
        return (wrap(subnormals.kernel_context().run(self._reduce, x, attrs["axes"], x.dtype)),)

    def passes_derivative(self, index: int) -> bool:
        return True

    def vjp_reads(self, active: tuple[bool, ...]) -> tuple[()] | None:
        return () if self._partial is None else None

    def _chain_rule(self, op: Op, derivative: Tensor | None) -> Tensor:
        assert derivative is not None
        (x,), axes = op.inputs, op.attrs["axes"]
        if self._partial is None:
            return broadcast_to(derivative, x._shape)
        return times_slope(derivative, self._partial(expand_dims(op.outputs[0], axes), x, axes))

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        return [sum_derivative(self._chain_rule(op, tangents[0]), op.attrs["axes"])]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        (cotangent,), axes = cotangents, op.attrs["axes"]
        assert cotangent is not None
        is_leading = axes == tuple(range(len(axes)))  # Broadcasting puts such axes back.
        is_unseen = chain.get() is EAGER and not (open_derivatives or open_placements)
        if is_leading and self._partial is None and type(cotangent) is Tensor and is_unseen:
            # A short path for the sum that ends most losses.
            return [wrap(broadcast_kernel(cotangent._buffer, sizes=op.inputs[0].type.shape))]
        return [self._chain_rule(op, cotangent if is_leading else expand_dims(cotangent, axes))]


def _share_of_ties(y: Tensor, x: Tensor, axes: Axes) -> Share:
    chosen = asarray(x == y, x.dtype)
    return Share(chosen / sum(chosen, axes, keepdims=True))


def _product_of_others(y: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """For each element, the product of those before it times the product of those after it.

    `y / x` would be wrong where `x` is zero, and where `y` underflows.
    """

    def before(row: Tensor) -> Tensor:
        return previous(cumulative_prod(row, 0), 0, 1)

    front = range(len(axes))
    moved = moveaxis(x, axes, front)
    row = reshape(moved, [math.prod(moved._shape[: len(axes)]), *moved._shape[len(axes) :]])
    others = before(row) * reverse(before(reverse(row, 0)), 0)
    return moveaxis(reshape(others, moved._shape), front, axes)


sum_p = Reduction("sum", ANY, arithmetic.add, None)
prod_p = Reduction("prod", ANY, arithmetic.multiply, _product_of_others)
max_p = Reduction("max", ORDERED, arithmetic.maximum, _share_of_ties)
min_p = Reduction("min", ORDERED, arithmetic.minimum, _share_of_ties)
any_p = Reduction("any", "b", arithmetic.bitwise_or, None)


def sum(
    x: ArrayLike, /, axis: Axis = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The sum. Integers and booleans are summed in 64 bits."""
    return sum_p(widened(x, dtype), axis, keepdims)


def prod(
    x: ArrayLike, /, axis: Axis = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The product. Integers and booleans are multiplied in 64 bits."""
    return prod_p(widened(x, dtype), axis, keepdims)


def _extreme(name: str, primitive: Reduction, x: ArrayLike, axis: Axis, keepdims: bool) -> Tensor:
    x = asarray(x)
    check_real(name, x)
    for reduced in some_axes(name, axis, x.ndim):
        error = ValueError(f"{name}: axis {reduced} of {x.type} is empty")
        raise_if(x._shape[reduced] == 0, error)
    return primitive(x, axis, keepdims)


def max(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The largest element, or NaN if there is one. Equal elements share the gradient."""
    return _extreme("max", max_p, x, axis, keepdims)


def min(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one. Equal elements share the gradient."""
    return _extreme("min", min_p, x, axis, keepdims)


def any(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is nonzero."""
    return any_p(asarray(x, bool_), axis, keepdims)


def all(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return ~any(~asarray(x, bool_), axis, keepdims=keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero."""
    return sum(asarray(x, bool_), axis, keepdims=keepdims)


def _count(name: str, x: Tensor, axis: Axis) -> Any:
    return math.prod(x._shape[reduced] for reduced in some_axes(name, axis, x.ndim))


def mean(x: ArrayLike, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The arithmetic mean."""
    x = inexact(x)
    count = _count("mean", x, axis)
    return arithmetic.divide(sum(x, axis, keepdims=keepdims), count)


def var(
    x: ArrayLike, /, axis: Axis = None, *, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The variance: the sum of squared deviations, over their number less `correction`."""
    x = inexact(x)
    freedom = arithmetic.maximum(_count("var", x, axis) - correction, 0)
    deviation = x - mean(x, axis, keepdims=True)
    total = sum(real(deviation * conj(deviation)), axis, keepdims=keepdims)
    return total / asarray(freedom, total.dtype)


def std(
    x: ArrayLike, /, axis: Axis = None, *, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The standard deviation: the square root of `var`."""
    return arithmetic.root_of_powers(var(x, axis, correction=correction, keepdims=keepdims), 2)


def _position(primitive: Reduction, x: ArrayLike, axis: int | None, keepdims: bool) -> Tensor:
    x, name = asarray(x), f"arg{primitive.name}"
    if axis is None:
        flat = _position(primitive, flatten(x), 0, False)
        return reshape(flat, [1] * x.ndim) if keepdims else flat
    axis = one_axis(name, axis, x.ndim)
    found = (x == _extreme(name, primitive, x, axis, True)) | arithmetic.isnan(x)
    index = expand_dims(iota(x._shape[axis]), range(1, x.ndim - axis))
    return min_p(where(found, index, x._shape[axis]), axis, keepdims)


def argmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first largest element."""
    return _position(max_p, x, axis, keepdims)


def argmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element."""
    return _position(min_p, x, axis, keepdims)
