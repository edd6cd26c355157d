"""The environment variables that the native back end reads. See `docs/reference/compiling.md`."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection

from tigon.backends.native.toolchain.cpu_quota import cpu_quota

_MAX_THREADS = 1024
_DEFAULT_CACHE_MB = 512


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip()


def thread_count() -> int:
    """`TIGON_NUM_THREADS`, or else the number of CPUs that this process may keep busy."""
    if text := _setting("TIGON_NUM_THREADS"):
        if not (text.isdecimal() and 1 <= int(text) <= _MAX_THREADS):
            raise ValueError(f"TIGON_NUM_THREADS must be from 1 to {_MAX_THREADS}, got {text!r}")
        return int(text)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, cpu_quota() or cpus)


def max_isa(known: Collection[str]) -> str | None:
    text = _setting("TIGON_MAX_ISA")
    if text and text.lower() not in known:
        raise ValueError(f"TIGON_MAX_ISA must be one of {', '.join(known)}, got {text!r}")
    return text.lower() or None


@functools.cache  # All the code in a process must agree.
def checked_side() -> str | None:
    """The side of each buffer that is to lie against a page with no access, if any."""
    text = _setting("TIGON_CHECK_MEMORY")
    if text.lower() not in ("", "end", "start"):
        raise ValueError(f"TIGON_CHECK_MEMORY must be end or start, or not be set, got {text!r}")
    return text.lower() or None


def passes_are_observed() -> bool:
    """Whether `TIGON_PASSES` asks to see the passes, which the cache must then not skip."""
    return bool(_setting("TIGON_PASSES"))


def cache_bytes() -> int:
    """The most that the cache may hold. Zero switches it off."""
    text = _setting("TIGON_CACHE_MB") or str(_DEFAULT_CACHE_MB)
    if not text.isdecimal():
        raise ValueError(f"TIGON_CACHE_MB must be a whole number, or 0 for no cache, got {text!r}")
    return int(text) << 20


def cache_directory() -> str | None:
    """None if the user has no home."""
    if _setting("TIGON_CACHE_DIR"):
        return os.path.expanduser(os.environ["TIGON_CACHE_DIR"])
    import platformdirs

    try:
        path = platformdirs.user_cache_dir("tigon", appauthor=False)
    except (RuntimeError, KeyError):
        return None
    return path if os.path.isabs(path) else None
