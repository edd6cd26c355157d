"""A* with `heapq`, a dict and a set, across a 300 x 300 grid whose cells cost from 1 to 10.

Result: the cost of the cheapest path from corner to corner.
"""

import heapq
import math

import numpy as np

from benchmarks.workloads import Target

TOL = (1e-12, 0)


def inputs():
    return np.random.default_rng(0).uniform(1, 10, (300, 300))


def cheapest(cost):
    rows, columns = cost.shape
    start, goal = (0, 0), (rows - 1, columns - 1)
    queue, best, closed = [(0.0, 0.0, start)], {start: 0.0}, set()
    while queue:
        _, spent, cell = heapq.heappop(queue)
        if cell == goal:
            return spent
        if cell in closed:
            continue
        closed.add(cell)
        for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            row, column = cell[0] + down, cell[1] + right
            if 0 <= row < rows and 0 <= column < columns:
                total = spent + cost[row, column]
                if total < best.get((row, column), math.inf):
                    best[row, column] = total
                    left = goal[0] - row + goal[1] - column
                    heapq.heappush(queue, (total + left, total, (row, column)))
    return math.inf


def reference(cost):
    return np.array([cheapest(cost)])


def tigon(cost):
    import tigon as tg

    f = tg.jit(cheapest)
    return lambda: np.array([f(cost)])


def python(cost):
    return lambda: reference(cost)


def numba(cost):
    """The same source."""
    from numba import njit

    f = njit(cheapest)
    return lambda: np.array([f(cost)])


def numba_arrays(cost):
    """With arrays in place of the dict and the set."""
    from numba import njit

    @njit
    def f(cost):
        rows, columns = cost.shape
        best, closed = np.full((rows, columns), np.inf), np.zeros((rows, columns), np.bool_)
        queue, best[0, 0] = [(0.0, 0.0, 0, 0)], 0.0
        while queue:
            _, spent, i, j = heapq.heappop(queue)
            if i == rows - 1 and j == columns - 1:
                return spent
            if closed[i, j]:
                continue
            closed[i, j] = True
            for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                row, column = i + down, j + right
                if 0 <= row < rows and 0 <= column < columns:
                    total = spent + cost[row, column]
                    if total < best[row, column]:
                        best[row, column] = total
                        left = rows - 1 - row + columns - 1 - column
                        heapq.heappush(queue, (total + left, total, row, column))
        return np.inf

    return lambda: np.array([f(cost)])


PEERS = {"tigon": tigon, "python": python, "numba": numba, "numba_arrays": numba_arrays}
TARGETS = [Target(1, "numba")]
