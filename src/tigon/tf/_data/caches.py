"""The elements that `Dataset.cache` keeps in memory. An iterator's checkpoint saves them."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tigon.core.dtypes import Array
from tigon.tf._checkpoint.tracking import Encoded
from tigon.tf._data import streams
from tigon.tf._data.serialising import END_OF_RECORDS, read_items, record_of

Start = Callable[[], Iterator[Any]]


class MemoryCache(Encoded):
    """The items of the first whole pass. Until there is one, a checkpoint holds nothing of it."""

    def __init__(self, start: Start, spec: Callable[[], Any]) -> None:
        self._start, self._spec = start, spec
        self._kept: list[Any] | None = None
        self.restore_count = 0

    def items(self) -> Iterator[Any]:
        if self._kept is not None:
            return iter(self._kept)
        store: list[Any] = []

        def finish() -> None:
            if self._kept is None:
                self._kept = store

        return streams.recorded(self._start(), store.append, finish)

    def _encoded(self) -> Array:
        data = io.BytesIO()
        if (kept := self._kept) is not None:
            data.writelines(map(record_of, kept))
            data.write(END_OF_RECORDS)
        return np.frombuffer(data.getbuffer(), np.uint8)

    def _decoded(self, value: Array, name: str) -> list[Any] | None:
        data = io.BytesIO(value.tobytes())
        return list(read_items(data, name, self._spec)) if value.size else None

    def _restore(self, state: list[Any] | None) -> None:
        self._kept = state
        self.restore_count += 1
