"""Finding and combining the elements that belong together."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.dtypes import DType
from tigon.core.tensor import Tensor
from tigon.ops.array import sorting
from tigon.ops.array.sets import unique_all
from tigon.ops.base.conversion import astype
from tigon.ops.base.elementwise import where
from tigon.ops.math import arithmetic, reductions


def limit(dtype: DType, highest: bool) -> Any:
    """What the largest or the smallest of no elements starts from."""
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return limits.max if highest else limits.min


def unique(vector: Tensor, dtype: DType) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct values as they first occur, each element's place among them, and the counts."""
    values, first, inverse, counts = unique_all(vector)
    order = sorting.argsort(first)
    places = astype(sorting.argsort(order)[inverse], dtype)
    return values[order], places, astype(counts[order], dtype)


def searchsorted(rows: Tensor, wanted: Tensor, side: str, dtype: DType) -> Tensor:
    """Where each value would go in its sorted row. A NaN counts as equal to every element."""
    if rows.ndim == 1:
        places = sorting.searchsorted(rows, wanted, side)
    elif rows.type.shape[:-1] == (1,):
        places = sorting.searchsorted(rows[0], wanted, side)
    else:
        precedes = arithmetic.less if side == "left" else arithmetic.less_equal
        places = reductions.sum(precedes(rows[..., None, :], wanted[..., None]), -1)
    return astype(where(wanted != wanted, 0 if side == "left" else rows._shape[-1], places), dtype)
