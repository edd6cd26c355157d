"""Times one peer on one workload, in this process: `python -m benchmarks.measure NAME PEER`.

The last line printed is a `Measurement` in JSON.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from benchmarks import workloads

BUDGET_S, SLOW_S = 0.7, 5.0
MIN_RUNS, MAX_RUNS = 3, 300


class Measurement(NamedTuple):
    first_s: float  # The first call, with its compilation.
    steady_s: float  # The median of the later calls.
    agrees: bool  # Whether the results that were checked match the reference.
    per_s: float | None = None  # The median rate of work, if the workload counts it.

    @property
    def cost_s(self) -> float:
        """What ratios compare: the time of a unit of work, or else of a call."""
        return self.steady_s if self.per_s is None else 1 / self.per_s


def measure(workload: ModuleType, peer: str) -> Measurement:
    call = workload.PEERS[peer](workload.inputs())
    first, first_s = _timed(call)
    stateful = hasattr(workload, "CHECKED_CALLS")
    if stateful:
        # Each is copied at once, since the next step may reuse its memory.
        later = (np.array(call()) for _ in range(workload.CHECKED_CALLS - 1))
        first = np.array([np.array(first), *later])
    times: list[float] = []
    rates: list[float] = []
    while not _enough(times):
        last, seconds = _timed(call)
        times.append(seconds)
        if hasattr(workload, "work"):
            rates.append(float(workload.work(last)) / seconds)
    # Fresh inputs, so that a peer that overwrites its own cannot move the reference.
    expected = workload.reference(workload.inputs())
    checked = [first] if stateful else [first, last]
    agrees = all(_agrees(workload, result, expected) for result in checked)
    per_s = statistics.median(rates) if rates else None
    return Measurement(first_s, statistics.median(times), agrees, per_s)


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def _enough(times: list[float]) -> bool:
    spent, runs = sum(times), len(times)
    return spent > SLOW_S or runs >= MAX_RUNS or (runs >= MIN_RUNS and spent >= BUDGET_S)


def _agrees(workload: ModuleType, got: Any, expected: Any) -> bool:
    if hasattr(workload, "agrees"):
        return bool(workload.agrees(got, expected))
    return _close(got, expected, *getattr(workload, "TOL", (0, 0)))


def _close(got: Any, expected: Any, rtol: float, atol: float) -> bool:
    if isinstance(expected, tuple):
        return all(_close(g, e, rtol, atol) for g, e in zip(got, expected, strict=True))
    expected = np.atleast_1d(expected)
    got = np.atleast_1d(got)[: len(expected)]
    return got.shape == expected.shape and np.allclose(got, expected, rtol, atol)


if __name__ == "__main__":
    name, peer = sys.argv[1:]
    print(json.dumps(measure(workloads.load(name), peer)._asdict()))
