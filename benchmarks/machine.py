"""Measures what the machine can do at best: `python -m benchmarks.machine THREADS [BYTES...]`.

The last line printed is JSON. It has the operations a second of a loop of nothing but fused
multiply-adds, for each precision; and for each number of bytes, the bytes a second, read plus
written, of a plain copy that moves that many. A small copy stays in the CPU's caches, as a workload
of its size would. Each figure is the best of several trials on all the threads at once.
"""

import ctypes
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.isolation import CAN_PIN
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.toolchain import jit
from tigon.backends.native.toolchain.ir_builder import PTR, WORD, Module, Type
from tigon.backends.native.toolchain.target import host_target

TRIALS = 15
FMA_TRIPS = 1 << 23
COPIED_IN_A_TRIAL = 256 << 20
SMALLEST_COPY, LARGEST_COPY = 1 << 12, 256 << 20  # For one thread. No cache holds the largest.

Kernel = Callable[[int, int, int, int], None]


def _best_seconds(jobs: Sequence[Callable[[], None]]) -> float:
    """From the first start to the last finish, with a thread for each job."""
    together = threading.Barrier(len(jobs))
    cpus = sorted(os.sched_getaffinity(0)) if CAN_PIN else []

    def span(number: int, job: Callable[[], None]) -> tuple[float, float]:
        if cpus:  # Or the scheduler may leave the threads on one CPU for the whole of a trial.
            os.sched_setaffinity(0, [cpus[number % len(cpus)]])
        together.wait()
        start = time.perf_counter()
        job()
        return start, time.perf_counter()

    with ThreadPoolExecutor(len(jobs)) as pool:
        trials = [zip(*pool.map(span, range(len(jobs)), jobs), strict=True) for _ in range(TRIALS)]
    return min(max(ends) - min(starts) for starts, ends in trials)


def _kernel(module: Module) -> Kernel:
    linked = jit.link(module, ["run"])
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(linked["run"])
    kernel.linked = linked
    return kernel


def fma_rate(precision: str, threads: int) -> float:
    dtype = np.dtype(precision)
    target = host_target()
    vector = Type(dtype, target.lanes(dtype))
    # Enough independent sums to hide the latency, and few enough to stay in registers.
    chains = target.vector_registers * 3 // 4
    module = Module(target)
    with module.function("run", None, [PTR, WORD, WORD, WORD], exported=True) as code:
        data, trips, _, _ = code.parameters
        places = [data.offset(n * target.vector_bytes) for n in range(chains + 2)]
        a, b, *starts = (load(place, vector) for place in places)
        sums = list(map(code.local, starts))
        with code.for_range(0, trips):
            for total in sums:
                total.set(total.get().intrinsic("fmuladd", a, b))
        for place, total in zip(places[2:], sums, strict=True):
            store(place, total.get())
        code.ret()
    kernel, rows = _kernel(module), np.full((threads, chains + 2, vector.lanes), 0.5, dtype)
    seconds = _best_seconds([partial(kernel, row.ctypes.data, FMA_TRIPS, 0, 0) for row in rows])
    return 2 * vector.lanes * chains * FMA_TRIPS * threads / seconds


def _copier(with_memcpy: bool) -> Kernel:
    """Which is quicker depends on the size and the CPU."""
    module, step = Module(host_target()), 4 * host_target().vector_bytes
    with module.function("run", None, [PTR, PTR, WORD, WORD], exported=True) as code:
        target, source, size, repeats = code.parameters
        with code.for_range(0, repeats):
            if with_memcpy:
                code.call("memcpy", PTR, target, source, size)
            else:
                with code.for_range(0, size, step) as offset:
                    store(
                        target.offset(offset),
                        load(source.offset(offset), Type(WORD.dtype, step // 8)),
                    )
        code.ret()
    return _kernel(module)


def copy_rate(moved: int, threads: int) -> float:
    size = min(max(moved // (2 * threads), SMALLEST_COPY), LARGEST_COPY) // 4096 * 4096
    repeats = -(-COPIED_IN_A_TRIAL // size)
    buffers = [[np.ones(size + 64, np.uint8) for _ in range(2)] for _ in range(threads)]
    pairs = [[-(-buffer.ctypes.data // 64) * 64 for buffer in pair] for pair in buffers]
    seconds = min(
        _best_seconds([partial(kernel, *pair, size, repeats) for pair in pairs])
        for kernel in map(_copier, (True, False))
    )
    return 2 * size * repeats * threads / seconds


if __name__ == "__main__":
    threads, *sizes = map(int, sys.argv[1:])
    rates = {precision: fma_rate(precision, threads) for precision in ("float32", "float64")}
    print(json.dumps(rates | {str(size): copy_rate(size, threads) for size in sizes}))
