"""What runs on a worker: it compiles each function once, for its own CPU."""

from __future__ import annotations

import threading
from collections import OrderedDict
from contextlib import nullcontext

from tigon.backends.cluster.shipment import Outcome, unpack
from tigon.backends.devices import Arrays, run_here
from tigon.core.cancellation import CancellationToken
from tigon.core.dtypes import Array

MAX_FUNCTIONS = 256


class _Loaded:
    def __init__(self, data: bytes) -> None:
        self._function, self._effects = unpack(data)
        # Calls take turns if they note effects, since there is one list.
        self._turn = nullcontext() if self._effects is None else threading.Lock()

    def run(self, args: Arrays, backend: str) -> Outcome:
        with self._turn:
            try:
                results, error = list(run_here(self._function, args, backend)), None
            except Exception as failure:
                results, error = [], failure.with_traceback(None)
            effects = self._effects or []
            outcome = Outcome(results, effects.copy(), error)
            effects.clear()
        return outcome


_loaded: OrderedDict[str, _Loaded] = OrderedDict()
_running: dict[str, CancellationToken] = {}
_lock = threading.Lock()


def hold(data: bytes) -> bytes:
    """As a task's result, the data goes to each worker once, and is made again if it is lost."""
    return data


def run(task: str, digest: str, data: bytes, backend: str, *args: Array) -> Outcome:
    token = _running[task] = CancellationToken()
    try:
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
    for task in tasks:
        if (token := _running.get(task)) is not None:
            token.cancel()
