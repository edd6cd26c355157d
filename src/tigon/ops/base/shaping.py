"""Ops that move elements without changing them."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import apply_one, chain
from tigon.core.dtypes import Array
from tigon.core.primitive import Derivatives, Members, Op, Primitive
from tigon.core.tensor import Dim, Tensor
from tigon.core.type_rules import (
    are_ascending_indices,
    are_distinct_indices,
    check_attribute,
    check_axis,
    check_dtypes,
    may_agree,
)
from tigon.core.types import Shape, TensorType, describe
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike
from tigon.ops.base.arguments import as_shape, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, promoted, stackers
from tigon.ops.base.linear import SIZE, Linear, check_sizes, join_sizes, shared_sizes, split_sizes
from tigon.ops.base.structural_zeros import is_live, restore_live, structural_zero, sum_derivative


def _check_not_negative(name: str, sizes: Sequence[Any]) -> None:
    for size in sizes:
        if size is not None and size < 0:
            raise ValueError(f"{name}: negative dimensions are not allowed")


def _infer_dim(x: TensorType, /, *, axis: int) -> TensorType:
    check_axis("dim", axis, x)
    return SIZE


# The size of an axis is the same for all members, so this op needs no batching rule.
dim_p = Primitive("dim", infer=_infer_dim, numpy=lambda x, *, axis: x.shape[axis])


def _infer_loosen(x: TensorType, /, *, axes: tuple[int, ...]) -> TensorType:
    check_attribute("loosen", "axes", are_ascending_indices(axes, len(x.shape)))
    return x.with_shape(None if axis in axes else dim for axis, dim in enumerate(x.shape))


# Forgets that a dimension is static, so that both sides of a branch can have one type.
loosen_p: Linear = Linear(
    "loosen",
    infer=_infer_loosen,
    numpy=lambda x, *, axes: x,
    transpose=lambda cotangent, x, *, axes: cotangent,
    batch=lambda members, batched, x, *, axes: apply_one(loosen_p, x, axes=axes),
)


def conform(x: Tensor, shape: Shape) -> Tensor:
    """`x`, whose shape at run time fits `shape`, with exactly that static shape."""
    have = x.type.shape
    if any(want is not None and dim is None for want, dim in zip(shape, have, strict=True)):
        x = reshape(x, [x._shape[a] if want is None else want for a, want in enumerate(shape)])
    axes = tuple(a for a, dim in enumerate(x.type.shape) if dim is not None and shape[a] is None)
    return apply_one(loosen_p, x, axes=axes) if axes else x


def _infer_reshape(x: TensorType, /, *operands: TensorType, sizes: Shape) -> TensorType:
    check_sizes("reshape", sizes, operands)
    _check_not_negative("reshape", sizes)
    result = x.with_shape(sizes)
    if not may_agree([x.size], [result.size]):
        raise ValueError(f"reshape: cannot reshape {x} to {result}")
    return result


def _reshape(x: Array, *operands: Array, sizes: Shape) -> Array:
    shape = join_sizes(sizes, map(int, operands))
    _check_not_negative("reshape", shape)
    return x.reshape(shape)


reshape_p = Linear(
    "reshape",
    infer=_infer_reshape,
    numpy=_reshape,
    transpose=lambda cotangent, x, *operands, sizes: reshape(cotangent, x._shape),
    batch=lambda members, batched, x, *operands, sizes: reshape(
        x, (*shared_sizes(sizes, operands, batched), members.size)
    ),
)


def reshape(x: ArrayLike, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """The same elements in a new shape. One dimension may be -1, for what is left.

    Tensors never change, so `copy` makes no difference.
    """
    x, shape = asarray(x), list(as_shape(shape))
    sizes, operands = split_sizes(shape)
    if sizes.count(-1) == 1:
        rest = math.prod(size for size, fixed in zip(shape, sizes, strict=True) if fixed != -1)
        if isinstance(rest, int) and (rest == 0 or (x.type.size or 0) % rest):
            raise ValueError(f"reshape: cannot reshape {x.type} to {sizes}")
        raise_if(rest == 0, ValueError(f"reshape: cannot reshape {x.type} to {sizes}"))
        shape[sizes.index(-1)] = x.size // rest
        sizes, operands = split_sizes(shape)
    if sizes == x.type.shape and not operands:
        return asarray(x)
    return apply_one(reshape_p, x, *operands, sizes=sizes)


def flatten(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else reshape(x, [x.size])


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> Tensor:
    """Insert axes of size 1 at these positions of the result."""
    x = asarray(x)
    rank = x.ndim + len(as_shape(axis))
    axes, dims = some_axes("expand_dims", axis, rank), iter(x._shape)
    if not axes:
        return x
    return reshape(x, [1 if a in axes else next(dims) for a in range(rank)])


def squeeze(x: ArrayLike, /, axis: int | Sequence[int]) -> Tensor:
    """Remove these axes, which have size 1."""
    x = asarray(x)
    axes = some_axes("squeeze", as_shape(axis), x.ndim)
    if any(x.type.shape[a] not in (1, None) for a in axes):
        raise ValueError(f"squeeze: axis {axis} of {x.type} does not have size 1")
    return reshape(x, [dim for a, dim in enumerate(x._shape) if a not in axes])


def _infer_transpose(x: TensorType, /, *, axes: tuple[int, ...]) -> TensorType:
    rank = len(x.shape)
    check_attribute("transpose", "axes", are_distinct_indices(axes, rank) and len(axes) == rank)
    return x.with_shape(x.shape[axis] for axis in axes)


transpose_p = Linear(
    "transpose",
    infer=_infer_transpose,
    numpy=lambda x, *, axes: x.transpose(axes),
    transpose=lambda cotangent, x, *, axes: permute_dims(cotangent, np.argsort(axes).tolist()),
    batch=lambda members, batched, x, *, axes: permute_dims(x, (*axes, len(axes))),
)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Tensor:
    """Reorder the axes."""
    tensor = asarray(x)
    order = some_axes("permute_dims", axes, tensor.ndim)
    if len(order) != tensor.ndim:
        raise ValueError(f"permute_dims: {tuple(axes)} does not list every axis of {tensor.type}")
    if order == tuple(range(tensor.ndim)):
        return tensor
    return apply_one(transpose_p, tensor, axes=order)


def moveaxis(
    x: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int], /
) -> Tensor:
    """Move some axes, and keep the others in order."""
    x = asarray(x)
    moved, places = (some_axes("moveaxis", axes, x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: {source} and {destination} differ in their number of axes")
    others = (axis for axis in range(x.ndim) if axis not in moved)
    return permute_dims(
        x, [moved[places.index(a)] if a in places else next(others) for a in range(x.ndim)]
    )


def _infer_broadcast(x: TensorType, /, *operands: TensorType, sizes: Shape) -> TensorType:
    check_sizes("broadcast", sizes, operands)
    _check_not_negative("broadcast_to", sizes)
    pairs = zip(reversed(x.shape), reversed(sizes), strict=False)
    if len(x.shape) > len(sizes) or any(a not in (1, None, b) and b is not None for a, b in pairs):
        raise ValueError(f"broadcast_to: cannot broadcast {x} to {x.with_shape(sizes)}")
    return x.with_shape(sizes)


def broadcast_kernel(x: Array, *operands: Array, sizes: Any) -> Array:
    if operands or x.ndim:
        return np.broadcast_to(x, join_sizes(sizes, map(int, operands)))
    # A scalar, as in every backward pass. `broadcast_to` takes several times as long.
    return np.ndarray(sizes, x.dtype, x.tobytes(), 0, (0,) * len(sizes))


broadcast_p = Linear(
    "broadcast",
    infer=_infer_broadcast,
    numpy=broadcast_kernel,
    transpose=lambda cotangent, x, *operands, sizes: unbroadcast(cotangent, x),
    batch=lambda members, batched, x, *operands, sizes: broadcast_to(
        x, (*shared_sizes(sizes, operands, batched), members.size)
    ),
)


def broadcast_to(x: ArrayLike, /, shape: ShapeLike) -> Tensor:
    """Repeat along new axes and axes of size 1."""
    tensor = asarray(x)
    is_plain = type(shape) is tuple and {int}.issuperset(map(type, shape))
    sizes, operands = (shape, []) if is_plain else split_sizes(as_shape(shape))
    if sizes == tensor.type.shape and not operands:
        return tensor
    return apply_one(broadcast_p, tensor, *operands, sizes=sizes)


def unbroadcast(cotangent: Tensor, x: Tensor) -> Tensor:
    """Sum over the axes along which `x` was broadcast to the shape of `cotangent`.

    A run-time dimension of `x` may or may not be 1. So that axis of the cotangent is split in two,
    of which the first counts the copies and is summed:

        x: [n]    cotangent: [m]    gives    sum(reshape(cotangent, [m if n == 1 else 1, n]), 0)
    """
    if cotangent.type.shape == x.type.shape and x.type.size is not None:
        return cotangent
    extra = cotangent.ndim - x.ndim
    shape, copies = list(cotangent._shape[:extra]), list(range(extra))
    for static, dim, total in zip(x.type.shape, x._shape, cotangent._shape[extra:], strict=True):
        if static == 1:
            copies.append(len(shape))
            shape.append(total)
        elif static is None:
            copies.append(len(shape))
            shape += [1 + (asarray(dim) == 1) * (total - 1), dim]
        else:
            shape.append(dim)
    return reshape(sum_derivative(reshape(cotangent, shape), tuple(copies)), x._shape)


def _window(axis: int, start: int, count: int, step: int) -> tuple[slice, ...]:
    stop = start + count * step
    if not count:
        chosen = slice(0)
    elif stop < 0:  # Python would count it from the end.
        chosen = slice(start, None, step)
    else:
        chosen = slice(start, stop, step)
    return (*[slice(None)] * axis, chosen)


def _infer_window(
    op: str, x: TensorType, /, *operands: TensorType, axis: int, sizes: Shape, step: int
) -> TensorType:
    """For `slice` the window lies in `x`, and for `pad` in the result."""
    check_axis(op, axis, x)
    check_sizes(op, sizes, operands)
    check_attribute(op, "sizes", len(sizes) == 2 and (sizes[1] or 0) >= 0)
    check_attribute(op, "step", type(step) is int and step != 0)
    start, length = sizes
    count, whole = (length, x.shape[axis]) if op == "slice" else (x.shape[axis], length)
    # Compiled code checks a window only if one of these is left open until run time.
    if start is not None and whole is not None and count:
        last = start + (count - 1) * step
        if not (0 <= start < whole and 0 <= last < whole):
            raise ValueError(f"{op} reaches outside an axis of size {whole}")
    return x.with_shape((*x.shape[:axis], length, *x.shape[axis + 1 :]))


def _slice(x: Array, *operands: Array, axis: int, sizes: Shape, step: int) -> Array:
    start, count = join_sizes(sizes, map(int, operands))
    return x[_window(axis, start, count, step)]


def _pad(x: Array, *operands: Array, axis: int, sizes: Shape, step: int) -> Array:
    start, total = join_sizes(sizes, map(int, operands))
    result = np.zeros((*x.shape[:axis], total, *x.shape[axis + 1 :]), x.dtype)
    result[_window(axis, start, x.shape[axis], step)] = x
    return result


def _pad_derivative(derivative: Tensor, *operands: Tensor, **attrs: Any) -> Tensor:
    """Pad with structural zeros."""
    live = apply_one(pad_p, is_live(derivative), *operands, **attrs)
    return restore_live(live, apply_one(pad_p, derivative, *operands, **attrs))


def _window_primitive(name: str, numpy: Any, inverse: Any, tangent: Any = None) -> Linear:
    """Slicing and zero padding along one axis: `sizes` is the start, then the result's length."""

    def transpose(
        cotangent: Tensor, x: Tensor, *operands: Tensor, axis: int, sizes: Shape, step: int
    ) -> Tensor:
        window, rest = split_sizes([join_sizes(sizes, operands)[0], x._shape[axis]])
        undone: Tensor = inverse(cotangent, *rest, axis=axis, sizes=window, step=step)
        return undone

    def batch(
        members: Members,
        batched: Sequence[bool],
        x: Tensor,
        *operands: Tensor,
        axis: int,
        sizes: Shape,
        step: int,
    ) -> Tensor:
        start, length = shared_sizes(sizes, operands, batched)
        return apply_window(primitive, x, axis, start, length, step)

    infer = functools.partial(_infer_window, name)
    primitive = Linear(
        name, infer=infer, numpy=numpy, transpose=transpose, tangent=tangent, batch=batch
    )
    return primitive


