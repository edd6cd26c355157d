"""Where `Dataset.cache` keeps its elements, if it is given a file name."""

from __future__ import annotations

import itertools
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

from tigon.tf._io.files import file_errors, local_path


class FileCache:
    """A list in a file that has no name. No other process can write to it, so none of it is stale
    and unpickling it is safe."""

    def __init__(self, prefix: Any) -> None:
        self._folder, self._offsets = os.path.dirname(local_path(prefix)) or ".", [0]
        with file_errors(self._folder):
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, item: Any) -> None:
        with file_errors(self._folder):
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._offsets.append(self._file.tell())

    def __iter__(self) -> Iterator[Any]:
        for start, end in itertools.pairwise(self._offsets):
            yield pickle.loads(os.pread(self._file.fileno(), end - start, start))
