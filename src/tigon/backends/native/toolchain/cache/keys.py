"""A key is a digest of what is compiled, and of everything that compiles it."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Iterator

import numpy as np

from tigon import core
from tigon.backends.native.toolchain import binding, settings
from tigon.backends.native.toolchain.system import host
from tigon.backends.native.toolchain.target import Target
from tigon.core import subnormals

_PACKAGE = os.path.dirname(os.path.dirname(core.__file__))
_NO_PART_IN_COMPILING = ("cli", "mcmc", "numpy_names", "refactor", "staging", "verify")
"""At most they make IR, which is in the key. They define no primitives, and so no rules."""


def key(kind: str, text: str, target: Target) -> str | None:
    """None if the cache is not to be used."""
    if not settings.cache_bytes() or (source := _source_digest()) is None:
        return None
    versions = sys.version, getattr(sys, "abiflags", ""), np.__version__, binding.VERSIONS
    checked = settings.checked_side()
    context = kind, source, versions, target.description, checked
    return hashlib.sha256(f"{context!a}\n{text}".encode()).hexdigest()


def environment() -> str:
    """The settings, for a key that is made before the code is: any of them might steer a pass."""
    names = [n for n in os.environ if n.startswith("TIGON_") and not n.startswith("TIGON_CACHE_")]
    return ascii([subnormals.are_flushed, *[(name, os.environ[name]) for name in sorted(names)]])


def match_loaded_sources() -> bool:
    """Whether the passes that ran are those that keys stand for.

    They are imported late, and their files may have been edited since the keys' digest was taken.
    """
    return _is_unchanged(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _is_unchanged(modules_loaded: int) -> bool:
    """Whether Tigon's files are as they were at its import, so that they are what runs.

    The argument only makes the cached answer expire when another module has been loaded.
    """
    try:
        return all(_predates_import(os.stat(path)) for path in _sources(_PACKAGE))
    except OSError:
        return False


@functools.cache
def _source_digest() -> str | None:
    """The version number is not enough: a checkout keeps it through every edit."""
    digest = hashlib.sha256()
    try:
        paths = sorted(_sources(_PACKAGE))
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                content = file.read()
                if not _predates_import(os.fstat(file.fileno())):
                    return None
            digest.update(f"{path.removeprefix(_PACKAGE)!a} {len(content)}\n".encode() + content)
    except OSError:
        return None
    return digest.hexdigest() if __file__ in paths else None  # It may be installed without source.


def _predates_import(status: os.stat_result) -> bool:
    changed = host.changed_at(status)
    slack = 0.02 if changed % 1 else 2.0  # File systems round their times down.
    return changed + slack < core.IMPORTED_AT


def _sources(directory: str) -> Iterator[str]:
    for entry in list(os.scandir(directory)):
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.is_dir() and entry.name not in (*_NO_PART_IN_COMPILING, "__pycache__"):
            yield from _sources(entry.path)
