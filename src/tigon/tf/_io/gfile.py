"""`tf.io.gfile`, for local files."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from tigon.tf._io.files import file_errors, local_path, matches
from tigon.tf._ops.host import require_host
from tigon.tf.errors import AlreadyExistsError, PermissionDeniedError


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@contextlib.contextmanager
def _using(path: Any) -> Iterator[str]:
    require_host()  # A trace would keep the answer, or skip the change.
    with file_errors(local := local_path(path)):
        yield local


class GFile:
    """A file that is opened when it is first used. Its text is UTF-8."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise ValueError(f"GFile: unknown mode {mode!r}")
        self.name, self.mode = local_path(name), mode
        self._file: Any = None

    def _call(self, method: str, *args: Any) -> Any:
        with _using(self.name):
            if self._file is None:
                self._file = open(self.name, self.mode.replace("b", "") + "b")  # noqa: SIM115
            return getattr(self._file, method)(*args)

    def _shown(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int = -1) -> Any:
        """So many bytes; by default, all the rest."""
        return self._shown(self._call("read", n))

    def readline(self) -> Any:
        """The next line, without carriage returns."""
        return self._shown(self._call("readline").replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        """All the other lines."""
        return list(self)

    def write(self, file_content: str | bytes) -> None:
        """Add text or bytes."""
        if self.mode in ("r", "rb"):
            raise PermissionDeniedError(f"{self.name} is not open for writing")
        self._call(
            "write", file_content.encode() if isinstance(file_content, str) else file_content
        )

    def seek(self, offset: int, whence: int = 0) -> None:
        """Move to a byte."""
        self._call("seek", offset, whence)

    def tell(self) -> int:
        """The number of the next byte."""
        return int(self._call("tell"))

    def seekable(self) -> bool:
        """True."""
        return True

    def size(self) -> int:
        """The number of bytes in the file."""
        self.flush()
        return stat(self.name).length

    def flush(self) -> None:
        """Write what is buffered."""
        if self._file is not None:
            self._call("flush")

    def close(self) -> None:
        """Finish writing, and let go of the file."""
        if self._file is not None:
            self._call("close")
            self._file = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not (line := self.readline()):
            raise StopIteration
        return line

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def exists(path: Any) -> bool:
    """Whether there is such a file or folder."""
    with _using(path) as local:
        return os.path.exists(local)


def isdir(path: Any) -> bool:
    """Whether it is a folder."""
    with _using(path) as local:
        return os.path.isdir(local)


def stat(path: Any) -> FileStatistics:
    """Its `length`, `mtime_nsec` and `is_directory`."""
    with _using(path) as local:
        found = os.stat(local)
        return FileStatistics(found.st_size, found.st_mtime_ns, os.path.isdir(local))


def glob(pattern: Any) -> list[str]:
    """The paths that a pattern matches, or those that several do."""
    return matches(pattern)


def listdir(path: Any) -> list[str]:
    """The names in a folder."""
    with _using(path) as local:
        return os.listdir(local)


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[Any], None] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder under `top`, with the names of its folders and of its files."""
    with _using(top) as local:
        return os.walk(local, topdown, onerror, followlinks=True)


def join(path: Any, *paths: Any) -> str:
    """The parts as one path."""
    return os.path.join(*map(os.fsdecode, (path, *paths)))


def mkdir(path: Any) -> None:
    """Make a folder in one that exists, unless it is there."""
    with _using(path) as local:
        if not os.path.isdir(local):
            os.mkdir(local)


def makedirs(path: Any) -> None:
    """Make a folder and those above it, unless they are there."""
    with _using(path) as local:
        os.makedirs(local or ".", exist_ok=True)


def remove(path: Any) -> None:
    """Delete a file."""
    with _using(path) as local:
        os.remove(local)


def rmtree(path: Any) -> None:
    """Delete a folder, and all that it holds."""
    with _using(path) as local:
        shutil.rmtree(local) if os.path.isdir(local) else os.remove(local)


def _transfer(move: Callable[[str, str], Any], src: Any, dst: Any, overwrite: bool) -> None:
    with _using(dst) as target:
        if not overwrite and os.path.exists(target):
            raise AlreadyExistsError(f"{target} exists; pass `overwrite=True` to replace it")
        move(local_path(src), target)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copy a file."""
    _transfer(shutil.copyfile, src, dst, overwrite)


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Move a file or a folder."""
    _transfer(os.replace, src, dst, overwrite)


__all__ = [
    "GFile",
    "copy",
    "exists",
    "glob",
    "isdir",
    "join",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]
