"""The threads that share all the cores among themselves, as those of an input pipeline do.

Compiled code that one of them calls keeps to that thread. The pool's would only wait for a core.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident

workers: set[int] = set()


@contextmanager
def as_worker() -> Iterator[None]:
    workers.add(get_ident())
    try:
        yield
    finally:
        workers.discard(get_ident())
