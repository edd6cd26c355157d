"""Stacks a list whose items were taken from a larger tensor, with one op for each run of them.

stack([a, rows[0], rows[1], ..., rows[499]])    =>    concat([a[None], rows[0:500]])
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import concat
from tigon.staging.trace.heap import Heap

_NUMERIC = (Tensor, int, float, np.number, np.ndarray)


class Rows(NamedTuple):
    """`tensor[start:stop]`. With one row, it is the state of the item that holds that row."""

    tensor: Tensor
    start: int
    stop: int


def stacked(heap: Heap, items: Sequence[Any]) -> Tensor | None:
    """None unless that saves ops, and the items have one type, so that none is promoted."""
    pieces: list[Any] = []
    for item in items:
        row, last = heap.state(item, Rows), pieces[-1] if pieces else None
        if row and type(last) is Rows and last.tensor is row.tensor and last.stop == row.start:
            pieces[-1] = last._replace(stop=row.stop)
        elif row or isinstance(item, _NUMERIC):
            pieces.append(row or item)
        else:
            return None
    if len(pieces) == len(items):
        return None
    parts = [x.tensor[x.start : x.stop] if type(x) is Rows else asarray(x)[None] for x in pieces]
    return concat(parts) if len({(x.dtype, x.type.shape[1:]) for x in parts}) == 1 else None
