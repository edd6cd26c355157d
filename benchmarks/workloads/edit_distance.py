"""The edit distance between two sequences of 1,500 bytes, with the whole table.

Result: the table's last row.
"""

import numpy as np

from benchmarks.same_source import peers_of
from benchmarks.workloads import Target


def inputs():
    return tuple(np.random.default_rng(0).integers(0, 4, (2, 1500), np.uint8))


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a) + 1):
        table[i, 0] = i
    for j in range(len(b) + 1):
        table[0, j] = j
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1].copy()


def reference(data):
    return edit_distance(*data)


PEERS = peers_of(edit_distance)
TARGETS = [Target(0.9, "numba")]
