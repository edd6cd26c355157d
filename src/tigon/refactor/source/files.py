"""Finding the files to check, reading them, and replacing them atomically."""

import os
import re
import shutil
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pathspec

from tigon._drafts import replacing
from tigon.refactor.settings import FILE, UsageError
from tigon.refactor.source.text import SourceError

MAX_BYTES = {".py": 2 * 2**20, ".ipynb": 64 * 2**20}  # a notebook also holds its outputs

_SKIPPED = {"__pycache__", "node_modules", "site-packages"}

# A folder, and patterns relative to it.
_Patterns = tuple[Path, pathspec.GitIgnoreSpec]


class Finder:
    """Walks folders, leaving out what `.gitignore` files and the `exclude` setting name."""

    def __init__(self, exclude: Sequence[str], base: Path) -> None:
        for pattern in exclude:
            if _compiled([pattern]) is None:
                raise UsageError(f"{base / FILE}: `exclude` holds the invalid pattern {pattern!r}")
        self._excluded = [(base, spec)] if (spec := _compiled(exclude)) else []

    def walk(self, top: Path, on_error: Callable[[Path, OSError], None]) -> Iterator[Path]:
        """Sources below `top`. Links to folders are not followed, so none can form a loop."""
        pending = [(top, _inherited_patterns(top))]
        while pending:
            folder, patterns = pending.pop()
            patterns = patterns + _read_patterns(folder, folder / ".gitignore")
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError as error:
                on_error(folder, error)
                continue
            for entry in entries:
                path = Path(entry.path)
                is_folder = entry.is_dir(follow_symlinks=False)
                if not (_may_hold_sources(path) if is_folder else path.suffix.lower() in MAX_BYTES):
                    continue
                if _matches(patterns, path, is_folder) or _matches(self._excluded, path, is_folder):
                    continue
                if is_folder:
                    pending.append((path, patterns))
                elif not entry.name.startswith("."):
                    yield path


def read_bytes(path: Path) -> bytes:
    limit = MAX_BYTES.get(path.suffix.lower(), MAX_BYTES[".py"])
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("this is not a regular file")
        if status.st_size > limit:
            raise SourceError(f"the file is larger than the limit of {limit // 2**20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise SourceError(f"the file cannot be read: {error.strerror}") from None


def replace_bytes(path: Path, old: bytes, new: bytes) -> None:
    """Write `new` all at once, provided that the file still holds `old`."""
    target = path.resolve()  # keep a link a link
    if read_bytes(target) != old:
        raise SourceError("the file changed while it was being checked, so it was left alone")
    status = target.stat()
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise SourceError("the file is read-only, so it was left alone")
    try:
        with replacing(target, mode=0o600) as file:
            file.write(new)
            file.flush()  # A later write would clear the set-user-ID bit.
            written = os.stat(file.name)
            if (written.st_uid, written.st_gid) != (status.st_uid, status.st_gid):
                shutil.chown(file.name, status.st_uid, status.st_gid)
            shutil.copymode(target, file.name)
    except OSError as error:
        raise SourceError(f"the file cannot be written: {error.strerror}") from None


def _may_hold_sources(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _SKIPPED:
        return False
    return not any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _inherited_patterns(top: Path) -> list[_Patterns]:
    """Patterns from above `top` in its repository, unless they hide `top`, which was asked for."""
    patterns: list[_Patterns] = []
    for folder in (top, *top.parents):
        if folder != top:
            patterns = _read_patterns(folder, folder / ".gitignore") + patterns
        if (folder / ".git").exists():
            patterns = _read_patterns(folder, folder / ".git" / "info" / "exclude") + patterns
            return [] if _matches(patterns, top, is_folder=True) else patterns
    return []


def _read_patterns(folder: Path, file: Path) -> list[_Patterns]:
    try:
        lines = read_bytes(file).decode("utf-8-sig", "surrogateescape").splitlines()
    except SourceError:
        return []
    # Git also passes over a malformed line.
    spec = _compiled(lines) or _compiled([line for line in lines if _compiled([line])])
    return [(folder, spec)] if spec else []


def _compiled(lines: Sequence[str]) -> pathspec.GitIgnoreSpec | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of `re`, about `[[` and the like
            return pathspec.GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        return None


def _matches(patterns: list[_Patterns], path: Path, is_folder: bool) -> bool:
    for folder, spec in reversed(patterns):
        if path != folder and path.is_relative_to(folder):
            name = path.relative_to(folder).as_posix() + "/" * is_folder
            if (verdict := spec.check_file(name).include) is not None:
                return verdict
    return False