slice_p: Linear = _window_primitive("slice", _slice, _pad_derivative)
pad_p: Linear = _window_primitive(
    "pad", _pad, functools.partial(apply_one, slice_p), _pad_derivative
)


def apply_window(
    primitive: Linear, x: Tensor, axis: int, start: Dim, length: Dim, step: int = 1
) -> Tensor:
    """Apply `slice_p` or `pad_p`. The result has this length along the axis."""
    sizes, operands = split_sizes([start, length])
    axis, step = operator.index(axis), operator.index(step)
    return apply_one(primitive, x, *operands, axis=axis, sizes=sizes, step=step)


def _infer_concat(*parts: TensorType, axis: int) -> TensorType:
    def mismatch() -> ValueError:
        return ValueError(f"concat: {describe(parts)} differ along an axis other than {axis}")

    check_dtypes("concat", "biufc", *parts)
    check_axis("concat", axis, parts[0])
    if len({len(part.shape) for part in parts}) > 1:
        raise mismatch()
    shape: list[int | None] = []
    for position, dims in enumerate(zip(*[part.shape for part in parts], strict=True)):
        if position == axis:
            shape.append(None if None in dims else sum(dims))
        elif len(known := set(dims) - {None}) > 1:
            raise mismatch()
        else:
            shape.append(known.pop() if known else None)
    return parts[0].with_shape(shape)


