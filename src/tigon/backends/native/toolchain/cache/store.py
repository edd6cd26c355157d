"""A directory of entries, each a list of byte strings under a key. Any failure is only a miss.

Processes share it without locks: an entry appears by one rename, and carries a checksum of its key
and contents. Since entries are run as code, neither they nor the directory may be writable by
anybody else. Both are checked once open, so a swap of paths cannot get past the check.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tigon._drafts import remove_abandoned, replacing
from tigon.backends.native.toolchain import settings
from tigon.backends.native.toolchain.system import host

_SUFFIX = ".tigon"
_OURS = r"[0-9a-f]{64}(\.[0-9a-f]{16})?\.tigon"  # An entry, or a draft that 0.1.0 has left.
_LEDGER = "usage.tigon"
_BLOCK = 4096
_CHECKSUM_BYTES, _LENGTH_BYTES = 32, 8
_KEPT_BY_TRIMMING = 0.75

_warned_of: set[str] = set()
_swept: set[str | None] = set()  # Listing a large cache is too slow for every write.


class _Directory(NamedTuple):
    """The open cache. Its path is relative to the descriptor, where the system has those."""

    path: str
    descriptor: int | None

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def names(self) -> list[str]:
        return os.listdir(self.path if self.descriptor is None else self.descriptor)

    def remove(self, name: str) -> None:
        os.unlink(self.file(name), dir_fd=self.descriptor)

    def opener(self, name: str, flags: int) -> int:
        file = os.open(self.file(name), flags | host.PLAIN_OPEN, 0o600, dir_fd=self.descriptor)
        status = os.fstat(file)
        if not (stat.S_ISREG(status.st_mode) and host.is_private(status)):
            os.close(file)
            raise PermissionError
        return file


def read(key: str) -> list[bytes] | None:
    with suppress(OSError), _directory(create=False) as directory:
        with open(key + _SUFFIX, "rb", opener=directory.opener) as file:
            if os.fstat(file.fileno()).st_size > settings.cache_bytes():
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
        with suppress(OSError):  # Trimming keeps what was used last.
            os.utime(directory.file(key + _SUFFIX), dir_fd=directory.descriptor)
        if checksum == _checksum(key, payload):
            return list(_unpacked(payload))
    return None


def write(key: str, parts: Sequence[bytes]) -> bool:
    """Gives whether the entry was kept."""
    payload = b"".join(len(part).to_bytes(_LENGTH_BYTES) + part for part in parts)
    content, limit = _checksum(key, payload) + payload, settings.cache_bytes()
    if len(content) > limit * _KEPT_BY_TRIMMING:
        return False
    with suppress(OSError), _directory(create=True) as directory:
        if (path := settings.cache_directory()) not in _swept:
            _swept.add(path)
            remove_abandoned(directory.path, directory.descriptor)
        entry = directory.file(key + _SUFFIX)
        with replacing(entry, mode=0o600, dir_fd=directory.descriptor, is_cache=True) as file:
            file.write(content)
        _account_for(directory, _blocks(len(content)), limit // _BLOCK)
        return True
    return False


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _unpacked(payload: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(payload):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(payload[end:start])
        yield payload[start:end]


@contextmanager
def _directory(*, create: bool) -> Iterator[_Directory]:
    """Raises OSError if there is none that is safe to use."""
    if (path := settings.cache_directory()) is None:
        raise FileNotFoundError
    if create:
        os.makedirs(path, 0o700, exist_ok=True)
    with host.opened_folder(path) as descriptor:
        if not host.is_private(os.stat(path if descriptor is None else descriptor)):
            _warn_once(path)
            raise PermissionError
        yield _Directory(path if descriptor is None else os.curdir, descriptor)


def _warn_once(path: str) -> None:
    if path not in _warned_of:
        _warned_of.add(path)
        warnings.warn(
            f"compiled code is not cached, since another user could write to {path!r}; use `chmod "
            f"go-w` on it, or set TIGON_CACHE_DIR to a directory of your own",
            RuntimeWarning,
            stacklevel=1,
        )


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def _account_for(directory: _Directory, blocks: int, limit: int) -> None:
    """The ledger has a byte for each block in use, so that a write need not list the directory.

    Appending is atomic, and whoever appends last sees the whole count. It may have an entry twice,
    which only brings a trim forward.
    """
    try:
        with open(_LEDGER, "ab", buffering=0, opener=directory.opener) as ledger:
            ledger.write(bytes(blocks))
            needs_trim = not blocks < ledger.tell() <= limit  # New, or full.
            while needs_trim:
                ledger.truncate(0)
                ledger.write(bytes(_trim(directory, limit)))
                needs_trim = os.fstat(ledger.fileno()).st_size > limit  # Others wrote meanwhile.
    except OSError:
        _trim(directory, limit)
        directory.remove(_LEDGER)


def _trim(directory: _Directory, limit: int) -> int:
    """Remove the entries that have gone longest unused, and no other file. Gives what is left."""
    entries = []
    for name in filter(re.compile(_OURS).fullmatch, directory.names()):
        with suppress(OSError):
            status = os.stat(
                directory.file(name), dir_fd=directory.descriptor, follow_symlinks=False
            )
            entries.append((status.st_mtime_ns, name, _blocks(status.st_size)))
    used = sum(blocks for *_, blocks in entries)
    for _, name, blocks in sorted(entries):
        if used <= limit * _KEPT_BY_TRIMMING:
            break
        with suppress(OSError):
            directory.remove(name)
        used -= blocks
    return used
