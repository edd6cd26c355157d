"""Van der Pol oscillators under adaptive Bogacki-Shampine 3(2), one step size per oscillator.

x' = v, v' = mu (1 - x^2) v - x, from (2, 0) at t = 0 to t = 10.
mu = exp(default_rng(0).uniform(log 0.1, log 30, 4096)), float64.
From h = 0.01, while t < 10: h = min(h, 10 - t); try a step (four evaluations, see `attempt`);
accept it if err = |error estimate|_2 / 1e-5 <= 1; h *= clip(0.9 err^(-1/3), 0.2, 5).
Result: x(10), float64[4096].
"""

from functools import partial

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import BATCH_TARGETS, Target

T, H0, ATOL = 10.0, 0.01, 1e-5
TOL = (0, 1e-6)
FLOPS, PRECISION = 68 * 1_126_152, "float64"  # The arithmetic of each attempt.


def inputs():
    return np.exp(np.random.default_rng(0).uniform(np.log(0.1), np.log(30), 4096))


def attempt(x, v, h, mu):
    """One trial step, in arithmetic that every peer can run: new x, new v, err."""
    a1 = mu * (1 - x * x) * v - x
    x2, v2 = x + 0.5 * h * v, v + 0.5 * h * a1
    a2 = mu * (1 - x2 * x2) * v2 - x2
    x3, v3 = x + 0.75 * h * v2, v + 0.75 * h * a2
    a3 = mu * (1 - x3 * x3) * v3 - x3
    x4 = x + h * (2 / 9 * v + 1 / 3 * v2 + 4 / 9 * v3)
    v4 = v + h * (2 / 9 * a1 + 1 / 3 * a2 + 4 / 9 * a3)
    a4 = mu * (1 - x4 * x4) * v4 - x4
    ex = h * (-5 / 72 * v + 1 / 12 * v2 + 1 / 9 * v3 - 1 / 8 * v4)
    ev = h * (-5 / 72 * a1 + 1 / 12 * a2 + 1 / 9 * a3 - 1 / 8 * a4)
    return x4, v4, (ex * ex + ev * ev + 1e-60) ** 0.5 / ATOL


def solve(mu):
    t, x, v, h = 0.0, 2.0, 0.0, H0
    while t < T:
        h = min(h, T - t)
        new_x, new_v, err = attempt(x, v, h, mu)
        if err <= 1:
            t, x, v = t + h, new_x, new_v
        h *= min(5.0, max(0.2, 0.9 * err ** (-1 / 3)))
    return x


def reference(mu):
    return np.array([solve(m) for m in mu[:128].tolist()])


def masked_step(state, mu, xp, clip, stop_gradient):
    """The loop body without branches. A finished oscillator takes steps of length zero."""
    t, x, v, h = state
    h = xp.minimum(h, T - t)
    new_x, new_v, err = attempt(x, v, h, mu)
    err = stop_gradient(err)
    t, x, v = (
        xp.where(err <= 1, t + h, t),
        xp.where(err <= 1, new_x, x),
        xp.where(err <= 1, new_v, v),
    )
    return t, x, v, h * clip(0.9 * err ** (-1 / 3), 0.2, 5.0)


def start(mu, xp):
    return tuple(xp.zeros_like(mu) + value for value in (0.0, 2.0, 0.0, H0))


def step_jax(state, mu):
    import jax

    return masked_step(state, mu, jax.numpy, jax.numpy.clip, jax.lax.stop_gradient)


def solve_jax(mu):
    import jax

    return jax.lax.while_loop(lambda s: s[0] < T, partial(step_jax, mu=mu), start(mu, jax.numpy))[1]


def solve_tf(mu, max_iter=None):
    import tensorflow as tf

    return tf.while_loop(
        lambda t, *_: tf.reduce_any(t < T),
        lambda *s: masked_step(s, mu, tf, tf.clip_by_value, tf.stop_gradient),
        start(mu, tf),
        maximum_iterations=max_iter,
    )[1]


def torch_solver(compiled):
    import torch

    def step(state, mu):
        return masked_step(state, mu, torch, torch.clip, torch.detach)

    step = torch.compile(step) if compiled else step

    def solve_torch(mu):
        state = start(mu, torch)
        while (state[0] < T).any():
            state = step(state, mu)
        return state[1]

    return solve_torch


def tigon(mu):
    import tigon as tg

    f, mu = tg.batch(solve), tg.asarray(mu)
    return lambda: f(mu).numpy()


def numba(mu):
    from numba import extending, njit, prange

    extending.register_jitable(attempt)
    one = njit(solve)

    @njit(parallel=True)
    def f(mu):
        out = np.empty_like(mu)
        for i in prange(len(mu)):
            out[i] = one(mu[i])
        return out

    return lambda: f(mu)


def jax(mu):
    import jax

    jax.config.update("jax_enable_x64", True)
    f = jax.jit(jax.vmap(solve_jax))
    return lambda: np.asarray(f(mu))


def tensorflow(mu, mode):
    import tensorflow as tf

    f = solve_tf if mode == "eager" else tf.function(solve_tf, jit_compile=mode == "xla")
    mu = tf.constant(mu)
    return lambda: f(mu).numpy()


def pytorch(mu, compiled):
    import torch

    f, mu = torch_solver(compiled), torch.from_numpy(mu)
    return lambda: f(mu).numpy()


PEERS = {
    "tigon": tigon,
    "numba": numba,
    "jax": jax,
    **{f"tf_{m}": partial(tensorflow, mode=m) for m in ("eager", "graph", "xla")},
    "torch_eager": partial(pytorch, compiled=False),
    "torch_compile": partial(pytorch, compiled=True),
    **batch_peers("ode"),
}
TARGETS = [*BATCH_TARGETS, Target(5, "jax")]
