"""Where `Dataset.cache` keeps its elements, if it is given a file name."""

from __future__ import annotations

import itertools
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

from tigon.core.locks import freed_by_fork
from tigon.tf._io.files import file_errors, local_path


class FileCache:
    """A list in a file that has no name. No other process can write to it, so none of it is stale
    and unpickling it is safe."""

    def __init__(self, prefix: Any) -> None:
        self._folder, self._offsets = os.path.dirname(local_path(prefix)) or ".", [0]
        with file_errors(self._folder):
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._lock = freed_by_fork()
        weakref.finalize(self, self._file.close)

    def append(self, item: Any) -> None:
        with self._lock, file_errors(self._folder):
            self._file.seek(self._offsets[-1])
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self._offsets.append(self._file.tell())

    def __iter__(self) -> Iterator[Any]:
        for start, end in itertools.pairwise(self._offsets):
            yield pickle.loads(self._read(start, end - start))

    def _read(self, start: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # It moves no position, which a forked child would share.
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)
