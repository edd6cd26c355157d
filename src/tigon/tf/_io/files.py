"""Local files, with TensorFlow's classes of error and its kinds of compression."""

from __future__ import annotations

import contextlib
import glob
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from tigon.core.tensor import Tensor
from tigon.tf import errors
from tigon.tf._ops.host import host_op, require_host, trial_size
from tigon.tf._ops.string_tensors import bytes_array, one_string, string_tensor

MAX_RECORD_BYTES = 2**30
"""Of one line or record, so that a damaged length or a small archive cannot use up the memory."""

_ERRORS = {
    FileNotFoundError: errors.NotFoundError,
    FileExistsError: errors.AlreadyExistsError,
    PermissionError: errors.PermissionDeniedError,
}
_URL = re.compile(r"[a-zA-Z][\w+.-]+://")
_GZIP_MAGIC, _UTF16_MARKS = b"\x1f\x8b", (b"\xff\xfe", b"\xfe\xff")
_WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}


def local_path(name: Any) -> str:
    """From text, bytes, a path or a tensor."""
    is_plain = isinstance(name, str | bytes | os.PathLike)
    path = os.fsdecode(name if is_plain else one_string(name, "filename")).removeprefix("file://")
    if _URL.match(path):
        raise NotImplementedError(f"{path}: Tigon reads and writes only local files")
    if "\0" in path:
        raise errors.InvalidArgumentError(f"{path!r:.60} is not the name of a file")
    return path


def local_paths(names: Any) -> list[str]:
    """From one name, or a list or a tensor of them."""
    if isinstance(names, list | tuple):
        return [path for name in names for path in local_paths(name)]
    is_one = isinstance(names, str | os.PathLike)
    return list(map(local_path, [names] if is_one else bytes_array(names).flat))


@contextlib.contextmanager
def file_errors(path: str) -> Iterator[None]:
    """Raise what goes wrong with a file as TensorFlow would, and name it."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise errors.DataLossError(f"{path} cannot be decompressed: {error}") from None
    except OSError as error:
        kind = _ERRORS.get(type(error), errors.FailedPreconditionError)
        raise kind(f"{error.filename or path}: {error.strerror or error}") from None


def compression_of(kind: Any) -> str:
    name = one_string("" if kind is None else kind, "compression_type").decode()
    if name not in ("", *_WINDOW_BITS):
        raise errors.InvalidArgumentError(f'`compression_type` is "GZIP", "ZLIB" or "": {name!r}')
    return name


def compressor(compression: str, level: int | None) -> Any:
    return zlib.compressobj(-1 if level is None else level, wbits=_WINDOW_BITS[compression])


class _ZlibReader(io.RawIOBase):
    """The standard library streams gzip, but not zlib."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._stream = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._stream.eof:
            source = self._stream.unconsumed_tail or self._file.read(io.DEFAULT_BUFFER_SIZE)
            if data := self._stream.decompress(source, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not (source or self._stream.eof):
                raise EOFError("it ends early")
        return 0


@contextlib.contextmanager
def reading(path: str, compression: str = "") -> Iterator[Any]:
    """A buffered stream of a file's bytes, decompressed."""
    with file_errors(path), open(path, "rb") as file:
        if compression == "GZIP":
            yield io.BufferedReader(gzip.GzipFile(fileobj=file))
        else:
            yield io.BufferedReader(_ZlibReader(file)) if compression else file


def gzip_hint(start: bytes) -> str:
    return 'it is compressed; pass `compression_type="GZIP"`' * start.startswith(_GZIP_MAGIC)


def lines_of(path: str, compression: str = "") -> Iterator[bytes]:
    """The lines of a text file, with their ends."""
    with reading(path, compression) as stream:
        start = stream.peek(2)[:2]
        if hint := gzip_hint(start) or "it is in UTF-16; save it as UTF-8" * (
            start in _UTF16_MARKS
        ):
            raise errors.InvalidArgumentError(f"{path} cannot be read as lines: {hint}")
        while line := stream.readline(MAX_RECORD_BYTES + 1):
            if len(line) > MAX_RECORD_BYTES:
                raise errors.DataLossError(f"{path} has a line of over {MAX_RECORD_BYTES} bytes")
            yield line


def bare_lines(path: str, compression: str = "") -> Iterator[bytes]:
    """The lines without their ends. TensorFlow drops a carriage return wherever it stands."""
    return (line.translate(None, b"\r\n") for line in lines_of(path, compression))


def matches(patterns: Any) -> list[str]:
    """The paths that these patterns match. `*` takes hidden files too, and `**` is just `*`."""
    require_host()
    spelled = [pattern.replace("[^", "[!") for pattern in local_paths(patterns)]
    return [path for each in spelled for path in sorted(glob.glob(each, include_hidden=True))]


@host_op
def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    """The paths that a pattern matches, in order."""
    return string_tensor(sorted(map(os.fsencode, matches(pattern))))


@host_op
def read_file(filename: Any, name: str | None = None) -> Tensor:
    """All the bytes of a file, as one string."""
    if trial_size.get():
        return string_tensor(b"")
    with file_errors(path := local_path(filename)), open(path, "rb", buffering=0) as file:
        return string_tensor(file.read(), origin=path)


def write_file(filename: Any, contents: Any, name: str | None = None) -> None:
    """Write one string to a file, and make its folder if need be."""
    require_host()
    path, data = local_path(filename), one_string(contents, "contents")
    if not trial_size.get():
        with file_errors(path):
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            with open(path, "wb") as file:
                file.write(data)
