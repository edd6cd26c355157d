"""Running sums and products along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, int64, uint64
from tigon.core.primitive import Derivatives, Members, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_dtypes,
    check_shapes,
    may_agree,
    same_along_axis,
)
from tigon.core.types import TensorType
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.ops.base.arguments import only_axis
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import chain_p, where
from tigon.ops.base.linear import Linear
from tigon.ops.base.shaping import (
    apply_window,
    broadcast_to,
    concat,
    slice_p,
    structural_zeros_like,
)
from tigon.ops.base.structural_zeros import is_live, restore_live


def reverse(x: Tensor, axis: int) -> Tensor:
    return apply_window(slice_p, x, axis, x._shape[axis] - 1, x._shape[axis], -1)


def _prepend(x: Tensor, axis: int, number: int) -> Tensor:
    shape = [1 if a == axis else dim for a, dim in enumerate(x._shape)]
    return concat([broadcast_to(asarray(number, x.dtype), shape), x], axis)


def previous(x: Tensor, axis: int, first: int) -> Tensor:
    """At each position, the element before it."""
    return apply_window(slice_p, _prepend(x, axis, first), axis, 0, x._shape[axis])


def _live_so_far(derivative: Tensor, axis: int) -> Tensor:
    return apply_one(cumsum_p, asarray(is_live(derivative), int64), axis=axis) > 0


def _cumsum_derivative(derivative: Tensor, *, axis: int) -> Tensor:
    return restore_live(_live_so_far(derivative, axis), apply_one(cumsum_p, derivative, axis=axis))


cumsum_p: Linear = Linear(
    "cumulative_sum",
    infer=partial(same_along_axis, "cumulative_sum"),
    numpy=lambda x, *, axis: np.add.accumulate(x, axis, x.dtype),
    transpose=lambda cotangent, x, *, axis: reverse(
        _cumsum_derivative(reverse(cotangent, axis), axis=axis), axis
    ),
    tangent=_cumsum_derivative,
    batch=lambda members, batched, x, *, axis: apply_one(cumsum_p, x, axis=axis),
)


def _infer_recurrence(factors: TensorType, terms: TensorType, /, *, axis: int) -> TensorType:
    check_dtypes("recurrence", "fc", factors, terms)
    check_shapes("recurrence", may_agree(factors.shape, terms.shape), factors, terms)
    return same_along_axis("recurrence", terms, axis=axis)


def _recur(factors: Array, terms: Array, *, axis: int) -> Array:
    result = terms.copy()
    rows, weights = np.moveaxis(result, axis, 0), np.moveaxis(factors, axis, 0)
    for i in range(1, len(rows)):
        rows[i] += weights[i] * rows[i - 1]
    return result


def _batch_recurrence(
    members: Members, batched: Sequence[bool], *inputs: Tensor, axis: int
) -> Tensor:
    own = [x if flag else members.spread(x) for x, flag in zip(inputs, batched, strict=True)]
    return apply_one(recurrence_p, *own, axis=axis)


def _recur_derivative(factors: Tensor, terms: Tensor, axis: int) -> Tensor:
    """The recurrence on a derivative. A factor counts only once a live term has come before it."""
    live = _live_so_far(terms, axis)
    counted = where(previous(live, axis, 0), factors, 0)
    return restore_live(live, apply_one(recurrence_p, counted, terms, axis=axis))


def _recur_backwards(factors: Tensor, cotangent: Tensor | None, axis: int) -> Tensor:
    """The transpose of the recurrence, as a function of its terms."""
    assert cotangent is not None
    operands = previous(reverse(factors, axis), axis, 0), reverse(cotangent, axis)
    return reverse(_recur_derivative(*operands, axis), axis)


class _Recurrence(Primitive):
    """`y[i] = factors[i] * y[i - 1] + terms[i]`. Through it, a running product has derivatives of
    every order that need no division, and so are right at zeros."""

    def passes_derivative(self, index: int) -> bool:
        return True

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        (factors, terms), (y,), axis = op.inputs, op.outputs, op.attrs["axis"]
        change = structural_zeros_like(terms) if tangents[1] is None else tangents[1]
        if tangents[0] is not None:
            change = change + chain_p(tangents[0], previous(y, axis, 0))
        return [_recur_derivative(factors, change, axis)]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        axis = op.attrs["axis"]
        of_terms = _recur_backwards(op.inputs[0], cotangents[0], axis)
        of_factors = chain_p(of_terms, previous(op.outputs[0], axis, 0)) if wanted[0] else None
        return [of_factors, of_terms if wanted[1] else None]


class _RunningProduct(Primitive):
    def passes_derivative(self, index: int) -> bool:
        return True

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        assert tangents[0] is not None
        terms = chain_p(tangents[0], previous(op.outputs[0], op.attrs["axis"], 1))
        return [_recur_derivative(op.inputs[0], terms, op.attrs["axis"])]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        axis = op.attrs["axis"]
        of_terms = _recur_backwards(op.inputs[0], cotangents[0], axis)
        return [chain_p(of_terms, previous(op.outputs[0], axis, 1))]


recurrence_p: Primitive = _Recurrence(
    "recurrence", infer=_infer_recurrence, numpy=_recur, batch=_batch_recurrence
)
cumprod_p: Primitive = _RunningProduct(
    "cumulative_prod",
    infer=partial(same_along_axis, "cumulative_prod"),
    numpy=lambda x, *, axis: np.multiply.accumulate(x, axis, x.dtype),
    batch=lambda members, batched, x, *, axis: apply_one(cumprod_p, x, axis=axis),
)


def widened(x: ArrayLike, dtype: Any) -> Tensor:
    """`x` in the dtype in which it is summed or multiplied."""
    tensor = asarray(x)
    if dtype is None and tensor.dtype.kind == "f":
        return tensor
    default = {"b": int64, "i": int64, "u": uint64}.get(tensor.dtype.kind)
    return asarray(tensor, default if dtype is None else dtype)


def _running(primitive: Primitive, x: Tensor, axis: int | None, initial: int | None) -> Tensor:
    axis = only_axis(primitive.name, axis, x)
    result = apply_one(primitive, x, axis=axis)
    return result if initial is None else _prepend(result, axis, initial)


def cumulative_sum(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum. With `include_initial`, it starts with a zero."""
    return _running(cumsum_p, widened(x, dtype), axis, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product. With `include_initial`, it starts with a one."""
    return _running(cumprod_p, widened(x, dtype), axis, 1 if include_initial else None)
