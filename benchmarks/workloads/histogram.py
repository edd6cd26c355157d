"""A histogram of four million numbers in 64 bins, written as a loop.

Result: the counts.
"""

import numpy as np

from benchmarks.same_source import peers_of
from benchmarks.workloads import Target


def inputs():
    return np.random.default_rng(0).normal(size=4_000_000), -4.0, 4.0


def histogram(x, low, high):
    counts = np.zeros(64, np.int64)
    scale = 64 / (high - low)
    for value in x:
        if low <= value < high:
            counts[int((value - low) * scale)] += 1
    return counts


def reference(data):
    return histogram(*data)


PEERS = peers_of(histogram)
TARGETS = [Target(0.9, "numba")]
