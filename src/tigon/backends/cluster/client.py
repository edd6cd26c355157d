"""The client's side: names the workers, sends them functions, and shards batches across them."""

from __future__ import annotations

import itertools
import re
import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from distributed import Client

from tigon.backends.cluster import worker
from tigon.backends.cluster.remote_function import RemoteFunction, WorkerReply
from tigon.backends.devices.device import FunctionDevice
from tigon.backends.devices.local import derive, run_here
from tigon.backends.interface import Arrays
from tigon.core.cancellation import CancellationToken, raise_if_cancelled
from tigon.core.errors import located
from tigon.core.observers import active
from tigon.core.version import VERSION
from tigon.graph.builder import build, derived_from
from tigon.graph.control import UNEQUAL_RESULTS
from tigon.graph.ir import Function, Node
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO
from tigon.transforms.partition import ALL_WORKERS
from tigon.transforms.replay import chosen, reapply

_SHARDS_PER_WORKER = 4  # Members differ in cost, and a worker that is idle takes another's shards.
_POLL_SECONDS = 0.1
_SENT_ONCE_BYTES = 1 << 20  # A smaller shared argument is not worth a task of its own.

_sending = threading.Lock()


class Worker(FunctionDevice):
    def __init__(self, cluster: Cluster, task: int, alias: Any) -> None:
        self.name = f"{ALL_WORKERS}/task:{task}/device:CPU:0"
        self._cluster, self.alias = cluster, alias

    def run(self, function: Function, args: Arrays, backend: str) -> Arrays:
        remote = derive(function, "remote function", lambda: RemoteFunction(function))
        with self._cluster.running(remote, [(self, args)], backend) as outcomes:
            return remote.deliver(next(outcomes))


