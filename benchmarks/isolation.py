"""Runs each measurement in a process of its own, with cold caches and a set number of threads."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import Measurement

THREAD_VARIABLES = (
    "TIGON_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)
CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "XDG_CACHE_HOME")
CAN_PIN = hasattr(os, "sched_setaffinity")


class Crash(NamedTuple):
    reason: str


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if CAN_PIN else os.cpu_count() or 1


@contextmanager
def _pinned(threads: int) -> Iterator[None]:
    """Confine child processes to `threads` CPUs: XLA sizes its pool by that, and no variable."""
    if not CAN_PIN:
        yield
        return
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cpus)[:threads])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


def measure_in_new_process(
    workload: str, peer: str, threads: int, timeout_s: float
) -> Measurement | Crash:
    with tempfile.TemporaryDirectory() as cache, _pinned(threads):
        environment = {"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
        environment |= dict.fromkeys(THREAD_VARIABLES, str(threads))
        environment |= dict.fromkeys(CACHE_VARIABLES, cache)
        try:
            child = subprocess.run(
                [sys.executable, "-m", "benchmarks.measure", workload, peer],
                cwd=Path(__file__).parent.parent,
                env=environment,
                capture_output=True,
                text=True,
                timeout=timeout_s,
            )
        except subprocess.TimeoutExpired:
            return Crash(f"no result in {timeout_s:g} s")
    if child.returncode != 0:
        print(child.stderr, file=sys.stderr)
        return Crash(f"exit status {child.returncode}")
    return Measurement(**json.loads(child.stdout.splitlines()[-1]))
