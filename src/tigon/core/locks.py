"""Re-entrant locks for a process that may fork. A child has none of its parent's other threads."""

from __future__ import annotations

import os
import threading
import weakref

on_fork = getattr(os, "register_at_fork", lambda **hooks: None)  # Windows has no fork.

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()


def freed_by_fork() -> threading.RLock:
    """A lock for work that can be left half done. A forked child finds it free."""
    _locks.add(lock := threading.RLock())
    return lock


def awaited_by_fork() -> threading.RLock:
    """A lock for work that must finish: `fork` waits for it. It is never collected."""
    lock = freed_by_fork()
    on_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def _free_in_child() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # type: ignore[attr-defined]


on_fork(after_in_child=_free_in_child)
