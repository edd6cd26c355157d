"""An insertion sort of 8,000 floats.

Result: the sorted array.
"""

import numpy as np

from benchmarks.same_source import peers_of
from benchmarks.workloads import Target


def inputs():
    return (np.random.default_rng(0).random(8000),)


def insertion_sort(x):
    a = x.copy()
    for i in range(1, len(a)):
        key = a[i]
        j = i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


def reference(data):
    return np.sort(*data)


PEERS = peers_of(insertion_sort)
TARGETS = [Target(0.9, "numba")]
