"""How many CPUs' worth of time Linux's control groups allow, as under `docker run --cpus`."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from contextlib import suppress

# For each version of cgroups: its folder, and the files that give a quota and then its period.
_VERSION_1 = "sys/fs/cgroup/cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")
_VERSION_2 = "sys/fs/cgroup", ("cpu.max",)


@functools.cache
def cpu_quota(root: str = "/") -> int | None:
    """Rounded up. None if there is no limit."""
    return min(_quotas(root), default=None)


def _quotas(root: str) -> Iterator[int]:
    for line in _read(root, "proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        folder, files = _VERSION_1 if controllers else _VERSION_2
        # Each group above it limits it too. A container may see its own group as the top one.
        parts = group.split("/")
        for depth in range(1, len(parts) + 1):
            words = " ".join(_read(root, folder, *parts[:depth], name) for name in files).split()
            with suppress(ValueError):  # The files are missing, or say "max".
                quota, period = map(int, words)
                if quota > 0 and period > 0:
                    yield -(-quota // period)


def _read(*path: str) -> str:
    with suppress(OSError), open(os.path.join(*path), "rb") as file:
        return os.fsdecode(file.read())
    return ""
