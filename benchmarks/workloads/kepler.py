"""Kepler's equation E - e sin E = M, solved per element by Newton's method.

rng = default_rng(0); M = rng.uniform(0, 2 pi, 10^6); e = rng.uniform(0, 0.95, 10^6); float64.
From E = pi, repeat d = (E - e sin E - M) / (1 - e cos E); E -= d until |d| <= 1e-12.
Result: E, float64[10^6].
"""

import math
from functools import partial

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import BATCH_TARGETS, Target

EPS = 1e-12
TOL = (0, 1e-10)


def inputs():
    rng = np.random.default_rng(0)
    return rng.uniform(0, 2 * np.pi, 10**6), rng.uniform(0, 0.95, 10**6)


def solve(M, e):
    E, d = math.pi, 1.0
    while abs(d) > EPS:
        d = (E - e * math.sin(E) - M) / (1 - e * math.cos(E))
        E -= d
    return E


def reference(data):
    return np.array([solve(M, e) for M, e in zip(data[0][:20000], data[1][:20000], strict=True)])


def newton(E, M, e, xp):
    d = (E - e * xp.sin(E) - M) / (1 - e * xp.cos(E))
    return E - d, d


def solve_all(M, e, xp, step=newton):
    """Whole-array form for NumPy and torch: iterate until every element has converged."""
    E, d = xp.full_like(M, math.pi), xp.ones_like(M)
    while abs(d).max() > EPS:
        E, d = step(E, M, e, xp)
    return E


def solve_tf(M, e, max_iter=None):
    import tensorflow as tf

    return tf.while_loop(
        lambda E, d: tf.reduce_max(abs(d)) > EPS,
        lambda E, d: newton(E, M, e, tf),
        (math.pi * tf.ones_like(M), tf.ones_like(M)),
        maximum_iterations=max_iter,
    )[0]


def solve_jax(M, e):
    import jax

    return jax.lax.while_loop(
        lambda s: abs(s[1]) > EPS, lambda s: newton(s[0], M, e, jax.numpy), (math.pi, 1.0)
    )[0]


def tigon_solver():
    import tigon as tg

    def solve(M, e):
        E, d = math.pi, 1.0
        while abs(d) > EPS:
            d = (E - e * tg.sin(E) - M) / (1 - e * tg.cos(E))
            E -= d
        return E

    return solve


def tigon(data):
    import tigon as tg

    f, data = tg.batch(tigon_solver()), [tg.asarray(a) for a in data]
    return lambda: f(*data).numpy()


def numba(data):
    from numba import njit, prange

    one = njit(solve)

    @njit(parallel=True)
    def f(M, e):
        out = np.empty_like(M)
        for i in prange(len(M)):
            out[i] = one(M[i], e[i])
        return out

    return lambda: f(*data)


def jax(data):
    import jax

    jax.config.update("jax_enable_x64", True)
    f, data = jax.jit(jax.vmap(solve_jax)), jax.device_put(data)
    return lambda: np.asarray(f(*data))


def tensorflow(data, mode):
    import tensorflow as tf

    f = solve_tf if mode == "eager" else tf.function(solve_tf, jit_compile=mode == "xla")
    data = [tf.constant(a) for a in data]
    return lambda: f(*data).numpy()


def pytorch(data, compiled):
    import torch

    M, e = map(torch.from_numpy, data)
    step = torch.compile(newton) if compiled else newton
    return lambda: solve_all(M, e, torch, step).numpy()


PEERS = {
    "tigon": tigon,
    "numpy": lambda data: partial(solve_all, *data, np),
    "numba": numba,
    "jax": jax,
    **{f"tf_{m}": partial(tensorflow, mode=m) for m in ("eager", "graph", "xla")},
    "torch_eager": partial(pytorch, compiled=False),
    "torch_compile": partial(pytorch, compiled=True),
    **batch_peers("kepler"),
}
TARGETS = [*BATCH_TARGETS, Target(8, "jax")]
