"""`cluster`: makes the workers of a Dask cluster devices."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tigon.core.devices import placed
from tigon.core.dispatch import is_staging
from tigon.core.errors import staging_error
from tigon.core.placement import placement


def cluster(client: Any) -> AbstractContextManager[list[str]]:
    """In this `with` block, the workers of a `distributed.Client` are devices, and share batches.

    The block gives their names, such as "/job:worker/task:1/device:CPU:0". Each outermost `batch`
    that has no device of its own is cut into shards for them, and so is its gradient. Variables
    stay in this process, so a worker that dies costs only time.
    """
    if is_staging():
        raise staging_error(
            "`cluster` is entered inside a staged function",
            cause="that code runs once, to be traced, and computes no values",
            fix="put the `with` block around the call of the staged function",
        )
    from tigon.backends.cluster.client import Cluster

    workers = Cluster(client)

    @contextmanager
    def block() -> Iterator[list[str]]:
        with placed(placement.get()._replace(cluster=workers)):
            yield list(workers)

    return block()
