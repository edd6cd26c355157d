"""Loops for the functions that no single op covers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.core.dispatch import is_staging
from tigon.core.dtypes import bool_
from tigon.core.tensor import Tensor
from tigon.numpy_names.common import along_axis
from tigon.ops.array.creation import zeros
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.math.arithmetic import less, maximum
from tigon.staging.control.written_loops import repeat_while

MAX_UNROLLED_TRIPS = 12


def repeat_for(count: Any, step: Callable[..., Tensor], total: Tensor, *fixed: Tensor) -> Tensor:
    """`for i in range(count): total = step(i, total, *fixed)`. `step` may capture no tensor."""
    if isinstance(count, int) and (count <= MAX_UNROLLED_TRIPS or not is_staging()):
        for i in range(count):
            total = step(i, total, *fixed)
        return total

    def trip(total: Tensor, i: Tensor, count: Tensor, *fixed: Tensor) -> list[Tensor]:
        return [step(i, total, *fixed), i + 1, count, *fixed]

    counters = asarray(0), asarray(count)
    return repeat_while(lambda total, i, count, *_: i < count, trip, total, *counters, *fixed)[0]


def scan(combine: Callable[..., Tensor], x: Tensor, segments: Tensor | None = None) -> Tensor:
    """The running result of an associative function along the first axis.

    It starts afresh wherever `segments`, a sorted vector, changes. Each trip doubles the number of
    elements that a position has combined:

        a  b  c  d    =>    a  ab  bc  cd    =>    a  ab  abc  abcd
    """

    def trip(x: Tensor, reach: Tensor, segments: Tensor) -> list[Tensor]:
        position = iota(x._shape[0])
        source = maximum(position - reach, 0)
        is_joined = (position >= reach) & (segments[source] == segments)
        joined = where(along_axis(is_joined, 0, x.ndim), combine(x[source], x), x)
        return [joined, 2 * reach, segments]

    def is_short(x: Tensor, reach: Tensor, segments: Tensor) -> Tensor:
        return less(reach, x._shape[0])

    segments = zeros(x._shape[0], bool_) if segments is None else segments
    return asarray(repeat_while(is_short, trip, x, asarray(1), segments)[0])
