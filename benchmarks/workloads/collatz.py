"""The Collatz map: a loop on 64-bit integers, with a branch on each trip.

For each n from 1 to 2^18, count the steps to 1, each of which halves an even n or takes an odd one
to 3 n + 1. Result: int64[262144].
"""

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import BATCH_TARGETS


def inputs():
    return np.arange(1, 2**18 + 1)


def reference(n):
    steps, live = np.zeros(len(n), np.int64), np.arange(len(n))
    while len(n):
        live, n = live[n != 1], n[n != 1]
        n = np.where(n & 1, 3 * n + 1, n >> 1)
        steps[live] += 1
    return steps


def collatz(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def tigon(n):
    import tigon as tg

    f, n = tg.batch(collatz), tg.asarray(n)
    return lambda: f(n).numpy()


PEERS = {"tigon": tigon, **batch_peers("collatz")}
TARGETS = BATCH_TARGETS
