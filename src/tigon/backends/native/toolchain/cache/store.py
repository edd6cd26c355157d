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
from functools import partial

from tigon._drafts import remove_abandoned, replacing
from tigon.backends.native.toolchain import settings

_SUFFIX = ".tigon"
_OURS = r"[0-9a-f]{64}(\.[0-9a-f]{16})?\.tigon"  # An entry, or a draft that 0.1.0 has left.
_LEDGER = "usage.tigon"
_BLOCK = 4096
_CHECKSUM_BYTES, _LENGTH_BYTES = 32, 8
_KEPT_BY_TRIMMING = 0.75

_warned_of: set[str] = set()
_swept: set[str | None] = set()  # Listing a large cache is too slow for every write.


def read(key: str) -> list[bytes] | None:
    with suppress(OSError), _directory(create=False) as directory:
        with open(key + _SUFFIX, "rb", opener=partial(_open, directory)) as file:
            if os.fstat(file.fileno()).st_size > settings.cache_bytes():
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
            with suppress(OSError):
                os.utime(file.fileno())  # Trimming keeps what was used last.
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
            remove_abandoned(dir_fd=directory)
        with replacing(key + _SUFFIX, mode=0o600, dir_fd=directory, is_cache=True) as file:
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


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@contextmanager
def _directory(*, create: bool) -> Iterator[int]:
    """An open descriptor of the cache. Raises OSError if there is none that is safe to use."""
    if (path := settings.cache_directory()) is None:
        raise FileNotFoundError
    if create:
        os.makedirs(path, 0o700, exist_ok=True)
    directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not _is_private(os.fstat(directory)):
            _warn_once(path)
            raise PermissionError
        yield directory
    finally:
        os.close(directory)


def _warn_once(path: str) -> None:
    if path not in _warned_of:
        _warned_of.add(path)
        warnings.warn(
            f"compiled code is not cached, since another user could write to {path!r}; use `chmod "
            f"go-w` on it, or set TIGON_CACHE_DIR to a directory of your own",
            RuntimeWarning,
            stacklevel=1,
        )


def _open(directory: int, name: str, flags: int) -> int:
    file = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=directory)
    status = os.fstat(file)
    if not (stat.S_ISREG(status.st_mode) and _is_private(status)):
        os.close(file)
        raise PermissionError
    return file


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def _account_for(directory: int, blocks: int, limit: int) -> None:
    """The ledger has a byte for each block in use, so that a write need not list the directory.

    Appending is atomic, and whoever appends last sees the whole count. It may have an entry twice,
    which only brings a trim forward.
    """
    try:
        with open(_LEDGER, "ab", buffering=0, opener=partial(_open, directory)) as ledger:
            ledger.write(bytes(blocks))
            needs_trim = not blocks < ledger.tell() <= limit  # New, or full.
            while needs_trim:
                ledger.truncate(0)
                ledger.write(bytes(_trim(directory, limit)))
                needs_trim = os.fstat(ledger.fileno()).st_size > limit  # Others wrote meanwhile.
    except OSError:
        _trim(directory, limit)
        os.unlink(_LEDGER, dir_fd=directory)


def _trim(directory: int, limit: int) -> int:
    """Remove the entries that have gone longest unused, and no other file. Gives what is left."""
    entries = []
    for name in filter(re.compile(_OURS).fullmatch, os.listdir(directory)):
        with suppress(OSError):
            status = os.stat(name, dir_fd=directory, follow_symlinks=False)
            entries.append((status.st_mtime_ns, name, _blocks(status.st_size)))
    used = sum(blocks for *_, blocks in entries)
    for _, name, blocks in sorted(entries):
        if used <= limit * _KEPT_BY_TRIMMING:
            break
        with suppress(OSError):
            os.unlink(name, dir_fd=directory)
        used -= blocks
    return used
