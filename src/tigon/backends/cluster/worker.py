"""What runs on a worker: it compiles each function once, for its own CPU."""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from contextlib import nullcontext
from typing import Any, TypeVar

from tigon.backends.cluster.remote_function import WorkerReply, unpack
from tigon.backends.devices.local import run_here
from tigon.backends.interface import Arrays
from tigon.core.cancellation import CancellationToken
from tigon.core.dtypes import Array
from tigon.core.version import VERSION

T = TypeVar("T")

MAX_FUNCTIONS = 256
_REMEMBERED_CANCELLATIONS = 64


class _Loaded:
    """A function that has been decoded here. It is compiled on its first call."""

    def __init__(self, data: bytes) -> None:
        self._function, self._effects = unpack(data)
        # Calls take turns if they note effects, since there is one list.
        self._turn = nullcontext() if self._effects is None else threading.Lock()

    def run(self, args: Arrays, backend: str) -> WorkerReply:
        with self._turn:
            try:
                results, error = list(run_here(self._function, args, backend)), None
            except Exception as failure:
                results, error = [], failure.with_traceback(None)
            effects = self._effects or []
            outcome = WorkerReply(results, effects.copy(), error)
            effects.clear()
        return outcome


_loaded: OrderedDict[str, _Loaded] = OrderedDict()
_running: dict[str, CancellationToken] = {}
# A task may start after it has been cancelled, so the latest cancellations are remembered.
_cancelled: deque[list[str]] = deque(maxlen=_REMEMBERED_CANCELLATIONS)
_lock = threading.Lock()


def hold(data: T) -> T:
    """The identity, as a task. Dask then sends the data to each worker once, and again if lost."""
    return data


def run(sender: str, *call: Any) -> WorkerReply:
    """Run one call. The client's version must stay the first argument in every release."""
    if sender != VERSION:
        raise RuntimeError(
            f"cluster: a worker has Tigon {VERSION}, but the client has {sender}; install one "
            f"version everywhere"
        )
    return _run(*call)


def _run(task: str, digest: str, data: bytes, backend: str, *args: Array) -> WorkerReply:
    token = _running[task] = CancellationToken()
    try:
        if any(task in tasks for tasks in _cancelled.copy()):
            token.cancel()
        with _lock:
            loaded = _loaded[digest] = _loaded.get(digest) or _Loaded(data)
            _loaded.move_to_end(digest)
            if len(_loaded) > MAX_FUNCTIONS:
                _loaded.popitem(last=False)
        with token:
            return loaded.run(args, backend)
    finally:
        _running.pop(task, None)


def cancel(tasks: list[str]) -> None:
    _cancelled.append(tasks)
    for task in tasks:
        if (token := _running.get(task)) is not None:
            token.cancel()
