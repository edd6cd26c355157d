"""`grad`, `batch` and their kin give a function arrays of its own.

Only a batch writes the caller's: an array that its members share, and add to without reading it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.computing import as_numpy
from tigon.staging.arrays.constants import allocated, can_be_staged, stage_instead, tag_of
from tigon.staging.arrays.shadows import shadowed
from tigon.staging.arrays.staged_array import NumpyScalar, StagedArray, View, as_kind
from tigon.staging.arrays.storage import Storage
from tigon.staging.trace.regions import active_region


class OwnArrays:
    """Those of one call."""

    def __init__(self, caller: str, may_add: bool = False) -> None:
        self._caller, self._may_add = caller, may_add
        self._originals: list[tuple[Any, Any]] = []
        """With `may_add`: each copy of a storage or of a real array, and its original."""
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
            # A real copy would not tell whether it has been read.
            is_watched = self._may_add and active_region() is None and leaf.flags.writeable
            copy = _watched_copy(leaf) if is_watched else _copy_of_constant(leaf)
            self._copies[id(leaf)] = self._noted(copy)
            self._note_original(copy.storages[0] if isinstance(copy, StagedArray) else copy, leaf)
        return self._copies[id(leaf)]

    def _storage_for(self, storage: Storage) -> Any:
        if id(storage) not in self._copies:
            self._copies[id(storage)] = Storage(storage.read(), storage.is_row_major)
            self._note_original(self._copies[id(storage)], storage)
        return self._copies[id(storage)]

    def _note_original(self, copy: Any, original: Any) -> None:
        dtype = (original.first if isinstance(original, Storage) else original).dtype
        if self._may_add and dtype.kind != "b":
            self._originals.append((copy, original))

    def written_copies(self) -> Iterator[tuple[Storage, Storage]]:
        """In a trace: each copy that has been written, and its original."""
        for copy, original in self._originals:
            is_staged = isinstance(copy, Storage)
            if not (copy.is_written if is_staged else copy.tobytes() != original.tobytes()):
                continue
            if isinstance(original, Storage):
                yield copy, original
            elif tag_of(original) is not None or (is_staged and _is_unread(copy)):
                stage_instead(original)

    def write_back(self) -> None:
        """In eager code: hands the caller what has been written and not read, as a loop would."""
        for copy, original in self._originals:
            if not (isinstance(copy, Storage) and _is_unread(copy)):
                continue
            if isinstance(original, Storage):
                original.will_write()
                original.write(copy.get())
            else:
                shadowed(original, will_get=copy.get())[...] = copy.get()

    def _noted(self, value: Any) -> Any:
        self._storages += value.storages if isinstance(value, StagedArray) else ()
        return value

    def result(self, value: Any, has_returned: bool = True) -> Any:
        """The function's result, with tensors for its staged arrays and scalars."""
        leaves, structure = tree.flatten(value)
        tensors = list(map(_as_tensor, leaves))
        if has_returned:
            self.require_read()
        is_changed = any(new is not old for new, old in zip(tensors, leaves, strict=True))
        return structure.build(tensors) if is_changed else value

    def require_read(self) -> None:
        lost = set(self._storages) - {x for x, _ in self._originals if isinstance(x, Storage)}
        if any(map(_is_unread, lost)):
            raise staging_error(
                f"a function under `{self._caller}` updates an argument that nothing then reads",
                cause=f"`{self._caller}` gives it a copy, so the caller's array would not change",
                fix="return the array, or what is computed from it",
            )


def _is_unread(storage: Storage) -> bool:
    return storage.is_written and not storage.is_read_after_write


def _watched_copy(array: np.ndarray[Any, Any]) -> StagedArray:
    return StagedArray.of(asarray(array), array.flags.c_contiguous)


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
