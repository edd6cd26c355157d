"""Every integer is held as an int64, since TensorFlow lacks many kernels for the other types.

A narrower one is brought back into its range after each op, and a uint64 keeps its bits.
"""

from __future__ import annotations

import numpy as np

from tigon.backends.tensorflow.graph_writer import Edge
from tigon.core.dtypes import DType, int64, uint64


def held_as(dtype: DType) -> DType:
    """The dtype in which a value of this dtype is held."""
    return int64 if dtype.kind in "iu" else dtype


def held(x: Edge) -> Edge:
    return x.cast(held_as(x.dtype))


def wrapped(x: Edge, dtype: DType) -> Edge:
    """A held integer, brought back into the range of its own dtype."""
    return held(x.cast(dtype)) if dtype.kind in "iu" and dtype.itemsize < 8 else x


def ordered(x: Edge, dtype: DType) -> Edge:
    """A value that TensorFlow compares as `x` should be. For integers it is its own inverse."""
    if dtype == uint64:
        return x ^ np.iinfo(int64).min
    return x.cast(int64) if dtype.kind == "b" else x


def from_ordered(x: Edge, dtype: DType) -> Edge:
    return x > 0 if dtype.kind == "b" else ordered(x, dtype)
