"""Replaces a file all at once: a hidden draft is written beside it, and then renamed.

A process that is killed leaves its draft behind, so later writers remove abandoned ones. A writer
holds a lock on its draft, which the system lets go of when the process dies.

The runtime and the refactoring tool share this module, so it imports nothing of either.
"""

from __future__ import annotations

import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_IS_POSIX = sys.platform != "win32"  # Windows has no `flock`, so its drafts are left alone.
if _IS_POSIX:
    import fcntl

_DRAFT = r"\.tigon-(?P<host>[0-9a-f]{8})-[0-9a-f]{16}\.draft"
# Some network file systems keep each machine's locks to itself, and some have none.
_SECONDS_UNTIL_ABANDONED = 24 * 60 * 60


@contextmanager
def replacing(
    target: str | os.PathLike[str],
    *,
    mode: int = 0o666,
    dir_fd: int | None = None,
    is_cache: bool = False,
) -> Iterator[BinaryIO]:
    """A file that takes the place of `target` when the block ends, unless the block raises.

    `mode` and `dir_fd` are as for `os.open`. A cache is written often and may be lost, so it does
    not wait for the disk, and calls `remove_abandoned` when it sees fit.
    """
    folder = os.path.dirname(target) or os.curdir
    if not is_cache:
        remove_abandoned(folder, dir_fd)
    draft, file = _new_draft(folder, mode, dir_fd)
    try:
        with file:  # The lock lasts until after the rename.
            yield file
            file.flush()
            if not is_cache:
                os.fsync(file.fileno())
            if not _IS_POSIX:
                file.close()  # Windows renames no open file.
            os.replace(draft, target, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=dir_fd)
        raise


def remove_abandoned(folder: str = os.curdir, dir_fd: int | None = None) -> None:
    """Remove the drafts whose writers have died, and no other file. It never fails."""
    if not _IS_POSIX:
        return
    with suppress(OSError), _opened(folder, os.O_DIRECTORY, dir_fd) as directory:
        for match in filter(None, map(re.compile(_DRAFT).fullmatch, os.listdir(directory))):
            flags = os.O_NOFOLLOW | os.O_NONBLOCK
            with suppress(OSError), _opened(match[0], flags, directory) as draft:
                if _is_abandoned(draft, match["host"]):
                    os.unlink(match[0], dir_fd=directory)


def _is_abandoned(draft: int, host: str) -> bool:
    is_old = time.time() - os.fstat(draft).st_mtime > _SECONDS_UNTIL_ABANDONED
    try:
        fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return is_old
    return is_old or host == _this_host()


def _new_draft(folder: str, mode: int, dir_fd: int | None) -> tuple[str, BinaryIO]:
    def opener(path: str, flags: int) -> int:
        return os.open(path, flags, mode, dir_fd=dir_fd)

    while True:
        draft = os.path.join(folder, f".tigon-{_this_host()}-{os.urandom(8).hex()}.draft")
        file = open(draft, "xb", opener=opener)  # noqa: SIM115
        if not _IS_POSIX:
            return draft, file
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        # Until it was locked, another writer could take it for abandoned.
        with suppress(FileNotFoundError):
            os.stat(draft, dir_fd=dir_fd)
            return draft, file
        file.close()


def _this_host() -> str:
    name = os.uname().nodename if _IS_POSIX else ""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:8]


@contextmanager
def _opened(path: str, flags: int, dir_fd: int | None) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | flags, dir_fd=dir_fd)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
