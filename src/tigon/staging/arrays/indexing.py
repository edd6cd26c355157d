"""Reading and assigning items of a staged array. Basic indexing gives a view, as in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.tensor import Dim, Tensor
from tigon.ops.array.indexing import At, as_index, getitem
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.computing import as_numpy, as_tensors, assigned
from tigon.staging.arrays.self_assignment import bail_out_if_overwritten
from tigon.staging.arrays.staged_array import StagedArray, View
from tigon.staging.arrays.windows import Window
from tigon.staging.trace.regions import active_region


def _is_integer(item: Any) -> bool:
    if isinstance(item, Tensor):
        return not item.ndim and item.dtype.kind in "iu"
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def basic_items(key: Any, rank: int) -> list[Any] | None:
    """An item for each axis, with None where there is a new one. An advanced key gives None."""
    items: list[Any] = []
    ellipsis = None
    for item in key if isinstance(key, tuple) else (key,):
        if item is Ellipsis:
            if ellipsis is not None:
                raise IndexError("an index can only have a single ellipsis ('...')")
            ellipsis = len(items)
        elif type(item) is slice:
            items.append(slice(*as_tensors((item.start, item.stop, item.step))))
        elif item is None or _is_integer(item):
            items.append(item if item is None else as_index(item))
        else:
            return None
    used = sum(item is not None for item in items)
    if used > rank:
        raise IndexError(
            f"too many indices for array: array is {rank}-dimensional, but {used} were indexed"
        )
    position = len(items) if ellipsis is None else ellipsis
    items[position:position] = [slice(None)] * (rank - used)
    return items


def picks_element(key: Any, items: list[Any]) -> bool:
    has_ellipsis = any(item is Ellipsis for item in (key if isinstance(key, tuple) else (key,)))
    return not has_ellipsis and not any(item is None or type(item) is slice for item in items)


def _view(array: StagedArray, items: list[Any]) -> StagedArray:
    def indexed(window: Window, active: Tensor | None) -> Window:
        window = window.indexed([item for item in items if item is not None], active)
        kept = [item for item in items if item is None or type(item) is slice]
        if len(kept) == len(window.axes):
            return window
        sizes = iter(window.shape)
        shape: list[Dim] = [1 if item is None else next(sizes) for item in kept]
        return window.reshaped(shape)

    return array.viewed(indexed)


def get_item(array: StagedArray, key: Any) -> Any:
    if (items := basic_items(key, array.ndim)) is None:
        return as_numpy(getitem(array.read(), as_tensors(key)))
    if picks_element(key, items):
        return as_numpy(array.extract(lambda view, x: view.window.element(items).get(x)))
    view = _view(array, items)
    view.made_by = array, key
    return view


def set_item(array: StagedArray, key: Any, value: Any) -> None:
    made_by = value.made_by if isinstance(value, StagedArray) else None
    if made_by is not None and made_by[0] is array and made_by[1] is key and _is_fixed(key):
        return  # The last step of `a[key] += b`, which has written through the view already.
    if (items := basic_items(key, array.ndim)) is None:
        _set_advanced(array, as_tensors(key), value)
    elif picks_element(key, items):
        element = assigned(value, array.dtype, 0)

        def with_element(view: View, old: Tensor) -> Tensor:
            return view.window.element(items).set(old, element)

        array.update(with_element)
    else:
        view = _view(array, items)
        if isinstance(value, StagedArray) and active_region() is not None:
            bail_out_if_overwritten(view, value)
        view.write(assigned(value, array.dtype, view.ndim))


def _is_fixed(key: Any) -> bool:
    """Whether it has no bound that is itself an array, and so may have changed."""
    slices = [item for item in (key if isinstance(key, tuple) else (key,)) if type(item) is slice]
    bounds = [bound for item in slices for bound in (item.start, item.stop, item.step)]
    return not any(isinstance(bound, StagedArray | np.ndarray) for bound in bounds)


def _set_advanced(array: StagedArray, key: Any, value: Any) -> None:
    old = array.read(to_update=True)
    is_scalar = not asarray(value).ndim
    rank = 0 if is_scalar else getitem(old, key).ndim
    array.write(At(old)[key].set(assigned(value, array.dtype, rank, is_basic=False)))
