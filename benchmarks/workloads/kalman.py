"""A Kalman filter that tracks a point in the plane: a state of 4, and 10,000 observations of 2.

The same source runs under `jit`, under `njit` and as it is. Each step solves for the gain.
Result: the filtered states, float64[10000, 4].
"""

import numpy as np

from benchmarks.workloads import Target

TOL = (1e-9, 1e-9)


def inputs(steps=10_000, dt=0.1):
    rng = np.random.default_rng(0)
    F, H = np.eye(4) + dt * np.eye(4, k=2), np.eye(2, 4)
    Q, R = 0.01 * np.eye(4), np.array([[0.5, 0.1], [0.1, 0.5]])
    path = np.cumsum(dt * np.cumsum(0.1 * rng.standard_normal((steps, 2)), 0), 0)
    return F, H, Q, R, path + rng.multivariate_normal([0, 0], R, steps)


def kalman(F, H, Q, R, observations):
    x, P = np.zeros(4), np.eye(4)
    states = np.empty((len(observations), 4))
    for t in range(len(observations)):
        x = F @ x
        P = F @ P @ F.T + Q
        S = H @ P @ H.T + R
        K = np.linalg.solve(S, H @ P).T
        x = x + K @ (observations[t] - H @ x)
        A = np.eye(4) - K @ H
        P = A @ P @ A.T + K @ R @ K.T
        states[t] = x
    return states


def reference(data):
    return kalman(*data)


def tigon(data):
    import tigon as tg

    f = tg.jit(kalman)
    return lambda: f(*data)


def numba(data):
    from numba import njit

    f = njit(kalman)
    return lambda: f(*data)


def numpy(data):
    return lambda: kalman(*data)


PEERS = {"tigon": tigon, "numba": numba, "numpy": numpy}
TARGETS = [Target(5, "numba")]
