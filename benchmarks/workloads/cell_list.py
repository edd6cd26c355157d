"""Soft repulsion between 20,000 particles in a periodic square, by a linked list for each cell.

Result: the force on each particle.
"""

import numpy as np

from benchmarks.same_source import peers_of
from benchmarks.workloads import Target

TOL = (1e-9, 1e-9)


def inputs():
    return np.random.default_rng(0).random((20_000, 2)) * 60, 60


def forces(position, cells):
    n = len(position)
    head = np.full((cells, cells), -1)
    following = np.empty(n, np.int64)
    for i in range(n):
        cx, cy = int(position[i, 0]), int(position[i, 1])
        following[i] = head[cx, cy]
        head[cx, cy] = i
    force = np.zeros((n, 2))
    for i in range(n):
        x, y = position[i, 0], position[i, 1]
        fx, fy = 0.0, 0.0
        for ox in range(-1, 2):
            for oy in range(-1, 2):
                j = head[(int(x) + ox) % cells, (int(y) + oy) % cells]
                while j >= 0:
                    dx, dy = x - position[j, 0], y - position[j, 1]
                    dx -= cells * np.rint(dx / cells)
                    dy -= cells * np.rint(dy / cells)
                    square = dx * dx + dy * dy
                    if j != i and square < 1.0:
                        strength = 1.0 / np.sqrt(square) - 1.0
                        fx += strength * dx
                        fy += strength * dy
                    j = following[j]
        force[i, 0] = fx
        force[i, 1] = fy
    return force


def reference(data):
    return forces(*data)


PEERS = peers_of(forces)
TARGETS = [Target(2, "numba")]
