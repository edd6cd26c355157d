"""A loop whose trip counts have a heavy tail: Euler's steps of x' = rate x^2, until x reaches 1.

rng = default_rng(0); x = rng.uniform(1e-4, 1, 2^17); rate = rng.uniform(0.05, 0.15, 2^17); float64.
A member takes about 1 / (rate x) steps, so the longest 1% make over half of the trips.
Result: the steps, int64[131072]. Rounding may move a count by one.
"""

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import Target

TOL = (0, 1)


def inputs():
    rng = np.random.default_rng(0)
    return rng.uniform(1e-4, 1, 2**17), rng.uniform(0.05, 0.15, 2**17)


def steps_to_blow_up(x, rate):
    steps = 0
    while x < 1:
        x += rate * x * x
        steps += 1
    return steps


def reference(data):
    return np.array(list(map(steps_to_blow_up, data[0].tolist(), data[1].tolist())))


def tigon(data):
    import tigon as tg

    f, data = tg.batch(steps_to_blow_up), [tg.asarray(a) for a in data]
    return lambda: f(*data).numpy()


PEERS = {"tigon": tigon, **batch_peers("heavy_tail")}
TARGETS = [Target(2, "numba")]
