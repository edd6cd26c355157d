"""The layout of a saved file: a header, a graph, and the bytes of its arrays."""

from __future__ import annotations

import hashlib
import os
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tigon._drafts import replacing
from tigon.formats import FormatError

FORMAT_VERSION = 2
"""The newest version. Versions 1 and 2 have one layout, and differ in the results of some ops."""

MAX_GRAPH_BYTES = 32 << 20
MAX_ARRAY_BYTES = 64 << 30

# Like PNG's, it shows whether the file has been treated as text.
_MAGIC = b"\x89TIGON\r\n"
_HEADER = struct.Struct("<8sIQQ32s")
"""The magic, the version, the sizes of the graph and of the arrays, and the SHA-256 of both."""


def check_sizes(graph: int, arrays: int) -> None:
    if graph > MAX_GRAPH_BYTES:
        raise FormatError(f"its graph has {graph} bytes, over the limit of 32 MiB")
    if arrays > MAX_ARRAY_BYTES:
        raise FormatError(f"its arrays have {arrays} bytes, over the limit of 64 GiB")


def _digest(parts: Iterable[Any]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def file_parts(graph: bytes, arrays: Sequence[memoryview], version: int) -> list[Any]:
    sizes, digest = (len(graph), sum(map(len, arrays))), _digest([graph, *arrays])
    return [_HEADER.pack(_MAGIC, version, *sizes, digest), graph, *arrays]


def write_atomically(path: Path, parts: Iterable[Any]) -> None:
    """Readers find the old file or the new one, whatever happens."""
    target = Path(os.path.realpath(path))
    try:
        with replacing(target) as file:
            if target.is_file():
                os.chmod(file.name, target.stat().st_mode)
            file.writelines(parts)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def read_file(path: Path) -> tuple[bytes, memoryview, int]:
    """The graph, the arrays and the version. Nothing large is read before the header is checked."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        if not _MAGIC.startswith(header[: len(_MAGIC)]):
            is_ours = b"TIGON" in header[:16]
            raise FormatError(
                "it is corrupt: it has been changed as if it were text"
                if is_ours
                else "it is not a file that `tigon.save` wrote"
            )
        # Every version starts with the magic and its number. All the rest is its own.
        if (version := int.from_bytes(header[8:12], "little")) > FORMAT_VERSION:
            raise FormatError(
                f"it has format version {version}, and this Tigon reads up to version "
                f"{FORMAT_VERSION}; upgrade Tigon"
            )
        if len(header) < _HEADER.size:
            raise FormatError(f"it is truncated: it has only {len(header)} bytes")
        _, _, graph_size, array_size, digest = _HEADER.unpack(header)
        if not version:
            raise FormatError("it is corrupt: there is no format version 0")
        check_sizes(graph_size, array_size)
        size, expected = os.fstat(file.fileno()).st_size, _HEADER.size + graph_size + array_size
        if size != expected:
            fault = "truncated" if size < expected else "corrupt"
            raise FormatError(f"it is {fault}: it has {size} bytes, and should have {expected}")
        graph, arrays = file.read(graph_size), file.read(array_size)
    if _digest([graph, arrays]) != digest:
        raise FormatError("it is corrupt: its checksum does not match")
    return graph, memoryview(arrays), version
