"""Peers for a workload that is one Python function, under `tigon.jit` and under `numba.njit`."""

import numpy as np


def peers_of(function):
    """The function takes the workload's inputs, leaves them as they are, and gives an array."""

    def tigon(data):
        import tigon as tg

        compiled = tg.jit(function)
        return lambda: np.asarray(compiled(*data))

    def numba(data):
        from numba import njit

        compiled = njit(function)
        return lambda: np.asarray(compiled(*data))

    return {"tigon": tigon, "numba": numba}
