"""Where `Dataset.cache` keeps its elements, if it is given a file name."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator, Iterator
from typing import Any

from tigon._drafts import replacing
from tigon.tf._data import streams
from tigon.tf._data.caches import Start
from tigon.tf._data.serialising import END_OF_RECORDS, read_items, record_of
from tigon.tf._io.files import file_errors, local_path

_SUFFIX = ".tigon-cache"


class FileCache:
    """The file appears once a pass is whole. As in TensorFlow, later runs then read it too."""

    def __init__(self, start: Start, spec: Callable[[], Any], prefix: Any) -> None:
        self._start, self._spec, self._path = start, spec, local_path(prefix) + _SUFFIX

    def items(self) -> Iterator[Any]:
        if os.path.exists(self._path):
            return self._reading()
        next(writer := self._writing())

        def finish() -> None:
            with contextlib.suppress(StopIteration):
                writer.send(None)

        return streams.recorded(self._start(), lambda item: writer.send(record_of(item)), finish)

    def _reading(self) -> Iterator[Any]:
        with file_errors(self._path), open(self._path, "rb") as file:
            yield from read_items(file, self._path, self._spec)

    def _writing(self) -> Generator[None, bytes | None, None]:
        """Is sent each record, and then None. If it is dropped before that, no file is left."""
        with file_errors(self._path), replacing(self._path) as file:
            while (record := (yield)) is not None:
                file.write(record)
            file.write(END_OF_RECORDS)