class Cluster(Mapping[str, FunctionDevice]):
    """The workers that a client had when this was made, by their names as devices."""

    def __init__(self, client: Any) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"cluster: expected a distributed.Client, got {type(client).__name__}")
        if client.asynchronous:
            raise ValueError(
                "cluster: calls wait for results, so the client cannot be asynchronous"
            )
        # A worker that is restarted gets a new address, but keeps its name.
        aliases = [info["name"] for info in client.scheduler_info(n_workers=-1)["workers"].values()]
        if not aliases:
            raise ValueError("cluster: it has no workers; call `client.wait_for_workers(n)` first")
        aliases.sort(key=lambda alias: (isinstance(alias, str), alias))
        workers = [Worker(self, task, alias) for task, alias in enumerate(aliases)]
        self._client, self._workers = client, {each.name: each for each in workers}

    def __getitem__(self, name: str) -> Worker:
        return self._workers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._workers)

    def __len__(self) -> int:
        return len(self._workers)

    def _held(self, data: object) -> Any:
        """A future of the data, which Dask sends to each worker once."""
        return self._client.submit(worker.hold, data, key=f"tigon_data-{uuid.uuid4().hex}")

    def _library(self, remote: RemoteFunction) -> Any:
        """A future of the encoded function. Those used most recently stay on the cluster."""
        with _sending:
            # Futures refer to their client, so a table anywhere else would keep it alive.
            sent = vars(self._client).setdefault("_tigon_functions", OrderedDict())
            future = sent.pop(remote.digest, None)
            if future is None or future.status in ("cancelled", "error"):  # After a restart.
                future = self._held(remote.data)
            sent[remote.digest] = future
            if len(sent) > worker.MAX_FUNCTIONS:
                sent.popitem(last=False)
        return future

    @contextmanager
    def running(
        self, remote: RemoteFunction, calls: Sequence[tuple[Worker, Arrays]], backend: str
    ) -> Iterator[Iterator[WorkerReply]]:
        """Start the calls, and give their outcomes in order. Those left at the end are stopped."""
        library, futures = self._library(remote), []
        try:
            for where, args in calls:
                key = f"tigon_run-{uuid.uuid4().hex}"
                # A task that is strictly pinned would wait for ever for a worker that has died.
                options = {"key": key, "workers": [where.alias], "allow_other_workers": True}
                operands = VERSION, key, remote.digest, library, backend, *args
                futures.append(self._client.submit(worker.run, *operands, **options))
            yield map(_outcome, futures)
        finally:
            if unfinished := [future for future in futures if not future.done()]:
                try:
                    threading.Thread(target=self._stop, args=[unfinished], daemon=True).start()
                except RuntimeError:  # There is no thread to spare.
                    self._stop(unfinished)

    def _stop(self, futures: Sequence[Any]) -> None:
        with suppress(Exception):  # The caller has its error, and the client may have closed.
            self._client.cancel(futures)
            self._client.run(worker.cancel, [future.key for future in futures], on_error="ignore")

    def run_batch(self, node: Node, args: Arrays, backend: str) -> Arrays:
        """Run a `batch` node in shards across the workers, and join their outputs.

        Each member's seed is one of its arguments, so its draws do not depend on the sharding.
        """
        (member,), mapped = node.functions, node.attrs["mapped"]
        function = derive(member, ("shard", node), lambda: _for_any_size(node))
        size = len(chosen(args, mapped)[0])
        count = min(size, _SHARDS_PER_WORKER * len(self))
        if not count:
            return run_here(function, args, backend)
        edges = [size * number // count for number in range(count + 1)]
        pairs = [
            (x if flag or x.nbytes < _SENT_ONCE_BYTES else self._held(x), flag)
            for x, flag in zip(args, mapped, strict=True)
        ]
        shards = [
            [x[start:stop] if flag else x for x, flag in pairs]
            for start, stop in itertools.pairwise(edges)
        ]
        remote, parts = derive(function, "remote function", lambda: RemoteFunction(function)), []
        calls = list(zip(itertools.cycle(self._workers.values()), shards))
        with self.running(remote, calls, backend) as outcomes:
            for start, outcome in zip(edges, outcomes, strict=False):
                if outcome.error is not None:
                    _renumber_member(outcome.error, start)
                parts.append(remote.deliver(outcome))
        columns = zip(zip(*parts, strict=True), node.attrs["summed"], strict=True)
        return [_joined(column, summed, node) for column, summed in columns]


def _outcome(future: Any) -> WorkerReply:
    """Wait for a task, while watching for cancellation."""
    tokens = active(CancellationToken)
    raise_if_cancelled(tokens)
    while tokens and not future.done():
        with suppress(TimeoutError):  # Not `result`, whose time limit covers the transfer too.
            future.exception(_POLL_SECONDS)
        raise_if_cancelled(tokens)
    outcome: WorkerReply = future.result()
    return outcome


def _for_any_size(node: Node) -> Function:
    """A function of the one `batch` node, for any number of members."""
    pairs = zip(node.inputs, node.attrs["mapped"], strict=True)
    types = [x.type.with_shape((None, *x.type.shape[1:])) if flag else x.type for x, flag in pairs]

    def shard(*args: Any) -> Any:
        with derived_from(node, keep_device=False):
            return reapply(node, args)

    return build(node.functions[0].name, types, shard)


def _joined(parts: Arrays, summed: bool, node: Node) -> Any:
    """One output of a batch, from those of its shards."""
    if len({part.shape if summed else part.shape[1:] for part in parts}) > 1:
        raise located(ValueError(UNEQUAL_RESULTS), node.location)
    if not summed:
        return np.concatenate(parts)
    return np.asarray(np.sum(parts, 0, parts[0].dtype, initial=STRUCTURAL_ZERO))


def _renumber_member(error: Exception, start: int) -> None:
    """Make the error name the member by its place in the whole batch, not in its shard."""

    def shifted(text: str) -> str:
        return re.sub(
            r"(?<=in member )\d+(?= of the batch$)", lambda n: str(int(n[0]) + start), text
        )

    if type(error) is RecursionError:
        error.args = (shifted(str(error)),)
    elif notes := getattr(error, "__notes__", None):
        notes[-1] = shifted(notes[-1])
