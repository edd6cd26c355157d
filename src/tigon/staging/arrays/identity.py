"""`is`, on staged arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.tensor import ArrayMethods
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.constants import stage_instead
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.arrays.storage import follow
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.sources import StandIn


def are_same_array(a: Any, b: Any) -> Any:
    """A bool, or the staged one that stands for it. One of the two is a staged array."""
    region = active_region()
    if (
        a is b
        or region is None
        or not all(isinstance(x, ArrayMethods | np.ndarray) for x in (a, b))
    ):
        return a is b
    region.trace.sees_types = True
    for each in (a, b):
        if isinstance(each, np.ndarray):
            stage_instead(each)
    if not (isinstance(a, StagedArray) and isinstance(b, StagedArray)):
        return False
    first, second = (region.heap.state(x, StandIn) for x in (a, b))
    if first is not None and second is not None:
        get_a, get_b = first.get, second.get
        region.trace.sources.keep("which arrays are the same", lambda *x: get_a(*x) is get_b(*x))
        return first.value is second.value
    storages = [*a.storages, *b.storages]
    if any(s.twins or s.copies for s in storages) and a.storages != b.storages:
        for storage in storages:
            if storage.copies is not None:
                storage.copies.is_written = True  # Which asks for the same care.
                storage.copies.check()
        if any(twin in b.storages for storage in a.storages for twin in storage.twins):
            follow(storages)
    is_shared = any(storage in b.storages for storage in a.storages)
    has_inputs = all(any(s.callers for s in x.storages) for x in (a, b))
    if has_inputs:  # The guard on overlaps keeps distinct inputs distinct.
        for storage in storages:
            storage.is_compared = region.trace.sees_layouts = True
    if not is_shared:
        return False
    if any(view.part is not None for view in (*a.views, *b.views)):
        if a.selector is None and b.selector is None and (a.made_by or b.made_by):
            return False  # Indexing always gives a new object.
        raise run_eagerly("`is` compares views of one array", "keep a flag that says which it is")
    left, right = (x.pick([storages.index(view.storage) for view in x.views]) for x in (a, b))
    return (
        left == right
        if isinstance(left == right, bool)
        else asarray(left == right)._with_weak(True)
    )
