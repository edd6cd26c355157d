"""The table of lowerings: for each primitive, the function that emits its code.

A lowering takes the frame, the node and the inputs. It borrows the inputs, unless the primitive is
in `CONSUMERS`, and gives a result that the caller owns, or a sequence of them if the primitive has
several. If it gives `NotImplemented`, the node is a host call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.backends.native.lower.kernels import (
    elementwise,
    fourier,
    gather_scatter,
    keyed_draws,
    lapack,
    loans,
    movement,
    nonzero,
    reductions,
    scans,
    searching,
    sorting,
    timing,
    window_updates,
)
from tigon.core.primitive import Primitive
from tigon.ops.random.streams import draw_p

LOWERINGS: dict[Primitive, Callable[..., Any]] = {
    **elementwise.LOWERINGS,
    **reductions.LOWERINGS,
    **gather_scatter.LOWERINGS,
    **loans.LOWERINGS,
    **movement.LOWERINGS,
    **scans.LOWERINGS,
    **searching.LOWERINGS,
    **sorting.LOWERINGS,
    **nonzero.LOWERINGS,
    **fourier.LOWERINGS,
    **keyed_draws.LOWERINGS,
    **lapack.LOWERINGS,
    **timing.LOWERINGS,
    **window_updates.LOWERINGS,
}

CONSUMERS = {*gather_scatter.CONSUMERS, window_updates.set_window_p, draw_p}
"""These take over a reference to their first input, so that they may update it in place."""
