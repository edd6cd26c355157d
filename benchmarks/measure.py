"""Times one peer on one workload, in this process: `python -m benchmarks.measure NAME PEER`.

The last line printed is a `Measurement` in JSON.
"""

import argparse
import json
import pickle
import re
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from benchmarks import workloads

BUDGET_S, SLOW_S = 0.7, 5.0
MIN_RUNS, MAX_RUNS = 3, 300


class Measurement(NamedTuple):
    setup_s: float  # Importing the peer's library, and preparing the call.
    first_s: float  # The first call, with its compilation.
    steady_s: float  # The median of the later calls.
    agrees: bool  # Whether the results that were checked match the reference.
    peak_bytes: int  # The most resident memory of the process, its libraries and inputs included.
    per_s: float | None = None  # The median rate of work, if the workload counts it.
    warm_s: float | None = None  # The first call of a second process, if Tigon cached any code.
    took_turns: bool = False  # Whether `steady_s` and `per_s` come from `turns.py`.

    @property
    def cost_s(self) -> float:
        """What ratios compare: the time of a unit of work, or else of a call."""
        return self.steady_s if self.per_s is None else 1 / self.per_s


def measure(
    workload: ModuleType, peer: str, reference: Path | None = None, first_only: bool = False
) -> Measurement:
    inputs = workload.inputs()
    call, setup_s = timed(lambda: workload.PEERS[peer](inputs))
    first, first_s = timed(call)
    stateful = hasattr(workload, "CHECKED_CALLS")
    if stateful:
        # Each is copied at once, since the next step may reuse its memory.
        later = (np.array(call()) for _ in range(workload.CHECKED_CALLS - 1))
        first = np.array([np.array(first), *later])
    times: list[float] = []
    rates: list[float] = []
    while not (first_only or _enough(times)):
        last, seconds = timed(call)
        times.append(seconds)
        if hasattr(workload, "work"):
            rates.append(float(workload.work(last)) / seconds)
    peak_bytes, expected = peak_memory(), _reference(workload, reference)
    checked = [first] if stateful or first_only else [first, last]
    agrees = all(_agrees(workload, result, expected) for result in checked)
    per_s = statistics.median(rates) if rates else None
    return Measurement(setup_s, first_s, statistics.median(times or [0]), agrees, peak_bytes, per_s)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def _enough(times: list[float]) -> bool:
    spent, runs = sum(times), len(times)
    return spent > SLOW_S or runs >= MAX_RUNS or (runs >= MIN_RUNS and spent >= BUDGET_S)


def peak_memory() -> int:
    # On Linux `ru_maxrss` starts from the parent's size. On macOS it is in bytes.
    if (status := Path("/proc/self/status")).exists():
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status.read_text())[0]) << 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _reference(workload: ModuleType, kept: Path | None) -> Any:
    """The first process of a run to need it computes it for the others."""
    if kept and kept.exists():
        return pickle.loads(kept.read_bytes())
    # Fresh inputs, so that a peer that overwrites its own cannot move the reference.
    expected = workload.reference(workload.inputs())
    if kept:
        draft = kept.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(expected))
        draft.replace(kept)
    return expected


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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.measure", description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("peer")
    parser.add_argument("--reference", type=Path, help="a file of the run's own to keep it in")
    parser.add_argument("--first-only", action="store_true", help="time no later call")
    given = parser.parse_args()
    result = measure(workloads.load(given.workload), given.peer, given.reference, given.first_only)
    print(json.dumps(result._asdict()))


if __name__ == "__main__":
    main()
