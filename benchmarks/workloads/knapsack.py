"""A knapsack of 120 items, by a recursion that is memoised in a dict.

Result: the greatest value that fits in a capacity of 3,000.
"""

import numpy as np

from benchmarks.workloads import Target


def inputs(count=120, capacity=3000):
    rng = np.random.default_rng(0)
    return rng.integers(10, 100, count), rng.integers(1, 1000, count), capacity


def best_value(weights, values, capacity):
    memo = {}

    def best(item, room):
        if item == len(weights):
            return 0
        if (item, room) not in memo:
            value = best(item + 1, room)
            if weights[item] <= room:
                value = max(value, values[item] + best(item + 1, room - weights[item]))
            memo[item, room] = value
        return memo[item, room]

    return best(0, capacity)


def reference(data):
    return np.array([best_value(*data)])


def tigon(data):
    import tigon as tg

    f = tg.jit(best_value)
    return lambda: np.array([f(*data)])


def python(data):
    return lambda: reference(data)


def numba(data):
    """The dict is typed by a first entry, and is passed down."""
    from numba import njit

    global numba_best  # Numba resolves a recursive call through the module's globals.

    @njit
    def numba_best(weights, values, memo, item, room):
        if item == len(weights):
            return 0
        if (item, room) not in memo:
            value = numba_best(weights, values, memo, item + 1, room)
            if weights[item] <= room:
                rest = numba_best(weights, values, memo, item + 1, room - weights[item])
                value = max(value, values[item] + rest)
            memo[item, room] = value
        return memo[item, room]

    @njit
    def f(weights, values, capacity):
        return numba_best(weights, values, {(-1, -1): 0}, np.int64(0), capacity)

    return lambda: np.array([f(*data)])


PEERS = {"tigon": tigon, "python": python, "numba": numba}
TARGETS = [Target(1, "numba")]
