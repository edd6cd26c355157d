"""Runs a function once for each row of a Jacobian: in a Python loop, or staged as one batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tigon.core.dispatch import is_staging
from tigon.core.primitive import Derivatives
from tigon.core.tensor import Dim, Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import stack

Row: TypeAlias = Callable[[Tensor], Derivatives]

batchers: list[Callable[[Row], Row]] = []
"""`batch`, which is written over this package, registers itself here."""


def map_rows(row: Row, count: Dim) -> Sequence[Tensor | None]:
    """Stack each result of `row(index)` over the indices up to `count`. None stays None."""
    if is_staging():
        return batchers[0](row)(iota(count))
    # With no rows, one is still made, to tell the shapes.
    columns = zip(*[row(asarray(index)) for index in range(max(count, 1))], strict=True)
    return [None if column[0] is None else stack(column)[:count] for column in columns]
