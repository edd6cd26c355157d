"""Runs each measurement in a process of its own, with cold caches and a set number of threads."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import Measurement
from benchmarks.workloads import is_jax, is_tigon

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


class Crash(Exception):
    """The message says why a process gave no result."""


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


class Runner(NamedTuple):
    threads: int
    timeout_s: float
    starts: int
    """How many processes time a first call that a target compares."""
    scratch: Path

    def measure(self, workload: str, peer: str) -> Measurement:
        command = ["benchmarks.measure", workload, peer, f"--reference={self.scratch / workload}"]
        brief, cache = [*command, "--first-only"], self.cache_of(workload, peer)
        cold: list[Measurement] = []
        warm: list[Measurement] = []
        for _ in range(self.starts if is_tigon(peer) or is_jax(peer) else 1):
            shutil.rmtree(cache, ignore_errors=True)
            cold.append(Measurement(**self._run(brief if cold else command, cache)))
            if is_tigon(peer) and any(cache.rglob("*.tigon")):
                warm.append(Measurement(**self._run(brief, cache)))
        return cold[0]._replace(
            setup_s=statistics.median(each.setup_s for each in cold),
            first_s=statistics.median(each.first_s for each in cold),
            warm_s=statistics.median(each.first_s for each in warm) if warm else None,
            agrees=all(each.agrees for each in cold + warm),
        )

    def peaks(self, copy_sizes: Iterable[int]) -> dict[str, float]:
        command = ["benchmarks.machine", *map(str, (self.threads, *copy_sizes))]
        return self._run(command, self.scratch, TIGON_MAX_ISA="")

    def cache_of(self, workload: str, peer: str) -> Path:
        return self.scratch / f"{workload}.{peer}"

    def start(
        self, command: list[str], cache: Path, errors: int = subprocess.DEVNULL, **settings: str
    ) -> "subprocess.Popen[str]":
        cache.mkdir(mode=0o700, exist_ok=True)
        environment = {"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ, **settings}
        environment |= dict.fromkeys(THREAD_VARIABLES, str(self.threads))
        environment |= dict.fromkeys(CACHE_VARIABLES, str(cache))
        # Finding the default directory is part of a first call, so Tigon does that where it can.
        environment["TIGON_CACHE_DIR"] = "" if sys.platform == "linux" else str(cache)
        environment.pop("TIGON_CACHE_MB", None)
        with _pinned(self.threads):
            return subprocess.Popen(
                [sys.executable, "-m", *command],
                cwd=Path(__file__).parent.parent,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def _run(self, command: list[str], cache: Path, **settings: str) -> Any:
        with self.start(command, cache, subprocess.PIPE, **settings) as child:
            try:
                output, errors = child.communicate(timeout=self.timeout_s)
            except subprocess.TimeoutExpired:
                raise Crash(f"no result in {self.timeout_s:g} s") from None
            finally:
                child.kill()
        if child.returncode != 0:
            print(errors, file=sys.stderr)
            raise Crash(f"exit status {child.returncode}")
        return json.loads(output.splitlines()[-1])
