"""Times one batch on one Dask worker and on two: `python -m benchmarks.cluster`.

The workers are processes on this machine with one thread each. Each member integrates a damped,
driven pendulum for a time of its own, so members differ in cost. Every result is compared with that
of the same batch run locally. The target is 1.7 times as fast on two workers as on one.
"""

import argparse
import sys
import time

import numpy as np
from distributed import Client, LocalCluster

import tigon as tg

TARGET = 1.7
STEP = 1e-3


def pendulum(angle, duration):
    speed = elapsed = 0 * angle
    while elapsed < duration:
        speed = speed + STEP * (0.5 * tg.cos(elapsed) - 0.3 * speed - tg.sin(angle))
        angle, elapsed = angle + STEP * speed, elapsed + STEP
    return angle


def local_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        env={"TIGON_NUM_THREADS": "1"},
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--members", type=int, default=32768)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-2, 2, arguments.members), rng.uniform(10, 30, arguments.members)
    pendulums = tg.batch(pendulum)
    expected, seconds = pendulums(*inputs).numpy(), {}
    for workers in (1, 2):
        with local_cluster(workers) as cluster, Client(cluster) as client, tg.cluster(client):
            times = []
            for _ in range(1 + arguments.runs):
                start = time.perf_counter()
                result = pendulums(*inputs).numpy()
                times.append(time.perf_counter() - start)
                if not np.allclose(result, expected, rtol=1e-9, atol=1e-9):
                    print(f"the result on {workers} workers is wrong")
                    return 1
        seconds[workers] = float(np.median(times[1:]))
        print(
            f"{workers} worker{'s' * (workers > 1)}: {seconds[workers]:.2f} s, the median of "
            f"{arguments.runs}; the first call, which compiles, took {times[0]:.2f} s"
        )
    speedup = seconds[1] / seconds[2]
    verdict = "met" if speedup >= TARGET else "missed"
    print(f"{speedup:.2f}x as fast on two; the target of {TARGET:g}x is {verdict}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
