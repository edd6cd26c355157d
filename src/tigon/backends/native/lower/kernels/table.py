"""The table of lowerings: for each primitive, the function that emits its code.

A lowering takes the frame, the node and the inputs. It borrows the inputs, unless the primitive is
in `CONSUMERS`, and gives a result that the caller owns.
"""

from __future__ import annotations

from collections.abc import Callable

from tigon.backends.native.emit.arrays import NativeArray
from tigon.backends.native.lower.kernels import (
    elementwise,
    gather_scatter,
    loans,
    movement,
    reductions,
    scans,
    searching,
)
from tigon.core.primitive import Primitive
from tigon.ops.random.streams import draw_p

LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {
    **elementwise.LOWERINGS,
    **reductions.LOWERINGS,
    **gather_scatter.LOWERINGS,
    **loans.LOWERINGS,
    **movement.LOWERINGS,
    **scans.LOWERINGS,
    **searching.LOWERINGS,
}

CONSUMERS = {*gather_scatter.CONSUMERS, draw_p}
"""These take over a reference to their first input, so that they may update it in place."""
