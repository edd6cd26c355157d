"""`grad`, `batch` and their kin give a function arrays of its own, and never write the caller's."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.staging.arrays.computing import as_numpy
from tigon.staging.arrays.constants import allocated, can_be_staged
from tigon.staging.arrays.shadows import shadowed
from tigon.staging.arrays.staged_array import NumpyScalar, StagedArray, View, as_kind
from tigon.staging.arrays.storage import Storage
from tigon.staging.trace.regions import active_region


class OwnArrays:
    """Those of one call."""

    def __init__(self, caller: str) -> None:
        self._caller = caller
        self._copies: dict[int, Any] = {}
        self._storages: list[Storage] = []

    def holding(self, tensor: Tensor, is_numpy: bool) -> Any:
        """What the function gets for a tensor that the transform has made of an argument."""
        return self._noted(as_numpy(tensor, is_row_major=True)) if is_numpy else tensor

    def copy_of(self, leaf: Any) -> Any:
        """What it gets for any other argument. Views of one array stay views of one copy."""
        leaf = leaf if active_region() else shadowed(leaf)
        if isinstance(leaf, StagedArray):
            views = [View(self._storage_for(storage), part) for storage, part in leaf.views]
            return self._noted(StagedArray(views, leaf.selector))
        if not can_be_staged(leaf):
            return leaf
        if id(leaf) not in self._copies:
            self._copies[id(leaf)] = self._noted(_copy_of_constant(leaf))
        return self._copies[id(leaf)]

    def _storage_for(self, storage: Storage) -> Any:
        if id(storage) not in self._copies:
            self._copies[id(storage)] = Storage(storage.read(), storage.is_row_major)
        return self._copies[id(storage)]

    def _noted(self, value: Any) -> Any:
        self._storages += value.storages if isinstance(value, StagedArray) else ()
        return value

    def result(self, value: Any, has_returned: bool = True) -> Any:
        """The function's result, with tensors for its staged arrays and scalars."""
        leaves, structure = tree.flatten(value)
        tensors = list(map(_as_tensor, leaves))
        if has_returned and any(s.is_written and not s.is_read_after_write for s in self._storages):
            raise staging_error(
                f"a function under `{self._caller}` updates an argument that nothing then reads",
                cause=f"`{self._caller}` gives it a copy, so the caller's array would not change",
                fix="return the array, or what is computed from it",
            )
        is_changed = any(new is not old for new, old in zip(tensors, leaves, strict=True))
        return structure.build(tensors) if is_changed else value


def _copy_of_constant(array: np.ndarray[Any, Any]) -> Any:
    copy = np.array(array, order="K")
    if (region := active_region()) is None:
        return copy
    region.allocate(copy)
    return allocated(copy, is_only_view=True)


def _as_tensor(leaf: Any) -> Any:
    leaf = leaf if active_region() else shadowed(leaf)
    if isinstance(leaf, StagedArray):
        return leaf.read()
    return as_kind(Symbol, leaf) if type(leaf) is NumpyScalar else leaf