class _Concat(Primitive):
    def passes_derivative(self, index: int) -> bool:
        return True

    def vjp_reads(self, active: tuple[bool, ...]) -> tuple[()]:
        return ()

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        pairs = zip(op.inputs, tangents, strict=True)
        return [
            concat([structural_zeros_like(x) if t is None else t for x, t in pairs], **op.attrs)
        ]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        (cotangent,), axis = cotangents, op.attrs["axis"]
        assert cotangent is not None
        lengths = [part._shape[axis] for part in op.inputs]
        starts = itertools.accumulate(lengths, operator.add, initial=0)
        return [
            apply_window(slice_p, cotangent, axis, start, length) if want else None
            for want, start, length in zip(wanted, starts, lengths, strict=False)
        ]


concat_p = _Concat(
    "concat",
    infer=_infer_concat,
    numpy=lambda *parts, axis: np.concatenate(parts, axis),
    batch=lambda members, batched, *parts, axis: concat(
        [x if flag else members.spread(x) for x, flag in zip(parts, batched, strict=True)], axis
    ),
)


def _as_rows(caller: str, arrays: Any) -> Tensor:
    """A tensor, or what staging makes of a list whose length is known only at run time."""
    rows = asarray(arrays)
    if hasattr(type(arrays), "append"):
        raise_if(rows._shape[0] == 0, ValueError(f"{caller}: need at least one array"))
    return rows


