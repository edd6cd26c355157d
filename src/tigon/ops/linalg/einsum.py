"""Einstein summation, as a chain of two-operand products."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.array.manipulation import broadcast_shapes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import promoted
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import broadcast_to, moveaxis, permute_dims
from tigon.ops.linalg.products import dot
from tigon.ops.math.reductions import sum_p

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Operand(NamedTuple):
    tensor: Tensor
    labels: tuple[int, ...]
    """The code of a letter, or for an axis under an ellipsis its negative position there."""


def _labels(term: str, rank: int | None, most: int = 0) -> tuple[int, ...]:
    """In the result, whose `rank` is None, an ellipsis is `most` axes."""
    if (match := _TERM.fullmatch(term)) is None:
        raise ValueError(f"einsum: expected letters and at most one ellipsis, got {term!r}")
    before, ellipsis, after = match.groups()
    hidden = most if rank is None else rank - len(before + after)
    if hidden < 0 or (hidden and not ellipsis):
        raise ValueError(f"einsum: {term!r} does not name every axis, or names too many")
    return (*map(ord, before), *range(-hidden, 0), *map(ord, after))


def _without_repeats(x: Tensor, labels: tuple[int, ...]) -> _Operand:
    """Take the diagonal wherever two axes have one label."""
    for first, label in enumerate(labels):
        if label in labels[first + 1 :]:
            second = labels.index(label, first + 1)
            error = ValueError(f"einsum: axes {first} and {second} of {x.type} must have one size")
            raise_if(x._shape[first] != x._shape[second], error)
            index = iota(x._shape[first])
            rest = [other for axis, other in enumerate(labels) if axis not in (first, second)]
            diagonal = moveaxis(x, (first, second), (0, 1))[index, index]
            return _without_repeats(diagonal, (label, *rest))
    return _Operand(x, labels)


def _keeping(operand: _Operand, needed: Sequence[int]) -> _Operand:
    """Sum over the axes whose labels are not needed."""
    axes = [axis for axis, label in enumerate(operand.labels) if label not in needed]
    kept = tuple(label for label in operand.labels if label in needed)
    return _Operand(sum_p(operand.tensor, axes, False), kept)


def _product(a: _Operand, b: _Operand, needed: Sequence[int]) -> _Operand:
    """Contract two operands, and keep the labels that later operands or the result need."""
    a, b = _keeping(a, [*needed, *b.labels]), _keeping(b, [*needed, *a.labels])
    own, other = (dict(zip(x.labels, x.tensor._shape, strict=True)) for x in (a, b))
    for label in set(own) & set(other):
        try:
            (size,) = broadcast_shapes([own[label]], [other[label]])
        except ValueError:
            shapes = f"{a.tensor.type} and {b.tensor.type}"
            raise ValueError(f"einsum: the shapes of {shapes} do not match") from None
        own[label] = other[label] = size
    left, right = broadcast_to(a.tensor, [*own.values()]), broadcast_to(b.tensor, [*other.values()])
    out = tuple(label for label in own | other if label in needed)
    return _Operand(dot(left, right, (a.labels, b.labels, out)), out)


def einsum(subscripts: str, /, *operands: ArrayLike) -> Tensor:
    """Sum products as `numpy.einsum` does. The operands are combined from left to right."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"einsum: {subscripts!r} needs {len(terms)} operands, got {len(operands)}")
    tensors = promoted(*operands)
    labels = [_labels(term, x.ndim) for term, x in zip(terms, tensors, strict=True)]
    used = [label for own in labels for label in own]
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    out = _labels(wanted, None, -min([0, *used]))
    if len(set(out)) < len(out) or not set(out) <= set(used):
        raise ValueError(f"einsum: the result {wanted!r} must name axes of the operands, once each")
    total, *rest = map(_without_repeats, tensors, labels)
    while rest:
        factor, *rest = rest
        total = _product(total, factor, [*out, *[label for x in rest for label in x.labels]])
    total = _keeping(total, out)
    return permute_dims(total.tensor, [total.labels.index(label) for label in out])
