"""Robertson's stiff reactions for 1,024 sets of rates, by an adaptive Rosenbrock method.

The method is Shampine and Reichelt's 2(3), with three solves of a 3 x 3 system in each step. One
source is the member of a `batch`, and the body of a `prange`.
Result: the concentrations at t = 100, float64[1024, 3].
"""

import numpy as np

from benchmarks.workloads import Target

T, H0, RTOL, ATOL = 100.0, 1e-6, 1e-5, 1e-9
D, E = 1 / (2 + np.sqrt(2)), 6 + np.sqrt(2)
TOL = (1e-6, 1e-12)


def inputs():
    return np.array([0.04, 3e7, 1e4]) * np.exp(np.random.default_rng(0).uniform(-1, 1, (1024, 3)))


def slope(y, k):
    decay, pairing, reverse = k[0] * y[0], k[1] * y[1] * y[1], k[2] * y[1] * y[2]
    return np.array([reverse - decay, decay - reverse - pairing, pairing])


def jacobian(y, k):
    return np.array(
        [
            [-k[0], k[2] * y[2], k[2] * y[1]],
            [k[0], -k[2] * y[2] - 2 * k[1] * y[1], -k[2] * y[1]],
            [0.0, 2 * k[1] * y[1], 0.0],
        ]
    )


def integrate(k):
    t, h, y = 0.0, H0, np.array([1.0, 0.0, 0.0])
    while t < T:
        h = min(h, T - t)
        W = np.eye(3) - h * D * jacobian(y, k)
        f0 = slope(y, k)
        k1 = np.linalg.solve(W, f0)
        f1 = slope(y + 0.5 * h * k1, k)
        k2 = np.linalg.solve(W, f1 - k1) + k1
        new = y + h * k2
        k3 = np.linalg.solve(W, slope(new, k) - E * (k2 - f1) - 2 * (k1 - f0))
        err = np.max(np.abs(h / 6 * (k1 - 2 * k2 + k3)) / (ATOL + RTOL * np.abs(new)))
        if err <= 1:
            t, y = t + h, new
        h *= min(5.0, max(0.2, 0.8 * (err + 1e-30) ** (-1 / 3)))
    return y


def reference(rates):
    return np.array([integrate(k) for k in rates[:32]])


def tigon(rates):
    import tigon as tg

    f = tg.jit(tg.batch(integrate))
    return lambda: np.asarray(f(rates))


def numba(rates):
    from numba import extending, njit, prange

    extending.register_jitable(slope)
    extending.register_jitable(jacobian)
    one = njit(integrate)

    @njit(parallel=True)
    def f(rates):
        out = np.empty_like(rates)
        for i in prange(len(rates)):
            out[i] = one(rates[i])
        return out

    return lambda: f(rates)


PEERS = {"tigon": tigon, "numba": numba}
TARGETS = [Target(5, "numba")]