def concat(arrays: Sequence[ArrayLike] | ArrayLike, /, axis: int | None = 0) -> Tensor:
    """Join along an existing axis. With `axis=None`, each tensor is flattened first."""
    if not isinstance(arrays, list | tuple):
        rows = _as_rows("concat", arrays)
        if axis is None:
            return flatten(rows)
        axis = one_axis("concat", axis, rows.ndim - 1)
        count, *dims = rows._shape
        return reshape(
            moveaxis(rows, 0, axis), [*dims[:axis], count * dims[axis], *dims[axis + 1 :]]
        )
    if not arrays:
        raise ValueError("concat: need at least one array")
    parts = promoted(*arrays)
    if axis is None:
        parts, axis = list(map(flatten, parts)), 0
    return apply_one(concat_p, *parts, axis=one_axis("concat", axis, parts[0].ndim))


def stack(arrays: Sequence[ArrayLike] | ArrayLike, /, axis: int = 0) -> Tensor:
    """Join along a new axis."""
    if not isinstance(arrays, list | tuple):
        return moveaxis(_as_rows("stack", arrays), 0, axis)
    if not arrays:
        raise ValueError("stack: need at least one array")
    if (rows := chain.get().base.stacked(arrays)) is not None:
        return moveaxis(rows, 0, one_axis("stack", axis, rows.ndim))
    parts = promoted(*arrays)
    shapes = {part.type.shape for part in parts if part.type.size is not None}
    if len(shapes) > 1:
        raise ValueError(f"stack: expected one shape, got {describe(sorted(shapes))}")
    axis = one_axis("stack", axis, parts[0].ndim + 1)
    return concat([expand_dims(x, axis) for x in parts], axis)


stackers.append(stack)


def structural_zeros_like(x: Tensor) -> Tensor:
    """The derivative of `x` when nothing flows through it, for where None will not do."""
    return broadcast_to(structural_zero(x.dtype), x._shape)


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    x = asarray(x)
    return broadcast_to(asarray(0, x.dtype if dtype is None else dtype, device=device), x._shape)
