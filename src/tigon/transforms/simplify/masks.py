"""Rewrites that keep masks small: an op on a broadcast mask is done before the broadcast.

any(broadcast(m: bool[32, 1], [32, 128]), axis=1)    =>    any(m, axis=1)
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tigon.core.dtypes import bool_
from tigon.core.types import Shape
from tigon.graph.ir import Node, Value, const_p
from tigon.ops.base.shaping import broadcast_p, dim_p, pad_p, reshape_p, slice_p, transpose_p
from tigon.ops.math.arithmetic import bitwise_and, bitwise_or, less
from tigon.ops.math.reductions import any_p
from tigon.transforms.simplify.rewrites import Make, rewrites

_MAX_TERMS = 16  # How far an `or` or an `and` of masks is taken apart.


def compact(mask: Value, make: Make) -> Value:
    """A mask that broadcasts to this one, and is as small as is known."""
    while (node := mask.made_by(broadcast_p)) is not None:
        mask = node.inputs[0]
    constant = mask.constant
    if constant is None or not constant.size or constant.any() != constant.all():
        return mask
    return make(const_p, value=np.array(constant.all())) if constant.ndim else mask


def known(mask: Value) -> bool | None:
    """The value of a compact mask, if it is one constant."""
    return bool(mask.constant) if mask.constant is not None and not mask.type.shape else None


def spread_like(mask: Value, like: Value, make: Make) -> Value:
    sizes = like.type.shape
    dims = [make(dim_p, like, axis=axis) for axis, size in enumerate(sizes) if size is None]
    return _spread(mask, sizes, dims, make)


def _spread(mask: Value, sizes: Shape, dims: Sequence[Value], make: Make) -> Value:
    if mask.type.shape == sizes and not dims:
        return mask
    return make(broadcast_p, mask, *dims, sizes=sizes)


def _terms(mask: Value, connective: object) -> set[Value]:
    terms = [mask]
    for term in terms:
        if len(terms) < _MAX_TERMS and term.producer and term.producer.primitive is connective:
            terms += term.producer.inputs
    return set(terms)


def implies(a: Value, b: Value) -> bool:
    """Whether `b` is sure to hold wherever `a` does. Both are compact."""
    if known(a) is False or known(b) is True:
        return True
    alternatives = _terms(b, bitwise_or)
    if not alternatives.isdisjoint(_terms(a, bitwise_and)):
        return True
    return (node := a.made_by(bitwise_or)) is not None and alternatives.issuperset(node.inputs)


def either(a: Value, b: Value, make: Make) -> Value:
    if implies(a, b):
        return b
    return a if implies(b, a) else make(bitwise_or, a, b)


def both(a: Value, b: Value, make: Make) -> Value:
    if implies(a, b):
        return a
    return b if implies(b, a) else make(bitwise_and, a, b)


def _before_broadcast(node: Node, make: Make) -> Value | None:
    """The op's operand, if that is a broadcast mask: compact, but with all its axes."""
    operand = node.inputs[0]
    if operand.type.dtype != bool_ or operand.made_by(broadcast_p) is None:
        return None
    mask = compact(operand, make)
    if mask.type.size is None or 0 in operand.type.shape:
        return None
    padding = (1,) * (len(operand.type.shape) - len(mask.type.shape))
    return make(reshape_p, mask, sizes=padding + mask.type.shape)


@rewrites(bitwise_and, bitwise_or)
def combine_small_masks(node: Node, make: Make) -> Value | None:
    (result,), masks = node.outputs, node.inputs
    if result.type.dtype != bool_ or result.type.size is None:
        return None
    if not any(mask.made_by(broadcast_p) for mask in masks):
        return None
    a, b = (compact(mask, make) for mask in masks)
    combined = (both if node.primitive is bitwise_and else either)(a, b, make)
    return _spread(combined, result.type.shape, (), make)


@rewrites(any_p)
def any_of_small_mask(node: Node, make: Make) -> Value | None:
    """A run-time dimension may be 0, and then nothing holds."""
    if (mask := _before_broadcast(node, make)) is None:
        return None
    broadcast, axes = node.inputs[0].producer, node.attrs["axes"]
    assert broadcast is not None
    open_axes = [axis for axis, size in enumerate(broadcast.attrs["sizes"]) if size is None]
    found, dims = make(any_p, mask, axes=axes), []
    for axis, dim in zip(open_axes, broadcast.inputs[1:], strict=True):
        if axis in axes:
            found = make(bitwise_and, found, make(less, make(const_p, value=np.array(0)), dim))
        else:
            dims.append(dim)
    return _spread(found, node.outputs[0].type.shape, dims, make)


@rewrites(transpose_p)
def transpose_small_mask(node: Node, make: Make) -> Value | None:
    type = node.outputs[0].type
    if type.size is None or (mask := _before_broadcast(node, make)) is None:
        return None
    return _spread(make(transpose_p, mask, **node.attrs), type.shape, (), make)


@rewrites(slice_p, pad_p)
def window_of_small_mask(node: Node, make: Make) -> Value | None:
    operand, type, axis = node.inputs[0].type, node.outputs[0].type, node.attrs["axis"]
    if len(node.inputs) > 1 or None in (operand.size, type.size):
        return None
    if (mask := _before_broadcast(node, make)) is None:
        return None
    shape = mask.type.shape
    if node.primitive is slice_p and shape[axis] == 1:
        return _spread(mask, type.shape, (), make)
    widened = (*shape[:axis], operand.shape[axis], *shape[axis + 1 :])
    if widened == operand.shape:
        return None
    window = make(node.primitive, _spread(mask, widened, (), make), **node.attrs)
    return _spread(window, type.shape, (), make)


@rewrites(reshape_p)
def reshape_small_mask(node: Node, make: Make) -> Value | None:
    """Only the groups of axes along which the mask varies need their full size."""
    before, after = node.inputs[0].type, node.outputs[0].type
    if (mask := _before_broadcast(node, make)) is None:
        return None
    if mask.type.size == 1:
        return _spread(make(reshape_p, mask, sizes=()), after.shape, node.inputs[1:], make)
    if None in (before.size, after.size):
        return None
    widened, reshaped = list(before.static_shape), list(after.static_shape)
    for old, new in _groups(before.static_shape, after.static_shape):
        if set(mask.type.shape[old]) <= {1}:
            widened[old], reshaped[new] = [1] * len(widened[old]), [1] * len(reshaped[new])
    if tuple(widened) == before.shape:
        return None
    small = make(reshape_p, _spread(mask, tuple(widened), (), make), sizes=tuple(reshaped))
    return _spread(small, after.shape, (), make)


def _groups(before: Sequence[int], after: Sequence[int]) -> Iterator[tuple[slice, slice]]:
    """The runs of axes that a reshape turns into each other."""
    old_ends, new_ends = (
        {math.prod(shape[:end]): end for end in range(len(shape) + 1)} for shape in (before, after)
    )
    old = new = 0
    for size in sorted(old_ends.keys() & new_ends.keys()):
        yield slice(old, old_ends[size]), slice(new, new_ends[size])
        old, new = old_ends[size], new_ends[size]
