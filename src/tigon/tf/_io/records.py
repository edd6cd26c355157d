"""TFRecord files. A record is its length and its bytes, each followed by a checksum."""

from __future__ import annotations

import itertools
import struct
import weakref
import zlib
from collections.abc import Iterator
from typing import IO, Any, NoReturn, Self

from tigon.formats.crc32c import masked
from tigon.tf._io import files
from tigon.tf._ops.host import from_extra, require_host
from tigon.tf._ops.string_tensors import one_string
from tigon.tf.errors import DataLossError, FailedPreconditionError, InvalidArgumentError

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_HEADER_BYTES = _LENGTH.size + _CHECKSUM.size


def _checksum(data: bytes) -> bytes:
    return _CHECKSUM.pack(masked(from_extra("google_crc32c").value(data)))


def read_records(path: str, compression: str = "") -> Iterator[bytes]:
    """Each record, once its checksums have been found right."""

    def refuse(problem: str) -> NoReturn:
        raise DataLossError(f"record {number} of {path} {problem}")

    with files.reading(path, compression) as stream:
        for number in itertools.count():
            if not (header := stream.read(_HEADER_BYTES)):
                return
            if header[_LENGTH.size :] != _checksum(header[: _LENGTH.size]):
                if number:
                    refuse(
                        "is cut short" if len(header) < _HEADER_BYTES else "has a damaged length"
                    )
                hint = files.gzip_hint(header) or "it is damaged, or has another `compression_type`"
                raise DataLossError(f"{path} does not start as a TFRecord file does: {hint}")
            (length,) = _LENGTH.unpack_from(header)
            if length > files.MAX_RECORD_BYTES:
                refuse(f"has {length} bytes, and the limit is {files.MAX_RECORD_BYTES}")
            data, stored = stream.read(length), stream.read(_CHECKSUM.size)
            if stored != _checksum(data):
                refuse("is cut short" if len(stored) < _CHECKSUM.size else "fails its checksum")
            yield data


class TFRecordOptions:
    """How a TFRecordWriter compresses: "GZIP", "ZLIB" or not at all."""

    def __init__(
        self, compression_type: str | None = None, *, compression_level: int | None = None
    ) -> None:
        self.compression_type, self.compression_level = compression_type, compression_level


def _finish(file: IO[bytes], compressor: Any) -> None:
    with file:
        file.write(compressor.flush() if compressor else b"")


class TFRecordWriter:
    """Writes records to a new file. Use it in a `with` block, or call `close`."""

    def __init__(self, path: Any, options: TFRecordOptions | str | None = None) -> None:
        require_host()
        given = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        compression = files.compression_of(given.compression_type)
        self._compressor = compression and files.compressor(compression, given.compression_level)
        self._path = files.local_path(path)
        from_extra("google_crc32c")  # If it is missing, say so before a file is overwritten.
        with files.file_errors(self._path):
            self._file = open(self._path, "wb")  # noqa: SIM115
        self._finish = weakref.finalize(self, _finish, self._file, self._compressor)

    def write(self, record: Any) -> None:
        """Add a string of bytes."""
        require_host()
        data = record if type(record) is bytes else one_string(record, "record")
        if self._file.closed:
            raise FailedPreconditionError(f"the writer of {self._path} is closed")
        if len(data) > files.MAX_RECORD_BYTES:
            raise InvalidArgumentError(f"a record has at most {files.MAX_RECORD_BYTES} bytes")
        length = _LENGTH.pack(len(data))
        framed = b"".join([length, _checksum(length), data, _checksum(data)])
        with files.file_errors(self._path):
            self._file.write(self._compressor.compress(framed) if self._compressor else framed)

    def flush(self) -> None:
        """Put the records so far into the file."""
        require_host()
        with files.file_errors(self._path):
            self._file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH) if self._compressor else b"")
            self._file.flush()

    def close(self) -> None:
        """Finish the file."""
        require_host()
        with files.file_errors(self._path):
            self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
