"""What Keras's layers for text and categories need. They are written in TensorFlow's own ops."""

from __future__ import annotations

from typing import Any

import tigon as tg
from tigon import Tensor, tf


def count_bins(
    inputs: Any, depth: int, binary_output: bool, dtype: Any, weights: Any = None
) -> Tensor:
    """How often each number below `depth` is in a vector, or in each row, ragged or not."""
    if isinstance(inputs, tf.RaggedTensor):
        values, rows, outer = inputs.values, inputs.value_rowids(), [inputs.shape[0]]
    elif inputs.ndim == 2:
        values, rows, outer = inputs, tg.arange(inputs._shape[0])[:, None], [inputs._shape[0]]
    else:
        values, rows, outer = inputs, tg.asarray(0), []
    tf.debugging.assert_non_negative(values, "the numbers to count")
    terms = tg.astype(values < depth, dtype) * tg.asarray(1 if weights is None else weights, dtype)
    counts = (
        tg.zeros([*(outer or [1]), depth], dtype).at[rows, tg.minimum(values, depth - 1)].add(terms)
    )
    return tg.reshape(tg.minimum(counts, 1) if binary_output else counts, [*outer, depth])
