"""200 steps of the wave equation on a grid of 400 x 400, written as loops over its points.

Result: the last field.
"""

import numpy as np

from benchmarks.same_source import peers_of
from benchmarks.workloads import Target

TOL = (1e-9, 1e-9)


def inputs():
    return np.random.default_rng(0).random((400, 400)), 0.2, 200


def wave(start, courant, steps):
    rows, columns = start.shape
    old, u, new = start.copy(), start.copy(), start.copy()
    for _ in range(steps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                new[i, j] = 2 * u[i, j] - old[i, j] + courant * (around - 4 * u[i, j])
        old, u, new = u, new, old
    return u


def reference(data):
    start, courant, steps = data
    old, u = start.copy(), start.copy()
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        inner = u[1:-1, 1:-1]
        old[1:-1, 1:-1] = 2 * inner - old[1:-1, 1:-1] + courant * (around - 4 * inner)
        old, u = u, old
    return u


PEERS = peers_of(wave)
TARGETS = [Target(2, "numba")]
