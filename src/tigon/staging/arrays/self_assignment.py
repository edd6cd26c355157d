"""An assignment of one line of an array to another, where NumPy does not copy the source first.

It copies for all else. But if both have one axis, and steps of one sign, it goes element by
element. With unequal steps, it may then read an element that it has overwritten:

    a[2:8:2] = a[2:5]       a[6] gets the new a[4], which is a[3]
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tigon.core.tensor import Dim
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.arrays.windows import Range, Window
from tigon.staging.trace.refusals import bail_out_if


def bail_out_if_overwritten(target: StagedArray, source: StagedArray) -> None:
    """Only plain Python gives NumPy's result then."""
    pairs = itertools.product(target.views, source.views) if target.ndim == source.ndim == 1 else ()
    for to, origin in pairs:
        if to.storage is not origin.storage or _are_parallel(to.window, origin.window):
            continue
        shape, (size,) = to.storage.get()._shape, to.window.shape
        (first, second), (start, following) = (
            [asarray(_position(view.window, [index], shape)) for index in (0, 1)]
            for view in (to, origin)
        )
        step, source_step, read = second - first, following - start, iota(origin.window.shape[0])
        offset, divisor = start + source_step * read - first, where(step == 0, 1, step)
        written = offset // divisor
        collides = (offset % divisor == 0) & (written >= 0) & (written < size) & (written != read)
        is_direct = (step != source_step) & (step * source_step > 0)
        bail_out_if(collides & is_direct, "an assignment reads elements that it overwrites")


def _are_parallel(a: Window, b: Window) -> bool:
    """Whether it is known now that their steps are equal, or have opposite signs."""
    first, second = a.ranges[0].step, b.ranges[0].step
    if a.frame or b.frame or not (isinstance(first, int) and isinstance(second, int)):
        return False
    return first * second < 0 or (a.axes, first) == (b.axes, second)


def _position(window: Window, index: Sequence[Dim], shape: Sequence[Dim]) -> Dim:
    """That of an element of a window, in the row-major order of its array."""
    dims, own = (
        window.frame.dims if window.frame else shape,
        dict(zip(window.axes, index, strict=True)),
    )
    flat: Dim = 0
    for axis, (entry, size) in enumerate(zip(window.entries, dims, strict=True)):
        flat = flat * asarray(size) + (
            entry.position(own[axis]) if isinstance(entry, Range) else entry
        )
    if window.frame is None:
        return flat
    coordinates: list[Dim] = []
    for size in reversed(window.frame.window.shape):
        divisor = where(asarray(size) == 0, 1, size)
        flat, coordinates = flat // divisor, [flat % divisor, *coordinates]
    return _position(window.frame.window, coordinates, shape)
