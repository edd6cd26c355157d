"""The ops that keep a gradient as IndexedSlices, as they do on TensorFlow.

An optimiser then squares or clips each lookup's row by itself. Other ops take the dense tensor.
"""

from __future__ import annotations

from typing import Any

import tigon as tg
from keras_tigon.src.tensors import Op, convert_to_tensor
from tigon.tf._ops.indexed_slices import IndexedSlices, densified, values_of, with_values


def on_values(function: Op) -> Op:
    """For an op on each element that leaves a zero as it is."""
    return lambda x, *args, **kwargs: with_values(x, function(values_of(x), *args, **kwargs))


def _rows_of(other: Any, slices: IndexedSlices) -> Any:
    """The elements of the other operand that meet the values."""
    if isinstance(other, IndexedSlices) and other.indices is slices.indices:
        return other.values
    if isinstance(other, int | float) or not (dense := convert_to_tensor(other)).ndim:
        return other
    return tg.broadcast_to(dense, slices._shape)[slices.indices]


def scaling(function: Op, commutes: bool) -> Op:
    """For a product or a quotient."""

    def scale(x1: Any, x2: Any) -> Any:
        if isinstance(x1, IndexedSlices):
            other = x2 if commutes else densified(x2)
            return with_values(x1, function(x1.values, _rows_of(other, x1)))
        if commutes and isinstance(x2, IndexedSlices):
            return scale(x2, x1)
        return function(x1, x2)

    return scale


def joining(function: Op) -> Op:
    """For an op such as a sum, which is sparse only if both operands have the same rows."""

    def join(x1: Any, x2: Any) -> Any:
        are_slices = isinstance(x1, IndexedSlices) and isinstance(x2, IndexedSlices)
        if are_slices and x1.indices is x2.indices:
            return with_values(x1, function(x1.values, x2.values))
        return function(x1, x2)

    return join
